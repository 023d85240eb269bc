"""--network host, against servers and clients of the tests' own on loopback."""

import hashlib
import os
import socket
import textwrap
import threading

from support import PATIENCE, KordonTest, wait_until

PRELUDE = "import errno, hashlib, os, select, socket, struct, sys\n"
# Prints the name of each call's error.
FAILURES = """
def failures(*calls):
    for call in calls:
        try:
            call()
            print("ok")
        except OSError as error:
            print(errno.errorcode[error.errno])
"""


def python(script):
    return "python3", "-c", PRELUDE + FAILURES + textwrap.dedent(script)


class HostNetwork(KordonTest):
    def guest(self, script, *flags):
        return self.do("--network", "host", *flags, *python(script)).split()

    def bound(self, kind=socket.SOCK_STREAM):
        server = socket.socket(socket.AF_INET, kind)
        self.addCleanup(server.close)
        server.settimeout(PATIENCE)
        server.bind(("127.0.0.1", 0))
        return server

    def serve(self, handler):
        """Hands one connection to the handler, in a thread. Gives the address."""
        server = self.bound()
        server.listen()

        def run():
            with server.accept()[0] as connection:
                handler(connection)

        thread = threading.Thread(target=run)
        thread.start()
        self.addCleanup(thread.join)
        return server.getsockname()

    def check_echo(self, *flags):
        def echo(connection):
            connection.sendall(connection.makefile("rb").read())

        self.assertEqual(self.guest(f"""
            data = os.urandom(20 << 20)
            client = socket.create_connection({self.serve(echo)})
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)
            print(client.recv(3, socket.MSG_PEEK) == data[:3], client.recv(len(data) + 1, socket.MSG_WAITALL) == data)
            """, *flags), ["True", "True"])

    def test_a_stream_crosses_intact(self):
        self.check_echo()

    def test_it_works_beside_a_shared_folder_and_without_privileges(self):
        self.become_ordinary_user()
        self.check_echo("-v", f"{self.project}:/shared")

    def test_without_the_flag_the_host_is_out_of_reach(self):
        server = self.bound()
        server.listen()
        self.assertNotEqual(self.do(*python(f"failures(lambda: socket.create_connection({server.getsockname()}))")),
                            "ok\n")

    def test_the_guest_serves_a_client_on_the_host(self):
        guest = self.start("do", "--network", "host", *python("""
            server = socket.create_server(("127.0.0.1", 0))
            print(server.getsockname()[1], flush=True)
            connection, peer = server.accept()
            connection.sendall(hashlib.sha256(connection.makefile("rb").read()).digest())
            print(peer[1])
            """))
        data = os.urandom(1 << 20)
        with socket.create_connection(("127.0.0.1", int(guest.stdout.readline())), PATIENCE) as client:
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)
            self.assertEqual(client.recv(32), hashlib.sha256(data).digest())
            self.assertEqual(int(guest.stdout.readline()), client.getsockname()[1])

    def test_a_refusal_reaches_blocking_and_non_blocking_clients(self):
        address = self.bound().getsockname()
        self.assertEqual(self.guest(f"""
            failures(lambda: socket.socket().connect({address}), lambda: socket.create_connection({address}, 60))
            """), ["ECONNREFUSED"] * 2)

    def test_datagrams_keep_their_bounds_source_and_control_messages(self):
        self.assertEqual(self.guest("""
            IP_PKTINFO = 8
            a, b = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
            a.bind(("127.0.0.1", 0))
            b.bind(("127.0.0.1", 0))
            b.setsockopt(socket.IPPROTO_IP, IP_PKTINFO, 1)
            a.sendto(b"datagram", b.getsockname())
            data, control, flags, source = b.recvmsg(4, 100)
            print(data.decode(), socket.inet_ntoa(control[0][2][8:]))
            print(flags == socket.MSG_TRUNC, source == a.getsockname())
            failures(lambda: a.sendto(bytes(200000), b.getsockname()), lambda: b.recv(1, socket.MSG_DONTWAIT))
            """), ["data", "127.0.0.1", "True", "True", "EMSGSIZE", "EAGAIN"])

    def test_a_close_that_does_not_linger_resets(self):
        seen = []

        def listen(connection):
            try:
                connection.recv(1)
            except OSError as error:
                seen.append(type(error))

        self.guest(f"""
            client = socket.create_connection({self.serve(listen)})
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            """)
        wait_until(lambda: seen, "the server has seen the end")
        self.assertEqual(seen, [ConnectionResetError])

    def test_only_listed_kinds_and_options_pass(self):
        self.assertEqual(self.guest("""
            SO_ATTACH_FILTER, TCP_ULP = 26, 31
            tcp = socket.socket()
            failures(lambda: socket.socket(socket.AF_PACKET, socket.SOCK_RAW),
                     lambda: socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP),
                     lambda: socket.socket(proto=socket.IPPROTO_SCTP),
                     lambda: tcp.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, bytes(16)),
                     lambda: tcp.setsockopt(socket.IPPROTO_TCP, TCP_ULP, b"none"),
                     lambda: tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1))
            """), ["EAFNOSUPPORT", "EPERM", "EPROTONOSUPPORT", "ENOPROTOOPT", "ENOPROTOOPT", "ok"])

    def test_no_option_that_passes_trips_the_filter(self):
        self.assertEqual(self.guest("""
            known = 0
            for family in socket.AF_INET, socket.AF_NETLINK:
                fresh = socket.socket(family, socket.SOCK_DGRAM)
                for level in 0, 1, 6, 17, 41, 270:
                    for name in range(100):
                        for call in fresh.getsockopt, lambda *option: fresh.setsockopt(*option, 0):
                            try:
                                call(level, name)
                                known += 1
                            except OSError:
                                pass
            print(known > 50)
            """), ["True"])

    def test_unix_sockets_stay_inside(self):
        with socket.socket(socket.AF_UNIX) as abstract, socket.socket(socket.AF_UNIX) as named:
            abstract.bind("")
            named.bind(str(self.project / "socket"))
            abstract.listen()
            named.listen()
            self.assertEqual(self.guest(f"""
                failures(lambda: socket.socket(socket.AF_UNIX).connect({abstract.getsockname()}),
                         lambda: socket.socket(socket.AF_UNIX).connect("/shared/socket"))
                """, "-v", f"{self.project}:/shared"), ["ECONNREFUSED"] * 2)

    def test_the_interfaces_are_the_hosts_and_netlink_only_reads(self):
        names = [name for _, name in socket.if_nameindex()]
        # The refused request is empty, so it would change nothing if it did get through.
        self.assertEqual(self.guest("""
            RTM_SETLINK = 19
            print(*(socket.if_indextoname(index) for index, _ in socket.if_nameindex()))
            route = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
            failures(lambda: route.send(struct.pack("IHHII", 16, RTM_SETLINK, 1, 0, 0)))
            """), [*names, "EPERM"])
