"""Egress to public, private and link-local addresses, all on the loopback of a namespace with no way out."""

import errno
import os
import socket
import unittest
from pathlib import Path

from bundles import BundleTest
from outside import DatagramServer, EgressTest, Resolver, Server, read_all
from support import IS_ROOT, PATIENCE, descendants, wait_until, write
from veth import ADMIN_PATH, GUEST, PEER, Namespace

PUBLIC, PUBLIC_V6, PRIVATE, LINK_LOCAL = "203.0.113.5", "2001:db8:5::5", "10.0.0.5", "169.254.169.254"
LOOKUP, CONNECT = 1, 2


def isolate(test):
    """From now on the test's sockets and processes are in a new namespace."""
    world = Namespace(test)
    world.ip(*(f"address add {address} dev lo" for address in (PUBLIC, PUBLIC_V6, PRIVATE, LINK_LOCAL)))
    entered = world.entered()
    entered.__enter__()
    test.addCleanup(entered.__exit__, None, None, None)
    return world


needs_namespaces = unittest.skipUnless(IS_ROOT and os.path.exists("/proc/net/if_inet6"), "needs root and IPv6")


@needs_namespaces
class IsolatedTest(EgressTest):
    def setUp(self):
        isolate(self)
        super().setUp()
        self.server = Server(self, address="::")
        self.port = self.server.port

    def reach(self, hosts, *flags):
        return self.guest(f"for host in {hosts}: print(reach(host, {self.port}))", *flags)


class Addresses(IsolatedTest):
    def test_an_attempt_without_a_warden_is_reported(self):
        write(self.scratch / "resolv.conf", f"nameserver {PRIVATE}\nsearch corp.test\n")
        said = self.reach([PUBLIC, PUBLIC_V6, "a.test"], "-v", f"{self.scratch}/resolv.conf:/etc/resolv.conf:ro")
        self.assertEqual(said, ["ENETUNREACH", "ENETUNREACH", "no name"])
        self.assertEqual(self.denied(), {("connection", f"{PUBLIC}:{self.port}"), ("lookup", "a.test"),
                                         ("connection", f"[{PUBLIC_V6}]:{self.port}")})

    def test_a_name_reaches_its_public_address_of_either_version_but_does_not_allow_it(self):
        self.resolver.names = {"v4.test": [PUBLIC], "v6.test": [PUBLIC_V6], "both.test": ["203.0.113.6", PUBLIC_V6]}
        self.assertEqual(self.reach([*self.resolver.names, PUBLIC], "--allow", "*.test"), ["ok"] * 3 + ["EACCES"])

    def test_private_addresses_are_refused_unless_they_are_listed(self):
        self.resolver.names = {"private.test": [PRIVATE], "metadata.test": [LINK_LOCAL], "zero.test": ["0.0.0.0"]}
        hosts = [PUBLIC, PUBLIC_V6, PRIVATE, "private.test", LINK_LOCAL, f"::ffff:{LINK_LOCAL}", "metadata.test",
                 "zero.test"]
        self.assertEqual(self.reach(hosts, "--allow", "*"), ["ok"] * 2 + ["EACCES"] * 6)
        self.assertEqual(self.reach(hosts, "--allow", "*", "--allow", "10.0.0.0/8"), ["ok"] * 4 + ["EACCES"] * 4)
        self.assertEqual(len(self.server.threads), 6)

    def test_a_name_that_is_rebound_after_its_look_up_does_not_lead_inside(self):
        inside = Server(self, address=LINK_LOCAL)
        self.resolver.names = {"rebound.test": [PUBLIC]}
        sandbox = self.start("do", *self.flags("--allow", "rebound.test"), *self.python(f"""
address = socket.gethostbyname("rebound.test")
print("resolved", flush=True)
while (result := reach(address, {inside.port})) == "ECONNREFUSED":
    select.select([], [], [], 0.1)
print(result)"""))
        self.assertEqual(sandbox.stdout.readline(), "resolved\n")
        self.resolver.names = {"rebound.test": [LINK_LOCAL]}
        self.assertEqual((sandbox.stdout.readline(), inside.threads), ("EACCES\n", []))

    def test_a_query_sent_straight_to_an_allowed_server_is_held_to_the_rules(self):
        server = DatagramServer(self, PUBLIC, 53)
        said = self.guest(f"""
peer = socket.socket(type=socket.SOCK_DGRAM)
peer.sendto(struct.pack(">6H", 1, 0, 1, 0, 0, 0) + b"\\4leak\\4test\\0\\0\\x10\\0\\1", ("{PUBLIC}", 53))
print(peer.recv(512)[3] & 15)""", "--allow", PUBLIC)
        self.assertEqual((said, server.received, self.denied()), (["3"], [], {("lookup", "leak.test")}))


class TakenOverSentry(IsolatedTest):
    """It words its own requests to the warden."""

    def setUp(self):
        super().setUp()
        self.program = self.install("kordon", "kordon-warden") / "kordon"
        (self.install("rogue-sentry") / "rogue-sentry").replace(self.program.with_name("kordon-sentry"))

    def request(self, kind, name, address=PUBLIC, count=1):
        return "do", *self.flags("--allow", "good.test", "--allow", "*.wild.test"), "egress", kind, name, address, \
            self.port, count

    def test_it_reaches_no_resolver_and_no_server_that_the_guest_could_not(self):
        for name in "evil.test", "evil.test#.wild.test", "a..wild.test", "x" * 64 + ".wild.test", PRIVATE:
            self.assertEqual(self.kordon(*self.request(LOOKUP, name)).returncode, errno.ENOENT, name)
            self.assertEqual(self.kordon(*self.request(CONNECT, name)).returncode, errno.EACCES, name)
        self.assertEqual(self.kordon(*self.request(CONNECT, "")).returncode, errno.EACCES)
        self.assertEqual((self.resolver.asked, self.server.threads), (set(), []))

    def test_it_does_not_choose_the_address_of_a_name(self):
        self.port = Server(self, address=PRIVATE).port
        self.assertEqual(self.kordon(*self.request(CONNECT, "good.test", PRIVATE)).returncode, errno.ECONNREFUSED)

    def test_requests_whose_answers_it_never_reads_do_not_pile_up(self):
        sandbox = self.start(*self.request(LOOKUP, "evil.test", count=200000))
        self.assertEqual(sandbox.stdout.readline(), "sent\n")
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in descendants(sandbox.pid)]
        (status,) = (status for status in statuses if "kordon-warden" in status)
        self.assertLess(int(status.partition("VmHWM:")[2].split()[0]), 24 << 10)


@needs_namespaces
class Container(BundleTest):
    """Its veth leads to a peer, and the runtime is in a third namespace."""

    def setUp(self):
        isolate(self)
        super().setUp()
        self.env["PATH"] = ADMIN_PATH
        own, self.peer = Namespace(self), Namespace(self)
        own.join("eth0", self.peer, "peer0")
        for end, device, addresses in (own, "eth0", GUEST), (self.peer, "peer0", PEER):
            end.ip(f"address add {addresses[socket.AF_INET]}/24 dev {device}",
                   f"address add {addresses[socket.AF_INET6]}/64 dev {device} nodad")
        own.ip(f"route add default via {PEER[socket.AF_INET]}")
        next(entry for entry in self.linux["namespaces"] if entry["type"] == "network")["path"] = own.path
        self.resolver = Resolver(self)
        self.resolver.names = {"good.test": [PUBLIC]}
        self.config["annotations"] = {"dev.kordon.allow": "good.test",
                                      "dev.kordon.dns": f"127.0.0.1:{self.resolver.port}"}
        write(self.rootfs / "etc/resolv.conf", f"nameserver {PEER[socket.AF_INET]}\nsearch corp.test\n")

    def test_outbound_traffic_goes_to_the_warden_and_none_to_the_veth(self):
        allowed, peer = Server(self, address=PUBLIC), PEER[socket.AF_INET]
        with self.peer.entered():
            near, datagrams = Server(self, address=peer), DatagramServer(self, peer, 53)
        self.process["args"] = EgressTest.python(f"""
socket.socket(type=socket.SOCK_DGRAM).sendto(b"leak", ("{peer}", 53))
print(exchange("good.test", {allowed.port}, b"hi"), reach("evil.test", 80), reach("{peer}", {near.port}))""")
        self.assertEqual(self.run_script(None), "b'hi' no name EACCES\n")
        self.assertEqual((near.threads, datagrams.received, self.resolver.asked), ([], [], {"good.test"}))

    def test_inbound_traffic_still_comes_by_the_veth(self):
        self.process["args"] = EgressTest.python("""
server = socket.create_server(("", 8080), family=socket.AF_INET6, dualstack_ipv6=True)
datagrams = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
datagrams.bind(("", 8080))
print("ready", flush=True)
while True:
    with server.accept()[0] as peer:
        peer.sendall(read_all(peer))
    datagrams.sendto(*datagrams.recvfrom(9999))""")
        self.launch()
        wait_until(lambda: "ready" in self.output.read_text(), "it listens")
        data = os.urandom(4 << 20)
        for family, address in GUEST.items():
            with self.peer.entered(), socket.create_connection((address, 8080), PATIENCE) as stream, \
                    socket.socket(family, socket.SOCK_DGRAM) as datagrams:
                stream.sendall(data)
                stream.shutdown(socket.SHUT_WR)
                self.assertTrue(read_all(stream) == data)
                datagrams.settimeout(PATIENCE)
                datagrams.sendto(data[:5000], (address, 8080))
                self.assertEqual(datagrams.recv(9999), data[:5000])
