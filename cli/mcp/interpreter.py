"""Runs in the guest, for the run_python tool.

Each call starts this program with the code on stdin. It hands the code and its own output streams to an interpreter
that stays in the background, and starts that one first if need be. The interpreter holds nothing from outside the
sandbox between calls, so it survives a snapshot.
"""

from __future__ import annotations

import array
import ast
import fcntl
import linecache
import os
import signal
import socket
import struct
import sys
import traceback
import types
from typing import Any

ADDRESS = "\0kordon-python"
FOLDER = os.path.dirname(os.path.abspath(__file__))
BACKEND = "kordon_figures"
PATIENCE = 5  # seconds, for an interpreter whose last code will not stop
STREAMS = (1, 2)


class Figures:
    """Has matplotlib draw to files. As an import hook, it learns when pyplot is about to be loaded."""

    def __init__(self) -> None:
        self.count = 0

    def find_spec(self, name: str, *_: object) -> None:
        if name != "matplotlib.pyplot":
            return
        drawing = __import__("matplotlib.backends.backend_agg", fromlist=["FigureCanvasAgg"])
        backend = sys.modules[BACKEND] = types.ModuleType(BACKEND)
        vars(backend).update(FigureCanvas=drawing.FigureCanvasAgg, show=self.show)
        sys.modules["matplotlib"].use(f"module://{BACKEND}")

    def show(self, *_: object, **__: object) -> None:
        pyplot: Any = sys.modules.get("matplotlib.pyplot")
        for number in pyplot.get_fignums() if pyplot else ():
            figure = pyplot.figure(number)
            pyplot.close(figure)
            self.count += 1
            figure.savefig(f"{FOLDER}/figure-{self.count}.png", format="png", bbox_inches="tight")


class Interpreter:
    def __init__(self) -> None:
        self.own_module = sys.modules["__main__"]
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        self.names: dict[str, Any] = vars(main)
        self.figures = Figures()
        self.cells = 0
        self.is_busy = False
        self.nowhere = os.open(os.devnull, os.O_RDWR)
        sys.meta_path.insert(0, self.figures)
        sys.argv[:] = sys.path[:1] = [""]
        for fd in (0, *STREAMS):
            os.dup2(self.nowhere, fd)

    def interrupt(self, *_: object) -> None:
        if self.is_busy:
            raise KeyboardInterrupt

    def evaluate(self, source: bytes) -> None:
        self.cells += 1
        name = f"<cell {self.cells}>"
        linecache.cache[name] = (len(source), None, source.decode(errors="replace").splitlines(True), name)
        tree = compile(source, name, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        last = tree.body[-1] if tree.body else None
        if isinstance(last, ast.Expr):
            tree.body.pop()
        exec(compile(tree, name, "exec", dont_inherit=True), self.names)
        if isinstance(last, ast.Expr):
            sys.displayhook(eval(compile(ast.Expression(last.value), name, "eval", dont_inherit=True), self.names))
        self.figures.show()

    def run(self, source: bytes) -> int:
        self.figures.count = 0
        try:
            self.is_busy = True
            try:
                self.evaluate(source)
            finally:
                self.is_busy = False
        except SystemExit as end:
            if not isinstance(end.code, (int, type(None))):
                print(end.code, file=sys.stderr)
                return 1
            return (end.code or 0) % 256
        except BaseException as error:
            frames = error.__traceback__
            while frames and frames.tb_frame.f_globals is globals():
                frames = frames.tb_next
            traceback.print_exception(type(error), error, frames)
            return 1
        return 0

    def serve(self, caller: socket.socket) -> None:
        own_pid = os.getpid()
        caller.sendall(b"\0")
        fds = array.array("i")
        size, control, _, _ = caller.recvmsg(8, socket.CMSG_SPACE(len(STREAMS) * fds.itemsize), socket.MSG_WAITALL)
        fds.frombytes(control[0][2])
        for fd, stream in zip(fds, STREAMS):
            os.dup2(fd, stream)
            os.close(fd)
        with caller.makefile("rb") as reader:
            source = reader.read(struct.unpack("Q", size)[0])
        # The caller sends no more, so the next news of it is that it has been killed.
        signal.signal(signal.SIGIO, self.interrupt)
        fcntl.fcntl(caller, fcntl.F_SETOWN, own_pid)
        fcntl.fcntl(caller, fcntl.F_SETFL, os.O_ASYNC)
        status = self.run(source)
        fcntl.fcntl(caller, fcntl.F_SETFL, 0)
        sys.stdout.flush()
        sys.stderr.flush()
        if os.getpid() != own_pid:
            os._exit(status)
        caller.sendall(bytes([status]))

    def serve_forever(self, listener: socket.socket) -> None:
        while True:
            with listener.accept()[0] as caller:
                try:
                    self.serve(caller)
                except (OSError, IndexError, ValueError, struct.error):
                    pass
            for stream in STREAMS:
                os.dup2(self.nowhere, stream)


def start_interpreter() -> None:
    """Returns once it listens. It does that itself, so that a caller can learn its pid from the socket."""
    ready, tell = os.pipe()
    if os.fork() == 0:
        os.setsid()
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(ADDRESS)
        listener.listen()
        os.write(tell, b"\0")
        vars(sys)["stdout"].reconfigure(line_buffering=True)
        Interpreter().serve_forever(listener)
    os.close(tell)
    if not os.read(ready, 1):
        sys.exit(1)


def connect() -> socket.socket:
    while True:
        link = socket.socket(socket.AF_UNIX)
        if link.connect_ex(ADDRESS):
            link.close()
            start_interpreter()
            continue
        try:
            link.settimeout(PATIENCE)
            if link.recv(1):
                link.settimeout(None)
                return link
        except ConnectionResetError:
            pass
        except socket.timeout:
            print("The last code would not stop, so Python starts anew, without its variables.", file=sys.stderr)
            pid, _, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            os.killpg(pid, signal.SIGKILL)
        link.close()


def main() -> int:
    source = sys.stdin.buffer.read()
    link = connect()
    link.sendmsg([struct.pack("Q", len(source))], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", STREAMS))])
    link.sendall(source)
    status = link.recv(1)
    if not status:
        print("Python has ended, and its variables are gone. The next call starts it anew.", file=sys.stderr)
    return status[0] if status else 1


if __name__ == "__main__":
    sys.exit(main())
