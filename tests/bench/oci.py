#!/usr/bin/python3
"""Times create + start + delete, and exec, under Kordon and runc, and prints the ratios. Needs root.

The bundle is like an engine's: it has a cgroup with limits, a network namespace and a seccomp profile.
The two runtimes take turns, so that both meet the same load.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from bundles import RUNC, BundleTest, make_config  # noqa: E402
from support import KORDON  # noqa: E402

GOAL = 0.5
CALLS = Path(__file__).resolve().parents[2] / "syscall-tables/calls"


def write_bundle(folder: Path, name: str, command: list[str]) -> Path:
    bundle = folder / name
    config = make_config(bundle / "rootfs")
    config["process"]["args"] = command
    calls = re.findall(r"(?m)^\d+\s+(\w+)", "".join(table.read_text() for table in CALLS.glob("*.tbl")))
    config["linux"].update(
        cgroupsPath=f"{folder.name}-{name}",
        resources={"memory": {"limit": 256 << 20}, "pids": {"limit": 100}},
        seccomp={"defaultAction": "SCMP_ACT_ERRNO",
                 "syscalls": [{"names": sorted(set(calls)), "action": "SCMP_ACT_ALLOW"}]},
    )
    (bundle / "config.json").write_text(json.dumps(config))
    return bundle


class Runtime:
    def __init__(self, program: str, folder: Path) -> None:
        self.name = Path(program).name
        self.prefix = [program, "--root", str(folder / f"{self.name}-state")]
        self.pid_file = folder / f"{self.name}.pid"
        self.brief = write_bundle(folder, f"{self.name}-brief", ["true"])
        self.lasting = write_bundle(folder, f"{self.name}-lasting", ["sleep", "1000"])

    def call(self, *arguments: object) -> None:
        subprocess.run([*self.prefix, *map(str, arguments)], stdin=subprocess.DEVNULL, check=True)

    def launch(self, bundle: Path) -> int:
        self.call("create", "--bundle", bundle, "--pid-file", self.pid_file, bundle.name)
        self.call("start", bundle.name)
        return int(self.pid_file.read_text())

    def lifecycle(self) -> None:
        os.waitpid(self.launch(self.brief), 0)
        self.call("delete", self.brief.name)

    def exec(self) -> None:
        self.call("exec", self.lasting.name, "true")


def compare(title: str, action: str, runtimes: list[Runtime], rounds: int, goal: float = GOAL) -> bool:
    times: list[list[float]] = [[] for _ in runtimes]
    for _ in range(rounds):
        for runtime, taken in zip(runtimes, times):
            start = time.perf_counter()
            getattr(runtime, action)()
            taken.append((time.perf_counter() - start) * 1000)
    ours, theirs = map(statistics.median, times)
    print(f"{title:24}{ours:10.1f}{theirs:10.1f}{ours / theirs:8.2f}")
    return ours / theirs <= goal


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30, help="the median of this many is shown")
    rounds = parser.parse_args().rounds
    if not RUNC or rounds < 1:
        parser.error("this needs root, runc and at least one round")
    BundleTest.adopt_orphans(True)
    with tempfile.TemporaryDirectory(prefix="kordon-bench-") as folder:
        runtimes = [Runtime(str(program), Path(folder)) for program in (KORDON, RUNC)]
        print(f"{'':24}{'kordon ms':>10}{'runc ms':>10}{'ratio':>8}")
        try:
            met = compare("create, start, delete", "lifecycle", runtimes, rounds)
            for runtime in runtimes:
                # runc's delete waits until the container's process has been reaped.
                threading.Thread(target=os.waitpid, args=(runtime.launch(runtime.lasting), 0), daemon=True).start()
            met &= compare("exec", "exec", runtimes, rounds)
        finally:
            for runtime in runtimes:
                for bundle in (runtime.brief, runtime.lasting):
                    runtime.call("delete", "--force", bundle.name)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
