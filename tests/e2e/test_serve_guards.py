"""Who may call `kordon serve`, and what it does with bad requests and bad clients."""

import json
import os
import re
import signal
import socket
import stat
import subprocess
from pathlib import Path

from outside import read_all, reset
from serving import KEY, START, STREAM, ServerTest, envelope, head, headers_for, messages_in
from support import PATIENCE, descendants, wait_until, write


class Access(ServerTest):
    def test_it_listens_on_loopback_by_default(self) -> None:
        server = self.start("serve", stdin=subprocess.DEVNULL)
        line = server.stderr.readline()
        if "already in use" in line:
            self.skipTest(line)
        own = {str(path.readlink()) for path in Path(f"/proc/{server.pid}/fd").iterdir()}
        rows = [row.split() for name in ("tcp", "tcp6") for path in Path("/proc/net").glob(name)
                for row in path.read_text().splitlines()]
        self.assertCountEqual([row[1] for row in rows if f"socket:[{row[9]}]" in own],
                              [f"0100007F:{port:04X}" for port in (7420, 7421)])

    def test_a_unix_socket_is_private_and_needs_the_key_too(self) -> None:
        path = self.scratch / "api"
        for _ in ("a new socket", "the one that a killed server left"):
            self.launch("--listen", path)
            self.assertEqual({stat.S_IMODE(one.stat().st_mode) for one in (path, self.scratch / "api.ports")}, {0o600})
            for key, status in ((KEY, b"200"), ("", b"401")):
                with socket.socket(socket.AF_UNIX) as peer:
                    peer.connect(str(path))
                    peer.sendall(head("GET /sandboxes", {}, X_API_Key=key, Connection="close"))
                    self.assertEqual(read_all(peer).split()[1], status)
            self.server.kill()
            self.server.wait()

    def test_with_no_key_given_it_makes_one_and_keeps_it(self) -> None:
        self.env["E2B_API_KEY"] = ""
        self.serve()
        path = self.home / ".local/state/kordon/serve/key"
        key = path.read_text().strip()
        self.assertRegex(key, r"\Ae2b_[0-9a-f]{64}\Z")
        self.assertEqual(stat.S_IMODE(path.stat().st_mode), 0o600)
        self.stop_server()
        self.serve()
        self.assertEqual([self.client.send("GET", "/sandboxes", None, {"X-API-Key": given})[0]
                          for given in (key, "", KEY)], [200, 401, 401])

    def test_bad_settings_stop_it_with_the_cause(self) -> None:
        listen = ("--listen", "127.0.0.1:0")
        for flags, cause in (((*listen, "--key-file", write(self.scratch / "short", "abc\n")), "at least 16"),
                             ((*listen, "--key-file", self.scratch / "missing"), "cannot read the key"),
                             ((*listen, "--network", "host"), "--allow"), (("--listen", "7420"), "ADDRESS:PORT"),
                             ((*listen, "--report", "report"), "cannot share")):
            self.assert_fails(self.kordon("serve", *flags), 125, cause)
        self.serve()
        self.assert_fails(self.kordon("serve", *listen), 125, "another kordon serve")

    def test_guests_see_neither_the_key_nor_the_tokens(self) -> None:
        key_file = write(self.project / "word", KEY)
        write(self.project / "plain", "shown\n")
        self.serve("--key-file", key_file, "-v", f"{self.home}:/mnt:ro")
        search = f"cat /mnt/project/plain; env | grep {KEY}; grep -rl -e {KEY} -e accessToken /mnt; true"
        self.assertEqual(self.client.run(self.client.create(), "sh", "-c", search), "shown\n")

    def test_every_route_needs_the_key_or_its_sandboxs_token(self) -> None:
        self.serve()
        sandbox, other = self.client.create(), self.client.create()
        source = (Path(__file__).resolve().parents[2] / "cli/serve/routes.c").read_text()
        routes = re.findall(r'\{ "([A-Z]+)", "(/\S*)"', source.replace("*", sandbox["sandboxID"]))
        self.assertGreater(len(routes), 30)
        strangers = [{}, {"X-API-Key": KEY[:-1]}, {"X-API-Key": KEY + "0"}, {"Authorization": "Bearer "},
                     {"X-API-Key": sandbox["envdAccessToken"]}, {"E2b-Sandbox-Id": sandbox["sandboxID"]},
                     headers_for({**other, "sandboxID": sandbox["sandboxID"]})]
        for method, path in [*routes, ("GET", "/unknown")]:
            for headers in strangers:
                self.assertEqual(self.client.send(method, path, b"{}", headers)[0], 401, (method, path, headers))
        self.assertEqual(self.client.send("GET", "/sandboxes", None, headers_for(sandbox))[0], 501)
        self.assertEqual([self.client.run(one, "echo") for one in (sandbox, other)], ["\n", "\n"])

    def test_host_and_origin_are_checked_even_with_the_key(self) -> None:
        self.serve("--host", "api.test")
        sandbox = self.client.create()
        for credentials in ({"X-API-Key": KEY}, headers_for(sandbox)):
            for host in ("localhost", f"127.0.0.1:{self.port}", "[::1]:1", "API.test:80"):
                self.assertEqual(self.client.send("GET", "/health", None, {**credentials, "Host": host})[0], 204)
            for name, value in (("Host", "rebound.test"), ("Host", "localhost.rebound.test"), ("Host", ""),
                                ("Origin", "null"), ("Origin", f"http://127.0.0.1:{self.port}")):
                status, message = self.client.error("GET", "/health", None, {**credentials, name: value})
                self.assertEqual(status, 403)
                self.assertIn(name, message)
        visitor = self.new_client(self.guest_port)
        self.assertEqual(visitor.send("GET", "/", None, {"Host": f"80-{sandbox['sandboxID']}.rebound.test"})[0], 403)


class BadInput(ServerTest):
    """A bystander has a command running throughout each test, and must answer at its end."""

    def serve(self, *flags: object) -> None:
        super().serve(*flags)
        self.sandbox, self.bystander = self.client.create(), self.client.create()
        self.waiter = self.begin(self.bystander, "head -n 1")
        self.addCleanup(self.check_bystander)

    def check_bystander(self) -> None:
        client = self.new_client(self.port)
        self.assertEqual(client.call(self.bystander, "process.Process/SendInput",
                                     {"process": {"tag": "head -n 1"}, "input": {"stdin": "b2sK"}}), (200, {}))
        self.assertRegex(read_all(self.waiter), rb'(?s)"stdout":"b2sK".*"exitCode":0')
        self.assertEqual(len(client.api("GET", "/sandboxes")[1]), 2)

    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.server.pid}/fd").iterdir()))

    def test_malformed_json(self) -> None:
        self.serve()
        for body, cause in ((b"{", "ends early"), (b'{"a":1} x', "not JSON"), (b"[" * 100000, "nesting"),
                            (b"[]", "object"), (b'{"a":"\xff"}', "UTF-8"), (b'{"timeout":"1"}', "'timeout'"),
                            (b'{"timeout":-1}', "'timeout'"), (b'{"timeout":1e99}', "'timeout'"),
                            (b'{"envVars":{"A":1}}', "'A'"), (b'{"templateID":"base\\u0000"}', "zero byte")):
            status, message = self.client.error("POST", "/sandboxes", body)
            self.assertEqual(status, 400, body)
            self.assertIn(cause, message)
        status, error = self.client.call(self.sandbox, "filesystem.Filesystem/Stat", {"path": 1})
        self.assertEqual((status, error["code"]), (400, "invalid_argument"))

    def test_malformed_envelopes_forms_and_http(self) -> None:
        self.serve()
        whole = envelope({"process": {"cmd": "true"}})
        for body in (b"", whole[:-1], whole + b" ", b"\1" + whole[1:], b"\0\xff\xff\xff\xff{}", envelope({})):
            data = self.client.send("POST", f"/{START}", body, headers_for(self.sandbox, Content_Type=STREAM))[1]
            self.assertEqual([message["error"]["code"] for message in messages_in(data)], ["invalid_argument"])
        part = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\ncut short'
        for body, kind, encoding in ((part, "multipart/form-data; boundary=cut", "identity"),
                                     (part, "multipart/form-data", "identity"),
                                     (b"\x1f\x8b\x08", "application/octet-stream", "gzip")):
            headers = headers_for(self.sandbox, Content_Type=kind, Content_Encoding=encoding)
            self.assertEqual(self.client.send("POST", "/files?path=/tmp/a", body, headers)[0], 400, (body, kind))
        for port in (self.port, self.guest_port):
            for request, status in ((b"GET / HTTP/1.1\r\n folded\r\n\r\n", b"400"),
                                    (head("GET /", {}, Long="a" * 140000), b"431")):
                peer = self.dial(port)
                peer.sendall(request)
                self.assertEqual(peer.recv(100).split()[1], status, port)

    def test_an_oversized_body(self) -> None:
        self.serve()
        body = json.dumps({"metadata": {"a": "a" * (8 << 20)}}).encode()
        for sent in (body, iter([body])):
            self.assertEqual(self.client.error("POST", "/sandboxes", sent),
                             (413, "the body is too large; the most is 8388608 bytes"))
        peer = self.dial(self.port)
        peer.sendall(head("POST /sandboxes", {}, X_API_Key=KEY, Content_Length=1 << 40))
        self.assertIn(b" 413 ", read_all(peer))

    def test_slow_senders_are_timed_out_however_they_trickle(self) -> None:
        self.serve("--client-timeout", "2s")
        beginnings = [(self.port, b""), (self.guest_port, b"GET / HT"),
                      (self.port, head("POST /sandboxes", {}, X_API_Key=KEY, Content_Length=10) + b"{"),
                      (self.port, head("POST /files?path=/tmp/a", headers_for(self.sandbox), Content_Length=10,
                                       Content_Type="application/octet-stream"))]
        peers = [self.dial(port) for port, _ in beginnings]
        for peer, (_, beginning) in zip(peers, beginnings):
            peer.sendall(beginning)
        trickler = self.dial(self.port)
        trickler.sendall(b"GET /")
        self.assertEqual(self.new_client(self.port).run(self.sandbox, "echo"), "\n")
        with self.assertRaises(ConnectionError):
            wait_until(lambda: trickler.sendall(b"a"), "the trickler is cut off")
        for peer in peers:
            self.assertIn(b" 408 ", read_all(peer))

    def test_a_stranger_that_does_not_read_its_refusals_is_cut_off(self) -> None:
        self.serve("--client-timeout", "2s")
        peer = self.dial(self.port)
        with self.assertRaises(ConnectionError):
            while True:
                peer.sendall(head("GET /sandboxes", {}) * 1000)

    def test_a_client_that_does_not_read_holds_back_only_its_command(self) -> None:
        self.serve()
        self.begin(self.sandbox, "echo $$ >/tmp/pid; exec yes")
        states = "for _ in 1 2 3 4 5; do sleep 0.05; cut -d' ' -f3 /proc/$(cat /tmp/pid)/stat; done"
        wait_until(lambda: self.client.run(self.sandbox, "sh", "-c", states) == "S\n" * 5, "the command waits")
        peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.server.pid}/status").read_text())[0]
        self.assertLess(int(peak), 64 << 10)

    def test_vanished_clients_leave_nothing_open_and_their_commands_go_on(self) -> None:
        self.serve()
        self.client.run(self.sandbox, "truncate", "-s", "100M", "/tmp/big")
        before = self.descriptors()
        reset(self.begin(self.sandbox, "until test -e /tmp/go; do echo waiting; sleep 0.01; done; touch /tmp/done"))
        watch, own = envelope({"path": "/tmp"}), headers_for(self.sandbox)
        for request in (head("GET /files?path=/tmp/big", own),
                        head("POST /filesystem.Filesystem/WatchDir", own, Content_Type=STREAM,
                             Content_Length=len(watch)) + watch,
                        head("POST /files?path=/tmp/half", own, Content_Type="application/octet-stream",
                             Content_Length=10, Expect="100-continue")):
            peer = self.dial(self.port)
            peer.sendall(request)
            self.assertRegex(peer.recv(100), rb"HTTP/1.1 [12]00")
            reset(peer)
        self.client.run(self.sandbox, "timeout", str(PATIENCE), "sh", "-c",
                        "touch /tmp/go; until test -e /tmp/done; do sleep 0.01; done")
        wait_until(lambda: self.descriptors() <= before, "the server has closed what they had open")

    def test_a_sandbox_has_a_bounded_number_of_commands(self) -> None:
        self.serve()
        for _ in range(128):
            self.begin(self.sandbox, "read _").close()
        (ending,) = self.client.stream(self.sandbox, START, {"process": {"cmd": "true"}})
        self.assertEqual(ending["error"]["code"], "resource_exhausted")

    def test_a_guests_port_that_answers_nonsense(self) -> None:
        self.serve()
        self.begin(self.sandbox, """exec python3 -c 'if True:
            import socket
            listener = socket.create_server(("127.0.0.1", 8000))
            open("/tmp/ready", "w")
            for answer in (b"SSH-2.0\\r\\n\\r\\n", b"HTTP/1.1 101 No\\r\\n\\r\\n",
                           b"HTTP/1.1 200 OK\\nA: b\\r\\n\\r\\n", b"HTTP/1.1 200 " + b"a" * 40000):
                peer = listener.accept()[0]
                peer.recv(4096)
                peer.sendall(answer)
            input()'""")
        wait_until(lambda: "ready" in self.client.run(self.sandbox, "ls", "/tmp"), "it listens")
        for _ in range(4):
            self.assertEqual(self.new_client(self.guest_port).error(
                "GET", "/", None, {"Host": f"8000-{self.sandbox['sandboxID']}.localhost"}),
                (502, "the sandbox's answer is not HTTP/1"))

    def test_a_sandbox_that_hangs_can_be_killed(self) -> None:
        self.serve()
        hung = self.client.create()
        for pid in descendants(self.state(hung["sandboxID"])["pid"]):
            os.kill(pid, signal.SIGSTOP)
        peer = self.dial(self.port)
        peer.sendall(head("GET /files?path=/etc/passwd", headers_for(hung), Connection="close"))
        self.assertEqual(self.client.run(self.sandbox, "echo"), "\n")
        self.client.kill(hung)
        self.assertIn(b" 502 ", read_all(peer))
