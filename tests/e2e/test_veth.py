"""Kordon's own stack against Linux's, over a veth."""

import errno
import json
import os
import shutil
import socket
import struct
import subprocess
import unittest

from support import KORDON, KordonTest, wait_until
from veth import ADMIN_PATH, FAMILIES, GUEST, PEER, Namespace, VethTest

needs_ping = unittest.skipUnless(shutil.which("ping", path=ADMIN_PATH), "needs ping")
UDP_SEGMENT = 103

ECHO_SERVER = """
import socket
server = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
server.bind(("::", 7))
print("ready", flush=True)
while True:
    server.sendto(*server.recvfrom(65536))
"""

STREAM_BYTES = 8 << 20
# Sends back what it gets, and prints how many frames it took in the direction that took more.
MIRROR = f"""
import socket, sys
connection = socket.create_connection(sys.argv[1:])
connection.sendall(connection.makefile("rb").read({STREAM_BYTES}))
connection.recv(1)
print(max(int(open("/sys/class/net/eth0/statistics/" + name).read()) for name in ("rx_packets", "tx_packets")))
"""

# Sends one datagram from a connected socket, and prints the error that comes back and the path's MTU.
PROBE = """
import socket, sys
address, size = sys.argv[1], int(sys.argv[2])
family, level, mtu = (socket.AF_INET6, socket.IPPROTO_IPV6, 24) if ":" in address else (socket.AF_INET, 0, 14)
probe = socket.socket(family, socket.SOCK_DGRAM)
probe.connect((address, 9))
probe.send(bytes(size))
try:
    probe.recv(1)
except OSError as error:
    print(error.errno, probe.getsockopt(level, mtu))
"""


def configuration(namespace):
    links = json.loads(namespace.run("ip", "-json", "address"))
    addresses = {(link["ifname"], each["local"], each["prefixlen"]) for link in links for each in link["addr_info"]}
    lists = ("-4 route", "-6 route", "neighbour show nud permanent")
    return addresses, [sorted(namespace.run("ip", *words.split()).splitlines()) for words in lists]


class Traffic(VethTest):
    def start_echo_server(self):
        self.assertEqual(self.start("do", "python3", "-c", ECHO_SERVER).stdout.readline(), "ready\n")

    @needs_ping
    def test_the_guest_pings_its_peer_with_and_without_fragments(self):
        for address in PEER.values():
            for user, size in ("0", 56), ("1000", 56), ("0", 30000):
                self.assertIn(" 0% packet loss", self.do("-u", user, "ping", "-nc1", f"-s{size}", address))

    @needs_ping
    def test_the_peer_gets_one_answer_to_each_ping(self):
        link_local = next(each for _, each, _ in configuration(self.inside)[0] if each.startswith("fe80"))
        self.start_idle()
        for address in *GUEST.values(), f"{link_local}%peer0":
            for size in 56, 30000:
                output = self.outside.run("ping", "-nc2", "-i0.01", f"-s{size}", address)
                self.assertIn("2 received, 0% packet loss", output)

    @needs_ping
    def test_a_silent_neighbour_is_unreachable(self):
        output = self.shell("ping -nc1 -W9 192.0.2.9 & ping -nc1 -W9 2001:db8::9 || wait")
        self.assertIn("Destination Host Unreachable", output)
        self.assertIn("Address unreachable", output)

    def test_datagrams_of_every_size_come_back(self):
        self.start_echo_server()
        for family in FAMILIES:
            client = self.peer_socket(family, socket.SOCK_DGRAM)
            client.connect((GUEST[family], 7))
            for size in 0, 1, 1452, 1453, 1472, 1473, 65507:
                data = os.urandom(size)
                client.send(data)
                self.assertEqual(client.recv(65536), data)

    def test_a_stream_crosses_in_frames_far_larger_than_the_mtu(self):
        for family in FAMILIES:
            server, data = self.peer_socket(family, socket.SOCK_STREAM), os.urandom(STREAM_BYTES)
            server.listen()
            guest = self.start("do", "python3", "-c", MIRROR, *server.getsockname()[:2])
            with server.accept()[0] as connection, connection.makefile("rb") as answer:
                connection.sendall(data)
                self.assertTrue(answer.read(STREAM_BYTES) == data)
            self.assertLess(int(guest.communicate()[0]), STREAM_BYTES / 1500 / 2)

    def test_segmented_datagrams_arrive_one_by_one(self):
        self.start_echo_server()
        client = self.peer_socket(socket.AF_INET, socket.SOCK_DGRAM)
        client.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 4)
        client.sendto(b"one two 3", (GUEST[socket.AF_INET], 7))
        self.assertEqual([client.recv(99) for _ in range(3)], [b"one ", b"two ", b"3"])

    def test_a_closed_port_is_refused_in_both_directions(self):
        for address in PEER.values():
            self.assertEqual(self.do("python3", "-c", PROBE, address, "1"), f"{errno.ECONNREFUSED} 1500\n")
        self.start_idle()
        for family in FAMILIES:
            client = self.peer_socket(family, socket.SOCK_DGRAM)
            client.connect((GUEST[family], 9))
            client.send(b"?")
            self.assertRaises(ConnectionRefusedError, client.recv, 1)

    def test_a_router_lowers_the_path_mtu(self):
        far = Namespace(self)
        self.outside.join("narrow0", far, "far0")
        self.outside.ip("link set narrow0 mtu 1300", "address add 198.51.100.1/24 dev narrow0",
                        "address add 2001:db8:1::1/64 dev narrow0 nodad")
        self.outside.run("sysctl", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1")
        for address in "198.51.100.2", "2001:db8:1::2":
            self.assertEqual(self.do("python3", "-c", PROBE, address, "1400"), f"{errno.EMSGSIZE} 1300\n")

    def test_the_hosts_stack_stays_silent(self):
        self.inside.run("sysctl", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1")
        self.start_echo_server()
        for family in FAMILIES:
            client = self.peer_socket(family, socket.SOCK_DGRAM)
            client.connect((GUEST[family], 7))
            for data in b"first", b"second", b"third":
                client.send(data)
                self.assertEqual(client.recv(99), data)
        counters = dict(line.split()[:2] for line in self.inside.run("nstat", "-asz").splitlines()[1:])
        for name in "IpInDelivers", "IpForwDatagrams", "Ip6OutForwDatagrams", "Icmp6OutDestUnreachs":
            self.assertEqual(counters[name], "0", name)


class Takeover(VethTest):
    def setUp(self):
        super().setUp()
        self.inside.ip("link set eth0 mtu 1400", "address add 192.0.2.3/24 dev eth0",
                       "route add 203.0.113.1 dev eth0", "route add 198.51.100.0/24 via 203.0.113.1 metric 7",
                       "neighbour add 203.0.113.1 lladdr 02:00:00:00:00:07 dev eth0")
        self.before = configuration(self.inside)

    def assert_refused(self, done, *words):
        self.assert_fails(done, 125, *words)
        self.assertEqual(configuration(self.inside), self.before)

    def test_the_guest_sees_what_the_namespace_had(self):
        [link] = json.loads(self.do("ip", "-json", "address", "show", "eth0"))
        [theirs] = json.loads(self.inside.run("ip", "-json", "address", "show", "eth0"))
        for key in "ifindex", "mtu", "address":
            self.assertEqual(link[key], theirs[key])
        self.assertEqual(*({each["local"] for each in one["addr_info"]} for one in (link, theirs)))
        self.assertEqual(sorted(self.do("ip", "-4", "route").splitlines()), self.before[1][0])
        self.assertIn("default via 2001:db8::1 dev eth0", self.do("ip", "-6", "route"))
        self.assertRegex(self.do("cat", "/proc/net/arp"), r"203.0.113.1 +0x1 +0x6 +02:00:00:00:00:07 +\* +eth0")
        self.assertIn("eth0\t00000000\t010200C0\t0003", self.do("cat", "/proc/net/route"))
        self.assertEqual(self.do("cat", "/sys/class/net/eth0/mtu"), "1400\n")

    def test_it_is_all_given_back_at_exit(self):
        sandbox = self.start_idle()
        self.assertEqual({name for name, _, _ in configuration(self.inside)[0]}, {"lo"})
        self.assertEqual(sandbox.communicate(), ("", ""))
        self.assertEqual(configuration(self.inside), self.before)

    def test_it_is_all_given_back_when_kordon_is_killed(self):
        self.start_idle().kill()
        wait_until(lambda: configuration(self.inside) == self.before, "the addresses are back")

    def test_it_is_all_given_back_when_the_command_cannot_run(self):
        self.assertEqual(self.kordon("do", "no-such-command").returncode, 127)
        self.assertEqual(configuration(self.inside), self.before)

    def test_a_link_that_is_no_veth_is_refused(self):
        self.inside.ip("link add bridge0 type bridge")
        self.assert_refused(self.kordon("do", "true"), "bridge0 is no veth")

    def test_a_veth_that_is_down_is_refused(self):
        self.inside.ip("link add spare0 type veth peer name spare1")
        self.assert_refused(self.kordon("do", "true"), "is down")

    def test_policy_routes_are_refused(self):
        self.inside.ip("route add default via 192.0.2.1 table 5")
        self.assert_refused(self.kordon("do", "true"), "policy")

    def test_the_namespace_of_process_1_is_refused(self):
        machine = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", '"$@"; exit $?', "init"]
        done = self.inside.attempt(*machine, KORDON, "do", "--network", "sandbox", "true", cwd=self.project)
        self.assert_refused(done, "process 1")

    def test_an_ordinary_user_is_told_what_is_missing(self):
        program = self.install("kordon", "kordon-sentry") / "kordon"
        done = self.inside.attempt("setpriv", "--reuid=54321", program, "do", "--network=sandbox", "true", cwd="/usr")
        self.assert_refused(done, "CAP_NET_RAW")

    def test_root_without_the_right_to_change_addresses_is_told_so(self):
        done = self.inside.attempt("setpriv", "--bounding-set=-net_admin", "--inh-caps=-all", KORDON, "do", "--network",
                                   "sandbox", "true", cwd=self.project)
        self.assert_refused(done, "CAP_NET_ADMIN")

    def test_a_second_sandbox_is_refused(self):
        self.start_idle()
        self.assert_fails(self.kordon("do", "true"), 125, "another sandbox")


class Capture(KordonTest):
    SEND = "import socket\nfor _ in range({}): socket.socket(type=socket.SOCK_DGRAM).sendto({}, ('127.0.0.1', 9))"

    def frames(self, path):
        data, found = path.read_bytes(), []
        self.assertEqual(struct.unpack_from("<IHH12xI", data), (0xa1b23c4d, 2, 4, 1))
        offset = 24
        while offset < len(data):
            [length] = struct.unpack_from("<8xI", data, offset)
            offset += 16 + length
            found.append(data[offset - length:offset])
        self.assertEqual(offset, len(data))
        return found

    def test_a_datagram_and_its_refusal_are_recorded(self):
        path = self.scratch / "out.pcap"
        self.do("--pcap", path, "python3", "-c", self.SEND.format(1, b"hello"))
        self.assertEqual([(frame[23], frame[-5:]) for frame in self.frames(path)],
                         [(socket.IPPROTO_UDP, b"hello"), (socket.IPPROTO_ICMP, b"hello")])
        if shutil.which("tcpdump"):
            text = subprocess.run(["tcpdump", "-nr-"], input=path.read_bytes(), capture_output=True, check=True).stdout
            self.assertIn(b"udp port 9 unreachable", text)

    def test_recording_stops_at_the_disk_limit(self):
        path = self.scratch / "out.pcap"
        done = self.kordon("do", "--pcap", path, "--disk", "1m", "python3", "-c", self.SEND.format(40, "bytes(60000)"))
        self.assertEqual(done.returncode, 0)
        self.assertIn("--pcap has stopped", done.stderr)
        self.assertLessEqual(path.stat().st_size, 1 << 20)
        self.assertGreater(len(self.frames(path)), 10)

    def test_bad_uses_are_named(self):
        self.assert_fails(self.kordon("do", "--pcap", "missing/out.pcap", "true"), 125, "missing/out.pcap")
        self.assert_fails(self.kordon("do", "--pcap", "/dev/null", "true"), 125, "regular file")
        self.assert_fails(self.kordon("do", "--pcap", "out.pcap", "--network", "host", "true"), 125, "--network host")
