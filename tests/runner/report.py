"""Runs commands, and keeps the score."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Optional, Union

from .project import TOP

TIME_LIMIT_SECONDS = 30 * 60
CLOSING_LINE = re.compile(r"^(\d+) passed, (\d+) failed(?:, (\d+) skipped)?\n", re.MULTILINE)

Command = Sequence[Union[str, Path]]


@dataclass
class Outcome:
    ok: bool
    output: str


def run(command: Command, cwd: Path = TOP, env: Optional[Mapping[str, str]] = None,
        user: Optional[int] = None) -> Outcome:
    # A file, not a pipe: a process that a failed test leaves behind must not keep us waiting.
    with tempfile.TemporaryFile("a+", errors="replace") as log:
        try:
            status = subprocess.run(
                command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=False,
                timeout=TIME_LIMIT_SECONDS, user=user, group=user, extra_groups=None if user is None else [],
            ).returncode
            trouble = f"{command[0]} ended with status {status}\n" if status else ""
        except (OSError, subprocess.TimeoutExpired) as error:
            trouble = f"{error}\n"
        log.seek(0)
        return Outcome(not trouble, log.read() + trouble)


def side_by_side(steps: Iterable[Callable[[], Outcome]]) -> Iterator[Outcome]:
    """Runs one step on each processor at a time, and gives the outcomes in order."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        yield from (future.result() for future in [pool.submit(step) for step in steps])


class Report:
    """Prints a line for each step, and the output of those that fail."""

    def __init__(self) -> None:
        self.passed = self.failed = self.skipped = 0
        self.failed_steps: list[str] = []
        self.step_began = time.monotonic()

    def announce(self, verdict: str, name: str) -> None:
        now = time.monotonic()
        print(f"{verdict:<5}{name} ({now - self.step_began:.0f} s)", flush=True)
        self.step_began = now

    def fail(self, name: str, output: str, count: int = 1) -> None:
        self.failed += count
        self.failed_steps.append(name)
        self.announce("FAIL", name)
        print(output, end="", flush=True)

    def skip(self, name: str, why: str) -> None:
        self.skipped += 1
        self.announce("skip", f"{name}: {why}")

    def check(self, name: str, outcome: Outcome) -> bool:
        """A step that counts as one test."""
        if outcome.ok:
            self.passed += 1
            self.announce("ok", name)
        else:
            self.fail(name, outcome.output)
        return outcome.ok

    def suite(self, name: str, outcome: Outcome) -> None:
        """A step that counts its own tests, in a closing line."""
        closing = CLOSING_LINE.findall(outcome.output) or [("", "", "")]
        passed, failed, skipped = (int(count or 0) for count in closing[-1])
        self.passed += passed
        self.skipped += skipped
        name = f"{name}: {passed} of {passed + failed} passed" + (f", {skipped} skipped" if skipped else "")
        if outcome.ok and not failed and passed + skipped > 0:
            self.announce("ok", name)
        else:
            self.fail(name, CLOSING_LINE.sub("", outcome.output), max(failed, 1))

    def close(self) -> bool:
        print("".join(f"\nFAIL {name}" for name in self.failed_steps))
        print(f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped")
        return not self.failed
