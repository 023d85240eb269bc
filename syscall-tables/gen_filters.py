"""Turns host/*.tbl into the rules that filter_compiler.c compiles: gen_filters.py OUT TABLE...

Each table becomes `const struct sock_fprog filter_NAME`. Its lines, with # comments, are:

    header HEADER                 a header that defines the constants used below
    include TABLE                 the rules of another table
    default ACTION                a table without one is only for inclusion
    default next                  makes it a part, for platform/base/filter.h to join with others
    CALL ACTION [CONDITION ...]   all conditions must hold; rows for one call are alternatives

ACTION is allow, trap, kill, notify or an errno name. CONDITION is argN==VALUE, argN!=VALUE,
argN&MASK==VALUE or argN:VALUE,... for any of a list, with C expressions that hold no spaces. A macro
may stand for several values of a list. All 64 bits are compared.
"""

import re
import sys
from pathlib import Path

ACTIONS = {"allow": "SCMP_ACT_ALLOW", "trap": "SCMP_ACT_TRAP", "kill": "SCMP_ACT_KILL_PROCESS",
           "notify": "SCMP_ACT_NOTIFY", "next": "FILTER_NEXT"}


def rows(table: Path) -> list[list[str]]:
    lines = (line.partition("#")[0].split() for line in table.read_text().splitlines())
    return [words for words in lines if words]


def action(word: str) -> str:
    return ACTIONS.get(word, f"SCMP_ACT_ERRNO({word})")


def condition(word: str) -> str:
    match = re.fullmatch(r"arg([0-5])(?:&(.+)==|(==|!=))(.+)", word)
    if not match:
        sys.exit(f"bad condition: {word}")
    index, mask, operator, value = match.groups()
    if mask:
        return f"SCMP_CMP({index}, SCMP_CMP_MASKED_EQ, (uint64_t)({mask}), (uint64_t)({value}))"
    return f"SCMP_CMP({index}, SCMP_CMP_{'EQ' if operator == '==' else 'NE'}, (uint64_t)({value}), 0)"


def loops_and_conditions(words: list[str]) -> tuple[str, str]:
    """A list of values becomes a loop that adds a rule for each."""
    loops = conditions = ""
    for word in words:
        if match := re.fullmatch(r"(arg[0-5]):(.+)", word):
            loops += f"FOR_EACH_VALUE({match[1]}, {match[2]}) "
            word = f"{match[1]}==*{match[1]}"
        conditions += f", {condition(word)}"
    return loops, conditions


def rules(table: Path) -> str:
    code = ""
    for first, second, *rest in rows(table):
        if first == "include":
            code += rules(table.with_name(second))
        elif first not in ("header", "default"):
            number = first if first.isupper() else f"SYS_{first}"
            loops, conditions = loops_and_conditions(rest)
            code += (f'\t{loops}filter_check("{table.name}: {first}", '
                     f"seccomp_rule_add(filter, {action(second)}, {number}, {len(rest)}{conditions}));\n")
    return code


def main() -> None:
    head = '#include "syscall-tables/filter_compiler.h"\n'
    body = "void compile_filters(void)\n{\n\tUNUSED scmp_filter_ctx filter;\n"
    for table in map(Path, sys.argv[2:]):
        for first, second, *_ in rows(table):
            if first == "header":
                head += f'#include "{second}"\n'
            elif first == "default":
                body += f"\tfilter = filter_begin({action(second)});\n{rules(table)}"
                body += f'\tfilter_end(filter, "{table.stem.replace("-", "_")}");\n'
    Path(sys.argv[1]).write_text(head + body + "}\n")


if __name__ == "__main__":
    main()
