"""The page docs/syscalls.md."""

import re
from collections import Counter

from call_table import Call, Tables

PAGE = """\
# System calls

Kordon serves {full} of Linux's {total} x86-64 system calls in full and {partial} in part. The other {none}, and any
number that is not listed, fail with `ENOSYS`. No call is passed on to the host.

| To see | Run |
|---|---|
| This table, for the installed version | `kordon syscalls [--json] [NAME...]` |
| Which missing calls a program makes | `kordon --debug do CMD` |
| Every call that it makes, or only some | `kordon --strace[=CALL,...] do CMD` |

`./dev docs` writes this page from the tables in `syscall-tables/calls/`.

| Number | Name | Support | Note |
|---:|---|---|---|
{rows}"""


def row(call: Call) -> str:
    note = re.sub(r"[|*<]", r"\\\g<0>", call.note)
    return f"| {call.number} | `{call.name}` | {call.support} | {note} |\n"


def support_page(tables: Tables) -> str:
    counts = Counter(call.support for call in tables.calls)
    return PAGE.format(total=len(tables.calls), full=counts["full"], partial=counts["partial"], none=counts["none"],
                       rows="".join(map(row, tables.calls)))
