"""Drives fuzz-parsers, which has a target for each parser."""

import os
import random
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from .report import Outcome, Report, run, side_by_side

PROGRAM = "fuzz-parsers"
NO_WALLS = "ended with status 78\n"
EXIT_FULL = 79
MUTANTS = 400
MOST_EDITS = 4
EDGES = (b"\0", b"\1", b"\x7f", b"\x80", b"\xff", b"\0" * 4, b"\xff" * 4, b"\xff" * 7 + b"\x7f", b"\xff" * 8)


def targets(program: Path) -> list[str]:
    return sorted(run([program]).output.split())


def environment(name: str) -> dict[str, str]:
    return {**os.environ, "KORDON_FUZZ_TARGET": name}


def seed(program: Path, name: str, folder: Path) -> Outcome:
    return run([program], env={**environment(name), "KORDON_FUZZ_SEEDS": str(folder)})


def mutant(original: bytes, chance: random.Random) -> bytes:
    data = bytearray(original)
    for _ in range(chance.randint(1, MOST_EDITS)):
        at, source = chance.randrange(len(data) + 1), chance.randrange(len(original))
        new = chance.choice((chance.choice(EDGES), chance.randbytes(1), original[source:source + chance.randint(1, 8)]))
        data[at:at + chance.choice((len(new), len(new), 0, len(data) // 8))] = new
    return bytes(data)


def replay(program: Path, name: str) -> Outcome:
    """Runs the seeds and a fixed set of their mutants. libFuzzer's own choices would depend on addresses and keys."""
    with tempfile.TemporaryDirectory(prefix="kordon-fuzz.") as scratch:
        folder = Path(scratch)
        made = seed(program, name, folder)
        if not made.ok:
            return made
        seeds = [path.read_bytes() for path in sorted(folder.iterdir())]
        chance = random.Random(name)
        for number in range(MUTANTS):
            (folder / f"mutant-{number}").write_bytes(mutant(chance.choice(seeds), chance))
        command = [str(program), "-timeout=60", *sorted(path.name for path in folder.iterdir())]
        outcome = run(command, folder, environment(name))
        return Outcome(outcome.ok, outcome.output[outcome.output.rfind("Running: "):])


def short_round(report: Report, folder: Path) -> None:
    names = targets(folder / PROGRAM)
    if not names:
        report.fail("fuzz the parsers", f"{PROGRAM} lists no target\n")
    for name, outcome in zip(names, side_by_side(partial(replay, folder / PROGRAM, name) for name in names)):
        if outcome.output.endswith(NO_WALLS):
            report.skip(f"fuzz {name}", "no user namespace to keep its inputs from the host")
        else:
            report.check(f"fuzz {name}", outcome)


def long_run(command: list[str], name: str, corpus: Path, seconds: float) -> bool:
    """Starts libFuzzer again whenever it has stopped for the memory that the cli leaves to its exit."""
    made = seed(Path(command[0]), name, corpus)
    print(made.output, end="")
    status, end = EXIT_FULL, time.monotonic() + seconds
    while made.ok and status == EXIT_FULL:
        limits = [f"-max_total_time={max(round(end - time.monotonic()), 1)}", "-timeout=30"]
        status = subprocess.call([*command, *limits, str(corpus)], env=environment(name))
        if status == EXIT_FULL and time.monotonic() > end:
            return True
    return status == 0
