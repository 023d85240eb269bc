"""Finds the initialisers that gcc miscompiles under -ftrivial-auto-var-init.

It clears the padding of a local whose initialiser sets every member. If that takes a loop, over an array of structures,
then releases before 12.5, 13.4 and 14.2 go on to clear the wrong bytes (gcc's bug 115527).
"""

import re
import tempfile
from pathlib import Path

from .report import Command, Outcome, run

LOOP = re.compile(r"^ +D\.\d+ = &?(\S+) \+ \d+;\n +\S+ = D\.\d+ \+ \d+;\n +goto ", re.MULTILINE)
SAMPLE = """struct big { struct { long a, b; } many[8]; char last; } make(void);
char sample(void) { struct { struct big big; } local = { make() }; return local.big.last; }
"""


def is_array(name: str, function: str) -> bool:
    """Then nothing is left to clear after the loop."""
    return bool(re.search(rf"^  [\w}}][\w *]* {re.escape(name)}(\[\d+\])+;$", function, re.MULTILINE))


def check(path: Path, flags: Command) -> Outcome:
    dump = run(["gcc", *flags, "-w", "-ftrivial-auto-var-init=zero", "-fdump-tree-lower=stdout", "-flto", "-S", "-o",
                "/dev/null", path])
    if not dump.ok:
        return dump
    found = {f"{path}: in {function.split()[0]}, gcc may wipe a part of {name}; assign its members one by one\n"
             for function in dump.output.split(";; Function ")[1:] for name in LOOP.findall(function)
             if not is_array(name, function)}
    return Outcome(not found, "".join(sorted(found)))


def can_check() -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".c") as sample:
        sample.write(SAMPLE)
        sample.flush()
        return "may wipe" in check(Path(sample.name), []).output
