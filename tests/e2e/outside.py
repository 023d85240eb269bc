"""The world outside a sandbox: servers in threads of the test, on loopback unless told otherwise."""

import contextlib
import json
import socket
import struct
import threading

from support import PATIENCE, KordonTest

A, AAAA = 1, 28
NO_SUCH_NAME = 3

# Goes before each guest script.
PRELUDE = """
import errno, os, select, socket, ssl, struct, sys
socket.setdefaulttimeout(%d)
def outcome(action, *arguments):
    try:
        action(*arguments)
    except socket.gaierror:
        return "no name"
    except OSError as error:
        return errno.errorcode.get(error.errno, type(error).__name__)
    return "ok"
def dial(host, port):
    return socket.create_connection((host, port))
def reach(host, port):
    return outcome(dial, host, port)
def read_all(peer):
    return b"".join(iter(lambda: peer.recv(1 << 20), b""))
def exchange(host, port, *pieces):
    with dial(host, port) as peer:
        for piece in pieces:
            peer.sendall(piece)
        peer.shutdown(socket.SHUT_WR)
        return read_all(peer)
""" % PATIENCE


def read_all(peer):
    return b"".join(iter(lambda: peer.recv(1 << 20), b""))


def echo(peer):
    while data := peer.recv(1 << 16):
        peer.sendall(data)


def reset(peer):
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


def in_background(action, *arguments):
    def quietly():
        with contextlib.suppress(OSError):
            action(*arguments)
    thread = threading.Thread(target=quietly, daemon=True)
    thread.start()
    return thread


def bound_socket(test, address, kind, port=0):
    made = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    made.bind((address, port))

    def close():
        with contextlib.suppress(OSError):
            made.shutdown(socket.SHUT_RDWR)
        made.close()
    test.addCleanup(close)
    return made


class Server:
    """Calls `serve` for each TCP connection. By default it notes what arrives in `received`, and sends it back."""

    def __init__(self, test, serve=None, address="127.0.0.1"):
        self.listener = bound_socket(test, address, socket.SOCK_STREAM)
        self.listener.listen(1024)
        self.port = self.listener.getsockname()[1]
        self.serve = serve or self.record
        self.received, self.threads = b"", []
        in_background(self.accept)

    def record(self, peer):
        while data := peer.recv(1 << 16):
            self.received += data
            peer.sendall(data)

    def attend(self, peer):
        with peer:
            self.serve(peer)

    def accept(self):
        while True:
            self.threads.append(in_background(self.attend, self.listener.accept()[0]))

    def settle(self):
        for thread in self.threads:
            thread.join(PATIENCE)


class DatagramServer:
    """Notes each datagram in `received`, and answers it with what `answer` makes of it."""

    def __init__(self, test, address="127.0.0.1", port=0):
        self.socket = bound_socket(test, address, socket.SOCK_DGRAM, port)
        self.port = self.socket.getsockname()[1]
        self.received = []
        in_background(self.run)

    def answer(self, data):
        return data.upper()

    def run(self):
        while (arrival := self.socket.recvfrom(1 << 16))[1]:
            self.received.append(arrival[0])
            self.socket.sendto(self.answer(arrival[0]), arrival[1])


class Resolver(DatagramServer):
    """Knows the addresses in `names`, and notes in `asked` each name that it hears of."""

    def __init__(self, test):
        self.names, self.asked = {}, set()
        super().__init__(test)

    def answer(self, data):
        labels, end = [], 12
        while data[end]:
            labels.append(data[end + 1:end + 1 + data[end]].decode().lower())
            end += 1 + data[end]
        name, kind = ".".join(labels), struct.unpack_from(">H", data, end + 1)[0]
        self.asked.add(name)
        packed = [socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
                  for address in self.names.get(name, ()) if (AAAA if ":" in address else A) == kind]
        records = b"".join(struct.pack(">HHHIH", 0xc00c, kind, 1, 0, len(address)) + address for address in packed)
        flags = 0x8180 | (0 if name in self.names else NO_SUCH_NAME)
        return data[:2] + struct.pack(">5H", flags, 1, len(packed), 0, 0) + data[12:end + 5] + records


class EgressTest(KordonTest):
    """Each run asks `self.resolver` and no other, and knows good.test and other.test as the host's loopback."""

    def setUp(self):
        super().setUp()
        self.env["XDG_RUNTIME_DIR"] = str(self.scratch)
        self.report = self.scratch / "report.json"
        self.resolver = Resolver(self)

    def flags(self, *more):
        return ["--dns", f"127.0.0.1:{self.resolver.port}", "--add-host", "good.test:127.0.0.1", "--add-host",
                "other.test:127.0.0.1", "--report", self.report, *more]

    @staticmethod
    def python(script):
        return "/usr/bin/python3", "-Sc", PRELUDE + script

    def guest(self, script, *flags):
        """The lines that the script prints."""
        return self.do(*self.flags(*flags), *self.python(script)).splitlines()

    def denied(self):
        return {(entry["kind"], entry["target"]) for entry in json.loads(self.report.read_text())["denied"]
                if entry["kind"] != "file"}
