"""Runs a command where container engines can do no harm: see enter.sh. For a shell there:

    sudo python3 -m tests.rigs.namespace bash
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Optional

from tests.runner.project import BUILD, TOP

from .cgroups import MOUNT, parent_cgroups
from .packages import unpacked

PACKAGES = ("docker.io", "containerd", "runc", "podman", "netavark", "aardvark-dns", "containernetworking-plugins",
            "catatonit", "iptables", "iproute2", "busybox-static", "etcd-server", "openssl")
UNSHARE = ["unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child"]
PASSED_ON = ("TERM", "KORDON_PATIENCE", "KORDON_RUNTIME", "KORDON_KUBERNETES")
RUN_TESTS = ["python3", "-m", "tests.runner.e2e"]


def obstacle() -> Optional[str]:
    """Why the rig cannot run here, if so."""
    if os.geteuid() != 0:
        return "the engines need root"
    if not shutil.which("apt-get"):
        return "the engines come from Debian's packages, and there is no apt-get"
    if subprocess.call([*UNSHARE, "true"], stderr=subprocess.DEVNULL) != 0:
        return "this machine does not let root make namespaces"
    if not os.access(MOUNT, os.W_OK):
        return f"{MOUNT} is read-only"
    return None


def enter(command: list[str]) -> int:
    if why := obstacle():
        sys.exit(f"cannot start the rig: {why}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
    env.update(PATH="/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", PACKAGES=str(unpacked(PACKAGES)), SOURCE=str(TOP),
               BUILD=os.environ.get("KORDON_BUILD", str(BUILD)))
    with parent_cgroups() as parents:
        env["PARENTS"] = "\n".join(f"{name} {parent}" for name, parent in parents.items())
        return subprocess.call([*UNSHARE, Path(__file__).with_name("enter.sh"), *command], env=env)


if __name__ == "__main__":
    sys.exit(enter(sys.argv[1:]))
