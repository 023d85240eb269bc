"""The builds, and the tests that run on them."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Optional

from .project import BUILD, TOP
from .report import Report, run

NOBODY = 65534
# Not `all`: that starts a second make, which would race with the first for libsentry.a.
PROGRAMS = ("all-am", "guest-tests", "rogue-sentry", "without")


def build(report: Report, name: str, folder: Path, flags: str, *targets: str) -> bool:
    # The tools that the build runs leave their memory to exit().
    env = {**os.environ, "BUILD_DIR": str(folder), "CONFIGURE_FLAGS": flags, "ASAN_OPTIONS": "detect_leaks=0"}
    return report.check(name, run([TOP / "dev", "build", "--keep-going", *targets], env=env))


def clang(report: Report) -> None:
    build(report, "build with clang", BUILD / "clang", "CC=clang CFLAGS=-O1", *PROGRAMS, "unit-tests")


def unit(report: Report) -> None:
    folder = BUILD / "sanitizers"
    if build(report, "build with ASan and UBSan", folder, "--enable-sanitizers CFLAGS=-g", "unit-tests"):
        report.suite("unit tests", run([folder / "unit-tests"]))


def lay_out(folder: Path, user: Optional[int]) -> None:
    """The checkout may be closed to an ordinary user, so the programs run from a copy."""
    for program in (*BUILD.glob("kordon*"), BUILD / "guest-tests"):
        if program.is_file() and os.access(program, os.X_OK):
            shutil.copy(program, folder)
            (folder / program.name).chmod(0o755)
    for scratch in (folder, folder / "host", folder / "cow", folder / "shared"):
        scratch.mkdir(exist_ok=True)
        scratch.chmod(0o755)
        if user is not None:
            os.chown(scratch, user, user)


def guest_as(report: Report, who: str, user: Optional[int]) -> None:
    with tempfile.TemporaryDirectory(prefix="kordon-guest.") as name:
        folder = Path(name)
        lay_out(folder, user)
        env = {"PATH": os.defpath, "HOME": str(folder / "host"), "TMPDIR": str(folder / "host")}
        places: dict[str, list[str]] = {
            "on Linux": [],
            "on Kordon, in /tmp": ["./kordon", "do", "-e", "TMPDIR=/tmp"],
            "on Kordon, copy-on-write": ["./kordon", "do", "-e", f"TMPDIR={folder}/cow"],
            "on Kordon, in a shared folder": ["./kordon", "do", "-e", "TMPDIR=/mnt", "-v", f"{folder}/shared:/mnt"],
        }
        for place, prefix in places.items():
            report.suite(f"guest tests {place}, as {who}", run([*prefix, "./guest-tests"], folder, env, user))


def guest(report: Report) -> None:
    if not build(report, "build for the guest tests", BUILD, "", *PROGRAMS):
        return
    if os.geteuid() == 0:
        guest_as(report, "root", None)
        guest_as(report, "an ordinary user", NOBODY)
    else:
        report.skip("guest tests as root", "not run by root")
        guest_as(report, "an ordinary user", None)


def e2e(report: Report) -> None:
    if build(report, "build for the end-to-end tests", BUILD, "", *PROGRAMS):
        env = {**os.environ, "KORDON_BUILD": str(BUILD)}
        report.suite("end-to-end tests", run([sys.executable, "-B", "-m", "tests.runner.e2e"], env=env))


SUITES = {"clang": clang, "unit": unit, "guest": guest, "e2e": e2e}
