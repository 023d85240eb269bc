"""`kordon do` on a kernel that lacks the newer fast paths and Landlock rights."""

import unittest

from tests.rigs.inside import attempt, output

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
# Those that lean most on the host. Some others of callsites.c and memory.c are too much for an emulator.
GUEST_TESTS = ("callsites.a_call", "callsites.text", "futex.", "memory.fork", "memory.a_shared", "memory.protection",
               "memory.a_memory_barrier", "pipe.", "sigframe.")


class OlderKernel(unittest.TestCase):
    def test_the_doctor_finds_a_working_sandbox(self):
        self.assertRegex(output("kordon", "doctor", cwd="/tmp"), "kordon do true +yes")

    def test_a_pipeline_runs_for_root_and_for_an_ordinary_user(self):
        for ids in ({}, NOBODY):
            with self.subTest(**ids):
                self.assertEqual(output("kordon", "do", "sh", "-c", "uname -r | grep -c kordon", cwd="/tmp", **ids),
                                 "1\n")

    def test_the_guest_tests_pass(self):
        done = attempt("kordon", "do", "guest-tests", *GUEST_TESTS, cwd="/tmp")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertRegex(done.stdout, r"[1-9]\d* passed, 0 failed")
