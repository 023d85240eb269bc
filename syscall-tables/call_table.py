"""Reads calls/*.tbl. A table has `include HEADER` lines for its argument types, and a row for each call:

    NUMBER NAME full|partial|none [ARGUMENT:TYPE ...] [-- NOTE]

TYPE is one of SCALARS, or any `gptr_*`. A row in another table wins over one in unsupported.tbl.
"""

from dataclasses import dataclass, field
from pathlib import Path

SCALARS = {
    "fd": "uint32_t", "dirfd": "int32_t", "pid": "int32_t", "signal": "int32_t", "clock": "int32_t",
    "i32": "int32_t", "u32": "uint32_t", "i64": "int64_t", "u64": "uint64_t", "size": "uint64_t",
    "addr": "uint64_t", "mode": "uint32_t", "flags": "uint32_t", "flags64": "uint64_t",
}
SUPPORT_LEVELS = ("full", "partial", "none")
REGISTERS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")
FALLBACK_FAMILY = "unsupported"
# Linux leaves a gap, so that newer calls have the same number on every architecture.
NUMBERS = (*range(0, 337), *range(424, 472))


class TableError(Exception):
    """A mistake in a table. The message starts with its file and line."""


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str


@dataclass(frozen=True)
class Call:
    number: int
    name: str
    support: str
    arguments: tuple[Argument, ...]
    note: str
    path: Path
    line: int

    @property
    def has_handler(self) -> bool:
        return self.support != "none"

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"


@dataclass
class Family:
    name: str
    includes: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)


@dataclass
class Tables:
    families: list[Family]
    calls: list[Call]  # the rows that count, by number
    shadowed: list[Call]  # the rows of unsupported.tbl that lost


def parse_argument(word: str) -> Argument:
    name, _, kind = word.partition(":")
    if kind not in SCALARS and not kind.startswith("gptr_"):
        raise ValueError(f"{word} is not NAME:TYPE with a known type")
    return Argument(name, kind)


def parse_row(text: str, path: Path, line: int) -> Call:
    row, _, note = text.partition(" -- ")
    words = row.split()
    if len(words) < 3 or not words[0].isdecimal():
        raise ValueError("a row starts with a number, a name and the support")
    number, name, support, *arguments = words
    if support not in SUPPORT_LEVELS or (support != "full" and not note.strip()):
        raise ValueError("support is full, or else partial or none with a note")
    if len(arguments) > len(REGISTERS):
        raise ValueError(f"a call has at most {len(REGISTERS)} arguments")
    return Call(int(number), name, support, tuple(map(parse_argument, arguments)), " ".join(note.split()), path, line)


def read_family(path: Path) -> Family:
    family = Family(path.stem)
    for line, text in enumerate(path.read_text().splitlines(), 1):
        if text.startswith("include "):
            family.includes += text.split()[1:2]
        elif text.strip() and not text.startswith("#"):
            try:
                family.calls.append(parse_row(text, path, line))
            except ValueError as error:
                raise TableError(f"{path}:{line}: {error}") from None
    return family


def read_tables(folder: Path) -> Tables:
    families = [read_family(path) for path in sorted(folder.glob("*.tbl"))]
    winners: dict[int, Call] = {}
    shadowed = []
    for family in sorted(families, key=lambda family: family.name == FALLBACK_FAMILY):
        for call in family.calls:
            winner = winners.setdefault(call.number, call)
            if winner is call:
                continue
            if family.name != FALLBACK_FAMILY or winner.name != call.name:
                raise TableError(f"{call.place}: number {call.number} is also {winner.name} at {winner.place}")
            shadowed.append(call)
    return Tables(families, [winners[number] for number in sorted(winners)], shadowed)


def problems(tables: Tables) -> list[str]:
    """What does not stop a build, but must not be released."""
    present = {call.number for call in tables.calls}
    return [
        *(f"{call.place}: {call.name} has a row in another table; ./dev docs drops this one"
          for call in tables.shadowed),
        *(f"call {number} has no row" for number in NUMBERS if number not in present),
        *(f"{call.place}: x86-64 has no call {call.number}" for call in tables.calls if call.number not in NUMBERS),
    ]


def prune(tables: Tables) -> None:
    for path in {call.path for call in tables.shadowed}:
        dropped = {call.line for call in tables.shadowed}
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(text for line, text in enumerate(lines, 1) if line not in dropped))
