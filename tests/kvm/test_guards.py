"""The walls around the virtual machine, and around a sentry that holds one."""

import os
import signal
import subprocess
from pathlib import Path

from on_kvm import KvmTest, support

CREATE_VM, CREATE_VCPU, CREATE_IRQCHIP, RUN, CREATE_DEVICE = 0xae01, 0xae41, 0xae60, 0xae80, 0xc00caee0
SET_MSRS, SET_NESTED_STATE = 0x4008ae89, 0x4080aebf
VCPUS_MAX = 256


class Sentry(KvmTest):
    def start_reader(self):
        """Returns a guest that prints which of the addresses on its input it can read, and its sentry."""
        guest = self.start("do", "-v", f"{support.BUILD}/rogue-kvm-guest:/rogue:ro", "sh", "-c",
                           "echo ready; exec /rogue --helper readable")
        self.assertEqual(guest.stdout.readline(), "ready\n")
        sentry, = support.descendants(guest.pid)
        return guest, Path(f"/proc/{sentry}")

    def test_none_of_its_memory_is_in_a_guests_address_space(self):
        guest, sentry = self.start_reader()
        mappings = (sentry / "maps").read_text().splitlines()
        self.assertTrue(any("kordon-memory" in line for line in mappings))
        addresses = "".join(line.partition("-")[0] + "\n" for line in mappings)
        self.assertEqual(guest.communicate(addresses, support.PATIENCE), ("", ""))
        self.assertEqual(guest.returncode, 0)

    def test_it_holds_one_machine_and_not_the_device(self):
        _, sentry = self.start_reader()
        maps = (sentry / "maps").read_text()
        held = [os.readlink(fd) for fd in (sentry / "fd").iterdir() if os.path.lexists(fd)]
        self.assertEqual(held.count("anon_inode:kvm-vm"), 1)
        self.assertNotIn("/dev/kvm", [*held, *maps.split()])


class RogueSentry(KvmTest):
    def setUp(self):
        super().setUp()
        folder = self.install("kordon", "rogue-sentry")
        (folder / "rogue-sentry").replace(folder / "kordon-sentry")
        self.program = folder / "kordon"

    def is_killed(self, *call):
        done = self.kordon("do", *call)
        return done.returncode == 125 and "filter forbids" in done.stderr

    def test_only_the_listed_ioctls_pass(self):
        self.assertFalse(self.is_killed("ioctl", -1, RUN))
        self.assertFalse(self.is_killed("ioctl", -1, CREATE_VCPU, VCPUS_MAX - 1))
        self.assertTrue(self.is_killed("ioctl", -1, CREATE_VCPU, VCPUS_MAX))
        for request in (CREATE_VM, CREATE_IRQCHIP, CREATE_DEVICE, SET_MSRS, SET_NESTED_STATE):
            self.assertTrue(self.is_killed("ioctl", -1, request), hex(request))

    def test_neither_platform_has_the_others_calls(self):
        self.assertTrue(self.is_killed("pidfd_send_signal", -1, 0))
        self.platform = "trap"
        self.assertTrue(self.is_killed("ioctl", -1, RUN))
        self.assertTrue(self.is_killed("tgkill", 1, 1, int(signal.SIGURG)))

    def test_it_can_kick_only_its_own_threads(self):
        self.assertFalse(self.is_killed("tgkill", 1, 1, int(signal.SIGURG)))
        self.assertTrue(self.is_killed("tgkill", 1, 1, int(signal.SIGKILL)))
        self.take_away("namespaces")
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as victim:
            self.assertTrue(self.is_killed("tgkill", victim.pid, victim.pid, int(signal.SIGURG)))
