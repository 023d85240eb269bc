"""A registry on loopback, for tests to bend."""

import base64
import http.server
import json
import re
import ssl
import threading


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", length=None, **headers):
        """With a `length` past the body's, the connection is cut short."""
        self.send_response(status)
        for name, value in {"Content_Length": length or len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = length is not None

    def do_GET(self):
        self.form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.log.append((self.path, self.headers))
        if not self.server.intercept(self):
            self.server.answer(self)

    do_POST = do_GET


class Registry(http.server.ThreadingHTTPServer):
    """`intercept` sees each request first, and returns true if it has answered."""

    def __init__(self, test, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        self.blobs, self.tags, self.log = {}, {}, []
        self.scheme = self.login = None
        self.token = "t0ken"
        self.intercept = lambda request: False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        test.addCleanup(self.server_close)
        test.addCleanup(self.shutdown)

    def handle_error(self, *_):
        """Clients that hang up are part of the tests."""

    def push(self, image, tag="latest"):
        self.blobs.update(image.blobs)
        self.tags[tag] = image.top["digest"]
        return f"{self.host}/team/app:{tag}"

    def requests_for(self, part):
        return [headers for path, headers in self.log if path.endswith(part["digest"])]

    def grant(self, request):
        known = not self.login or request.headers["Authorization"] == basic(self.login)
        if known or f"refresh_token={self.login}" in request.form.split("&"):
            return request.reply(200, json.dumps({"access_token" if request.form else "token": self.token}).encode())
        return request.reply(401)

    def answer(self, request):
        if request.path.startswith("/token"):
            return self.grant(request)
        wanted = basic(self.login) if self.scheme == "Basic" else f"Bearer {self.token}"
        if self.scheme and request.headers["Authorization"] != wanted:
            return request.reply(401, WWW_Authenticate=f'{self.scheme} service="a, b",realm="{self.url}/token"')
        name = request.path.rpartition("/")[2]
        digest = self.tags.get(name, name)
        if digest not in self.blobs:
            return request.reply(404, b'{"errors": [{"message": "manifest \\u001b unknown"}]}')
        start = re.fullmatch(r"bytes=(\d+)-", request.headers.get("Range", ""))
        if start:
            return request.reply(206, self.blobs[digest][int(start[1]):])
        return request.reply(200, self.blobs[digest], Docker_Content_Digest=digest)
