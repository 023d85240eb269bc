#!/usr/bin/env python3
"""Downloads a file with curl from a server on loopback, directly and from a sandbox in turns, and prints the medians.

  download  the rate in Gbit/s. The server uses sendfile, so that it leaves the processors to the client's side
  upload    the same the other way
  connect   milliseconds for a request on a new connection
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support import KORDON, SYSTEM_PATH  # noqa: E402

HOST = "bench.test"
MIB = 1 << 20
FILE_MIB = 64
REQUESTS = 200


class Handler(BaseHTTPRequestHandler):
    file: Path

    def do_GET(self) -> None:
        repeats = int(self.path[1:].partition("?")[0])
        self.send_response(200)
        self.send_header("Content-Length", str(repeats * FILE_MIB * MIB))
        self.end_headers()
        for _ in range(repeats):
            with self.file.open("rb") as file:
                self.connection.sendfile(file)

    def do_PUT(self) -> None:
        buffer, left = bytearray(MIB), int(self.headers["Content-Length"])
        while left:
            left -= self.rfile.readinto(memoryview(buffer)[:left]) or left
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def curl(prefix: list[str], words: list[str], figure: str, folder: Path) -> float:
    command = [*prefix, "curl", "-sS", "-H", "Expect:", "-w", f"%{{stderr}}%{{{figure}}}\n", *words]
    done = subprocess.run(command, cwd=folder, env={"PATH": SYSTEM_PATH}, stdin=subprocess.DEVNULL, text=True,
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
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

    with tempfile.TemporaryDirectory() as name, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Handler.file = Path(name) / "file"
        Handler.file.write_bytes(bytes(FILE_MIB * MIB))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sandbox = [str(args.kordon.resolve()), "do", "--add-host", f"{HOST}:127.0.0.1", "--allow", HOST, "--"]
        cases = (("download", [], f"/{args.gib * 1024 // FILE_MIB}", "speed_download", 8e-9),
                 ("upload", ["-T", "file"], "/", "speed_upload", 8e-9),
                 ("connect", [], f"/0?[1-{REQUESTS}]", "time_total", 1e3))
        print(f"{'':10}{'direct':>10}{'kordon':>10}{'kordon/direct':>16}")
        for case, words, path, figure, scale in cases:
            rounds = [[scale * curl(prefix, ["-o", "/dev/null", *words, f"http://{host}:{server.server_port}{path}"],
                                    figure, Path(name))
                       for prefix, host in (([], "127.0.0.1"), (sandbox, HOST))] for _ in range(args.rounds)]
            direct, kordon = map(statistics.median, zip(*rounds))
            print(f"{case:10}{direct:10.2f}{kordon:10.2f}{kordon / direct:16.2f}", flush=True)


if __name__ == "__main__":
    main()
