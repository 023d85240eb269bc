"""Sockets in a snapshot: those inside go on, and those that led outside are reset."""

import ast
import shutil
import socket
import unittest

from bundles import CAPABILITIES, BundleTest, needs_root
from outside import PRELUDE, Resolver, Server, echo, read_all
from support import PATIENCE
from test_snapshot_commands import SnapshotTest
from veth import ADMIN_PATH, Namespace

# pause() returns after the restore. What the script then passes to tell() is the test's result.
STEPS = """
import ctypes, threading, time
socket.setdefaulttimeout(None)
def pause():
    open("/tmp/paused", "w").close()
    while not os.path.exists("/tmp/go"):
        time.sleep(0.01)
def tell(*results):
    print(repr(results), flush=True)
def listener(address=("127.0.0.1", 0), backlog=8):
    made = socket.socket()
    made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    made.bind(address)
    made.listen(backlog)
    return made
def tcp_pair():
    with listener() as server:
        return dial(*server.getsockname()), server.accept()[0]
def fill(peer):
    sent = 0
    while outcome(lambda: sizes.append(peer.send(bytes(4096), socket.MSG_DONTWAIT))) == "ok":
        sent += sizes.pop()
    return sent
sizes = []
class Call(threading.Thread):
    "Is asleep in the call once it is made."
    def __init__(self, action, *arguments):
        super().__init__(target=lambda: setattr(self, "value", action(*arguments)))
        self.start()
        for _ in range(2):
            time.sleep(0.02)
            while open(f"/proc/self/task/{self.native_id}/stat").read().rsplit(")", 1)[1].split()[0] != "S":
                time.sleep(0.01)
    def result(self):
        self.join()
        return self.value
"""


class NetworkSnapshotTest(SnapshotTest):
    def setUp(self):
        super().setUp()
        self.resolver = Resolver(self)

    def egress(self, *more):
        return "--dns", f"127.0.0.1:{self.resolver.port}", "--add-host", "good.test:127.0.0.1", *more

    def begin(self, script, *flags):
        self.detach(*flags, "/usr/bin/python3", "-Sc", PRELUDE + STEPS + script)

    def await_pause(self):
        self.inside("until [ -e /tmp/paused ]; do sleep 0.01; done")

    def hop(self):
        self.await_pause()
        self.checkpoint()
        self.restore()

    def go_on(self):
        self.kordon("exec", "new", "touch", "/tmp/go")

    def result(self):
        ending = self.wait("new")
        logs = self.kordon("logs", "new")
        self.assertEqual(ending[0], 0, logs.stderr)
        return ast.literal_eval(logs.stdout)

    def across_restore(self, script, *flags):
        self.begin(script, *flags)
        self.hop()
        self.go_on()
        return self.result()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Inside(NetworkSnapshotTest):
    def test_calls_that_are_part_done_go_on(self):
        results = self.across_restore("""
data = os.urandom(1 << 20)
sender, receiver = socket.socketpair()
passed = os.open("/dev/null", os.O_RDONLY)
sending = Call(socket.send_fds, sender, [data], [passed])
os.close(passed)

writer, reader = tcp_pair()
writer.send(b"first ")
receiving = Call(reader.recv, 12, socket.MSG_WAITALL)

talker, hearer = socket.socketpair()
hearer.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
talker.send(b"half")
hearing = Call(hearer.recvmsg, 8, 64, socket.MSG_WAITALL)

poster, box = socket.socketpair(type=socket.SOCK_DGRAM)
letters = ctypes.create_string_buffer(2)
pieces = (ctypes.c_size_t * 4)(ctypes.addressof(letters), 1, ctypes.addressof(letters) + 1, 1)
headers = (ctypes.c_size_t * 16)()
headers[2], headers[3], headers[10], headers[11] = ctypes.addressof(pieces), 1, ctypes.addressof(pieces) + 16, 1
poster.send(b"a")
batch = Call(ctypes.CDLL(None).recvmmsg, box.fileno(), headers, 2, 0, None)

closer, drainer = tcp_pair()
owed = fill(closer)
closer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 1000))
closing = Call(outcome, closer.close)
pause()
got, files = b"", []
while len(got) < len(data):
    piece, more, _, _ = socket.recv_fds(receiver, len(data), 8)
    got, files = got + piece, files + more
writer.send(b"second")
talker.close()
poster.send(b"b")
heard, [(_, _, credentials)], _, _ = hearing.result()
tell(sending.result() == len(data), got == data, len(files), receiving.result(), heard,
     struct.unpack("iii", credentials)[0] == os.getpid(), batch.result(), letters.raw, closing.result(),
     len(read_all(drainer)) == owed)
""")
        self.assertEqual(results, (True, True, 1, b"first second", b"half", True, 2, b"ab", "ok", True))

    def test_connections_without_a_file_go_on(self):
        results = self.across_restore("""
server = listener(backlog=0)
with dial(*server.getsockname()) as gone:
    gone.send(b"left behind")
late = socket.socket()
connecting = Call(outcome, late.connect, server.getsockname())

local = socket.socket(socket.AF_UNIX)
local.bind("/tmp/local")
local.listen()
with socket.socket(socket.AF_UNIX) as gone:
    gone.connect("/tmp/local")
    gone.send(b"so was this")
pause()
tell(read_all(server.accept()[0]), connecting.result(), read_all(local.accept()[0]),
     outcome(socket.socket(socket.AF_UNIX).connect, "/tmp/local"))
""")
        self.assertEqual(results, (b"left behind", "ok", b"so was this", "ok"))

    def test_the_last_to_bind_a_shared_port_still_gets_its_datagrams(self):
        results = self.across_restore("""
sockets = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(3)]
for index in (0, 2, 1):
    sockets[index].setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sockets[index].bind(("127.0.0.1", 5000))
client = socket.socket(type=socket.SOCK_DGRAM)
client.sendto(b"whole", ("127.0.0.1", 5000))
client.sendto(b"two ", socket.MSG_MORE, ("127.0.0.1", 5000))
pause()
client.sendto(b"parts", ("127.0.0.1", 5000))
tell(*(sockets[1].recv(99, socket.MSG_DONTWAIT) for _ in range(2)))
""")
        self.assertEqual(results, (b"whole", b"two parts"))


class Outside(NetworkSnapshotTest):
    def test_a_connection_is_reset_and_the_address_of_a_name_still_works(self):
        port = Server(self, echo).port
        results = self.across_restore(f"""
address = socket.gethostbyname("good.test")
peer, watched = dial(address, {port}), dial(address, {port})
peer.send(b"unread")
peer.recv(6, socket.MSG_PEEK | socket.MSG_WAITALL)
edges = select.epoll()
edges.register(watched, select.EPOLLIN | select.EPOLLET)
sleeper = Call(outcome, dial(address, {port}).recv, 1)
pause()
tell(peer.recv(99), outcome(peer.recv, 99), outcome(peer.send, b"x"), sleeper.result(),
     [events & select.EPOLLERR != 0 for _, events in edges.poll(0)], exchange(address, {port}, b"anew"))
""", *self.egress("--allow", f"good.test:{port}"))
        self.assertEqual(results, (b"unread", "ECONNRESET", "EPIPE", "ECONNRESET", [True], b"anew"))

    def check_listener(self, port, address, *flags):
        self.begin(f"""
server = listener({address})
open("/tmp/listening", "w").close()
old = server.accept()[0]
pause()
with server.accept()[0] as new:
    new.send(b"welcome")
    tell(outcome(old.recv, 1), server.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR), new.recv(9))
""", *flags)
        self.inside("until [ -e /tmp/listening ]; do sleep 0.01; done")
        with socket.create_connection(("127.0.0.1", port), PATIENCE):
            self.hop()
        self.go_on()
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:
            client.send(b"thanks")
            self.assertEqual(read_all(client), b"welcome")
        self.assertEqual(self.result(), ("ECONNRESET", 1, b"thanks"))

    def test_a_published_port_reaches_its_listener_again(self):
        port = free_port()
        self.check_listener(port, ("0.0.0.0", 8080), *self.egress("-p", f"{port}:8080"))

    def test_a_listener_on_the_hosts_network_is_made_anew(self):
        port = free_port()
        self.check_listener(port, ("127.0.0.1", port), "--network", "host")

    def test_a_socket_of_the_host_needs_its_port_and_that_network(self):
        port = free_port()
        self.begin(f"server = listener(('127.0.0.1', {port})); pause()", "--network", "host")
        self.await_pause()
        self.checkpoint("--leave-running")
        self.assert_fails(self.try_restore(), 125, f"port {port}", "in use")
        self.assert_fails(self.try_restore("--network", "none"), 125, "--network host")

    def test_a_multicast_group_of_the_host_is_refused(self):
        self.begin("""
member = socket.socket(type=socket.SOCK_DGRAM)
# Of all groups, only this one is joined without a packet.
member.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, bytes([224, 0, 0, 1, 127, 0, 0, 1]))
pause()
""", "--network", "host")
        self.await_pause()
        self.assert_fails(self.kordon("checkpoint", "--image-path", self.image, "box"), 1, "multicast group")
        self.assertEqual(self.state()["status"], "running")


@needs_root
@unittest.skipUnless(shutil.which("ip", path=ADMIN_PATH), "needs ip")
class Links(BundleTest):
    def wire(self, network):
        """Gives the bundle a new namespace, at .2 of the network. Returns that of its only neighbour, at .1."""
        inside, outside = Namespace(self), Namespace(self)
        inside.join("eth0", outside, "peer0")
        inside.ip(f"address add {network}.2/24 dev eth0")
        outside.ip(f"address add {network}.1/24 dev peer0")
        next(entry for entry in self.linux["namespaces"] if entry["type"] == "network")["path"] = inside.path
        self.save()
        return outside

    def test_the_veth_is_the_new_hosts_and_the_rest_is_the_guests(self):
        self.process["env"] = [f"PATH={ADMIN_PATH}"]
        self.process["capabilities"] = dict.fromkeys(self.process["capabilities"],
                                                     [*CAPABILITIES, "CAP_NET_ADMIN", "CAP_NET_RAW"])
        self.process["args"] = ["/usr/bin/python3", "-Sc", PRELUDE + STEPS + """
os.system("ip address add 203.0.113.7/32 dev lo; ip link set lo mtu 9000; ip route add blackhole 203.0.113.128/25")
def settings():
    return os.popen("ip address show lo; ip route show type blackhole").read()
before = settings()
raw = socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_ICMP)
raw.sendto(bytes([8, 0, 0, 0, 0, 1, 0, 1]) + b"echo", ("203.0.113.7", 0))
server = listener(("0.0.0.0", 8080))
near, far = dial("192.0.2.2", 8080), server.accept()[0]
print("listening", flush=True)
old = server.accept()[0]
pause()
near.send(b"still here")
with server.accept()[0] as new:
    new.send(b"welcome")
    tell(settings() == before, all(part in before for part in ("113.7/32", "9000", "113.128/25")), raw.recv(99)[-4:],
         far.recv(99), outcome(old.recv, 1), new.getsockname()[0])
"""]
        outside = self.wire("192.0.2")
        first = self.launch()
        self.await_output("listening")
        with outside.entered(), socket.create_connection(("192.0.2.2", 8080), PATIENCE):
            self.inside("until [ -e /tmp/paused ]; do sleep 0.01; done")
            self.succeed("checkpoint", "--image-path", self.scratch / "image", "box")
        self.exit_code(first)
        outside = self.wire("198.51.100")
        self.detached("restore", "-d", "--image-path", self.scratch / "image", "new")
        self.kordon("exec", "new", "touch", "/tmp/go")
        with outside.entered(), socket.create_connection(("198.51.100.2", 8080), PATIENCE) as client:
            self.assertEqual(client.recv(99), b"welcome")
        self.await_output(")\n")
        self.assertEqual(ast.literal_eval(self.output.read_text().splitlines()[-1]),
                         (True, True, b"echo", b"still here", "ECONNRESET", "198.51.100.2"))
