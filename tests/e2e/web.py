"""Web servers on loopback, with certificates from an authority of the test's own."""

import atexit
import functools
import http.server
import shutil
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path

from support import PATIENCE, KordonTest

NAMES = ("api.test", "other.test", "deep.api.test", "git.test", "packages.test", "paste.test")


def openssl(folder, arguments):
    subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True)


@functools.cache
def certificates():
    """A folder with ca.crt, and server.crt for each of NAMES and for 127.0.0.1."""
    folder = Path(tempfile.mkdtemp(prefix="kordon-test-"))
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o755)
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ",".join(f"DNS:{name}" for name in NAMES)
    openssl(folder, f"{new} -subj /O=authority -keyout ca.key -out ca.crt")
    openssl(folder, f"{new} -subj /O=server -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key "
                    f"-addext basicConstraints=CA:FALSE -addext subjectAltName={names},IP:127.0.0.1")
    return folder


class Handler(http.server.BaseHTTPRequestHandler):
    """Keeps each request in its server's `seen`, and has the server's `respond` answer it."""

    protocol_version = "HTTP/1.1"
    timeout = PATIENCE

    def read_body(self):
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def serve(self):
        self.body = self.read_body()
        self.server.seen.append((self.command, self.path, self.headers, self.body))
        self.server.respond(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_TRACE = serve

    def reply(self, body=b"ok", status=200, **headers):
        """With None for the body, it is chunked."""
        self.send_response(status)
        framing = {"Transfer-Encoding": "chunked"} if body is None else {"Content-Length": len(body)}
        for name, value in {**headers, **framing}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if body and self.command != "HEAD":
            self.wfile.write(body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    def __init__(self, respond, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond, self.seen, self.port = respond, [], self.server_address[1]
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates() / "server.crt", certificates() / "server.key")
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def server_bind(self):
        """Without the look-up of its own name."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def handle_error(self, *_):
        """Clients that break off are part of the tests."""

    def header_values(self, name):
        return [headers[name] for _, _, headers, _ in self.seen]


class WebTest(KordonTest):
    def serve(self, respond=Handler.reply, tls=True):
        server = Server(respond, tls)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return server

    @staticmethod
    def network():
        """The flags that lead each of NAMES to loopback."""
        return [f"--add-host={name}:127.0.0.1" for name in (*NAMES, "wrong.test")]
