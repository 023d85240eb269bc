#!/usr/bin/env python3
"""Runs iperf3 under runc and under Kordon in turns, and prints the median rates in Gbit/s. Needs root.

  loopback  the server and the client share one sandbox
  veth-in   Linux sends to a server in the sandbox, across a veth
  veth-out  that server sends to Linux

Each run has network namespaces of its own, which are joined to nothing else.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support import KORDON  # noqa: E402
from veth import ADMIN_PATH, GUEST, VethTest  # noqa: E402

CASES = ("loopback", "veth-in", "veth-out")
RUNTIMES = ("runc", "kordon")
SERVER = "iperf3 --server --one-off --forceflush"


def client(address: str, seconds: int) -> str:
    return f"iperf3 --client {address} --time {seconds} --json"


def sandbox_command(runtime: str, script: str, rig: VethTest, args: argparse.Namespace) -> list[str]:
    argv = ["/bin/sh", "-c", script]
    if runtime == "kordon":
        return [*rig.inside.prefix, str(args.kordon.resolve()), "--network", "sandbox", "do",
                "--rootfs", str(args.rootfs.resolve()), "--", *argv]
    subprocess.run(["runc", "spec"], cwd=rig.project, env=rig.env, check=True)
    spec = json.loads((rig.project / "config.json").read_text())
    spec["root"] = {"path": str(args.rootfs.resolve()), "readonly": True}
    spec["process"].update(terminal=False, args=argv)
    spec["mounts"] = [mount for mount in spec["mounts"] if mount["type"] != "cgroup"]
    spec["mounts"].append({"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"})
    for namespace in spec["linux"]["namespaces"]:
        if namespace["type"] == "network":
            namespace["path"] = rig.inside.path
    (rig.project / "config.json").write_text(json.dumps(spec))
    return ["runc", "run", rig.scratch.name]


def run_iperf(runtime: str, case: str, rig: VethTest, args: argparse.Namespace) -> str:
    """The client's report. The server's first line says that it listens."""
    local = f"{SERVER} | {{ read -r _ && {client('127.0.0.1', args.seconds)}; cat >/dev/null; }}"
    command = sandbox_command(runtime, local if case == "loopback" else SERVER, rig, args)
    with subprocess.Popen(command, cwd=rig.project, env={"PATH": ADMIN_PATH}, text=True, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE) as sandbox:
        assert sandbox.stdout
        first = sandbox.stdout.readline()
        if not first:
            sys.exit(f"{runtime} could not run iperf3 in {args.rootfs}")
        if case == "loopback":
            return first + sandbox.stdout.read()
        words = client(GUEST[socket.AF_INET], args.seconds).split() + ["--reverse"] * (case == "veth-out")
        report: str = rig.outside.attempt(*words).stdout
        sandbox.terminate()
        return report


def measure(runtime: str, case: str, args: argparse.Namespace) -> float:
    rig = VethTest()
    try:
        rig.setUp()
        report = json.loads(run_iperf(runtime, case, rig, args))
    finally:
        rig.doCleanups()
    if "error" in report:
        sys.exit(f"iperf3 failed under {runtime}: {report['error']}")
    return float(report["end"]["sum_received"]["bits_per_second"]) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rootfs", type=Path, help="a root folder that has iperf3; the host needs it too")
    parser.add_argument("--case", action="append", choices=CASES, help="only this one; may be repeated")
    parser.add_argument("--kordon", type=Path, default=KORDON, help="the program to measure")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=3, help="of each run")
    args = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("only root can make network namespaces")
    if args.rounds < 1 or args.seconds < 1:
        parser.error("--rounds and --seconds must be at least 1")

    print(f"{'':10}{'runc':>10}{'kordon':>10}{'kordon/runc':>14}")
    for case in args.case or CASES:
        rounds = [[measure(runtime, case, args) for runtime in RUNTIMES] for _ in range(args.rounds)]
        runc, kordon = map(statistics.median, zip(*rounds))
        print(f"{case:10}{runc:10.1f}{kordon:10.1f}{kordon / runc:14.2f}", flush=True)


if __name__ == "__main__":
    main()
