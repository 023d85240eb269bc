"""What the tests of the KVM platform share. `./dev test-kvm` runs them where /dev/kvm works."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
import bundles  # noqa: E402
import support  # noqa: E402


class OnKvm:
    platform = "kvm"

    def command(self, *arguments):
        return super().command("--platform", self.platform, *arguments)


class KvmTest(OnKvm, support.KordonTest):
    pass


class KvmBundleTest(OnKvm, bundles.BundleTest):
    pass
