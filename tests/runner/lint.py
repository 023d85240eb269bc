"""The linters. Each takes the files that it understands from those it is given."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import padding
from .layers import upward_includes
from .project import BUILD, TOP, with_suffix
from .report import Command, Outcome, Report, run, side_by_side

# The analyser's default of 225,000 states for a function takes several times as long and finds little more.
ANALYSER_BUDGET = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=30000"]
COMPILER_FLAGS = ["-std=gnu17", "-D_GNU_SOURCE", '-DPACKAGE_VERSION="0"', "-I.", "-isystem/usr/share/include/llhttp",
                  f"-I{BUILD}"]
SHELL_FIRST_LINES = (b"#!/bin/sh", b"#!/bin/bash", b"#!/usr/bin/env bash", b"# shellcheck shell=bash")


def check_files(report: Report, command: Command, files: list[Path]) -> None:
    if files:
        report.check(str(command[0]), run([*command, *files]))


def is_shell(path: Path) -> bool:
    if path.suffix:
        return path.suffix == ".sh"
    return (TOP / path).read_bytes().partition(b"\n")[0] in SHELL_FIRST_LINES


def style(report: Report, files: list[Path]) -> None:
    python = with_suffix(files, ".py")
    typed = [path for path in python if not path.is_relative_to("tests") or path.is_relative_to("tests/runner")
             or path.is_relative_to("tests/ltp")]
    check_files(report, ["clang-format", "--dry-run", "--Werror"], with_suffix(files, ".c", ".h"))
    check_files(report, ["shellcheck", "--external-sources", "--source-path=SCRIPTDIR"], list(filter(is_shell, files)))
    check_files(report, ["flake8"], python)
    check_files(report, ["mypy", "--strict", f"--cache-dir={BUILD / 'mypy'}"], typed)


def layers(report: Report, files: list[Path]) -> None:
    if sources := with_suffix(files, ".c", ".h", ".S"):
        found = upward_includes(sources)
        report.check("includes point down", Outcome(not found, "".join(found)))


def tables(report: Report, files: list[Path]) -> None:
    if with_suffix(files, ".tbl"):
        command = [sys.executable, "-B", "syscall-tables/gen_calls.py", "--check", "docs/syscalls.md"]
        report.check("call tables and their page", run(command))
        command = [sys.executable, "-B", "syscall-tables/allowlist_page.py", "check", "docs/allowlists.md"]
        report.check("the page of allowlists", run(command))


def tidy_one(path: Path) -> Outcome:
    return run(["clang-tidy", "--quiet", path, "--", *COMPILER_FLAGS, *ANALYSER_BUDGET])


def check_each_source(report: Report, name: str, check: Callable[[Path], Outcome], files: list[Path]) -> None:
    if sources := with_suffix(files, ".c"):
        headers = run([TOP / "dev", "build", "built-sources"])
        outcomes = side_by_side(partial(check, path) for path in sources) if headers.ok else [headers]
        complaints = [outcome.output for outcome in outcomes if not outcome.ok]
        report.check(name, Outcome(not complaints, "".join(complaints)))


def tidy(report: Report, files: list[Path]) -> None:
    check_each_source(report, "clang-tidy", tidy_one, files)


def initialisers(report: Report, files: list[Path]) -> None:
    name = "no initialiser that gcc miscompiles"
    if padding.can_check():
        for_gcc = [path for path in files if not path.is_relative_to("tests/fuzz")]
        check_each_source(report, name, partial(padding.check, flags=COMPILER_FLAGS), for_gcc)
    else:
        report.skip(name, "this gcc does not show a sample's fault")


LINTERS = {"style": style, "layers": layers, "tables": tables, "tidy": tidy, "initialisers": initialisers}
