#!/usr/bin/python3
"""Times `exec`, and the making and removing of named sandboxes, beside runc; and weighs idle ones. Needs root.

Memory is what the host has less of while they live, so it counts the host kernel's share too. Use an idle machine.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from oci import KORDON, RUNC, BundleTest, Runtime, compare

EXEC_GOAL = 0.25
LIFECYCLE_GOAL = 0.2
IDLE_GOAL_MIB = 5


def available_mib() -> float:
    return int(re.findall(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())[0]) / 1024


class Named(Runtime):
    def detach(self, name: str) -> None:
        subprocess.run([*self.prefix, "do", "-d", "--name", name], cwd=self.brief, check=True)

    def lifecycle(self) -> None:
        self.detach(self.brief.name)
        self.call("delete", "--force", self.brief.name)

    def idle_mib(self, count: int) -> float:
        names = [f"idle-{number}" for number in range(count)]
        before = available_mib()
        try:
            for name in names:
                self.detach(name)
            return (before - available_mib()) / count
        finally:
            for name in names:
                self.call("delete", "--force", name)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30, help="the median of this many is shown")
    parser.add_argument("--idle", type=int, default=1000, help="how many idle sandboxes to weigh")
    options = parser.parse_args()
    if not RUNC or min(options.rounds, options.idle) < 1:
        parser.error("this needs root, runc, and counts of at least 1")
    with tempfile.TemporaryDirectory(prefix="kordon-bench-") as folder:
        ours, theirs = Named(str(KORDON), Path(folder)), Runtime(RUNC, Path(folder))
        idle = ours.idle_mib(options.idle)
        print(f"an idle sandbox takes {idle:.2f} MiB\n{'':24}{'kordon ms':>10}{'runc ms':>10}{'ratio':>8}")
        BundleTest.adopt_orphans(True)
        try:
            met = compare("make and remove", "lifecycle", [ours, theirs], options.rounds, LIFECYCLE_GOAL)
            ours.detach(ours.lasting.name)
            # runc's delete waits until the container's process has been reaped.
            threading.Thread(target=os.waitpid, args=(theirs.launch(theirs.lasting), 0), daemon=True).start()
            met &= compare("exec", "exec", [ours, theirs], options.rounds, EXEC_GOAL)
        finally:
            for runtime in (ours, theirs):
                for bundle in (runtime.brief, runtime.lasting):
                    runtime.call("delete", "--force", bundle.name)
    return 0 if met and idle <= IDLE_GOAL_MIB else 1


if __name__ == "__main__":
    sys.exit(main())
