#!/usr/bin/python3
"""Counts the KVM platform's exits for a call, a fault and a fork, from KVM's own statistics in debugfs.

Needs root. Where /dev/kvm does not work it runs in QEMU, which gives the same counts and meaningless times.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from tests.rigs import kvm, qemu  # noqa: E402
from tests.runner.project import BUILD  # noqa: E402

GUEST = BUILD / "exits"
MACHINES = Path("/sys/kernel/debug/kvm")
COUNTERS = {"to the sentry": "halt_exits", "nested faults": "pf_taken"}
# With one processor nothing is polled. The last figure is a multiple of --rounds.
CASES = (("getpid", 1, 10), ("getppid", 1, 10), ("getppid", 2, 10), ("fault", 1, 2), ("fork", 1, 1))


def count(operation: str, cpus: int, rounds: int) -> list[float]:
    others = set(MACHINES.iterdir())
    flags = ["--cpus", str(cpus), "-v", f"{GUEST}:/opt/exits:ro"]
    command = [*kvm.KORDON_DO, *flags, "/opt/exits", operation, str(rounds)]
    readings = []
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(
            command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as guest:
        assert guest.stdin and guest.stdout
        while guest.stdout.readline():
            machine, = set(MACHINES.iterdir()) - others
            readings.append([int((machine / name).read_text()) for name in COUNTERS.values()])
            guest.stdin.write(b"\n")
    return [(after - before) / rounds for before, after in zip(*readings)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--in-rig", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.in_rig:
        subprocess.check_call(["cc", "-O2", "-o", GUEST, Path(__file__).with_suffix(".c")])
        if kvm.obstacle():
            qemu.boot(["python3", "tests/bench/exits.py", "--in-rig", *sys.argv[1:]], with_kvm=True)
            return
    print(f"{'Exits for each':16}{'--cpus':>8}" + "".join(f"{name:>16}" for name in COUNTERS))
    for operation, cpus, multiple in CASES:
        counts = count(operation, cpus, multiple * options.rounds)
        print(f"{operation:16}{cpus:8}" + "".join(f"{each:16.2f}" for each in counts), flush=True)


if __name__ == "__main__":
    main()
