"""Egress through the warden, against servers on loopback. test_egress_addresses.py has the other addresses."""

import base64
import hashlib
import json
import os
import pty
import queue
import shutil
import socket
import subprocess
import time
import unittest
from pathlib import Path

from outside import DatagramServer, EgressTest, Server, bound_socket, echo, read_all, reset
from support import PATIENCE, SYSTEM_PATH, descendants, process_state, wait_until, write

HELLO = """
def hello(name):
    sent = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    outcome(context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake)
    return sent.read()
def in_records(record, size):
    body = record[5:]
    pieces = [body[at:at + size] for at in range(0, len(body), size)]
    return [record[:3] + struct.pack(">H", len(piece)) + piece for piece in pieces]
"""


def needs(program):
    return unittest.skipUnless(shutil.which(program, path=SYSTEM_PATH), f"needs {program}")


def web_page(peer):
    while peer.recv(1 << 16):
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello\n")


class Rules(EgressTest):
    def test_nothing_is_reached_by_default_and_the_attempt_is_reported(self):
        server = Server(self)
        self.assertEqual(self.guest(f"print(reach('good.test', {server.port}), len(socket.if_nameindex()))"),
                         ["no name 1"])
        self.assertEqual((self.denied(), server.threads, self.resolver.asked), ({("lookup", "good.test")}, [], set()))

    @needs("curl")
    def test_a_terminal_is_told_the_host_and_the_flag(self):
        ours, theirs = pty.openpty()
        with open(ours, "rb", 0) as terminal, open(theirs, "wb", 0) as stream:
            self.start("do", *self.flags(), "curl", "-s", "http://good.test", stderr=stream).wait(PATIENCE)
            self.assertRegex(terminal.read(4096).decode(), r"denied good\.test.*--allow")

    def test_only_the_allowed_name_and_port_are_reached(self):
        allowed, other = Server(self), Server(self)
        said = self.guest(f"""
print(exchange("GOOD.test.", {allowed.port}, b"hi"))
print(reach("good.test", {other.port}), reach("other.test", {allowed.port}))
print([name for name in os.environ if "proxy" in name.lower()])""", "--allow", f"Good.Test.:{allowed.port}")
        self.assertEqual((said, other.threads), (["b'hi'", "EACCES no name", "[]"], []))
        self.assertEqual(self.denied(), {("connection", f"good.test:{other.port}"), ("lookup", "other.test")})

    def test_a_name_that_is_not_allowed_never_reaches_the_resolver(self):
        server = Server(self)
        names = "a.b.wild.test", "wild.test", "notwild.test", "bad.wild.test", "missing.wild.test", "leak.evil.test"
        self.resolver.names = {name: ["127.0.0.1"] for name in names if "missing" not in name}
        said = self.guest(f"for name in {names}: print(reach(name, {server.port}))", "--allow", "*.wild.test",
                          "--deny", "bad.wild.test", "--allow", "127.0.0.1")
        self.assertEqual(said, ["ok"] + ["no name"] * 5)
        self.assertEqual(self.resolver.asked, {"a.b.wild.test", "missing.wild.test"})
        self.assertEqual({target for _, target in self.denied()}, set(names) - self.resolver.asked)

    def test_an_allowed_name_may_not_lead_to_loopback(self):
        server = Server(self)
        self.resolver.names = {"v4.test": ["127.0.0.1"], "mapped.test": ["::ffff:127.0.0.1"], "v6.test": ["::1"]}
        said = self.guest(f"for name in {list(self.resolver.names)}: print(reach(name, {server.port}))",
                          "--allow", "*.test")
        self.assertEqual((said, server.threads), (["EACCES"] * 3, []))

    def test_a_denied_address_wins_over_an_allowed_name(self):
        server = Server(self)
        said = self.guest(f"print(reach('good.test', {server.port}))", "--allow", "good.test", "--deny", "127.0.0.0/8")
        self.assertEqual((said, server.threads), (["EACCES"], []))

    def test_the_hosts_loopback_is_reached_only_where_it_is_listed(self):
        listed, other = Server(self), Server(self)
        script = f"print(reach('127.0.0.1', {listed.port}), reach('127.0.0.1', {other.port}))"
        self.assertEqual(self.guest(script, "--allow", "good.test"), ["ECONNREFUSED ECONNREFUSED"])
        own = f"""
own = socket.create_server(("", {listed.port}))
peer = dial("localhost", {listed.port})
own.accept()"""
        self.assertEqual(self.guest(script + own, "--allow", f"localhost:{listed.port}"), ["ok ECONNREFUSED"])
        self.assertEqual((len(listed.threads), other.threads), (1, []))

    def test_bad_flags_are_errors_that_name_them(self):
        for flags, *words in ((("--allow", "@pipy"), "@pipy", "@pypi, "), (("--allow", "https://good.test/"), "URL"),
                              (("--deny", "good.test:0"), "port"), (("--allow", "127.1"), "127.1"),
                              (("--add-host", "good.test"), "NAME:ADDRESS"), (("--dns", "good.test"), "ADDRESS"),
                              (("-p", "80"), "HOSTPORT"),
                              (("--network=host", "--allow", "good.test"), "--network host")):
            with self.subTest(flags):
                self.assert_fails(self.kordon("do", *self.flags(*flags), "true"), 125, *words)

    def test_rules_change_on_a_sandbox_that_started_with_none(self):
        server = Server(self, echo)
        self.do(*self.flags("-d", "--name", "box"))
        self.addCleanup(self.kordon, "delete", "--force", "box")
        attempt = "exec", "box", *self.python(f"print(reach('good.test', {server.port}))")
        self.assertEqual(self.kordon(*attempt).stdout, "no name\n")
        self.assertEqual(self.kordon("update", "--allow", "good.test", "box").stderr, "")
        held = self.start("exec", "box", *self.python(f"""
peer = dial("good.test", {server.port})
print("open", flush=True)
print(outcome(peer.recv, 1), reach("good.test", {server.port}))"""))
        self.assertEqual(held.stdout.readline(), "open\n")
        self.assertEqual(self.kordon("update", "--deny", "good.test", "box").stderr, "")
        self.assertEqual(held.stdout.readline(), "ECONNRESET no name\n")


class Claims(EgressTest):
    """What the guest says of the host, inside an allowed connection."""

    def outcomes(self, server, cases):
        script = HELLO + f"for pieces in {cases}: print(outcome(exchange, 'good.test', {server.port}, *pieces))"
        said = self.guest(script, "--allow", "good.test", "--allow", "other.test")
        server.settle()
        return [word == "ok" for word in said]

    def test_the_tls_server_name_must_be_the_host(self):
        server = Server(self)
        cases = "[[hello('good.test')], in_records(hello('GOOD.test'), 7), [hello('other.test')], [hello(None)], " \
                "in_records(hello('other.test'), 7), [bytes([21, 3, 1, 0, 2, 1, 0]), hello('other.test')]]"
        self.assertEqual(self.outcomes(server, cases), [True, True, False, False, False, False])
        self.assertNotIn(b"other", server.received)
        self.assertIn(("request", "other.test"), self.denied())

    def test_each_http_request_must_be_for_the_host(self):
        server = Server(self)
        good, bad = (b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n" % host for host in (b"good.test:80", b"other.test"))
        post = b"POST / HTTP/1.1\r\nHost: good.test\r\nContent-Length: 4\r\n\r\nbody"
        cases = [[good, post, good], [bad], [good, post, bad], [bad[:-2]], [b"GET http://other.test/ HTTP/1.0\n\n"]]
        self.assertEqual(self.outcomes(server, cases), [True, False, False, False, False])
        self.assertNotIn(b"other", server.received)

    def test_quic_is_refused_since_its_server_name_cannot_be_read(self):
        server = DatagramServer(self)
        said = self.guest(f"""
peer = socket.socket(type=socket.SOCK_DGRAM)
peer.connect(("good.test", {server.port}))
peer.send(bytes([0xc0, 0, 0, 0, 1]) + bytes(1200))
print(outcome(peer.recv, 1))""", "--allow", "good.test")
        self.assertEqual((said, server.received), (["EACCES"], []))

    def test_a_server_may_speak_first_and_a_client_need_not_end_its_line(self):
        server = Server(self, lambda peer: (peer.sendall(b"220 hello"), echo(peer)))
        said = self.guest(f"""
peer = dial("good.test", {server.port})
print(peer.recv(99), peer.send(b"two words") and peer.recv(99))""", "--allow", "good.test")
        self.assertEqual(said, ["b'220 hello' b'two words'"])


class Sockets(EgressTest):
    def test_bulk_data_crosses_whole_in_both_directions_with_a_half_close(self):
        server = Server(self, lambda peer: peer.sendall(read_all(peer)[::-1]))
        self.become_ordinary_user()
        said = self.guest(f"""
data = bytes(1) + os.urandom(24 << 20)
print(exchange("good.test", {server.port}, data) == data[::-1])""", "--allow", "good.test")
        self.assertEqual(said, ["True"])

    def test_connects_end_as_the_real_ones_do(self):
        server, closed = Server(self), bound_socket(self, "127.0.0.1", socket.SOCK_STREAM).getsockname()[1]
        said = self.guest(f"""
address = socket.gethostbyname("good.test")
for port in {server.port}, {closed}:
    peer = socket.socket()
    peer.setblocking(False)
    print(errno.errorcode[peer.connect_ex((address, port))])
    select.select([], [peer], [])
    error = peer.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    print(errno.errorcode[error] if error else peer.getpeername() == (address, port))
    print(len(open("/proc/net/tcp").readlines()) - 1)
print(reach("good.test", {closed}), "00000000" in open("/proc/net/route").read())""", "--allow", "good.test")
        self.assertEqual(said[:5] + said[6:], ["EINPROGRESS", "True", "1", "EINPROGRESS", "ECONNREFUSED",
                                               "ECONNREFUSED True"])
        self.assertEqual(self.denied(), set())

    def test_a_reset_is_passed_on_each_way(self):
        seen = queue.Queue()

        def watch(peer):
            try:
                seen.put(read_all(peer))
            except OSError as error:
                seen.put(type(error))
        resetter, watcher = Server(self, lambda peer: (peer.recv(1), reset(peer))), Server(self, watch)
        said = self.guest(f"""
peer = dial("good.test", {resetter.port})
peer.send(bytes(1))
print(outcome(read_all, peer))
peer = dial("good.test", {watcher.port})
peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
peer.close()""", "--allow", "good.test")
        self.assertEqual((said, seen.get(timeout=PATIENCE)), (["ECONNRESET"], ConnectionResetError))

    def test_a_guest_that_never_reads_is_not_stuck_writing_to_a_server_that_has_gone(self):
        def flood(peer):
            peer.settimeout(0.2)
            peer.sendall(bytes(64 << 20))
        said = self.guest(f"print(outcome(dial('good.test', {Server(self, flood).port}).sendall, bytes(64 << 20)))",
                          "--allow", "good.test")
        self.assertIn(said, (["ECONNRESET"], ["EPIPE"]))

    def test_what_was_written_just_before_the_end_arrives(self):
        digests = queue.Queue()
        server = Server(self, lambda peer: digests.put(hashlib.sha256(read_all(peer)).digest()))
        self.guest(f"dial('good.test', {server.port}).sendall(bytes(8 << 20)); os._exit(0)", "--allow", "good.test")
        self.assertEqual(digests.get(timeout=PATIENCE), hashlib.sha256(bytes(8 << 20)).digest())

    def test_many_connections_are_open_at_once(self):
        server = Server(self, echo)
        said = self.guest(f"""
peers = [dial("good.test", {server.port}) for _ in range(300)]
print(sum(peer.send(bytes(1)) for peer in peers), sum(len(peer.recv(1)) for peer in peers))""", "--allow", "good.test")
        self.assertEqual(said, ["300 300"])

    def test_udp_follows_the_same_rules(self):
        allowed, other = DatagramServer(self), DatagramServer(self)
        said = self.guest(f"""
address, peer = socket.gethostbyname("good.test"), socket.socket(type=socket.SOCK_DGRAM)
for data in b"hi", b"x" * 9000:
    peer.sendto(data, (address, {allowed.port}))
    print(peer.recvfrom(9999) == (data.upper(), (address, {allowed.port})))
peer.connect((address, {other.port}))
peer.send(b"leak")
print(outcome(peer.recv, 1))""", "--allow", f"good.test:{allowed.port}")
        self.assertEqual((said, other.received), (["True", "True", "EACCES"], []))
        self.assertEqual(self.denied(), {("connection", f"good.test:{other.port}")})

    def test_bandwidth_is_shared_by_all_connections(self):
        server = Server(self, lambda peer: peer.sendall(bytes(256 << 10)))
        began = time.monotonic()
        said = self.guest(f"print(sum(map(len, map(read_all, [dial('good.test', {server.port}) for _ in range(4)]))))",
                          "--allow", "good.test", "--bandwidth", "1m")
        self.assertEqual(said, [str(1 << 20)])
        self.assertGreater(time.monotonic() - began, 0.85)

    def test_the_audit_log_counts_the_bytes(self):
        server, log = Server(self), self.scratch / "audit"
        self.guest(f"exchange('good.test', {server.port}, bytes(1234))", "--allow", "good.test", "--audit", log)
        records = [record for record in map(json.loads, log.read_text().splitlines()) if "received" in record]
        self.assertEqual([(record["host"], record["sent"], record["received"]) for record in records],
                         [("good.test", 1234, 1234)])


class Programs(EgressTest):
    """Each has a resolver of its own."""

    def setUp(self):
        super().setUp()
        self.port = Server(self, web_page).port

    def fetch(self, *command):
        self.assertEqual(self.do(*self.flags("--allow", "good.test"), *command), "hello\n")
        self.assertEqual(self.denied(), set())

    @needs("curl")
    def test_curl(self):
        self.fetch("curl", "-sS", f"http://good.test:{self.port}/")

    @needs("node")
    def test_node(self):
        self.fetch("node", "-e", f"""require("dns").resolve4("good.test", error => error ? console.log(error) :
require("http").get("http://good.test:{self.port}/", {{agent: false}}, answer => answer.pipe(process.stdout)))""")

    @needs("musl-gcc")
    def test_musl_in_a_root_with_and_without_a_list_of_servers(self):
        source = write(self.scratch / "get.c", """#include <netdb.h>
#include <stdio.h>
int main(int argc, char **argv) { struct addrinfo *a; return getaddrinfo("good.test", argv[1], 0, &a) ||
    connect(socket(a->ai_family, SOCK_STREAM, 0), a->ai_addr, a->ai_addrlen) || puts("hello") < 0; }""")
        root = write(self.scratch / "root/etc/hosts").parents[1]
        subprocess.run(["musl-gcc", "-static", "-o", root / "get", source], check=True, timeout=PATIENCE)
        self.fetch("--rootfs", root, "/get", self.port)
        write(root / "etc/resolv.conf", "nameserver 127.0.0.9\nsearch corp.test\noptions ndots:5\n")
        self.fetch("--rootfs", root, "/get", self.port)


class Published(EgressTest):
    def test_a_free_port_leads_to_the_guests_listener(self):
        flags = self.flags("-p", "0:80", "-p", "0:81", "-p", "0:53/udp", "-u", "0")
        sandbox = self.start("do", *flags, *self.python("""
servers = socket.create_server(("", 80)), socket.create_server(("127.0.0.1", 81))
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("", 53))
print("ready", flush=True)
for server in servers:
    with server.accept()[0] as peer:
        peer.sendall(read_all(peer).upper())
data, asker = datagrams.recvfrom(99)
datagrams.sendto(data.upper(), asker)"""))
        places = [sandbox.stderr.readline().split()[-1].split(":") for _ in range(3)]
        self.assertEqual([(host, rest) for host, _, rest in places],
                         [("127.0.0.1", rest) for rest in ("80/tcp", "81/tcp", "53/udp")])
        self.assertEqual(sandbox.stdout.readline(), "ready\n")
        for host, port, _ in places[:2]:
            with socket.create_connection((host, port), PATIENCE) as peer:
                peer.sendall(b"hi")
                peer.shutdown(socket.SHUT_WR)
                self.assertEqual(read_all(peer), b"HI")
        client = bound_socket(self, "127.0.0.1", socket.SOCK_DGRAM)
        client.settimeout(PATIENCE)
        client.sendto(b"hi", ("127.0.0.1", int(places[2][1])))
        self.assertEqual((client.recv(9), sandbox.wait(PATIENCE), self.denied()), (b"HI", 0, set()))

    def test_a_port_in_use_is_an_error_before_the_command_runs(self):
        port = Server(self).port
        self.assert_fails(self.kordon("do", *self.flags("-p", f"{port}:80"), "echo", "ran"), 125, port, "in use")


class Proxy(EgressTest):
    def setUp(self):
        super().setUp()
        self.heads, self.server = [], Server(self)
        self.env["HTTPS_PROXY"] = f"http://me:p%40ss@127.0.0.1:{Server(self, self.tunnel).port}"

    def tunnel(self, peer):
        self.heads.append(peer.recv(4096).decode())
        if "refused.test" in self.heads[-1]:
            peer.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            return
        peer.sendall(b"HTTP/1.1 200 OK\r\n\r\nproxied ")
        echo(peer)

    def test_allowed_connections_go_through_it_by_name(self):
        self.env["no_proxy"] = "example.org, .other.test"
        said = self.guest(f"""
print(exchange("far.test", 443, b"hi"), exchange("other.test", {self.server.port}, b"hi"))
print(reach("refused.test", 443), reach("evil.test", 443), "HTTPS_PROXY" in os.environ)""",
                          "--allow", "*.test", "--deny", "evil.test")
        self.assertEqual(said, ["b'proxied hi' b'hi'", "ECONNREFUSED no name False"])
        self.assertEqual([head.split()[1] for head in self.heads], ["far.test:443", "refused.test:443"])
        self.assertIn(f"Proxy-Authorization: Basic {base64.b64encode(b'me:p@ss').decode()}\r\n", self.heads[0])
        self.assertEqual(self.resolver.asked, set())

    def test_one_that_cannot_be_used_is_an_error_that_keeps_the_password(self):
        self.env["HTTPS_PROXY"] = "socks5://me:hunter2@127.0.0.1:1"
        done = self.kordon("do", *self.flags("--allow", "good.test"), "true")
        self.assert_fails(done, 125, "HTTPS_PROXY")
        self.assertNotIn("hunter2", done.stderr)


class Process(EgressTest):
    def start_idle(self, *flags):
        sandbox = self.start("do", *self.flags(*flags), "sh", "-c", "echo ready && exec cat")
        self.assertEqual(sandbox.stdout.readline(), "ready\n")
        names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in descendants(sandbox.pid)}
        return sandbox, [pid for pid, name in names.items() if name == "kordon-warden\n"]

    def test_there_is_none_unless_the_policy_needs_one(self):
        self.assertEqual(self.start_idle("--deny", "good.test")[1], [])

    def test_it_is_confined_and_ends_with_its_keeper(self):
        sandbox, (warden,) = self.start_idle("--allow", "good.test")
        status = Path(f"/proc/{warden}/status").read_text()
        for line in "Seccomp:\t2", "NoNewPrivs:\t1", f"CapPrm:\t{0:016}":
            self.assertIn(line, status)
        self.assertEqual(Path(f"/proc/{warden}/cmdline").read_text(), "kordon-warden\0")
        sandbox.kill()
        wait_until(lambda: not process_state(warden), "the warden ends")

    def test_the_sandbox_stops_if_it_goes(self):
        sandbox, (warden,) = self.start_idle("--allow", "good.test")
        os.kill(warden, 9)
        self.assertEqual(sandbox.wait(PATIENCE), 125)
        self.assertIn("warden", sandbox.stderr.read())
