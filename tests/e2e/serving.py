"""What the tests and the benchmark of `kordon serve` share: a running server, and a plain client of its wire."""

import base64
import http.client
import json
import re
import socket
import struct
import subprocess
from typing import Any, Optional

from clients import client_command
from sandboxes import SandboxTest
from support import PATIENCE, wait_until

KEY = "e2b_" + "0123456789abcdef" * 2
STREAM = "application/connect+json"
START = "process.Process/Start"
Json = Any


def envelope(message: Json) -> bytes:
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def messages_in(data: bytes) -> list[Json]:
    messages = []
    while data:
        end = 5 + struct.unpack(">I", data[1:5])[0]
        messages.append(json.loads(data[5:end]))
        data = data[end:]
    return messages


def ports_in(announcement: str) -> list[int]:
    return [int(port) for port in re.findall(r"http://127\.0\.0\.1:(\d+)", announcement)]


def headers_for(sandbox: Json, **others: str) -> dict[str, str]:
    return {"E2b-Sandbox-Id": sandbox["sandboxID"], "X-Access-Token": sandbox["envdAccessToken"],
            **{name.replace("_", "-"): value for name, value in others.items()}}


def head(line: str, headers: dict[str, str], **others: object) -> bytes:
    fields = {"Host": "localhost", **headers, **{name.replace("_", "-"): value for name, value in others.items()}}
    return "\r\n".join([f"{line} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items()), "\r\n"]).encode()


class Client:
    def __init__(self, port: int, address: str = "127.0.0.1") -> None:
        self.connection = http.client.HTTPConnection(address, port, timeout=PATIENCE)

    def send(self, method: str, path: str, body: Any = None,
             headers: Optional[dict[str, str]] = None) -> tuple[int, bytes]:
        self.connection.request(method, path, body, {"X-API-Key": KEY} if headers is None else headers)
        response = self.connection.getresponse()
        return response.status, response.read()

    def api(self, method: str, path: str, body: Json = None) -> tuple[int, Json]:
        status, data = self.send(method, path, None if body is None else json.dumps(body).encode())
        return status, json.loads(data or b"null")

    def error(self, method: str, path: str, body: Any = None,
              headers: Optional[dict[str, str]] = None) -> tuple[int, str]:
        status, data = self.send(method, path, body, headers)
        return status, json.loads(data)["message"]

    def create(self, **settings: Json) -> Json:
        status, sandbox = self.api("POST", "/v2/sandboxes", {"templateID": "base", **settings})
        assert status == 201, sandbox
        return sandbox

    def kill(self, sandbox: Json) -> None:
        status, error = self.api("DELETE", f"/sandboxes/{sandbox['sandboxID']}")
        assert status == 204, error

    def call(self, sandbox: Json, method: str, message: Json) -> tuple[int, Json]:
        headers = headers_for(sandbox, Content_Type="application/json")
        status, data = self.send("POST", f"/{method}", json.dumps(message).encode(), headers)
        return status, json.loads(data)

    def stream(self, sandbox: Json, method: str, message: Json) -> list[Json]:
        return messages_in(self.send("POST", f"/{method}", envelope(message),
                                     headers_for(sandbox, Content_Type=STREAM))[1])

    def run(self, sandbox: Json, *words: str) -> str:
        """The output of a command that has to succeed."""
        *messages, last = self.stream(sandbox, START, {"process": {"cmd": words[0], "args": words[1:]}, "stdin": False})
        events = [message["event"] for message in messages]
        assert last == {} and events[-1]["end"]["exitCode"] == 0, (events, last)
        return b"".join(base64.b64decode(event.get("data", {}).get("stdout", "")) for event in events).decode()


class ServerTest(SandboxTest):
    def setUp(self) -> None:
        super().setUp()
        self.env["E2B_API_KEY"] = KEY

    def launch(self, *flags: object) -> str:
        """Returns the line with which it says that it listens."""
        self.server = self.start("serve", *flags, stdin=subprocess.DEVNULL)
        line = str(self.server.stderr.readline())
        self.assertIn("serving at", line)
        return line

    def serve(self, *flags: object) -> None:
        self.port, self.guest_port = ports_in(self.launch("--listen", "127.0.0.1:0", *flags))
        self.client = self.new_client(self.port)

    def new_client(self, port: int) -> Client:
        client = Client(port)
        self.addCleanup(client.connection.close)
        return client

    def dial(self, port: int) -> socket.socket:
        peer = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self.addCleanup(peer.close)
        return peer

    def begin(self, sandbox: dict[str, str], script: str) -> socket.socket:
        """Starts a command, with its script as its tag, and reads no further than the news of that."""
        peer = self.dial(self.port)
        body = envelope({"process": {"cmd": "sh", "args": ["-c", script]}, "tag": script})
        peer.sendall(head(f"POST /{START}", headers_for(sandbox), Content_Type=STREAM, Content_Length=len(body),
                          Connection="close") + body)
        wait_until(lambda: b'"start"' in peer.recv(4096, socket.MSG_PEEK), "it has started")
        return peer

    def stop_server(self) -> None:
        self.server.terminate()
        self.assertEqual(self.server.wait(PATIENCE), 0)

    def node(self, script: str, *arguments: str) -> str:
        url = f"http://127.0.0.1:{self.port}"
        env = {**self.env, "E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_DOMAIN": "localhost"}
        done = subprocess.run([*client_command(script, self.scratch), *arguments], env=env, capture_output=True,
                              text=True, timeout=2 * PATIENCE, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def sdk(self, scenario: str, **given: Json) -> Json:
        """Runs a function of tests/clients/serve.mjs, and returns what that does."""
        return json.loads(self.node("serve.mjs", scenario, json.dumps(given)))
