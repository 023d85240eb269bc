"""The official clients, which `./dev test` installs in the build folder."""

import shutil
import unittest
from pathlib import Path

from support import BUILD

SOURCES = Path(__file__).resolve().parents[1] / "clients"
PACKAGES = BUILD / "clients/node_modules"


def client_command(name, scratch):
    """Node looks for packages beside the script, so it runs from a copy."""
    if not PACKAGES.is_dir():
        raise unittest.SkipTest("the clients are not installed; ./dev test does that")
    folder = scratch / "clients"
    if not folder.exists():
        shutil.copytree(SOURCES, folder)
        (folder / "node_modules").symlink_to(PACKAGES)
    return [shutil.which("node"), str(folder / name)]
