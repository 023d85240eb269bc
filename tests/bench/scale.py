#!/usr/bin/python3
"""Runs many files, threads and mappings and a large heap, at a tenth of a size and at that size, under Kordon and runc.

Shows how CPU time and memory grow. Cgroups count both, with the host kernel's share. Needs root, and 10 GiB in full.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from bundles import RUNC, bind, make_config  # noqa: E402
from support import KORDON  # noqa: E402

FULL = {"files": 1_000_000, "folder": 100_000, "threads": 10_000, "mappings": 50_000, "heap": 8192}  # the heap in MiB
# Each thread takes two of the host's descriptors, so a low limit on those makes that load smaller.
FULL["threads"] = min(FULL["threads"], resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 2 - 1100)
STEP = 10
NOISE = 1.5
CGROUPS = Path("/sys/fs/cgroup")


class Cost(NamedTuple):
    cpu: float
    mib: float
    wall: float


def measure(command: list[str]) -> Cost:
    """Runs it in cgroups of its own, which outlive the runtime's."""
    is_v2 = (CGROUPS / "cgroup.controllers").exists()
    own = {name: path[1:] for _, names, path in (line.split(":", 2) for line in open("/proc/self/cgroup"))
           for name in names.split(",")}
    parents = [CGROUPS] if is_v2 else [CGROUPS / name / own[name].strip() for name in ("cpuacct", "memory")]
    folders = [Path(tempfile.mkdtemp(prefix="kordon-bench-", dir=parent)) for parent in parents]
    try:
        start = time.monotonic()
        subprocess.run(command, stdin=subprocess.DEVNULL, check=True,
                       preexec_fn=lambda: [(folder / "cgroup.procs").write_text("0") for folder in folders])
        wall = time.monotonic() - start
        while any((folder / "cgroup.procs").read_text() for folder in folders):
            time.sleep(0.01)
        cpu, peak = (int(re.findall(r"\d+", path.read_text())[0]) for path in (
            folders[0] / ("cpu.stat" if is_v2 else "cpuacct.usage"),
            folders[-1] / ("memory.peak" if is_v2 else "memory.max_usage_in_bytes")))
        return Cost(cpu / (1e6 if is_v2 else 1e9), peak / 2**20, wall)
    finally:
        for folder in folders:
            for path, _, _ in os.walk(folder, topdown=False):
                os.rmdir(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(FULL), help=", ".join(FULL))
    parser.add_argument("--divide", type=int, default=1, help="the full sizes by this")
    options = parser.parse_args()
    if not RUNC:
        parser.error("needs root and runc")
    all_met = True
    with tempfile.TemporaryDirectory(prefix="kordon-bench-") as name:
        bundle = Path(name)
        subprocess.run(["cc", "-O2", "-pthread", "-o", bundle / "scale", Path(__file__).with_suffix(".c")], check=True)
        config = make_config(bundle / "rootfs")
        config["mounts"].append(bind(bundle / "scale", "/scale", "ro"))
        for kind in options.kinds:
            counts = [FULL[kind] // options.divide // step for step in (STEP, 1)]
            growths = []
            for runtime in (str(KORDON), RUNC):
                costs = []
                for count in counts:
                    config["process"]["args"] = ["/scale", kind, str(count)]
                    (bundle / "config.json").write_text(json.dumps(config))
                    costs.append(measure([runtime, "--root", f"{name}/state", "run", "--bundle", name, bundle.name]))
                small, large = costs
                growths.append((large.cpu / small.cpu, large.mib / small.mib))
                print(f"{kind:9}{Path(runtime).name:7}{counts[0]:>7} to {counts[1]:<8}"
                      f"CPU {small.cpu:6.3f} to {large.cpu:6.3f} s, memory {small.mib:5.0f} to {large.mib:5.0f} MiB, "
                      f"wall {small.wall:6.3f} to {large.wall:6.3f} s", flush=True)
            # runc's large fixed cost hides its growth, so linear growth passes too.
            if any(ours > NOISE * max(STEP, theirs) for ours, theirs in zip(*growths)):
                print(f"{kind}: grows faster than linearly, and than under runc")
                all_met = False
    return not all_met


if __name__ == "__main__":
    sys.exit(main())
