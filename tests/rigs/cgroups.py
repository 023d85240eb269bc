"""One parent cgroup for a rig, in every hierarchy. Inside the rig it is the root, so the rest is out of reach."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

MOUNT = Path("/sys/fs/cgroup")
REMOVAL_SECONDS = 30


def own_cgroups() -> dict[str, Path]:
    """Where to make the parent, by the name of each hierarchy's folder."""
    if (MOUNT / "cgroup.controllers").exists():
        return {".": MOUNT}  # a v2 cgroup with processes in it, such as ours, cannot hand controllers down
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        name = controllers.removeprefix("name=") or "unified"
        if (MOUNT / name / "cgroup.procs").exists():
            found[name] = MOUNT / name / path.lstrip("/")
    return found


def remove(parents: list[Path]) -> None:
    deadline = time.monotonic() + REMOVAL_SECONDS
    # A paused container cannot die until it is thawed.
    for state in (state for parent in parents for state in parent.rglob("freezer.state")):
        state.write_text("THAWED")
    while left := [folder for parent in parents for folder, _, _ in os.walk(parent, topdown=False)]:
        try:
            for folder in left:
                os.rmdir(folder)
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


@contextlib.contextmanager
def parent_cgroups() -> Iterator[dict[str, Path]]:
    parents = {name: own / f"kordon-rig-{os.getpid()}" for name, own in own_cgroups().items()}
    try:
        for name, parent in parents.items():
            parent.mkdir()
            for setting in ("cpuset.cpus", "cpuset.mems") if name == "cpuset" else ():
                (parent / setting).write_text((parent.parent / setting).read_text())
        yield parents
    finally:
        remove(list(parents.values()))
