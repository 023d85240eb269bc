"""What the tests of the KVM platform share. `./dev test-kvm` runs them where /dev/kvm works."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
import bundles  # noqa: E402
import sandboxes  # noqa: E402
import support  # noqa: E402


class OnKvm:
    platform = "kvm"

    def command(self, *arguments):
        return super().command("--platform", self.platform, *arguments)

    @staticmethod
    def holds_a_machine(pid):
        """Whether a descendant of the process does."""
        return any(os.path.realpath(fd).endswith("anon_inode:kvm-vm")
                   for process in support.descendants(pid) for fd in Path(f"/proc/{process}/fd").iterdir())


class KvmTest(OnKvm, support.KordonTest):
    pass


class KvmBundleTest(OnKvm, bundles.BundleTest):
    pass


class KvmSandboxTest(OnKvm, sandboxes.SandboxTest):
    pass
