"""A container's network, wired as Docker wires it. Everything stays inside the container's own namespace."""

import json
import os
import shutil
import subprocess
import unittest
from pathlib import Path

from bundles import BundleTest, bind, needs_root
from support import PATIENCE, wait_until, write

IP = shutil.which("ip", path="/usr/sbin:/usr/bin:/sbin:/bin")

# Answers a query with its own text and a mark, or with SERVFAIL if it does not know the name.
SERVER = """
import socket, sys
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind((sys.argv[1], 53))
print("ready", flush=True)
while True:
    query, asker = server.recvfrom(512)
    code = b"\\0" if sys.argv[2].encode() in query else b"\\2"
    server.sendto(query[:3] + code + query[4:] + b"@" + sys.argv[1].encode(), asker)
"""

# Makes a tap, and ends once the guest's datagram has come out of it.
TAP = """
import fcntl, os, struct, subprocess, sys
TUNSETIFF, TAP_WITHOUT_PREFIX = 0x400454ca, 0x1002
tap = os.open("/dev/net/tun", os.O_RDWR)
fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"tap0", TAP_WITHOUT_PREFIX))
subprocess.run([sys.argv[1], "-batch", "-"], check=True, text=True, input='''address add 192.0.2.2/24 dev tap0
link set tap0 up
neighbour add 192.0.2.1 lladdr 02:00:00:00:00:01 dev tap0
''')
print("ready", flush=True)
while b"hello" not in os.read(tap, 2048):
    pass
"""

CLIENT = """
import socket
client = socket.socket(type=socket.SOCK_DGRAM)
client.connect(("127.0.0.11", 53))
for name in b"peer", b"public":
    client.send(b"ID" + bytes(10) + name)
    answer = client.recv(512)
    print(answer[:2].decode(), answer[12:].decode())
"""

# Serves one client, whose bytes it sends back once they have ended. It outlives its listener.
ECHO = """
import signal, socket, sys
with socket.create_server((sys.argv[1], 8080), family=socket.getaddrinfo(sys.argv[1], 0)[0][0]) as server:
    print("ready", flush=True)
    with server.accept()[0] as client:
        client.sendall(client.makefile("rb").read())
signal.pause()
"""

ECHO_CLIENT = """
import os, socket
sent = os.urandom(16 << 20)
client = socket.create_connection(("127.0.0.1", 8080))
client.sendall(sent)
client.shutdown(socket.SHUT_WR)
assert client.makefile("rb").read() == sent
"""


def host_listeners(pid):
    """The TCP addresses at which the host listens in the namespace of a process."""
    rows = map(str.split, Path(f"/proc/{pid}/net/tcp").read_text().splitlines())
    return [row[1] for row in rows if row[3] == "0A"]


@needs_root
@unittest.skipUnless(IP, "needs ip")
class Network(BundleTest):
    def beside(self, *command):
        """Starts a host process that lasts until the test ends, once it has printed a line."""
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        self.assertTrue(process.stdout.readline())
        return process.pid

    def wiring(self):
        """A script that gives the namespace of process $1 a veth, whose other end is in an empty one."""
        far = self.beside("unshare", "--net", "sh", "-c", "echo; exec sleep 1000")
        return (f"nsenter -t $1 -n sh -ec '{IP} link set lo up; {IP} link add eth0 type veth peer far netns {far}; "
                f"{IP} address add 192.0.2.2/24 dev eth0; {IP} link set eth0 up'")

    def assert_has_the_address(self):
        self.inside("/usr/bin/python3 -c \"import socket; socket.socket().bind(('192.0.2.2', 0))\"")

    def test_a_veth_from_a_hook_is_taken(self):
        script = f"set -- $(grep -o '\"pid\":[0-9]*' | cut -d: -f2); {self.wiring()}"
        self.config["hooks"] = {"prestart": [{"path": "/bin/sh", "args": ["sh", "-ec", script]}]}
        self.launch()
        self.assert_has_the_address()

    def test_a_veth_from_between_create_and_start_is_taken(self):
        subprocess.run(["sh", "-ec", self.wiring(), "sh", str(self.create())], check=True, timeout=PATIENCE)
        self.succeed("start", "box")
        self.assert_has_the_address()

    @unittest.skipUnless(os.path.exists("/dev/net/tun"), "needs /dev/net/tun")
    def test_a_tap_as_from_a_rootless_engine_carries_the_guests_frames(self):
        reader = subprocess.Popen(["nsenter", "-t", str(self.create()), "-n", "/usr/bin/python3", "-c", TAP, IP],
                                  stdout=subprocess.PIPE, text=True)
        self.addCleanup(reader.__exit__, None, None, None)
        self.addCleanup(reader.kill)
        self.assertEqual(reader.stdout.readline(), "ready\n")
        self.succeed("start", "box")
        self.inside("bash -c 'echo hello >/dev/udp/192.0.2.1/9'")
        self.assertEqual(reader.wait(PATIENCE), 0)

    def test_dockers_server_answers_and_what_it_cannot_goes_upstream(self):
        self.mounts.append(bind(write(self.scratch / "resolv.conf", "nameserver 127.0.0.11\n"), "/etc/resolv.conf"))
        write(self.scratch / "hostconfig.json", json.dumps({"Dns": ["127.0.0.2"]}))
        self.linux["sysctl"] = {"net.ipv4.ip_unprivileged_port_start": "0"}
        self.process["args"] = ["/usr/bin/python3", "-c", SERVER, "127.0.0.2", "public"]
        enter = ["nsenter", "-t", str(self.create()), "-n"]
        subprocess.run([*enter, IP, "link", "set", "lo", "up"], check=True, timeout=PATIENCE)
        self.beside(*enter, "/usr/bin/python3", "-c", SERVER, "127.0.0.11", "peer")
        self.succeed("start", "box")
        self.await_output("ready")
        self.assertEqual(self.succeed("exec", "box", "/usr/bin/python3", "-c", CLIENT),
                         "ID peer@127.0.0.11\nID public@127.0.0.2\n")

    def assert_forwards_to(self, address):
        self.process["args"] = ["/usr/bin/python3", "-c", ECHO, address]
        pid = self.launch()
        enter = ["nsenter", "-t", str(pid), "-n"]
        subprocess.run([*enter, IP, "link", "set", "lo", "up"], check=True, timeout=PATIENCE)
        wait_until(lambda: host_listeners(pid) == ["0100007F:1F90"], "the port opens, on loopback alone")
        subprocess.run([*enter, "/usr/bin/python3", "-c", ECHO_CLIENT], check=True, timeout=PATIENCE)
        wait_until(lambda: not host_listeners(pid), "the port closes")
        self.assertEqual(self.state()["status"], "running")

    def test_a_client_in_the_namespace_reaches_the_guest_while_it_listens(self):
        self.assert_forwards_to("0.0.0.0")

    def test_a_client_in_the_namespace_reaches_a_server_on_ipv6_loopback(self):
        self.assert_forwards_to("::1")
