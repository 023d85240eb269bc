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
FLAGS = "--enable-sanitizers CC=clang CFLAGS=-g CPPFLAGS='-fsanitize=fuzzer-no-link -DHOST_CALLS_CAN_FAIL'"
SEEDS = TOP / "tests/fuzz/sentry/seeds"
FINDINGS = TOP / "tests/fuzz/sentry/findings"
SWEEPS = {"sweep": "allocation", "host-sweep": "host call"}
SENTRY_TARGETS = ("calls", "faults", "overlaps", "snapshots", *SWEEPS)
# With as many features as a sentry has, libFuzzer would spend half its time on weighing them.
SENTRY_OPTIONS = ("-entropic=0", "-use_counters=0", "-len_control=0")
LONE_TARGETS = ("packets", "egress")
SWEPT_IN_CI = (("sweep", "files-tmp.txt"), ("sweep", "processes.txt"), ("host-sweep", "files-shared.txt"),
               ("host-sweep", "files-cow.txt"))
CANNOT_BE_SAVED = ("debugger.txt", "tracing.txt")
CANNOT_ISOLATE = "fuzz-sentry needs user, mount and network namespaces"


def sentry_environment(target: str) -> dict[str, str]:
    return {**os.environ, "FUZZ_TARGET": target, "FUZZ_SOURCE": str(TOP)}


def committed_inputs() -> list[Path]:
    return [*sorted(SEEDS.iterdir()), *sorted(FINDINGS.glob("*.txt"))]


def replay(folder: Path, target: str, inputs: list[Path]) -> Outcome:
    """The watch on memory would be a thread, and TSan does not follow the child of a process that has two."""
    return run([folder / "fuzz-sentry", "-rss_limit_mb=0", *inputs], folder, sentry_environment(target))


def replay_within(folder: Path, target: str, frame: str, seeds: list[Path]) -> Outcome:
    """Each seed takes the place of every {0} in the frame."""
    with tempfile.TemporaryDirectory(prefix="kordon-fuzz.") as name:
        for seed in seeds:
            Path(name, seed.name).write_text(frame.format(seed.read_text()))
        return replay(folder, target, sorted(Path(name).iterdir()))


def overlap_each(folder: Path, period: int) -> Outcome:
    """A second thread takes steps while the first has dropped the lock."""
    return replay_within(folder, "replay", f"0 clone 0x50f00 0 0 0 0\noverlap {period}\n{{0}}", committed_inputs())


def sentry_round(report: Report, folder: Path) -> None:
    """Only replays: threads and timers would let a mutating run differ from one time to the next."""
    outcome = replay(folder, "replay", committed_inputs())
    if CANNOT_ISOLATE in outcome.output:
        report.skip("the sentry's fuzzer", CANNOT_ISOLATE)
        return
    report.check("replay the sentry's seeds and findings", outcome)
    steps = {f"fail each {SWEEPS[target]} of {name}": partial(replay, folder, target, [SEEDS / name])
             for target, name in SWEPT_IN_CI}
    savable = [seed for seed in sorted(SEEDS.iterdir()) if seed.name not in CANNOT_BE_SAVED]
    steps["restore each seed"] = partial(replay_within, folder, "restore", "{0}snapshot\n{0}", savable)
    steps["overlap the steps of each seed"] = partial(overlap_each, folder, 1)
    for name, outcome in zip(steps, side_by_side(steps.values())):
        report.check(name, outcome)


def program_of(target: str) -> str:
    if target in SENTRY_TARGETS:
        return "fuzz-sentry"
    return f"fuzz-{target}" if target in LONE_TARGETS else parsers.PROGRAM


def long_run_build(target: str) -> tuple[Path, str]:
    """Optimised, which CI has no time for. A sentry is a child, so what it notes of comparisons would be lost."""
    name, unused = ("calls", " -fno-sanitize-coverage=trace-cmp,indirect-calls,stack-depth") \
        if target in SENTRY_TARGETS else ("parsers", "")
    return BUILD / f"fuzz-{name}-long", (f"--enable-sanitizers CC=clang CFLAGS='-g -O1' "
                                         f"CPPFLAGS='-fsanitize=fuzzer-no-link -DHOST_CALLS_CAN_FAIL{unused}'")


def long_run(place: Path, target: str, minutes: float) -> bool:
    store = Path(os.environ.get("FUZZ_CORPUS", BUILD / "corpus")).resolve()
    corpus = store / target
    for folder in (corpus, store / "findings"):
        folder.mkdir(parents=True, exist_ok=True)
    command = [str(place / program_of(target)), f"-artifact_prefix={store}/findings/{target}-",
               f"-max_total_time={max(round(minutes * 60), 1)}", "-max_len=16384"]
    if program_of(target) == parsers.PROGRAM:
        return parsers.long_run(command, target, corpus, minutes * 60)
    if target in SWEEPS:
        command += map(str, sorted(SEEDS.iterdir()))
    else:
        command += [str(corpus), *([*SENTRY_OPTIONS, str(SEEDS)] if target in SENTRY_TARGETS else [])]
    return subprocess.call(command, cwd=place, env=sentry_environment(target)) == 0
