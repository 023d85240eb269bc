"""Counts the lines of sentry/, fs/ and net/ that the fuzzers and the tests reach."""

import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path
from typing import Optional

from . import fuzzing, parsers
from .project import BUILD, TOP
from .report import Outcome, Report, run, side_by_side
from .suites import FUZZ_ROUND, GUEST_PLACES, PROGRAMS, build, e2e_files

FOLDERS = ("sentry", "fs", "net")
BAR = 85
PLACE = BUILD / "coverage"
STAGE = PLACE / "stage"  # the usual build, but for the cli and the sentry
COUNTS = STAGE / "counts"
# Counters live in a mapped file, so that they outlast a chroot, _exit() and SIGKILL.
FLAGS = ("CC=clang CFLAGS=-fprofile-instr-generate "
         "CPPFLAGS='-fcoverage-mapping -mllvm -runtime-counter-relocation -Qunused-arguments -DHOST_CALLS_CAN_FAIL'")
COUNTED = ("counted-sentry", "counted-kordon", "fuzz-sentry", "fuzz-packets", parsers.PROGRAM, "unit-tests")
FILES_AT_ONCE = 1000
# Only these reach the warden's tunnel and the host's sockets.
NETWORK_TESTS = ("test_egress.py", "test_host_network.py", "test_snapshot_network.py")


def replay_corpus(report: Report, corpus: Optional[Path], target: str) -> None:
    inputs = sorted((corpus / target).glob("*")) if corpus else []
    env = {**fuzzing.sentry_environment(target), **parsers.environment(target)}
    runs = (partial(run, [PLACE / fuzzing.program_of(target), *inputs[at:at + FILES_AT_ONCE]], PLACE, env)
            for at in range(0, len(inputs), FILES_AT_ONCE))
    for outcome in side_by_side(runs):
        report.check(f"replay the corpus of {target}", outcome)


def call_fuzzer(report: Report, corpus: Optional[Path]) -> None:
    report.check("replay the seeds and findings", fuzzing.replay(PLACE, "replay", fuzzing.committed_inputs()))
    replay_corpus(report, corpus, "calls")


def other_fuzzers_and_unit_tests(report: Report, corpus: Optional[Path]) -> None:
    fuzzing.sentry_round(report, PLACE)
    parsers.short_round(report, PLACE)
    # The packet fuzzer has no seeds, and only its own build can guide it.
    found = STAGE / "corpus"
    (found / "packets").mkdir(parents=True)
    report.check("fuzz the packet path", run([fuzzing.FOLDER / "fuzz-packets", *FUZZ_ROUND, found / "packets"], PLACE))
    replay_corpus(report, found, "packets")
    for target in ("faults", "overlaps", "snapshots", "packets", *parsers.targets(PLACE / parsers.PROGRAM)):
        replay_corpus(report, corpus, target)
    report.suite("unit tests", run([PLACE / "unit-tests"], PLACE))


def guest_run(flags: list[str], scratch: Path) -> Outcome:
    for name in ("cow", "shared"):
        (scratch / name).mkdir(parents=True)
    shutil.copy(BUILD / "guest-tests", scratch)
    return run([STAGE / "kordon", "do", *(flag.format(scratch) for flag in flags), "./guest-tests"], scratch,
               {"PATH": os.defpath, "HOME": "/nonexistent"})


def guest_tests(report: Report, _corpus: Optional[Path]) -> None:
    runs = (partial(guest_run, flags, STAGE / f"guest-{at}") for at, flags in enumerate(GUEST_PLACES.values()))
    for place, outcome in zip(GUEST_PLACES, side_by_side(runs)):
        report.suite(f"guest tests on Kordon, {place}", outcome)


def network_tests(report: Report, _corpus: Optional[Path]) -> None:
    e2e_files(report, STAGE, NETWORK_TESTS)


PARTS = {"The call fuzzer": call_fuzzer, "And the other fuzzers and the unit tests": other_fuzzers_and_unit_tests,
         "And the guest tests": guest_tests, "And three network tests": network_tests}


def lay_out_stage() -> None:
    shutil.rmtree(STAGE, ignore_errors=True)
    COUNTS.mkdir(parents=True)
    for program in BUILD.iterdir():
        if program.is_file() and os.access(program, os.X_OK):
            shutil.copy(program, STAGE)
    shutil.copy(PLACE / "counted-kordon", STAGE / "kordon")
    shutil.copy(PLACE / "counted-sentry", STAGE / "kordon-sentry")


def llvm_cov(*arguments: str) -> str:
    programs = [f"-object={PLACE / name}" for name in COUNTED[1:]]
    command = ["llvm-cov", *arguments, f"-instr-profile={PLACE}/all.profdata", str(PLACE / COUNTED[0]), *programs]
    return subprocess.check_output([*command, *(str(TOP / name) for name in FOLDERS)], text=True)


def lines_so_far() -> dict[Path, tuple[int, int]]:
    """Those reached and all, by file."""
    profiles = [path for path in COUNTS.iterdir() if path.stat().st_size]
    subprocess.check_call(["llvm-profdata", "merge", "-o", PLACE / "all.profdata", *profiles])
    files = json.loads(llvm_cov("export", "-summary-only"))["data"][0]["files"]
    return {Path(file["filename"]).resolve().relative_to(TOP):
            (file["summary"]["lines"]["covered"], file["summary"]["lines"]["count"]) for file in files}


def share(lines: dict[Path, tuple[int, int]], folders: tuple[str, ...]) -> float:
    reached, total = map(sum, zip(*(counts for path, counts in lines.items() if path.parts[0] in folders)))
    return float(100 * reached / total)


def measure(report: Report, corpus: Optional[Path]) -> None:
    if not (build(report, "build", BUILD, "", *PROGRAMS)
            and build(report, "build the packet fuzzer", fuzzing.FOLDER, fuzzing.FLAGS, "fuzz-packets")
            and build(report, "build with counters", PLACE, FLAGS, *COUNTED)):
        return
    lay_out_stage()
    os.environ["LLVM_PROFILE_FILE"] = f"{COUNTS}/%c%p.profraw"
    table = [f"{'Lines reached by':<42}{''.join(f'{name:>9}' for name in (*FOLDERS, 'together'))}"]
    for name, part in PARTS.items():
        part(report, corpus)
        lines = lines_so_far()
        shares = [*(share(lines, (folder,)) for folder in FOLDERS), share(lines, FOLDERS)]
        table.append(f"{name:<42}{''.join(f'{value:8.1f}%' for value in shares)}")
    (PLACE / "files.txt").write_text(llvm_cov("report"))
    (PLACE / "lines.txt").write_text(llvm_cov("show", "-show-instantiations=false"))
    sources = (path.relative_to(TOP) for folder in FOLDERS for path in (TOP / folder).rglob("*.c"))
    print(*table, f"Not counted: {' '.join(str(path) for path in sorted(sources) if path not in lines)}",
          f"See files.txt and lines.txt in {PLACE}", sep="\n")
    report.check(f"at least {BAR}% of the lines", Outcome(min(shares) >= BAR, ""))
