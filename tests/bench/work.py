#!/usr/bin/python3
"""Times real work under Kordon, runc and gVisor in one run, taking turns, and prints medians in ms and their ratios.

  pip     installs 30 wheels that depend on each other into a new venv
  npm     installs 40 packed packages
  go      builds a module of 24 packages with an empty cache
  pytest  runs 1,200 tests in 40 files
  nginx   serves wrk on loopback for 2 seconds; the figure is the time for 50,000 requests
  eight   eight sandboxes at once, each with an agent's small commands, from the first start to the last exit

It needs root. The last line holds the geometric means of the ratios; below 1 is faster.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SCRIPTS = Path(__file__).resolve().with_suffix("")
BUILD = Path(os.environ.get("BUILD_DIR") or SCRIPTS.parents[2] / "build")
LOADS = ("pip", "npm", "go", "pytest", "nginx", "eight")
RUNTIMES = ("runc", "runsc", "kordon")
AT_ONCE = 8
SUITE = "bookworm"
# Each with the program by which a root shows that it has it.
PACKAGES = {"python3-pip": "usr/bin/pip3", "python3-venv": "usr/lib/python3.11/ensurepip", "npm": "usr/bin/npm",
            "python3-pytest": "usr/bin/pytest", "golang-go": "usr/bin/go", "nginx-light": "usr/sbin/nginx",
            "wrk": "usr/bin/wrk", "curl": "usr/bin/curl", "git": "usr/bin/git"}
DOCKER_CAPABILITIES = [f"CAP_{name}" for name in """CHOWN DAC_OVERRIDE FSETID FOWNER MKNOD NET_RAW SETGID SETUID SETFCAP
                       SETPCAP NET_BIND_SERVICE SYS_CHROOT KILL AUDIT_WRITE""".split()]

Medians = dict[str, dict[str, float]]


class LoadFailed(Exception):
    pass


def provide_root(root: Path) -> None:
    if not root.exists():
        print(f"Making a Debian root in {root}, which takes a few minutes.", file=sys.stderr)
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent, prefix=f"{root.name}.") as partial:
            made = Path(partial) / "root"
            if subprocess.call(["mmdebstrap", "--quiet", "--variant=apt", f"--include={','.join(PACKAGES)}", SUITE,
                                made], stdin=subprocess.DEVNULL):
                sys.exit("mmdebstrap could not make the root")
            made.rename(root)
    if missing := [package for package, sign in PACKAGES.items() if not os.path.lexists(root / sign)]:
        sys.exit(f"{root} lacks {', '.join(missing)}; give --root a folder that does not exist yet")


class Bench:
    """Runs the scripts from `inputs`, a folder in the root, in which they also leave what they generate."""

    def __init__(self, root: Path, inputs: Path, bundle: Path, programs: dict[str, str]) -> None:
        self.root, self.inputs, self.bundle, self.programs = root, inputs, bundle, programs
        shutil.copytree(SCRIPTS, inputs, dirs_exist_ok=True)
        inputs.chmod(0o755)
        subprocess.run([programs["runc"], "spec"], cwd=bundle, check=True)
        self.config = json.loads((bundle / "config.json").read_text())
        self.config["root"] = {"path": str(root), "readonly": False}
        self.config["mounts"] = [mount for mount in self.config["mounts"] if mount["type"] != "cgroup"]
        self.config["process"].update(terminal=False, capabilities=dict.fromkeys(
            ("bounding", "effective", "permitted"), DOCKER_CAPABILITIES))

    def commands(self, runtime: str, load: str, step: str, count: int = 1) -> list[list[str]]:
        argv = ["/bin/bash", f"/{self.inputs.name}/run.sh", load, step]
        if runtime == "kordon":
            return [[self.programs[runtime], "do", "--rootfs", str(self.root), "--", *argv]] * count
        self.config["process"]["args"] = argv
        (self.bundle / "config.json").write_text(json.dumps(self.config))
        flags = ["--network=none"] if runtime == "runsc" else []
        return [[self.programs[runtime], *flags, "run", f"{self.bundle.name}-{i}"] for i in range(count)]

    def output(self, command: list[str]) -> str:
        done = subprocess.run(command, cwd=self.bundle, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              errors="replace", check=False)
        if done.returncode:
            raise LoadFailed(f"status {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stdout

    def prepare(self, load: str) -> None:
        self.output(*self.commands("runc", load, "prepare"))

    def measure(self, runtime: str, load: str) -> float:
        if load != "eight":
            return float(self.output(*self.commands(runtime, load, "measure")))
        commands = self.commands(runtime, load, "measure", AT_ONCE)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            start = time.perf_counter()
            list(pool.map(self.output, commands))
            return (time.perf_counter() - start) * 1000


def take_turns(bench: Bench, loads: list[str], runtimes: list[str], rounds: int) -> Medians:
    """A load that fails under any runtime is reported and left out."""
    medians: Medians = {}
    for load in loads:
        samples: dict[str, list[float]] = {runtime: [] for runtime in runtimes}
        runtime = "runc"
        try:
            bench.prepare(load)
            for runtime in runtimes * rounds:
                samples[runtime].append(bench.measure(runtime, load))
            medians[load] = {runtime: statistics.median(times) for runtime, times in samples.items()}
        except LoadFailed as failure:
            print(f"{load} failed under {runtime} with {failure}", file=sys.stderr)
    return medians


def report(medians: Medians, runtimes: list[str]) -> None:
    pairs = [pair for pair in (("runsc", "runc"), ("kordon", "runsc"), ("kordon", "runc"))
             if set(pair) <= set(runtimes)]
    print(" " * 14, *(f"{runtime:>10}" for runtime in runtimes), *(f"{a + '/' + b:>13}" for a, b in pairs))
    for load, row in medians.items():
        print(f"{load:14}", *(f"{row[runtime]:10.0f}" for runtime in runtimes),
              *(f"{row[a] / row[b]:13.2f}" for a, b in pairs))
    print("geomean", *(f"{a}/{b}={statistics.geometric_mean(row[a] / row[b] for row in medians.values()):.2f}"
                       for a, b in pairs))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("loads", nargs="*", metavar="LOAD", help="only these")
    parser.add_argument("--root", type=Path, default=BUILD / "bench-root", metavar="DIR",
                        help="the Debian root, which is made if it is missing; default: build/bench-root")
    parser.add_argument("--runsc", metavar="PATH", help="gVisor's program; without it gVisor is left out")
    parser.add_argument("--kordon", default=str(BUILD / "kordon"), metavar="PATH", help="the program to time")
    parser.add_argument("--only", default=",".join(RUNTIMES), metavar="A,B", help="which of runc, runsc and kordon")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="default: 3")
    args = parser.parse_intermixed_args()
    for kind, given, known in (("load", args.loads, LOADS), ("runtime", args.only.split(","), RUNTIMES)):
        if unknown := set(given) - set(known):
            parser.error(f"unknown {kind} '{unknown.pop()}'; choose from {', '.join(known)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.only == "runsc" and not args.runsc:
        parser.error("--only runsc needs --runsc PATH")
    return args


def find_program(name: str) -> str:
    found = shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin")
    return os.path.abspath(found) if found else sys.exit(f"{name} is not a program that can be run")


def main() -> int:
    args = parse_arguments()
    if os.geteuid() != 0:
        sys.exit("runc and mmdebstrap need root; run this with sudo")
    runtimes = [runtime for runtime in RUNTIMES if runtime in args.only.split(",")]
    if "runsc" in runtimes and not args.runsc:
        print("gVisor is left out; --runsc PATH adds it.", file=sys.stderr)
        runtimes.remove("runsc")
    names = {"runc": "runc", "runsc": args.runsc, "kordon": args.kordon}
    programs = {runtime: find_program(names[runtime]) for runtime in ("runc", *runtimes)}
    root, loads = args.root.resolve(), list(dict.fromkeys(args.loads or LOADS))
    provide_root(root)
    with tempfile.TemporaryDirectory(dir=root, prefix="bench-") as inputs, \
            tempfile.TemporaryDirectory(prefix="kordon-bench-") as bundle:
        medians = take_turns(Bench(root, Path(inputs), Path(bundle), programs), loads, runtimes, args.rounds)
    if medians:
        report(medians, runtimes)
    return len(medians) < len(loads)


if __name__ == "__main__":
    sys.exit(main())
