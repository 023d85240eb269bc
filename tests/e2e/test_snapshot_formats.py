"""A snapshot of each format that has been released still restores.

To add one for a new format, run this file with KORDON_NEW_FIXTURE=tests/fixtures/snapshot-N.
"""

import os
import shutil
import subprocess
import unittest
from pathlib import Path

from sandboxes import SandboxTest

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
NEW_FIXTURE = os.environ.get("KORDON_NEW_FIXTURE")


class Formats(SandboxTest):
    def setUp(self):
        super().setUp()
        self.root = self.scratch / "root"
        self.root.mkdir()

    def assert_counts_on(self, image):
        done = self.kordon("restore", "--image-path", image, "--rootfs", self.root, image.name, input="..")
        if "processor" in done.stderr:
            self.skipTest(done.stderr)
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, "2\n3\n", ""))

    def test_format_1(self):
        self.assert_counts_on(FIXTURES / "snapshot-1")

    @unittest.skipUnless(shutil.which("gcc"), "needs gcc")
    def test_the_present_format_moves_to_another_root(self):
        subprocess.check_call(["gcc", "-Os", "-static", "-nostdlib", "-fno-stack-protector", "-mgeneral-regs-only",
                               "-s", "-Wl,-ecount", "-o", self.project / "counter", FIXTURES / "counter.c"])
        first_root, image = self.scratch / "first-root", self.scratch / "image"
        first_root.mkdir()
        counter = self.start("do", "--name", "box", "--rootfs", first_root, "./counter")
        print(end=".", file=counter.stdin, flush=True)
        self.assertEqual(counter.stdout.readline(), "1\n")
        self.succeed("checkpoint", "--image-path", image, "--compression", "zstd", "box")
        first_root.rmdir()
        (self.project / "counter").unlink()
        self.assert_counts_on(image)
        if NEW_FIXTURE:
            shutil.rmtree(FIXTURES.parents[1] / NEW_FIXTURE, ignore_errors=True)
            shutil.copytree(image, FIXTURES.parents[1] / NEW_FIXTURE)
