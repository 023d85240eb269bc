"""`./dev test-kvm [--quick | PREFIX...]`: tests the KVM platform on /dev/kvm if that works, and otherwise in QEMU.
With prefixes it runs only the guard tests and those guest tests."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tests.runner.project import BUILD
from tests.runner.report import Outcome, Report, run

from . import qemu
from .namespace import RUN_TESTS

KORDON_DO = (str(BUILD / "kordon"), "--platform", "kvm", "do")
# Enough for a few vCPUs.
GUARDS_MEMORY = "32m"
QUICK = ("sigframe.a_", "sigframe.each", "memory.an_unmapped", "memory.code_runs", "memory.fork_shares",
         "memory.a_shared_file", "exec.a_thread", "clock.getcpu")


def obstacle() -> str:
    """Why this machine's KVM cannot be used, if so."""
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run([*KORDON_DO, "true"], cwd=folder, capture_output=True, text=True, check=False).stderr


def in_sandbox(program: str, flags: Sequence[str], words: Sequence[str] = ()) -> Outcome:
    """/mnt is shared with the host."""
    with tempfile.TemporaryDirectory() as folder:
        os.mkdir(f"{folder}/shared")
        os.chmod(folder, 0o755)
        mounts = ["-v", f"{BUILD / program}:/opt/{program}:ro", "-v", f"{folder}/shared:/mnt"]
        patience = ["-e", "KORDON_PATIENCE"]
        return run([*KORDON_DO, "-w", "/tmp", *patience, *mounts, *flags, f"/opt/{program}", *words],
                   Path(folder))


def run_here(words: Sequence[str]) -> bool:
    report = Report()
    quick = list(words) == ["--quick"]
    guards = in_sandbox("rogue-kvm-guest", ["--memory", GUARDS_MEMORY, "-e", "TMPDIR=/mnt"])
    report.suite("guard tests", guards)
    report.suite("guest tests", in_sandbox("guest-tests", ["-u", "root"], QUICK if quick else words))
    if not words:
        report.suite("guest tests of mappings, in a shared folder",
                     in_sandbox("guest-tests", ["-e", "TMPDIR=/mnt"], ["memory", "file_data", "elf"]))
        report.suite("programs and commands", run([*RUN_TESTS, "tests/kvm"]))
    print(f"\n{report.skipped} skipped\n{report.passed} passed, {report.failed} failed")
    return not report.failed


def main(words: Sequence[str]) -> bool:
    why = obstacle()
    if not why:
        return run_here(words)
    if os.environ.get("KORDON_RIG"):
        sys.exit(why)
    print(f"{why}So the tests run in QEMU.", flush=True)
    return qemu.passes(["python3", "-m", "tests.rigs.kvm", *words], with_kvm=True)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
