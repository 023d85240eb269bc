"""`./dev test-k8s [WORD...]`: gets Kubernetes, then runs tests/kubernetes in the engines' rig."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.runner.project import BUILD

from .namespace import RUN_TESTS, enter, obstacle

VERSION = "1.34.3"


def conda_prefix() -> Path:
    """Debian has no kubelet."""
    prefix = BUILD / "rigs" / f"kubernetes-{VERSION}"
    if not all((prefix / "bin" / program).exists() for program in ("kube-apiserver", "kubelet", "kubectl")):
        if not shutil.which("micromamba"):
            sys.exit("install micromamba, or set KORDON_KUBERNETES to a folder with Kubernetes' programs in bin/")
        subprocess.check_call(["micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "--override-channels",
                               "--channel", "conda-forge",
                               *(f"kubernetes-{part}={VERSION}" for part in ("server", "node", "client"))])
    return prefix


if __name__ == "__main__":
    if why := obstacle():
        sys.exit(f"cannot start the rig: {why}")
    os.environ["KORDON_KUBERNETES"] = os.path.abspath(os.environ.get("KORDON_KUBERNETES") or conda_prefix())
    sys.exit(enter([*RUN_TESTS, "tests/kubernetes", *sys.argv[1:]]))
