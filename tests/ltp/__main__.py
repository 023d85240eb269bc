"""Runs programs of the Linux Test Project, each in a sandbox of its own, and compares with the expected failures.

    python3 -m tests.ltp FOLDER LIST [NAME ...]

FOLDER holds LTP's built programs. LIST has a line for each test: its name and then its command, as in LTP's
runtest/syscalls. If a line has tabs, only its first two columns count. A skipped test counts as a failure.
"""

import argparse
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
GUEST_FOLDER = "/opt/ltp/testcases/bin"
GUEST_PATH = f"{GUEST_FOLDER}:/usr/sbin:/usr/bin:/sbin:/bin"
# LTP's exit status, and Kordon's.
VERDICTS = {0: "pass", 1: "fail", 2: "broken", 4: "warning", 32: "skipped", 124: "timeout", 125: "no sandbox",
            127: "missing"}
SHUTDOWN_SECONDS = 20


@dataclass(frozen=True)
class Test:
    name: str
    command: list[str]


def read_rows(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if line.strip() and not line.startswith("#")]


def read_tests(path: Path) -> list[Test]:
    rows = (shlex.split(" ".join(line.split("\t")[:2]) if "\t" in line else line) for line in read_rows(path))
    return [Test(name, command or [name]) for name, *command in rows if [name, *command] != ["name", "command"]]


def read_expected_failures(path: Path) -> dict[str, str]:
    rows = (line.partition(" ") for line in read_rows(path))
    return {name: reason.strip() for name, _, reason in rows}


def run(test: Test, options: argparse.Namespace, empty: str) -> str:
    # As in a container, /tmp is copy-on-write. Several tests would skip themselves on a tmpfs.
    command = [str(options.kordon), "do", "--timeout", str(options.timeout), "-u", "root", "-w", "/tmp",
               "-v", f"{options.folder.resolve()}:{GUEST_FOLDER}:cow", "-v", f"{empty}:/tmp:cow",
               "-e", f"PATH={GUEST_PATH}", "-e", "LTPROOT=/opt/ltp", "--", *test.command]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              timeout=options.timeout + SHUTDOWN_SECONDS, check=False)
        output, verdict = done.stdout, VERDICTS.get(done.returncode, f"status {done.returncode}")
    except subprocess.TimeoutExpired as expired:
        output, verdict = expired.stdout or b"", "hung"
    if options.logs:
        (options.logs / f"{test.name}.log").write_bytes(output)
    return verdict


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m tests.ltp", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("list", type=Path)
    parser.add_argument("names", nargs="*", help="run only the tests that match one of these patterns")
    parser.add_argument("--kordon", type=Path, default=HERE.parent.parent / "build" / "kordon")
    parser.add_argument("--expected", type=Path, default=HERE / "expected-failures.txt")
    parser.add_argument("--jobs", type=int, default=4, help="sandboxes at a time (default: %(default)s)")
    parser.add_argument("--timeout", type=int, default=120, help="seconds for each test (default: %(default)s)")
    parser.add_argument("--logs", type=Path, help="a folder for each test's output")
    options = parser.parse_args()
    for path in (options.folder, options.list, options.kordon, options.expected):
        if not path.exists():
            parser.error(f"{path} does not exist")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    expected = read_expected_failures(options.expected)
    tests = [test for test in read_tests(options.list)
             if any(fnmatchcase(test.name, pattern) for pattern in options.names or ["*"])]
    if not tests:
        sys.exit(f"{options.list} names no such test")
    if options.logs:
        options.logs.mkdir(parents=True, exist_ok=True)

    passed = surprises = 0
    with TemporaryDirectory() as empty, ThreadPoolExecutor(options.jobs) as pool:
        Path(empty).chmod(0o1777)
        for test, verdict in zip(tests, pool.map(lambda test: run(test, options, empty), tests)):
            passed += verdict == "pass"
            if (verdict == "pass") == (test.name in expected):
                surprises += 1
                print(f"{test.name}: {verdict}, which was not expected", flush=True)
            elif verdict != "pass":
                print(f"{test.name}: {verdict} ({expected[test.name]})", flush=True)
    print(f"{passed} of {len(tests)} passed; {surprises} unexpected")
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
