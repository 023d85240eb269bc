"""The build's defences against mistakes in Kordon's own code."""

import os
import re
import resource
import signal
import subprocess
import unittest

from support import BUILD, PATIENCE


def output(*command):
    return subprocess.check_output(command, text=True, timeout=PATIENCE)


def careless(mistake):
    return subprocess.run([BUILD / "careless", mistake], capture_output=True, text=True, timeout=PATIENCE, check=False,
                          preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)))


class Programs(unittest.TestCase):
    def test_each_is_a_pie_with_full_relro_and_a_stack_that_cannot_run(self):
        programs = [path for path in BUILD.glob("kordon*") if path.is_file() and os.access(path, os.X_OK)]
        self.assertIn(BUILD / "kordon-sentry", programs)
        for program in programs:
            with self.subTest(program.name):
                shown = output("readelf", "--wide", "--segments", "--dynamic", program)
                self.assertRegex(shown, r"\(FLAGS_1\) .* NOW PIE")
                self.assertIn("GNU_RELRO", shown)
                self.assertRegex(shown, r"GNU_STACK .* RW ")

    def test_kordons_own_code_has_the_checks(self):
        for library in ("libsentry.a", "libcli.a"):
            with self.subTest(library):
                needed = set(re.findall(r"\w+", output("nm", "--undefined-only", BUILD / library)))
                self.assertLessEqual({"__stack_chk_fail", "__snprintf_chk"}, needed)


class Mistakes(unittest.TestCase):
    def assert_stopped(self, mistake, signo, words):
        done = careless(mistake)
        self.assertEqual(done.returncode, -signo)
        self.assertIn(words, done.stderr)

    def test_the_stack_protector_stops_an_overrun(self):
        self.assert_stopped("overrun_local", signal.SIGABRT, "stack smashing")

    def test_fortify_stops_an_overrun(self):
        self.assert_stopped("overrun_global", signal.SIGABRT, "buffer overflow")

    def test_tables_of_functions_cannot_be_changed(self):
        self.assert_stopped("change_table", signal.SIGSEGV, "")

    def test_counts_of_references_do_not_wrap(self):
        for mistake in ("wrap_reference", "wrap_count", "drop_count"):
            with self.subTest(mistake):
                self.assert_stopped(mistake, signal.SIGILL, "assertion failed")

    def test_locals_start_as_zeros(self):
        if not re.search(r"^ZEROED_LOCALS = \S", (BUILD / "Makefile").read_text(), re.MULTILINE):
            self.skipTest("this compiler cannot zero them")
        self.assertEqual(careless("read_unset_local").stdout, "0\n")

    def test_a_guard_lies_below_each_workers_stack(self):
        size, access = careless("look_below_stack").stdout.split()
        self.assertEqual(access, "---p")
        self.assertGreaterEqual(int(size), 64 << 10)
