#!/usr/bin/env python3
"""Moves data to and from a server on loopback, directly and from a sandbox in turns, and prints the medians.

  https     Gbit/s of a download by curl
  http      the same without TLS. The server uses sendfile, so the client's side is all that counts
  bulk      the same by a client that reads 1 MiB at a time, and so makes few calls
  upload    Gbit/s of a plain upload by curl
  connect   milliseconds for a request on a new connection
"""

import argparse
import shutil
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Optional

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support import KORDON, SYSTEM_PATH  # noqa: E402

HOST = "bench.test"
MIB = 1 << 20
FILE_MIB = 64
REQUESTS = 200
GBIT_PER_BYTE, MS_PER_SECOND = 8e-9, 1e3

BULK_CLIENT = """
import sys, time, urllib.request
answer, buffer, began = urllib.request.urlopen(sys.argv[1]), bytearray(1 << 20), time.monotonic()
print(sum(iter(lambda: answer.readinto(buffer), 0)) / (time.monotonic() - began), file=sys.stderr)
"""


class Handler(BaseHTTPRequestHandler):
    file: Path

    def do_GET(self) -> None:
        repeats = int(self.path[1:].partition("?")[0])
        self.send_response(200)
        self.send_header("Content-Length", str(repeats * FILE_MIB * MIB))
        self.end_headers()
        for _ in range(repeats):
            with self.file.open("rb") as file:
                if isinstance(self.connection, ssl.SSLSocket):
                    shutil.copyfileobj(file, self.wfile, MIB)
                else:
                    self.connection.sendfile(file)

    def do_PUT(self) -> None:
        for left in range(int(self.headers["Content-Length"]), 0, -MIB):
            self.rfile.read(min(left, MIB))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def serve(certificate: Optional[Path]) -> int:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if certificate:
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", f"/CN={HOST}",
                        "-keyout", certificate, "-out", certificate], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def curl(figure: str, *words: str) -> list[str]:
    return ["curl", "-sSk", "-H", "Expect:", "-w", f"%{{stderr}}%{{{figure}}}\n", *words]


def measure(command: list[str]) -> float:
    """The median of the figures that it prints on stderr."""
    done = subprocess.run(command, cwd=Handler.file.parent, env={"PATH": SYSTEM_PATH}, stdin=subprocess.DEVNULL,
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return statistics.median(map(float, done.stderr.split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kordon", type=Path, default=KORDON, help="the program to measure")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--gib", type=int, default=2, help="the size of the download")
    args = parser.parse_args()
    if args.rounds < 1 or args.gib < 1:
        parser.error("--rounds and --gib must be at least 1")

    with tempfile.TemporaryDirectory() as folder:
        Handler.file = Path(folder) / "file"
        Handler.file.write_bytes(bytes(FILE_MIB * MIB))
        plain, secure = f"http://%s:{serve(None)}", f"https://%s:{serve(Path(folder) / 'server.pem')}"
        repeats = args.gib * 1024 // FILE_MIB
        sandbox = [str(args.kordon.resolve()), "do", "--add-host", f"{HOST}:127.0.0.1", "--allow", HOST, "--"]
        cases = (("https", curl("speed_download", "-o", "/dev/null"), f"{secure}/{repeats}", GBIT_PER_BYTE),
                 ("http", curl("speed_download", "-o", "/dev/null"), f"{plain}/{repeats}", GBIT_PER_BYTE),
                 ("bulk", ["python3", "-c", BULK_CLIENT], f"{plain}/{repeats}", GBIT_PER_BYTE),
                 ("upload", curl("speed_upload", "-T", "file"), f"{plain}/", GBIT_PER_BYTE),
                 ("connect", curl("time_total"), f"{plain}/0?[1-{REQUESTS}]", MS_PER_SECOND))
        print(f"{'':10}{'direct':>10}{'kordon':>10}{'kordon/direct':>16}")
        for case, client, url, scale in cases:
            commands = [*client, url % "127.0.0.1"], [*sandbox, *client, url % HOST]
            rounds = [[scale * measure(command) for command in commands] for _ in range(args.rounds)]
            direct, kordon = (statistics.median(figures[side] for figures in rounds) for side in (0, 1))
            print(f"{case:10}{direct:10.2f}{kordon:10.2f}{kordon / direct:16.2f}", flush=True)


if __name__ == "__main__":
    main()
