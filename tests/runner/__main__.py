"""The command line. A step that fails does not stop the others."""

import argparse
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from . import coverage, fuzzing
from .lint import LINTERS
from .project import TOP, source_files, with_suffix
from .report import Report
from .suites import APPS, SUITES, apps, build, races

STAGES = (*LINTERS, *SUITES)


def one_of(choices: Sequence[str]) -> Callable[[str], str]:
    """argparse's own `choices` refuses an empty list."""
    def check(name: str) -> str:
        if name not in choices:
            raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(choices)}")
        return name
    return check


def project_file(name: str) -> Path:
    path = Path(name).resolve()
    if not path.is_file() or not path.is_relative_to(TOP):
        raise argparse.ArgumentTypeError(f"{name} is not a file of this project")
    return path.relative_to(TOP)


def folder(name: str) -> Path:
    if not Path(name).is_dir():
        raise argparse.ArgumentTypeError(f"{name} is not a folder")
    return Path(name).resolve()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev")
    parser.set_defaults(files=[], stages=list(LINTERS))
    commands = parser.add_subparsers(dest="command", required=True)
    for command, part, choices in (("test", "stage", STAGES), ("test-apps", "app", APPS)):
        commands.add_parser(command).add_argument(f"{part}s", nargs="*", type=one_of(choices), metavar=part.upper(),
                                                  help=", ".join(choices))
    for command in ("lint", "format"):
        commands.add_parser(command).add_argument("files", nargs="*", type=project_file, metavar="FILE")
    fuzz = commands.add_parser("fuzz")
    fuzz.add_argument("target", metavar="TARGET", help="docs/fuzzing.md lists them")
    fuzz.add_argument("minutes", type=float, metavar="MINUTES")
    commands.add_parser("test-races")
    commands.add_parser("coverage").add_argument("corpus", nargs="?", type=folder, metavar="CORPUS",
                                                 help="a folder that long runs have filled, such as build/corpus")
    return parser.parse_args()


def main() -> bool:
    options = parse_options()
    files = options.files or source_files()
    if options.command == "format":
        sources = with_suffix(files, ".c", ".h")
        return not sources or subprocess.call(["clang-format", "-i", *sources], cwd=TOP) == 0
    report = Report()
    if options.command == "fuzz":
        place, flags = fuzzing.long_run_build(options.target)
        built = build(report, "build the fuzzer", place, flags, fuzzing.program_of(options.target))
        return built and fuzzing.long_run(place, options.target, options.minutes)
    if options.command == "coverage":
        coverage.measure(report, options.corpus)
        return report.close()
    if options.command == "test-races":
        races(report)
        return report.close()
    if options.command == "test-apps":
        apps(report, options.apps or APPS)
        return report.close()
    for name in options.stages or STAGES:
        if name in LINTERS:
            LINTERS[name](report, files)
        else:
            SUITES[name](report)
    return report.close()


if __name__ == "__main__":
    sys.exit(not main())
