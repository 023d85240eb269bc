"""Real servers in a sandbox, with real clients: beside them on loopback, and on Linux across a veth."""

import ctypes
import glob
import hashlib
import random
import resource
import shutil
import socket
import struct
import subprocess
import time
import unittest
from pathlib import Path

import tcp_peer
from support import PATIENCE, KordonTest, write
from veth import ADMIN_PATH, FAMILIES, GUEST, PEER, Namespace, VethTest

# Only sandboxes and the tests' own namespaces ever see this port.
PORT = 7000
CONNECTIONS = 10000
POSTGRES = max(glob.glob("/usr/lib/postgresql/*/bin"), default="/usr/bin")
PEER_SERVER = f"python3 tcp_peer.py serve {PORT}"
NGINX_CONFIGURATION = f"""
daemon off; user root; worker_processes 2; pid /tmp/nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off; sendfile on; tcp_nopush on;
    client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
    server {{
        listen {PORT} reuseport deferred; listen [::]:{PORT};
        root .;
        location /proxied/ {{ proxy_pass http://127.0.0.1:{PORT}/; }}
    }}
}}
"""
NODE_SERVER = f"require('http').createServer((request, response) => request.pipe(response)).listen({PORT})"
COOKIE_SERVER = f"""
import socket, tcp_peer
listener = socket.create_server(("", {PORT}), backlog=1)
print("listening", flush=True)
tcp_peer.send_blocks(listener.accept()[0], 2)
print(sum(line.split()[3] == "03" for line in open("/proc/net/tcp")), "half open")
"""
SO_ATTACH_FILTER = 26
# Classic BPF for tc: take a random number, and if it is in the lowest 3%, steal the packet. A plain drop
# would be reported to Linux's TCP, and so would be no loss.
LOSS_FILTER = f"4,32 0 0 {0xFFFFF038},53 1 0 {2**32 * 3 // 100},6 0 0 4,6 0 0 0"


def needs(*programs):
    found = all(shutil.which(program, path=ADMIN_PATH) for program in programs)
    return unittest.skipUnless(found, f"needs {' and '.join(programs)}")


def client_script(client, addresses):
    """Runs `client` for each $address, which URLs call $host, once the server listens there."""
    return f"""set -eo pipefail
        for address in {" ".join(addresses)}; do
            [[ $address = *:* ]] && host=[$address] || host=$address
            until (: <>/dev/tcp/$address/{PORT}) 2>/dev/null; do sleep 0.05; done
            {client}
        done"""


class Servers:
    """The tests. A subclass has exchange(), which gives what the client printed."""

    def setUp(self):
        super().setUp()
        self.env["PATH"] = ADMIN_PATH
        shutil.copy(tcp_peer.__file__, self.project)
        data = random.Random(2).randbytes(3 << 20)
        (self.project / "large").write_bytes(data)
        self.digest = f"{hashlib.sha256(data).hexdigest()}  -\n"

    def check(self, server, client, expected, *flags, families=FAMILIES):
        self.assertEqual(self.exchange(server, client, families, flags), expected * len(families))

    @needs("nginx", "curl")
    def test_nginx_serves_and_proxies_files(self):
        write(self.project / "nginx.conf", NGINX_CONFIGURATION)
        write(self.project / "small", "x")
        self.check("nginx -e stderr -p . -c nginx.conf", f"""
            for path in large proxied/large; do curl -gsSf http://$host:{PORT}/$path | sha256sum; done
            curl -sSfZ --no-progress-meter "http://$host:{PORT}/small?[1-200]" | wc -c""",
                   2 * self.digest + "200\n", "-u", "0")

    @needs("redis-server")
    def test_redis_counts_every_request_and_keeps_a_large_value(self):
        self.check(f"redis-server --port {PORT} --protected-mode no --save ''", f"""
            redis() {{ redis-cli -h $address -p {PORT} "$@"; }}
            redis-benchmark -h $address -p {PORT} -n 2000 -c 20 -t incr >/dev/null
            redis getdel counter:__rand_int__
            redis -x set large <large
            redis --raw get large | head -c -1 | sha256sum""", "2000\nOK\n" + self.digest)

    @needs(f"{POSTGRES}/initdb", "psql")
    def test_postgresql_takes_rows_and_answers_queries(self):
        self.check(f"""{POSTGRES}/initdb --no-sync -A trust -U tester /tmp/db
            echo 'host all all all trust' >>/tmp/db/pg_hba.conf
            exec {POSTGRES}/postgres -D /tmp/db -k /tmp -h '*' -p {PORT} -F""", f"""
            export PGHOST=$address PGPORT={PORT} PGUSER=tester PGDATABASE=postgres
            until pg_isready -q; do sleep 0.05; done
            seq 100000 | psql -qAt -c 'create temp table t (n int)' -c '\\copy t from pstdin' \\
                -c 'select sum(n) from t' -c 'select n from t order by n' | sed -n '1p;$p'""",
                   "5000050000\n100000\n", "-u", "nobody")

    @needs("node", "curl")
    def test_node_echoes_a_large_request(self):
        write(self.project / "server.js", NODE_SERVER)
        self.check("node server.js", f"curl -gsSf --data-binary @large http://$host:{PORT}/ | sha256sum", self.digest)

    def check_transfers(self, mebibytes, families):
        client = f"for way in upload download; do python3 tcp_peer.py $way $address {PORT} {mebibytes}; done"
        self.check(PEER_SERVER, client, "intact\nintact\n", families=families)

    def test_asyncio_takes_and_gives_streams(self):
        self.check_transfers(16, FAMILIES)

    @unittest.skipIf(resource.getrlimit(resource.RLIMIT_NOFILE)[1] < CONNECTIONS + 100, "too few files may be open")
    def test_ten_thousand_connections_are_held_at_once(self):
        self.check(PEER_SERVER, f"python3 tcp_peer.py hold $address {PORT} {CONNECTIONS}", f"held {CONNECTIONS}\n",
                   "--memory", "256M", families=[socket.AF_INET])


class LoopbackTest(Servers, KordonTest):
    def exchange(self, server, client, families, flags):
        addresses = ["127.0.0.1" if family == socket.AF_INET else "::1" for family in families]
        script = f"({server}) >/tmp/log 2>&1 &\ntrap 'cat /tmp/log >&2' ERR\n{client_script(client, addresses)}"
        return self.do(*flags, "bash", "-c", script)


class AcrossVethTest(Servers, VethTest):
    def exchange(self, server, client, families, flags):
        sandbox = self.start("do", *flags, "bash", "-ec", server, stdout=subprocess.DEVNULL)
        script = client_script(client, [GUEST[family] for family in families])
        done = self.outside.attempt("timeout", PATIENCE - 1, "bash", "-c", script, cwd=self.project)
        sandbox.kill()
        self.assertEqual(done.returncode, 0, done.stderr + sandbox.stderr.read())
        return done.stdout

    def peer_count(self, name):
        """One of Linux's counters in /proc/net/netstat."""
        names, values = Path(f"/proc/{self.outside.pid}/net/netstat").read_text().splitlines()[:2]
        return int(dict(zip(names.split(), values.split()))[name])

    def test_a_gibibyte_crosses_intact_each_way(self):
        self.check_transfers(1024, [socket.AF_INET])

    def test_streams_cross_intact_with_three_percent_loss(self):
        self.outside.ip("link set peer0 gso_max_segs 1")
        self.outside.run("tc", "qdisc", "add", "dev", "peer0", "clsact")
        for way in "ingress", "egress":
            self.outside.run("tc", "filter", "add", "dev", "peer0", way, "bpf", "da", "bytecode", LOSS_FILTER)
        self.check_transfers(100, [socket.AF_INET6])
        self.assertGreater(self.peer_count("TCPOFOQueue"), 0)
        self.assertGreater(self.peer_count("TCPSackRecovery"), 0)

    def test_what_a_client_wrote_arrives_after_it_has_exited(self):
        for family in FAMILIES:
            listener = self.peer_socket(family, socket.SOCK_STREAM)
            listener.listen()
            sandbox = self.start("do", "python3", "tcp_peer.py", "push", PEER[family], listener.getsockname()[1], 2)
            self.assertEqual(sandbox.stdout.readline(), "pushed\n")
            time.sleep(0.5)
            with listener.accept()[0] as connection:
                self.assertEqual(tcp_peer.check_blocks(connection, 2), "intact")
            self.assertEqual(sandbox.communicate(timeout=PATIENCE), ("", ""))

    def test_a_port_without_a_listener_refuses(self):
        self.start_idle()
        for family in FAMILIES:
            with self.assertRaises(ConnectionRefusedError):
                self.peer_socket(family, socket.SOCK_STREAM).connect((GUEST[family], PORT))

    def test_a_client_gets_in_by_cookie_while_others_never_finish_their_handshake(self):
        server = write(self.project / "server.py", COOKIE_SERVER)
        sandbox = self.start("do", "python3", server)
        self.assertEqual(sandbox.stdout.readline(), "listening\n")
        # These hear no answer, since their filter's one instruction is "return 0".
        code = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
        for _ in range(8):
            deaf = self.peer_socket(socket.AF_INET, socket.SOCK_STREAM)
            deaf.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(code)))
            deaf.setblocking(False)
            deaf.connect_ex((GUEST[socket.AF_INET], PORT))
        client = self.peer_socket(socket.AF_INET, socket.SOCK_STREAM)
        client.connect((GUEST[socket.AF_INET], PORT))
        client.settimeout(None)
        self.assertEqual(tcp_peer.check_blocks(client, 2), "intact")
        self.assertEqual(sandbox.stdout.read(), "2 half open\n")

    def test_segments_shrink_to_fit_a_narrow_path(self):
        far, places = Namespace(self), {"198.51.100.2": "198.51.100.1", "2001:db8:1::2": "2001:db8:1::1"}
        far.join("far0", self.outside, "router0")
        self.outside.run("sysctl", "-q", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1")
        for address, router in places.items():
            rest = "64 nodad" if ":" in address else "24"
            far.ip(f"address add {address}/{rest} dev far0", f"route add default via {router}")
            self.outside.ip(f"address add {router}/{rest} dev router0",
                            f"route add {address} dev router0 mtu lock 1300")
        with far.entered():
            server = self.enterContext(subprocess.Popen(PEER_SERVER.split(), cwd=self.project, env=self.env))
        self.addCleanup(server.kill)
        script = client_script(f"python3 tcp_peer.py upload $address {PORT} 4", places)
        self.assertEqual(self.do("bash", "-c", script), "intact\nintact\n")
        self.assertRegex(self.outside.run("nstat", "-as"), r"(?s)IpFragFails.*Icmp6OutPktTooBigs")
