"""Generates handler prototypes and dispatch from calls/*.tbl: gen_calls.py OUT_DIR TABLE...

A table has `include HEADER` lines for its argument types, and a row for each call:

    NUMBER NAME full|partial|none [ARGUMENT:TYPE ...] [-- NOTE]
"""

import sys
from dataclasses import dataclass
from pathlib import Path

SCALARS = {
    "fd": "uint32_t", "dirfd": "int32_t", "pid": "int32_t", "signal": "int32_t", "clock": "int32_t",
    "i32": "int32_t", "u32": "uint32_t", "i64": "int64_t", "u64": "uint64_t", "size": "uint64_t",
    "addr": "uint64_t", "mode": "uint32_t", "flags": "uint32_t", "flags64": "uint64_t",
}
REGISTERS = ["rdi", "rsi", "rdx", "r10", "r8", "r9"]


@dataclass
class Call:
    number: int
    name: str
    support: str
    arguments: list[tuple[str, str]]
    note: str


def parse_row(line: str) -> Call:
    row, _, note = line.partition(" -- ")
    number, name, support, *fields = row.split()
    arguments = [(field.split(":")[0], field.split(":")[1]) for field in fields]
    if support not in ("full", "partial", "none") or (support != "full" and not note):
        raise ValueError("support is full, or else partial or none with a note")
    for _, kind in arguments:
        if kind not in SCALARS and not kind.startswith("gptr_"):
            raise ValueError(f"unknown type {kind}")
    return Call(int(number), name, support, arguments, note.strip())


def write_if_changed(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def main() -> None:
    out = Path(sys.argv[1])
    calls: dict[int, Call] = {}
    dispatch = '#include "sentry/syscall.h"\n'
    for table in map(Path, sys.argv[2:]):
        header = '#pragma once\n#include "sentry/guest.h"\n'
        for index, line in enumerate(table.read_text().splitlines(), 1):
            if line.startswith("include "):
                header += f'#include "{line.split()[1]}"\n'
            elif line.strip() and not line.startswith("#"):
                try:
                    call = parse_row(line)
                except (ValueError, IndexError) as error:
                    sys.exit(f"{table}:{index}: {error}")
                if calls.setdefault(call.number, call) is not call:
                    sys.exit(f"{table}:{index}: call {call.number} has a row already")
                if call.support != "none":
                    parameters = "".join(f", {SCALARS.get(kind, kind)} {name}" for name, kind in call.arguments)
                    header += f"int64_t sys_{call.name}(struct task *t{parameters});\n"
        write_if_changed(out / "calls" / f"{table.stem}.h", header)
        dispatch += f'#include "generated/calls/{table.stem}.h"\n'
    dispatch += "int64_t syscall_dispatch(struct task *t, uint64_t number)\n{\n\t(void)t;\n\tswitch (number) {\n"
    for number, call in sorted(calls.items()):
        if call.support != "none":
            values = "".join(
                f", ({SCALARS[kind]})t->regs.{reg}" if kind in SCALARS else f", ({kind}){{ t->regs.{reg} }}"
                for (_, kind), reg in zip(call.arguments, REGISTERS))
            dispatch += f"\tcase {number}:\n\t\treturn sys_{call.name}(t{values});\n"
    write_if_changed(out / "dispatch.c", dispatch + "\tdefault:\n\t\treturn -ENOSYS;\n\t}\n}\n")


if __name__ == "__main__":
    main()
