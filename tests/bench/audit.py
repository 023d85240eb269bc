#!/usr/bin/python3
"""Times jobs in a sandbox with and without --audit, taking turns, and prints the ratios.

COMMAND runs the jobs and prints "NAME MILLISECONDS" for each. Without one, two jobs run that do little
but what the log records.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support import KORDON  # noqa: E402

GOAL = 1.05
OWN_JOBS = """
execs() { for i in $(seq 300); do /bin/true; done; }
files() { tar -C /usr -cf - include | tar -xf -; rm -r include; }
for job in execs files; do
    start=${EPOCHREALTIME/[.,]/}
    $job
    echo "$job $(((${EPOCHREALTIME/[.,]/} - start) / 1000))"
done
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", nargs="*", default=["bash", "-ec", OWN_JOBS], metavar="COMMAND")
    parser.add_argument("--rootfs", type=Path, help="the root that holds COMMAND")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    times: dict[str, dict[bool, list[float]]] = defaultdict(lambda: {False: [], True: []})

    with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as logs:
        for turn in range(args.rounds):
            for audited in (False, True) if turn % 2 else (True, False):
                flags = [*(["--rootfs", args.rootfs.resolve()] if args.rootfs else []),
                         *(["--audit", f"{logs}/audit.jsonl"] if audited else [])]
                output = subprocess.check_output([KORDON, "do", *flags, "--", *args.command], cwd=project, text=True,
                                                 stdin=subprocess.DEVNULL)
                for name, milliseconds in map(str.split, output.splitlines()):
                    times[name][audited].append(float(milliseconds))
        subprocess.run([KORDON, "audit", "verify", f"{logs}/audit.jsonl"], check=True)

    print(f"{'ms':16}{'plain':>8}{'audited':>8}{'ratio':>8}")
    ratios = []
    for name, samples in times.items():
        plain, logged = statistics.median(samples[False]), statistics.median(samples[True])
        ratios.append(logged / plain)
        print(f"{name:16}{plain:8.0f}{logged:8.0f}{ratios[-1]:8.2f}")
    print(f"geometric mean {statistics.geometric_mean(ratios):.3f}; the goal is at most {GOAL}")
    rounds = [statistics.geometric_mean(samples[True][turn] / samples[False][turn] for samples in times.values())
              for turn in range(args.rounds)]
    if args.rounds > 1:
        print(f"round by round {statistics.geometric_mean(rounds):.3f}, "
              f"with a standard error of {statistics.stdev(rounds) / args.rounds ** 0.5:.3f}")


if __name__ == "__main__":
    main()
