#!/usr/bin/python3
"""Times the making and removing of sandboxes through `kordon serve`, beside runc; and weighs idle ones. Needs root.

runc has the bundle of oci.py, and the two take turns. Memory is the Pss of the server and of all that it has started,
once each sandbox has answered a command. The host's loss of available memory counts its kernel's share too, but means
something only on an idle machine.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from named import IDLE_GOAL_MIB, LIFECYCLE_GOAL, available_mib
from oci import KORDON, RUNC, BundleTest, Runtime, compare
from serving import KEY, Client, ports_in
from support import SYSTEM_PATH, descendants

# A sandbox keeps freed memory and stubs for a few seconds.
SETTLING_SECONDS = 10


def pss_mib(pids: list[int]) -> float:
    """The host gives each task of a stub the whole of their one address space, so this counts it more than once."""
    total = 0
    for pid in pids:
        try:
            total += sum(map(int, re.findall(r"(?m)^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())))
        except (FileNotFoundError, ProcessLookupError):
            continue
    return total / 1024


class Served:
    def __init__(self, folder: Path, flags: list[str]) -> None:
        self.server = subprocess.Popen(
            [KORDON, "--root", folder / "served", "serve", "--listen", "127.0.0.1:0", "--client-timeout", "1h", *flags],
            env={"PATH": SYSTEM_PATH, "HOME": str(Path.home()), "E2B_API_KEY": KEY}, stderr=subprocess.PIPE, text=True)
        assert self.server.stderr
        line = self.server.stderr.readline()
        if "serving at" not in line:
            sys.exit(line)
        self.client = Client(ports_in(line)[0])

    def close(self) -> None:
        for sandbox in self.client.api("GET", "/sandboxes")[1]:
            self.client.kill(sandbox)
        self.server.terminate()
        print(self.server.communicate()[1], end="", file=sys.stderr)

    def lifecycle(self) -> None:
        self.client.kill(self.client.create())

    def errand(self) -> None:
        sandbox = self.client.create()
        self.client.run(sandbox, "true")
        self.client.kill(sandbox)

    def answer_each(self, sandboxes: list[dict[str, str]]) -> None:
        for sandbox in sandboxes:
            name = self.client.run(sandbox, "sh", "-c", "echo $E2B_SANDBOX_ID")
            assert name == f"{sandbox['sandboxID']}\n", name

    def weigh(self, count: int) -> bool:
        before = available_mib()
        sandboxes = []
        for _ in range(count):
            sandboxes.append(self.client.create(timeout=3600))
            self.answer_each(sandboxes[-1:])
        time.sleep(SETTLING_SECONDS)
        pids = descendants(os.getpid())
        pss, lost = pss_mib(pids) / count, (before - available_mib()) / count
        self.answer_each(sandboxes)
        print(f"{count} idle sandboxes in {len(pids)} processes: each has a Pss of {pss:.2f} MiB, "
              f"and the host has {lost:.2f} MiB less")
        return pss <= IDLE_GOAL_MIB


class Peer(Runtime):
    errand = Runtime.lifecycle


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30, help="the median of this many is shown; 0 for none")
    parser.add_argument("--idle", type=int, default=1000, help="how many idle sandboxes to weigh; 0 for none")
    parser.add_argument("--rootfs", help="the sandboxes' root, in place of the host's folders")
    options = parser.parse_args()
    if not RUNC:
        parser.error("this needs root and runc")
    # The keepers leave the server, and are found as this process's children.
    BundleTest.adopt_orphans(True)
    met = True
    with tempfile.TemporaryDirectory(prefix="kordon-bench-") as folder:
        theirs = Peer(RUNC, Path(folder))
        ours = Served(Path(folder), ["--rootfs", options.rootfs] if options.rootfs else [])
        try:
            if options.rounds > 0:
                print(f"{'':24}{'kordon ms':>10}{'runc ms':>10}{'ratio':>8}")
                met &= compare("make and remove", "lifecycle", [ours, theirs], options.rounds, LIFECYCLE_GOAL)
                compare("make, run true, remove", "errand", [ours, theirs], options.rounds)
            if options.idle > 0:
                met &= ours.weigh(options.idle)
        finally:
            ours.close()
            theirs.call("delete", "--force", theirs.brief.name)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
