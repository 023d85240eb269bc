"""`kordon syscalls`, --strace, and the generator behind both."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

KORDON = Path(os.environ["KORDON_BUILD"]) / "kordon"
GENERATOR = Path(__file__).resolve().parents[2] / "syscall-tables/gen_calls.py"


def run(*command):
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)


class SupportTable(unittest.TestCase):
    def test_json_lists_the_calls_in_order_and_explains_each_gap(self):
        calls = json.loads(run(KORDON, "syscalls", "--json").stdout)
        self.assertEqual([call["number"] for call in calls[:335]], list(range(335)))
        self.assertEqual([call["name"] for call in calls if call["support"] != "full" and not call["note"]], [])

    def test_names_choose_rows(self):
        rows = run(KORDON, "syscalls", "bpf").stdout.splitlines()
        self.assertEqual([row.split()[:3] for row in rows[1:]], [["321", "bpf", "none"]])

    def test_an_unknown_name_is_an_error(self):
        result = run(KORDON, "syscalls", "frobnicate")
        self.assertEqual((result.returncode, result.stdout), (125, ""))
        self.assertIn("name of a system call", result.stderr)


class Trace(unittest.TestCase):
    def test_calls_are_shown_with_arguments_and_results(self):
        trace = run(KORDON, "--strace", "do", "sh", "-c", "echo hi; exec /bin/cat /missing").stderr
        self.assertIn('write(1, "hi\\n", 3', trace)
        self.assertIn('execve("/bin/cat", ["/bin/cat", "/missing"]', trace)
        self.assertIn('openat(AT_FDCWD, "/missing", O_RDONLY', trace)
        self.assertIn("= -1 ENOENT (No such file or directory)", trace)
        self.assertIn("exit_group(1) = ?", trace)

    def test_a_list_of_names_leaves_other_calls_out(self):
        trace = run(KORDON, "--strace=brk,exit_group", "do", "true").stderr
        self.assertIn("exit_group(0)", trace)
        self.assertNotIn("mmap(", trace)

    def test_a_call_that_blocks_is_shown_before_it_returns(self):
        trace = run(KORDON, "--strace=clock_nanosleep", "do", "sleep", "1").stderr
        self.assertRegex(trace, r"clock_nanosleep\(.*tv_sec=1.*<unfinished \.\.\.>\n.*clock_nanosleep resumed>\) = 0")

    def test_debug_names_an_unimplemented_call_once(self):
        script = "import ctypes; [ctypes.CDLL(None).syscall(184) for _ in range(3)]"
        log = run(KORDON, "--debug", "do", "/usr/bin/python3", "-c", script).stderr
        self.assertEqual(log.count("unimplemented system call tuxcall"), 1)


class Generator(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.fallback = self.folder / "unsupported.tbl"
        self.fallback.write_text("3 close none -- missing\n4 stat none -- missing\n")

    def generate(self, rows, *options):
        (self.folder / "vfs.tbl").write_text(rows)
        return run(sys.executable, "-B", GENERATOR, "--tables", self.folder, *options)

    def test_a_family_row_wins_and_pruning_drops_the_loser(self):
        self.generate("3 close full fd:fd\n", "--code", self.folder, "--prune")
        self.assertIn("sys_close(t, (uint32_t)t->regs.rdi)", (self.folder / "dispatch.c").read_text())
        self.assertEqual(self.fallback.read_text(), "4 stat none -- missing\n")

    def test_the_check_finds_shadowed_rows_missing_numbers_and_a_stale_page(self):
        result = self.generate("3 close full fd:fd\n", "--check", self.folder / "page.md")
        self.assertEqual(result.returncode, 1)
        for complaint in ("unsupported.tbl:1: close", "call 5 has no row", "page.md is out of date"):
            self.assertIn(complaint, result.stderr)

    def test_a_bad_row_is_refused_with_its_place(self):
        for row in ("3 open full", "5 fstat partial", "5 fstat full fd:handle", "fstat full"):
            with self.subTest(row):
                result = self.generate(f"\n{row}\n")
                self.assertEqual(result.returncode, 1)
                self.assertIn("vfs.tbl:2", result.stderr)
