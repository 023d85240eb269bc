"""Generates prototypes, dispatch, trace formats and the support page from calls/*.tbl.

call_table.py describes the tables.
"""

import argparse
import sys
from pathlib import Path

import call_code
from call_table import TableError, Tables, problems, prune, read_tables
from support_page import support_page


def write_if_changed(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def write_code(tables: Tables, out: Path) -> None:
    for family in tables.families:
        write_if_changed(out / "calls" / f"{family.name}.h", call_code.family_header(family))
    write_if_changed(out / "dispatch.c", call_code.dispatch(tables))
    write_if_changed(out / "call_info.c", call_code.call_info(tables))


def check(tables: Tables, page: Path) -> None:
    found = problems(tables)
    if not page.exists() or page.read_text() != support_page(tables):
        found.append(f"{page} is out of date; run ./dev docs")
    if found:
        sys.exit("\n".join(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, default=Path(__file__).with_name("calls"), metavar="DIR")
    parser.add_argument("--code", type=Path, metavar="DIR", help="write the C files")
    parser.add_argument("--page", type=Path, metavar="FILE", help="write the support page")
    parser.add_argument("--prune", action="store_true", help="drop the rows of unsupported.tbl that others shadow")
    parser.add_argument("--check", type=Path, metavar="PAGE",
                        help="fail unless each number has exactly one row and the support page is up to date")
    options = parser.parse_args()
    try:
        tables = read_tables(options.tables)
    except TableError as error:
        sys.exit(str(error))
    if options.code:
        write_code(tables, options.code)
    if options.page:
        write_if_changed(options.page, support_page(tables))
    if options.prune:
        prune(tables)
    if options.check:
        check(tables, options.check)


if __name__ == "__main__":
    main()
