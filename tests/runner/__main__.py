"""The command line. A step that fails does not stop the others."""

import argparse
import subprocess
import sys
from pathlib import Path

from .lint import LINTERS
from .project import TOP, source_files, with_suffix
from .report import Report
from .suites import SUITES

STAGES = (*LINTERS, *SUITES)


def stage(name: str) -> str:
    if name not in STAGES:
        raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(STAGES)}")
    return name


def project_file(name: str) -> Path:
    path = Path(name).resolve()
    if not path.is_file() or not path.is_relative_to(TOP):
        raise argparse.ArgumentTypeError(f"{name} is not a file of this project")
    return path.relative_to(TOP)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev")
    parser.set_defaults(files=[], stages=list(LINTERS))
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("test").add_argument("stages", nargs="*", type=stage, metavar="STAGE", help=", ".join(STAGES))
    for command in ("lint", "format"):
        commands.add_parser(command).add_argument("files", nargs="*", type=project_file, metavar="FILE")
    return parser.parse_args()


def main() -> bool:
    options = parse_options()
    files = options.files or source_files()
    if options.command == "format":
        sources = with_suffix(files, ".c", ".h")
        return not sources or subprocess.call(["clang-format", "-i", *sources], cwd=TOP) == 0
    report = Report()
    for name in options.stages or STAGES:
        if name in LINTERS:
            LINTERS[name](report, files)
        else:
            SUITES[name](report)
    return report.close()


if __name__ == "__main__":
    sys.exit(not main())
