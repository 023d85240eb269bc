"""A snapshot that was taken on one platform restores on the other."""

import shutil
import unittest
from pathlib import Path

from on_kvm import KvmSandboxTest, support

ASK = "until [ -p /tmp/out ]; do sleep 0.1; done; echo >/tmp/in; read line </tmp/out; echo $line"


@unittest.skipUnless(" avx " in Path("/proc/cpuinfo").read_text(), "needs AVX")
class Travel(KvmSandboxTest):
    def move(self, name, platform):
        image = self.scratch / f"{name}-image"
        self.succeed("checkpoint", "--image-path", image, name)
        self.platform = platform
        self.succeed("restore", "--image-path", image, "-d", f"on-{platform}")

    def test_from_trap_to_kvm_and_back(self):
        shutil.copy(support.BUILD / "traveller", self.project)
        self.platform = "trap"
        self.detach("./traveller")
        self.assertEqual(self.inside(ASK), "1 patched\n")
        self.move("box", "kvm")
        self.assertTrue(self.holds_a_machine(self.state("on-kvm")["pid"]))
        self.assertEqual(self.inside(ASK, name="on-kvm"), "2 original\n")
        self.move("on-kvm", "trap")
        self.assertFalse(self.holds_a_machine(self.state("on-trap")["pid"]))
        self.assertEqual(self.inside(ASK, name="on-trap"), "3 patched\n")
