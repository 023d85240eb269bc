"""A rig for `--network sandbox`: two new network namespaces, joined by a veth and to nothing else.

Kordon runs in `inside`. Its peer, in `outside`, is Linux's own stack. The addresses are those kept for documentation.
"""

import contextlib
import ctypes
import os
import shutil
import socket
import subprocess
import unittest

from support import IS_ROOT, PATIENCE, SYSTEM_PATH, KordonTest, wait_until

CLONE_NEWNET = 0x40000000
ADMIN_PATH = f"{SYSTEM_PATH}:/usr/sbin:/sbin"
GUEST = {socket.AF_INET: "192.0.2.2", socket.AF_INET6: "2001:db8::2"}
PEER = {socket.AF_INET: "192.0.2.1", socket.AF_INET6: "2001:db8::1"}
FAMILIES = tuple(GUEST)


def enter(file):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.setns(file.fileno(), CLONE_NEWNET) < 0:
        raise OSError(ctypes.get_errno(), "setns")


class Namespace:
    """It has no name on the host, and ends with the test."""

    def __init__(self, test):
        holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo made && exec cat"], text=True,
                                  stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        test.addCleanup(holder.communicate)
        answer = holder.stdout.readline()
        if answer != "made\n":
            test.skipTest(f"cannot make a network namespace: {answer.strip()}")
        self.pid = holder.pid
        self.path = f"/proc/{holder.pid}/ns/net"
        self.prefix = ["nsenter", f"--net={self.path}"]
        self.ip("link set lo up")

    def attempt(self, *command, **options):
        return subprocess.run([*self.prefix, *map(str, command)], capture_output=True, text=True, timeout=PATIENCE,
                              check=False, env={"PATH": ADMIN_PATH}, **options)

    def run(self, *command, **options):
        done = self.attempt(*command, **options)
        assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
        return done.stdout

    def ip(self, *lines):
        return self.run("ip", "-batch", "-", input="\n".join(lines) + "\n")

    @contextlib.contextmanager
    def entered(self):
        """Sockets and processes that this thread makes meanwhile belong to the namespace for good."""
        with open("/proc/thread-self/ns/net", "rb") as home, open(self.path, "rb") as here:
            enter(here)
            try:
                yield
            finally:
                enter(home)

    def join(self, name, other, other_name):
        """Connects two namespaces by a veth, and waits until it carries frames."""
        self.ip(f"link add {name} type veth peer name {other_name} netns {other.pid}", f"link set {name} up")
        other.ip(f"link set {other_name} up")
        for end, device in (self, name), (other, other_name):
            wait_until(lambda end=end, device=device: "fe80" in end.ip(f"address show {device}"), f"{device} is up")


@unittest.skipUnless(IS_ROOT, "only root can make network namespaces")
@unittest.skipUnless(shutil.which("ip", path=ADMIN_PATH) and os.path.exists("/proc/net/if_inet6"), "needs ip and IPv6")
class VethTest(KordonTest):
    """Each run of Kordon has `--network sandbox`, with eth0 inside and peer0 outside."""

    def setUp(self):
        super().setUp()
        self.env["PATH"] = ADMIN_PATH
        self.inside, self.outside = Namespace(self), Namespace(self)
        self.inside.join("eth0", self.outside, "peer0")
        for end, device, addresses in (self.inside, "eth0", GUEST), (self.outside, "peer0", PEER):
            end.ip(f"address add {addresses[socket.AF_INET]}/24 dev {device}",
                   f"address add {addresses[socket.AF_INET6]}/64 dev {device} nodad")
        self.inside.ip(*(f"route add default via {address}" for address in PEER.values()))

    def command(self, *arguments):
        return [*self.inside.prefix, *super().command("--network", "sandbox", *arguments)]

    def peer_socket(self, family, kind):
        """A socket of Linux's, bound to a free port of the peer's address."""
        with self.outside.entered():
            made = socket.socket(family, kind)
        self.addCleanup(made.close)
        made.settimeout(PATIENCE)
        made.bind((PEER[family], 0))
        return made

    def start_idle(self, *flags):
        """Starts a sandbox that runs until its stdin is closed."""
        sandbox = self.start("do", *flags, "sh", "-c", "echo ready && exec cat")
        self.assertEqual(sandbox.stdout.readline(), "ready\n")
        return sandbox
