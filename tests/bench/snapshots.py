#!/usr/bin/python3
"""Times the restore of a Python up to its first answer, beside runsc, and weighs its forks. runsc needs root.

Memory is what the host has less of while the forks live. Run it on an idle machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from oci import KORDON
from named import available_mib

RATIO_GOAL = 0.2
GROWTH_GOAL = 2
FORKS_GOAL_MIB = 2048
# It answers each line of its input with how many it has had, and each SIGUSR1 likewise in a file.
HOLDER = """
import os, signal, sys
held = bytearray(os.urandom(1 << 20)) * int(sys.argv[1])
held[0] = 0
def count(*_):
    held[0] += 1
    return held[0]
signal.signal(signal.SIGUSR1, lambda *_: open("/tmp/count", "w").write(f"{count()}\\n"))
while sys.stdin.readline():
    print(count(), flush=True)
while True:
    signal.pause()
"""


class Kordon:
    def __init__(self, folder: Path, rootfs: Path) -> None:
        self.prefix = [str(KORDON), "--root", str(folder / "kordon-state")]
        self.folder, self.rootfs = folder, rootfs
        self.restore_flags: list[str] = []

    def run_flags(self, command: list[str]) -> list[str]:
        return ["do", "--rootfs", str(self.rootfs), "--name", "holder", *command]

    def call(self, *arguments: str) -> str:
        return subprocess.check_output([*self.prefix, *arguments], stdin=subprocess.DEVNULL, text=True)

    def first_answer(self, arguments: list[str], then: list[str]) -> float:
        """The milliseconds from the start to the answer. `then` has to end it."""
        start = time.perf_counter()
        with subprocess.Popen([*self.prefix, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                              stderr=subprocess.DEVNULL, cwd=self.folder / "project") as process:
            try:
                assert process.stdin and process.stdout
                print(file=process.stdin, flush=True)
                int(process.stdout.readline())
                taken = (time.perf_counter() - start) * 1000
                self.call(*then)
            finally:
                subprocess.run([*self.prefix, "delete", "--force", "holder"], capture_output=True, check=False)
        return taken

    def restore_ms(self, mib: int, rounds: int) -> float:
        image = ["--image-path", tempfile.mkdtemp(dir=self.folder)]
        self.first_answer(self.run_flags(["python3", "-c", HOLDER, str(mib)]), ["checkpoint", *image, "holder"])
        restore = ["restore", *image, *self.restore_flags, "holder"]
        return statistics.median(self.first_answer(restore, ["kill", "holder", "KILL"]) for _ in range(rounds))

    def forks_mib(self, mib: int, count: int) -> float:
        names = [f"fork-{number}" for number in range(count)]
        holder = self.run_flags(["python3", "-c", HOLDER, str(mib)])
        before = available_mib()
        try:
            with subprocess.Popen([*self.prefix, *holder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                                  stderr=subprocess.DEVNULL, cwd=self.folder / "project") as original:
                assert original.stdin and original.stdout
                print(file=original.stdin, flush=True)
                original.stdout.readline()
                self.call("fork", "holder", *names)
                for name in names:
                    self.call("kill", name, "USR1")
                    answer = self.call("exec", name, "sh", "-c", "until grep -s . /tmp/count; do sleep 0.01; done")
                    assert answer == "2\n", "a change in one fork showed in another"
                used = before - available_mib()
                self.call("delete", "--force", "holder")
                return used
        finally:
            for name in ("holder", *names):
                self.call("delete", "--force", name)


class Runsc(Kordon):
    def __init__(self, folder: Path, rootfs: Path, program: str) -> None:
        super().__init__(folder, rootfs)
        self.prefix = [program, "--root", str(folder / "runsc-state"), "--network=none", "--ignore-cgroups"]
        self.restore_flags = ["--bundle", str(folder)]

    def run_flags(self, command: list[str]) -> list[str]:
        (self.folder / "config.json").write_text(json.dumps({
            "ociVersion": "1.0.2",
            "process": {"user": {"uid": 0, "gid": 0}, "args": command, "cwd": "/",
                        "env": ["PATH=/usr/local/bin:/usr/bin"]},
            "root": {"path": str(self.rootfs), "readonly": True},
            "linux": {"namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]},
        }))
        return ["run", *self.restore_flags, "holder"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rootfs", type=Path, required=True, help="a root file system with python3 in it")
    parser.add_argument("--runsc", help="the program to compare with")
    parser.add_argument("--mib", type=int, default=200, help="what the Python holds; ten times this is tried too")
    parser.add_argument("--forks", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=9, help="the median of this many is shown")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="kordon-bench-") as name:
        folder, rootfs = Path(name), options.rootfs.resolve()
        (folder / "project").mkdir()
        os.environ["XDG_STATE_HOME"] = name
        ours = Kordon(folder, rootfs)
        small, large = (ours.restore_ms(mib, options.rounds) for mib in (options.mib, 10 * options.mib))
        print(f"restore: {small:.1f} ms; with ten times the memory {large:.1f} ms, a ratio of {large / small:.2f}")
        met = large / small < GROWTH_GOAL
        if options.runsc:
            theirs = Runsc(folder, rootfs, options.runsc).restore_ms(options.mib, options.rounds)
            print(f"runsc: {theirs:.1f} ms, a ratio of {small / theirs:.3f}")
            met &= small / theirs <= RATIO_GOAL
        used = ours.forks_mib(options.mib, options.forks)
        print(f"the original and {options.forks} forks take {used:.0f} MiB")
    return 0 if met and used < FORKS_GOAL_MIB else 1


if __name__ == "__main__":
    sys.exit(main())
