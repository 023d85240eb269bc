"""Debian's packages, unpacked in the build folder. Installing them would start their daemons on this machine."""

import hashlib
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tests.runner.project import BUILD

MERGED_FOLDERS = ("bin", "sbin", "lib", "lib64")


def download(names: Sequence[str], folder: Path) -> None:
    """Takes the packages, and those of their dependencies that this machine lacks."""
    (folder / "partial").mkdir()
    command = ["apt-get", "-qq", "install", "--download-only", "--reinstall", "--no-install-recommends",
               "-o", f"Dir::Cache::archives={folder}", "-o", "Debug::NoLocking=1", "-o", "APT::Sandbox::User=root",
               *names]
    if subprocess.call(command) != 0:
        subprocess.check_call(["apt-get", "-qq", "update"])
        subprocess.check_call(command)


def extract(archive: Path, root: Path) -> None:
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", archive], stdout=subprocess.PIPE) as contents:
        subprocess.check_call(["tar", "-x", "--keep-directory-symlink", "-C", root], stdin=contents.stdout)


def unpacked(names: Sequence[str]) -> Path:
    """A root folder with the packages' files. It is kept for the next run."""
    root = BUILD / "rigs" / hashlib.sha256(" ".join(names).encode()).hexdigest()[:12]
    if root.exists():
        return root
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as name:
        folder, draft = Path(name), Path(name, "root")
        download(names, folder)
        for merged in MERGED_FOLDERS:
            (draft / "usr" / merged).mkdir(parents=True)
            (draft / merged).symlink_to(f"usr/{merged}")
        for archive in folder.glob("*.deb"):
            extract(archive, draft)
        shutil.move(draft, root)
    return root
