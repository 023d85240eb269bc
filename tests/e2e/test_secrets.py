"""--secret: where the value goes, and where it never does."""

import base64
import gzip
import hashlib
import json
import os
import shutil
import threading
import unittest
import urllib.parse
import zlib
from pathlib import Path

from audit_log import read_records, select
from sandboxes import SandboxTest
from support import PATIENCE, SYSTEM_PATH, descendants, write
from web import WebTest, certificates

FAILED = 125
VALUE = "tok_4f9/Qz+81Lm=real"
MASK = "*" * len(VALUE)
PLACEHOLDER = "kordon-secret-TOKEN-placeholder"
CURL = 'curl -sS -H "Authorization: Bearer $TOKEN"'

# Sends each argument on a connection of its own, and prints what comes back until the end.
RAW_CLIENT = """
import json, os, socket, ssl, sys
context, answers = ssl.create_default_context(cafile=os.environ["NODE_EXTRA_CA_CERTS"]), []
for request in sys.argv[2:]:
    plain = socket.create_connection(("api.test", int(sys.argv[1])))
    with context.wrap_socket(plain, server_hostname="api.test") as tls:
        tls.sendall(request.encode())
        answers.append(tls.makefile("rb").read().decode("latin-1"))
print(json.dumps(answers))
"""


def request(line="GET / HTTP/1.1", *headers, body="", host="api.test"):
    return "\r\n".join((line, *([f"Host: {host}"] if host else []), f"X-Key: {PLACEHOLDER}", *headers, "", body))


class SecretTest(WebTest):
    def setUp(self):
        super().setUp()
        self.env["TOKEN"] = VALUE

    def flags(self, secret="TOKEN@api.test"):
        return [*self.network(), "--ca-file", certificates() / "ca.crt", "--secret", secret]

    def exchange(self, server, *requests):
        return json.loads(self.do(*self.flags(), "python3", "-c", RAW_CLIENT, server.port, *requests))


class Requests(SecretTest):
    def test_the_value_goes_into_headers_and_nowhere_else(self):
        self.become_ordinary_user()
        server, log = self.serve(), self.scratch / "audit.jsonl"
        url = f"https://api.test:{server.port}"
        shown = self.shell(f'echo $TOKEN; {CURL} -H "X-Two: $TOKEN,$TOKEN" -d "$TOKEN" "{url}/$TOKEN?$TOKEN"; '
                           f'curl -sS -u "me:$TOKEN" {url}/basic; curl -sS {url}/none', *self.flags(), "--audit", log)
        self.assertEqual(shown, f"{PLACEHOLDER}\nokokok")
        _, path, headers, body = server.seen[0]
        self.assertEqual((path, body), (f"/{PLACEHOLDER}?{PLACEHOLDER}", PLACEHOLDER.encode()))
        self.assertEqual(headers["X-Two"], f"{VALUE},{VALUE}")
        self.assertEqual(server.header_values("Authorization"),
                         [f"Bearer {VALUE}", "Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode(), None])
        self.assertEqual(select(read_records(log), "secret", "secrets", "host", "method", "path"),
                         [(["TOKEN"], "api.test", "POST", f"/{PLACEHOLDER}"), (["TOKEN"], "api.test", "GET", "/basic")])
        self.assertNotIn(VALUE, log.read_text())

    def test_each_secret_goes_to_its_own_host_and_port(self):
        self.env.update(SECOND="second-value", THIRD="third-value")
        one, two, real = self.serve(), self.serve(), f"--cacert {shutil.copy(certificates() / 'ca.crt', self.project)}"
        curl = 'curl -sS -H "X-Key: $TOKEN $SECOND $THIRD"'
        self.shell(f"{curl} https://api.test:{one.port}; {curl} https://deep.api.test:{one.port}; "
                   f"{curl} https://127.0.0.1:{one.port}; {curl} {real} https://other.test:{one.port}; "
                   f"{curl} {real} https://api.test:{two.port}",
                   *self.flags(f"TOKEN@api.test:{one.port}"), "--secret", "SECOND@*.api.test",
                   "--secret", f"THIRD@127.0.0.1:{one.port}", "--allow", "other.test", "--allow", "api.test")
        got = [[word for word in keys.split() if "placeholder" not in word]
               for keys in one.header_values("X-Key") + two.header_values("X-Key")]
        self.assertEqual(got, [[VALUE], ["second-value"], ["third-value"], [], []])

    def test_plain_http_gets_it_only_at_a_port_that_was_named(self):
        server = self.serve(lambda client: client.reply(VALUE.encode()), tls=False)
        for secret in "TOKEN@api.test", f"TOKEN@api.test:{server.port}":
            self.assertEqual(self.shell(f"{CURL} http://api.test:{server.port}", *self.flags(secret)), MASK)
        self.assertEqual(server.header_values("Authorization"), [f"Bearer {PLACEHOLDER}", f"Bearer {VALUE}"])

    def test_a_server_that_cannot_prove_its_name_gets_nothing(self):
        server, report = self.serve(), self.scratch / "report.json"
        for host, flags in ("api.test", [*self.network(), "--secret", "TOKEN@api.test"]), \
                           ("wrong.test", self.flags("TOKEN@wrong.test")):
            done = self.kordon("do", *flags, "--report", report, "sh", "-c", f"{CURL} -k https://{host}:{server.port}")
            self.assertNotEqual(done.returncode, 0)
            self.assertIn("certificate", json.loads(report.read_text())["denied"][0]["why"])
        self.assertEqual(server.seen, [])

    def test_every_request_of_a_pipeline_is_filled_and_checked(self):
        server, inner = self.serve(), request()
        chunked = f"{len(inner):x};note\r\n{inner}\r\n0\r\nX-Trailer: {PLACEHOLDER}\r\n\r\n"
        answers, = self.exchange(server, "".join((
            request("HEAD / HTTP/1.1"), request("POST / HTTP/1.1", f"Content-Length: {len(inner)}", body=inner),
            request("PUT / HTTP/1.1", "Transfer-Encoding: chunked", "Expect: 100-continue", body=chunked),
            request("GET / HTTP/1.1", "Connection: Upgrade", "Upgrade: h2c"), *[request()] * 100,
            request(host="other.test"), request())))
        self.assertEqual(server.header_values("X-Key"), [VALUE] * 104)
        self.assertEqual([body for *_, body in server.seen[:3]], [b"", inner.encode(), inner.encode()])
        self.assertEqual((answers.count(" 200 OK"), answers.count(" 100 Continue")), (104, 1))
        self.assertIn("Host header", answers.rpartition(" 403 ")[2])

    def test_requests_that_could_mislead_the_server_are_refused(self):
        server, post = self.serve(), "POST / HTTP/1.1"
        bad = [request(host="other.test"), request(host="api.test:1"), request(host=None),
               request(post, "Host: api.test"), request("GET https://other.test/ HTTP/1.1"),
               request("TRACE / HTTP/1.1"), request("GET / HTTP/2.0"),
               request("CONNECT other.test:443 HTTP/1.1"), "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "SSH-2.0-client\r\n",
               request(post, "Content-Length: 5", "Transfer-Encoding: chunked", body="0\r\n\r\n"),
               request(post, "Content-Length: 0", "Content-Length: 1", body="x"), request(post, "Content-Length: +1"),
               request(post, "Transfer-Encoding: gzip, chunked"), request(post, "Transfer-Encoding : chunked"),
               request("POST / HTTP/1.0", "Transfer-Encoding: chunked"), request(post, "X: \x01"),
               request(post, "Transfer-Encoding: chunked", body="zz\r\n"), request(post, *["X: y"] * 2000)]
        for sent, answer in zip(bad, self.exchange(server, *bad), strict=True):
            self.assertRegex(answer, r"\AHTTP/1.1 403 ", sent)
        self.assertEqual(server.seen, [])

    def test_no_request_follows_a_body_that_the_server_may_ignore(self):
        server = self.serve()
        self.exchange(server, request("GET / HTTP/1.1", "Content-Length: 1", body="x") + request())
        self.assertEqual(server.header_values("Connection"), ["close"])


class Responses(SecretTest):
    def test_the_value_is_masked_in_every_part_and_form(self):
        forms = [urllib.parse.quote(VALUE, safe=""), VALUE.replace("/", "\\/"),
                 *(base64.b64encode(f"{user}:{VALUE}".encode()).decode() for user in ("a", "ab", "abc"))]

        def respond(client):
            client.wfile.write(f"HTTP/1.1 200 {VALUE}\r\nX-Echo: <{VALUE}>\r\n"
                               "Transfer-Encoding: chunked\r\n\r\n".encode())
            for byte in f"[{VALUE}] {VALUE[:9]}! {' '.join(forms)} {VALUE[:-1]}".encode():
                client.chunk(bytes([byte]))
            client.wfile.write(f"0\r\nX-Trailer: {VALUE}\r\n\r\n".encode())

        shown = self.shell(f"{CURL} -i https://api.test:{self.serve(respond).port}", *self.flags())
        self.assertTrue(shown.startswith(f"HTTP/1.1 200 {MASK}\nX-Echo: <{MASK}>\n"), shown)
        self.assertIn(f"{MASK[3:]}] {VALUE[:9]}! ", shown)
        self.assertTrue(shown.endswith(VALUE[:-1]), shown)
        for form in VALUE, *(form[8:-4] for form in forms):
            self.assertNotIn(form, shown.removesuffix(VALUE[:-1]))

    def test_compression_and_ranges_do_not_hide_it(self):
        text = f"<{VALUE}>".encode() * 5000
        bodies = {"/gzip": gzip.compress(text[:7]) + gzip.compress(text[7:]), "/deflate": zlib.compress(text)}
        server = self.serve(lambda client: client.reply(bodies[client.path], Content_Encoding=client.path[1:]))
        shown = self.shell(f"{CURL} --compressed -r 0-5 'https://api.test:{server.port}/{{gzip,deflate}}'",
                           *self.flags())
        self.assertEqual(shown, f"<{MASK}>" * 10000)
        self.assertEqual(server.header_values("Accept-Encoding") + server.header_values("Range"),
                         ["identity", "identity", None, None])

    def test_what_cannot_be_searched_is_withheld(self):
        heads = ["206 Partial\r\nContent-Length: 4", "200 OK\r\nContent-Encoding: br\r\nContent-Length: 4",
                 "200 OK\r\nContent-Encoding: gzip, gzip", "101 Switching\r\nConnection: upgrade\r\nUpgrade: x",
                 "200 OK\r\nTransfer-Encoding: gzip", "200 OK\r\nContent-Length: 4\r\nTransfer-Encoding: chunked",
                 "200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 4", "200 OK\r\nContent-Length: 9"]

        def respond(client):
            client.wfile.write(f"HTTP/1.1 {heads[int(client.path[1:])]}\r\n\r\n{VALUE[:4]}".encode())
            client.close_connection = True

        answers = self.exchange(self.serve(respond), *(request(f"GET /{i} HTTP/1.1") for i in range(len(heads))))
        self.assertEqual([answer[9:12] for answer in answers], ["502"] * 6 + ["200"] * 2)
        self.assertNotIn(VALUE[:4], "".join(answers))

    def test_a_stream_arrives_piece_by_piece(self):
        seen = threading.Semaphore(0)
        pieces = ["data: one\n\n", "no line end", f"data: {VALUE}\n\n"]

        def respond(client):
            client.reply(None, Content_Type="text/event-stream")
            for piece in pieces:
                client.chunk(piece.encode())
                seen.acquire(timeout=2 * PATIENCE)
            client.chunk(b"")

        process = self.start("do", *self.flags(), "--timeout", PATIENCE, "curl", "-sSN",
                             f"https://api.test:{self.serve(respond).port}")
        for piece in pieces:
            self.assertEqual(process.stdout.read(len(piece)), piece.replace(VALUE, MASK))
            seen.release()
        self.assertEqual(process.wait(), 0)

    def test_large_bodies_pass_unchanged_both_ways(self):
        data = os.urandom(24 << 20)
        (self.project / "data").write_bytes(data)
        server = self.serve(lambda client: client.reply(client.body))
        shown = self.shell(f"{CURL} -T data https://api.test:{server.port} | sha256sum", *self.flags())
        self.assertEqual(shown.split()[0], hashlib.sha256(data).hexdigest())


class Clients(SecretTest):
    def check(self, needed, script, header="Authorization", expected=VALUE):
        if not shutil.which(needed, path=SYSTEM_PATH):
            raise unittest.SkipTest(f"{needed} is not installed")
        server = self.serve(lambda client: client.reply(b"{}", 404))
        done = self.kordon("do", *self.flags(), "-e", f"URL=https://api.test:{server.port}", "sh", "-c", script)
        self.assertIn(expected, server.header_values(header), done.stderr)

    def test_python(self):
        self.check("python3", "python3 -c 'import os, urllib.request as r; "
                   'r.urlopen(r.Request(os.environ["URL"], headers={"Authorization": os.environ["TOKEN"]}))\'')

    def test_node(self):
        self.check("node", "node -e 'fetch(process.env.URL, {headers: {authorization: process.env.TOKEN}})'")

    def test_npm(self):
        self.check("npm", 'npm view --registry $URL/ "--${URL#https:}/:_authToken=$TOKEN" '
                          "--no-update-notifier --fetch-retries 0 x", expected=f"Bearer {VALUE}")

    def test_go(self):
        self.check("go", "GOPROXY=https://$TOKEN:@${URL#https://} GOSUMDB=off go list -m api.test/m@v1.0.0",
                   expected="Basic " + base64.b64encode(f"{VALUE}:".encode()).decode())

    def test_cargo(self):
        self.check("cargo", "CARGO_REGISTRIES_X_INDEX=sparse+$URL/ cargo install --registry x it", "Accept-Encoding",
                   "identity")

    def test_a_program_without_the_variables(self):
        self.check("curl", "env -i curl -H \"Authorization: $TOKEN\" $URL")

    def test_a_bundle_on_an_rw_mount_is_left_alone(self):
        bundle = write(self.scratch / "certs/ca-certificates.crt", "mine")
        self.do(*self.flags(), "-v", f"{bundle.parent}:/etc/ssl/certs", "true")
        self.assertEqual(bundle.read_text(), "mine")

    def test_another_root_trusts_the_warden_beside_its_own_authorities(self):
        root, server = self.scratch / "root", self.serve()
        write(root / "own.crt", "the root's own\n")
        write(root / "etc/ssl/certs/README")
        (root / "etc/ssl/certs/ca-certificates.crt").symlink_to("/own.crt")
        for name in "bin", "lib", "lib64":
            (root / name).symlink_to(f"usr/{name}")
        shown = self.shell(f"head -1 $SSL_CERT_FILE; {CURL} https://api.test:{server.port}", *self.flags(),
                           "--rootfs", root, "-v", "/usr:/usr:ro")
        self.assertEqual((shown, server.header_values("Authorization")), ("the root's own\nok", [f"Bearer {VALUE}"]))
        self.assertEqual((root / "own.crt").read_text(), "the root's own\n")

    def test_a_key_in_the_file_of_authorities_stays_outside(self):
        texts = [(certificates() / name).read_text() for name in ("ca.key", "ca.crt")]
        both = write(self.scratch / "both", "".join(texts))
        self.assertNotIn("PRIVATE KEY", self.shell("cat /dev/kordon/*", *self.flags(), "--ca-file", both))

    def test_each_sandbox_has_an_authority_of_its_own_for_the_host_alone(self):
        script = "openssl x509 -in $NODE_EXTRA_CA_CERTS -noout -pubkey -ext nameConstraints"
        first, second = (self.shell(script, *self.flags()) for _ in range(2))
        self.assertNotEqual(first, second)
        self.assertRegex(first, r"critical\s+Permitted:\s+DNS:api.test\s+Excluded:\s+IP:0.0.0.0/0.0.0.0\s+IP:0:")


class Custody(SecretTest, SandboxTest):
    def test_a_secret_that_makes_no_sense_is_an_error_that_does_not_show_the_value(self):
        self.env.update(EMPTY="", BROKEN=f"{VALUE}\r\nX: y", PADDED=f"{VALUE} ", LONG=VALUE * 1000)
        for flags, cause in ((self.flags("MISSING@api.test"), "not set"), (self.flags("EMPTY@api.test"), "empty"),
                             (self.flags("BROKEN@api.test"), "line break"), (self.flags("PADDED@api.test"), "space"),
                             (self.flags("LONG@api.test"), "too long"), (self.flags(f"{VALUE}@api.test"), "NAME@HOST"),
                             (self.flags("TOKEN"), "NAME@HOST"), (self.flags("TOKEN@*"), "one host"),
                             (self.flags("TOKEN@192.0.2.0/24"), "one host"), (self.flags("TOKEN@api.test:0"), "port"),
                             ([*self.flags(), "--ca-file", write(self.scratch / "empty")], "no certificate"),
                             ([*self.flags(), "--network", "host"], "--network host")):
            with self.subTest(cause):
                done = self.kordon("do", *flags, "echo", "ran")
                self.assert_fails(done, FAILED, cause)
                self.assertNotIn(VALUE, done.stderr)

    def leaky_flags(self):
        return [*self.flags(), "-e", "TOKEN", "--env-file", write(self.scratch / "env", f"URL=https://{VALUE}@x\n")]

    def test_the_value_reaches_neither_the_guest_nor_the_sentry(self):
        process = self.start("do", *self.leaky_flags(), "sh", "-c", "echo $TOKEN $URL $0; read _", VALUE)
        self.assertEqual(process.stdout.readline(), f"{PLACEHOLDER} https://{PLACEHOLDER}@x {PLACEHOLDER}\n")
        sentry = next(pid for pid in descendants(process.pid)
                      if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"kordon-sentry"))
        try:
            memory = open(f"/proc/{sentry}/mem", "rb", buffering=0)
        except PermissionError as error:
            raise unittest.SkipTest("the sentry's memory cannot be read") from error
        with memory:
            held = b""
            for line in Path(f"/proc/{sentry}/maps").read_text().splitlines():
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                if " r" in line[:30] and "[v" not in line and end - start < 8 << 20:
                    held += os.pread(memory.fileno(), end - start, start)
        self.assertIn(PLACEHOLDER.encode(), held)
        self.assertNotIn(VALUE.encode(), held)

    def assert_stored_nowhere(self, *folders):
        for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
            self.assertNotIn(VALUE.encode(), path.read_bytes(), path)

    def test_later_commands_get_placeholders_too_and_no_value_is_stored(self):
        server = self.serve()
        self.detach(*self.leaky_flags(), "sh", "-c", "sleep infinity", VALUE)
        for _ in range(2):
            shown = self.inside(f"{CURL} https://api.test:{server.port}; echo $COPY",
                                "-e", "TOKEN", "-e", f"COPY={VALUE}")
            self.assertEqual(shown, f"ok{PLACEHOLDER}\n")
            self.stop()
            self.succeed("start", "box")
        self.assertEqual(server.header_values("Authorization"), [f"Bearer {VALUE}"] * 2)
        self.assert_stored_nowhere(self.sandboxes)

    def test_a_secret_outlasts_a_snapshot_that_does_not_hold_it(self):
        server, image = self.serve(), self.scratch / "image"
        curl = f"{CURL} https://api.test:{server.port}"
        self.detach(*self.leaky_flags())
        self.inside(f"cp $SSL_CERT_FILE /tmp/first.crt; {curl}")
        self.succeed("fork", "box", "copy")
        self.succeed("checkpoint", "--image-path", image, "box")
        self.assert_stored_nowhere(image)
        self.env["TOKEN"] = "a-newer-value"
        self.succeed("restore", "--image-path", image, "-d", "new")
        for name in "copy", "new":
            self.inside(f"{curl} --cacert /tmp/first.crt", name=name)
        (self.sandboxes / ".authority-seed").unlink()
        self.succeed("restore", "--image-path", image, "-d", "far")
        self.inside(f"{curl}; ! {curl} --cacert /tmp/first.crt --capath /none 2>/dev/null", name="far")
        self.assertEqual(server.header_values("Authorization"), [f"Bearer {VALUE}"] * 2 + ["Bearer a-newer-value"] * 2)
