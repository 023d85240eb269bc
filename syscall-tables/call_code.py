"""The C that the call tables turn into."""

import json

from call_table import REGISTERS, SCALARS, Call, Family, Tables
from trace_formats import argument_formats, result_format

DISPATCH = """\
#include "sentry/syscall.h"
{includes}
int64_t syscall_run(UNUSED struct task *t, uint64_t number)
{{
    switch (number) {{
{cases}    default:
        return syscall_unimplemented(number);
    }}
}}

int64_t syscall_dispatch(struct task *t, uint64_t number)
{{
    return unlikely(strace_enabled) ? strace_call(t, number) : syscall_run(t, number);
}}
"""

CALL_INFO = """\
#include "sentry/call_info.h"

const struct call_info call_table[CALL_NUMBER_LIMIT] = {{
{rows}}};
"""


def prototype(call: Call) -> str:
    parameters = "".join(f", {SCALARS.get(argument.kind, argument.kind)} {argument.name}"
                         for argument in call.arguments)
    return f"int64_t sys_{call.name}(struct task *t{parameters});\n"


def family_header(family: Family) -> str:
    includes = "".join(f'#include "{header}"\n' for header in ["sentry/guest.h", *family.includes])
    return "#pragma once\n" + includes + "".join(prototype(call) for call in family.calls if call.has_handler)


def register_as(kind: str, register: str) -> str:
    value = f"t->regs.{register}"
    return f"({SCALARS[kind]}){value}" if kind in SCALARS else f"({kind}){{ {value} }}"


def dispatch_case(call: Call) -> str:
    values = "".join(f", {register_as(argument.kind, register)}"
                     for argument, register in zip(call.arguments, REGISTERS))
    return f"    case {call.number}:\n        return sys_{call.name}(t{values});\n"


def dispatch(tables: Tables) -> str:
    return DISPATCH.format(
        includes="".join(f'#include "generated/calls/{family.name}.h"\n' for family in tables.families),
        cases="".join(dispatch_case(call) for call in tables.calls if call.has_handler))


def info_row(call: Call) -> str:
    shows = ", ".join(f"SHOW_{show}" for show in argument_formats(call) or ["NOTHING"])
    return (f'    [{call.number}] = {{ "{call.name}", {json.dumps(call.note, ensure_ascii=False)}, '
            f"SUPPORT_{call.support.upper()}, RESULT_{result_format(call)}, {{ {shows} }} }},\n")


def call_info(tables: Tables) -> str:
    return CALL_INFO.format(rows="".join(map(info_row, tables.calls)))
