"""The fuzzers: the round that CI runs on the sentry's, and long runs of any."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from . import parsers
from .project import BUILD, TOP
from .report import Outcome, Report, run, side_by_side

FOLDER = BUILD / "fuzz"
FLAGS = "--enable-sanitizers CC=clang CFLAGS=-g CPPFLAGS=-fsanitize=fuzzer-no-link"
SEEDS = TOP / "tests/fuzz/sentry/seeds"
FINDINGS = TOP / "tests/fuzz/sentry/findings"
SENTRY_TARGETS = ("calls", "faults", "snapshots", "sweep")
LONE_TARGETS = ("packets", "egress")
SWEPT_IN_CI = ("files-tmp.txt", "processes.txt")
CANNOT_BE_SAVED = ("tracing.txt",)
CANNOT_ISOLATE = "fuzz-sentry needs user, mount and network namespaces"


def sentry_environment(target: str) -> dict[str, str]:
    return {**os.environ, "FUZZ_TARGET": target, "FUZZ_SOURCE": str(TOP)}


def replay(target: str, inputs: list[Path]) -> Outcome:
    return run([FOLDER / "fuzz-sentry", *inputs], FOLDER, sentry_environment(target))


def restore_each(seeds: list[Path]) -> Outcome:
    """Each seed runs, is saved and restored, and runs again."""
    with tempfile.TemporaryDirectory(prefix="kordon-fuzz.") as name:
        for seed in seeds:
            Path(name, seed.name).write_text(f"{seed.read_text()}snapshot\n{seed.read_text()}")
        return replay("restore", sorted(Path(name).iterdir()))


def sentry_round(report: Report) -> None:
    """Only replays: threads and timers would let a mutating run differ from one time to the next."""
    seeds = sorted(SEEDS.iterdir())
    outcome = replay("calls", [*seeds, *sorted(FINDINGS.glob("*.txt"))])
    if CANNOT_ISOLATE in outcome.output:
        report.skip("the sentry's fuzzer", CANNOT_ISOLATE)
        return
    report.check("replay the sentry's seeds and findings", outcome)
    steps = {f"fail each allocation of {name}": partial(replay, "sweep", [SEEDS / name]) for name in SWEPT_IN_CI}
    steps["restore each seed"] = partial(restore_each, [seed for seed in seeds if seed.name not in CANNOT_BE_SAVED])
    for name, outcome in zip(steps, side_by_side(steps.values())):
        report.check(name, outcome)


def program_of(target: str) -> str:
    if target in SENTRY_TARGETS:
        return "fuzz-sentry"
    return f"fuzz-{target}" if target in LONE_TARGETS else parsers.PROGRAM


def long_run(target: str, minutes: float) -> bool:
    store = Path(os.environ.get("FUZZ_CORPUS", BUILD / "corpus")).resolve()
    corpus = store / target
    for folder in (corpus, store / "findings"):
        folder.mkdir(parents=True, exist_ok=True)
    command = [str(FOLDER / program_of(target)), f"-artifact_prefix={store}/findings/{target}-",
               f"-max_total_time={max(round(minutes * 60), 1)}", "-max_len=16384"]
    if program_of(target) == parsers.PROGRAM:
        return parsers.long_run(command, target, corpus, minutes * 60)
    if target == "sweep":
        command += map(str, sorted(SEEDS.iterdir()))
    else:
        command += [str(corpus), *([str(SEEDS)] if target in SENTRY_TARGETS else [])]
    return subprocess.call(command, cwd=FOLDER, env=sentry_environment(target)) == 0
