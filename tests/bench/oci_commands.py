"""Times the OCI commands beside runc's, on one bundle. As root:

    python3 -m tests.rigs.namespace python3 tests/bench/oci_commands.py
"""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.rigs.inside import output, root_archive, write_json

ROUNDS = 30
RUNTIMES = ("runc", "kordon")


def make_bundle():
    os.chdir(tempfile.mkdtemp())
    shutil.unpack_archive(root_archive(), "rootfs")
    output("runc", "spec")
    config = json.loads(Path("config.json").read_text())
    config["process"].update(terminal=False, args=["sleep", "1000"])
    config["linux"]["cgroupsPath"] = "/timed"
    write_json("config.json", config)


def milliseconds(*command):
    began = time.perf_counter()
    subprocess.check_call(command, stdin=subprocess.DEVNULL)
    return (time.perf_counter() - began) * 1000


def one_life(runtime):
    """The container is dead before delete, as under an engine: runc would otherwise sleep in there."""
    times = {verb: milliseconds(runtime, verb, "timed") for verb in ("create", "start")}
    execution = milliseconds(runtime, "exec", "timed", "true")
    output(runtime, "kill", "timed", "KILL")
    while json.loads(output(runtime, "state", "timed"))["status"] != "stopped":
        time.sleep(0.01)
    times["delete"] = milliseconds(runtime, "delete", "timed")
    return {**times, "all three": sum(times.values()), "exec": execution}


def main():
    make_bundle()
    rounds = [{runtime: one_life(runtime) for runtime in RUNTIMES} for _ in range(ROUNDS)]
    print(f"{'median, ms':<12}{'runc':>8}{'kordon':>8}{'ratio':>8}")
    for step in rounds[0]["runc"]:
        runc, kordon = (statistics.median(each[runtime][step] for each in rounds) for runtime in RUNTIMES)
        print(f"{step:<12}{runc:>8.1f}{kordon:>8.1f}{kordon / runc:>8.2f}")


if __name__ == "__main__":
    main()
