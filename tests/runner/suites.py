"""The builds, and the tests that run on them."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Optional

from tests.rigs import namespace

from . import fuzzing, parsers
from .project import BUILD, TOP
from .report import Outcome, Report, run, side_by_side

NOBODY = 65534
ENGINES_TIME_LIMIT = "4m"
KVM_TIME_LIMIT = "4m"
# Not `all`: that starts a second make, which would race with the first for libsentry.a.
PROGRAMS = ("all-am", "check-programs")
APPS_FOLDER = TOP / "tests/apps"
APPS = sorted(path.stem for path in APPS_FOLDER.glob("*.sh") if path.stem != "common")
QUICK_APPS = ("apt", "go", "monitors", "multiprocessing", "musl", "ssh", "sudo", "terminal")
FUZZ_ROUND = ("-seed=1", "-runs=20000", "-max_len=2048", "-len_control=0", "-timeout=60")
UNIT_TESTS_WITH_THREADS = ("files", "ip", "kvm")
GUEST_PLACES = {
    "in /tmp": ["-e", "TMPDIR=/tmp"],
    "copy-on-write": ["-e", "TMPDIR={}/cow"],
    "in a shared folder": ["-e", "TMPDIR=/mnt", "-v", "{}/shared:/mnt"],
}


def build(report: Report, name: str, folder: Path, flags: str, *targets: str) -> bool:
    # The tools that the build runs leave their memory to exit().
    env = {**os.environ, "BUILD_DIR": str(folder), "CONFIGURE_FLAGS": flags, "ASAN_OPTIONS": "detect_leaks=0"}
    return report.check(name, run([TOP / "dev", "build", "--keep-going", *targets], env=env))


def clang(report: Report) -> None:
    build(report, "build with clang", BUILD / "clang", "CC=clang CFLAGS=-O1", *PROGRAMS)


def unit(report: Report) -> None:
    folder = BUILD / "sanitizers"
    if build(report, "build with ASan and UBSan", folder, "--enable-sanitizers CFLAGS=-g", "unit-tests"):
        report.suite("unit tests", run([folder / "unit-tests"]))


def fuzz(report: Report) -> None:
    folder, flags = fuzzing.FOLDER, fuzzing.FLAGS
    if build(report, "build the sentry's fuzzer", folder, flags, "fuzz-sentry"):
        fuzzing.sentry_round(report, folder)
    if build(report, "build the fuzzer", folder, flags, "fuzz-packets"):
        report.check("fuzz the packet path", run([folder / "fuzz-packets", *FUZZ_ROUND], folder))
    if build(report, "build the fuzzer of egress", folder, flags, "fuzz-egress"):
        report.check("fuzz the parsers of egress", run([folder / "fuzz-egress", *FUZZ_ROUND], folder))
    if build(report, "build the fuzzer of the other parsers", folder, flags, parsers.PROGRAM):
        parsers.short_round(report, folder)


def races(report: Report) -> None:
    folder, flags = BUILD / "races", "--enable-sanitizers=thread CC=clang CFLAGS=-g CPPFLAGS=-DHOST_CALLS_CAN_FAIL"
    os.environ["TSAN_OPTIONS"] = "halt_on_error=1:atexit_sleep_ms=0"
    if build(report, "build with TSan", folder, flags, "fuzz-sentry", "unit-tests"):
        fuzzing.sentry_round(report, folder)
        for period in (2, 3, 5):
            report.check(f"overlap them at one in {period} drops of the lock", fuzzing.overlap_each(folder, period))
        for case in UNIT_TESTS_WITH_THREADS:
            report.suite(f"unit tests of {case}", run([folder / "unit-tests"], env={**os.environ, "CK_RUN_CASE": case}))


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


def guest_tests(flags: Optional[list[str]], user: Optional[int]) -> Outcome:
    """Runs them in a sandbox with these flags, in which {} is a scratch folder; without flags, on the host."""
    with tempfile.TemporaryDirectory(prefix="kordon-guest.") as name:
        lay_out(Path(name), user)
        env = {"PATH": os.defpath, "HOME": "/nonexistent", "TMPDIR": f"{name}/host"}
        prefix = [] if flags is None else ["./kordon", "do", *(flag.format(name) for flag in flags)]
        return run([*prefix, "./guest-tests"], Path(name), env, user)


def guest(report: Report) -> None:
    if not build(report, "build for the guest tests", BUILD, "", *PROGRAMS):
        return
    users: dict[str, Optional[int]] = {"root": None, "an ordinary user": NOBODY}
    if os.geteuid() != 0:
        report.skip("guest tests as root", "not run by root")
        users = {"an ordinary user": None}
    # Two runs on the host would share its ports and its abstract socket names.
    for who, user in users.items():
        report.suite(f"guest tests on Linux, as {who}", guest_tests(None, user))
    runs = {f"guest tests on Kordon, {place}, as {who}": partial(guest_tests, flags, user)
            for who, user in users.items() for place, flags in GUEST_PLACES.items()}
    for name, outcome in zip(runs, side_by_side(runs.values())):
        report.suite(name, outcome)


def e2e_files(report: Report, folder: Path, files: Sequence[str]) -> None:
    env = {**os.environ, "KORDON_BUILD": str(folder)}
    runs = (partial(run, [sys.executable, "-B", "-m", "tests.runner.e2e", name], env=env) for name in files)
    for name, outcome in zip(files, side_by_side(runs)):
        report.suite(f"end-to-end {name}", outcome)


def e2e(report: Report) -> None:
    if build(report, "build for the end-to-end tests", BUILD, "", *PROGRAMS):
        e2e_files(report, BUILD, sorted(path.name for path in (TOP / "tests/e2e").glob("test_*.py")))


def apps(report: Report, names: Sequence[str] = QUICK_APPS) -> None:
    if build(report, "build for the real programs", BUILD, "", "all"):
        sandbox = [str(BUILD / "kordon"), "do", "--timeout", "5m", "-u", "root"]
        runs = (partial(run, [*sandbox, "bash", f"./{name}.sh"], APPS_FOLDER) for name in names)
        for name, outcome in zip(names, side_by_side(runs)):
            report.check(f"real work with {name}", outcome)


def engines(report: Report) -> None:
    if why := namespace.obstacle():
        report.skip("container engines", why)
    elif build(report, "build for the container engines", BUILD, "", "all"):
        command = [sys.executable, "-B", "-m", "tests.rigs.namespace", *namespace.RUN_TESTS, "tests/engines"]
        report.suite("Docker, Podman and containerd", run(["timeout", ENGINES_TIME_LIMIT, *command]))


def kvm(report: Report) -> None:
    if not shutil.which("apt-get"):
        report.skip("the KVM platform", "its rig's kernel comes from Debian's packages, and there is no apt-get")
    elif build(report, "build for the KVM platform", BUILD, "", *PROGRAMS):
        command = [sys.executable, "-B", "-m", "tests.rigs.kvm", "--quick"]
        report.suite("the KVM platform, in part", run(["timeout", KVM_TIME_LIMIT, *command]))


SUITES: dict[str, Callable[[Report], None]] = {
    "clang": clang, "unit": unit, "fuzz": fuzz, "guest": guest, "e2e": e2e, "apps": apps, "engines": engines,
    "kvm": kvm,
}
