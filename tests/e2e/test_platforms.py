"""The choice of platform, on a host whose KVM may work, misbehave or be absent. tests/kvm has the rest."""

import os
import re

from support import KordonTest


class Platforms(KordonTest):
    def setUp(self):
        super().setUp()
        self.env["XDG_RUNTIME_DIR"] = str(self.scratch)

    def test_kvm_runs_the_command_or_fails_with_the_cause_that_the_doctor_gives(self):
        works, cause = re.search(r"\n  kvm +(yes|no):? ?(.*)", self.kordon("doctor").stdout).groups()
        done = self.kordon("do", "--platform", "kvm", "echo", "ran")
        if works == "no":
            self.assertRegex(cause, "(?i)kvm")
            self.assert_fails(done, 125, cause, "--platform trap")
        else:
            self.assertEqual((done.returncode, done.stdout), (0, "ran\n"))

    def test_a_user_who_cannot_open_the_device_is_told_so_and_auto_stays_on_trap(self):
        self.become_ordinary_user()
        if os.path.exists("/dev/kvm") and (os.stat("/dev/kvm").st_mode & 0o006 or not self.ids):
            self.skipTest("this user may be allowed to open /dev/kvm")
        self.assert_fails(self.kordon("do", "--platform", "kvm", "true"), 125, "cannot open /dev/kvm")
        (self.scratch / "kordon-kvm-is-faster").touch()
        self.assertEqual(self.do("echo", "ran"), "ran\n")

    def test_auto_is_trap_until_the_doctor_has_measured_otherwise(self):
        done = self.kordon("doctor", "--bench")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout, r"chosen platform +trap: \S")
        self.assertRegex(done.stdout, r"\n  fork, exit, wait +\d+\.\d\d +(-|\d+\.\d\d)\n")
        self.assertEqual((self.scratch / "kordon-kvm-is-faster").exists(), "KVM was faster" in done.stdout)
