"""The caller's standard streams, when they are not a terminal."""

import fcntl
import os
import select
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path

from support import PATIENCE, KordonTest, descendants, write

LARGE = 3_000_000
COPY = "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)"
SHOW_TYPES = "import os, stat, sys; print(*(stat.S_IFMT(os.fstat(fd).st_mode) for fd in (0, 1)), file=sys.stderr)"
# Exits with 42 if a signal gets it out of the call.
INTERRUPTED = """
import os, signal
signal.signal(signal.SIGALRM, lambda *_: os._exit(42))
signal.setitimer(signal.ITIMER_REAL, 0.1)
{call}
"""


def wakeups(pid):
    """How often the threads of a process and its descendants have left the processor."""
    statuses = [path for member in (pid, *descendants(pid)) for path in Path(f"/proc/{member}/task").glob("*/status")]
    lines = [line for path in statuses for line in path.read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)


class StreamTest(KordonTest):
    def opened(self, *arguments):
        file = open(*arguments, buffering=0)
        self.addCleanup(file.close)
        return file

    def pipe(self):
        reader, writer = os.pipe()
        return self.opened(reader, "rb"), self.opened(writer, "wb")

    def fifo(self):
        """Hosts refuse RWF_NOWAIT for a FIFO, as older ones do for every stream."""
        path = self.scratch / f"fifo{len(os.listdir(self.scratch))}"
        os.mkfifo(path)
        with open(path, "r+b", buffering=0):
            return self.opened(path, "rb"), self.opened(path, "wb")

    def sockets(self):
        return [self.opened(end.detach(), mode) for end, mode in zip(socket.socketpair(), ("rb", "wb"))]

    def channels(self):
        return self.pipe, self.fifo, self.sockets

    def finish(self, *arguments, **streams):
        process = self.start("do", *arguments, **{"stdin": subprocess.DEVNULL, **streams})
        return process.wait(PATIENCE), process.stderr.read()


class Channels(StreamTest):
    def test_large_amounts_pass_intact_both_ways(self):
        source = self.scratch / "source"
        source.write_bytes(os.urandom(LARGE))
        for channel in self.channels():
            with self.subTest(channel.__name__):
                (guest_in, feed), (drain, guest_out) = channel(), channel()
                with subprocess.Popen(["cat", source], stdout=feed):
                    process = self.start("do", "python3", "-c", COPY, stdin=guest_in, stdout=guest_out)
                    for end in (guest_in, feed, guest_out):
                        end.close()
                    self.assertTrue(drain.readall() == source.read_bytes())
                self.assertEqual(process.wait(PATIENCE), 0)

    def test_input_that_was_not_asked_for_is_left(self):
        for channel in self.channels():
            with self.subTest(channel.__name__):
                reader, writer = channel()
                writer.write(b"first\nsecond\n")
                self.assertEqual(self.do("sh", "-c", "read line; echo $line", stdin=reader), "first\n")
                writer.close()
                self.assertEqual(reader.readall(), b"second\n")

    def test_a_signal_interrupts_a_blocked_read_or_write(self):
        for channel in self.channels():
            for call in ("os.read(0, 1)", f"os.write(1, bytes({LARGE}))"):
                with self.subTest(channel.__name__, call=call):
                    result = self.finish("python3", "-c", INTERRUPTED.format(call=call) + "signal.pause()",
                                         stdin=channel()[0], stdout=channel()[1])
                    self.assertEqual(result, (42, ""))

    def test_writing_with_no_reader_raises_sigpipe(self):
        for channel in self.channels():
            with self.subTest(channel.__name__):
                reader, writer = channel()
                reader.close()
                self.assertEqual(self.finish("yes", stdout=writer), (128 + signal.SIGPIPE, ""))

    def test_the_guests_flags_do_not_reach_the_host(self):
        script = "import os\nos.set_blocking(0, False)\ntry: os.read(0, 1)\nexcept BlockingIOError: print('empty')"
        for channel in self.channels():
            with self.subTest(channel.__name__):
                reader = channel()[0]
                self.assertEqual(self.do("python3", "-c", script, stdin=reader), "empty\n")
                self.assertFalse(fcntl.fcntl(reader, fcntl.F_GETFL) & os.O_NONBLOCK)

    def test_epoll_sees_input_and_its_end(self):
        script = ("import os, select\ne = select.epoll()\ne.register(0, select.EPOLLIN)\nprint(e.poll(0), flush=True)\n"
                  "for _ in 1, 2: print(e.poll()[0][1], os.read(0, 9), flush=True)")
        process = self.start("do", "python3", "-c", script)
        self.assertEqual(process.stdout.readline(), "[]\n")
        os.write(process.stdin.fileno(), b"x")
        self.assertEqual(process.stdout.readline(), f"{select.EPOLLIN} b'x'\n")
        process.stdin.close()
        self.assertEqual(process.stdout.readline(), f"{select.EPOLLHUP} b''\n")

    def test_a_blocked_reader_is_never_woken_and_can_be_killed(self):
        process = self.start("do", "sh", "-c", "echo ready; read line")
        self.assertEqual(process.stdout.readline(), "ready\n")
        for _ in range(PATIENCE):
            before = wakeups(process.pid)
            time.sleep(0.5)
            if wakeups(process.pid) == before:
                break
        else:
            self.fail("the sandbox never came to rest")
        process.terminate()
        self.assertEqual(process.wait(PATIENCE), 128 + signal.SIGTERM)

    def test_they_can_be_opened_again(self):
        for channel in self.channels():
            with self.subTest(channel.__name__):
                reader, writer = channel()
                script = "echo one >/dev/stdout; echo two >>/proc/self/fd/1"
                self.assertEqual(self.finish("sh", "-ec", script, stdout=writer), (0, ""))
                writer.close()
                self.assertEqual(self.do("cat", "/dev/stdin", stdin=reader), "one\ntwo\n")


class Files(StreamTest):
    def test_the_offset_is_shared_with_the_caller(self):
        source = self.opened(write(self.scratch / "in", "first\nsecond\nthird\n"), "rb")
        source.seek(6)
        self.assertEqual(self.do("head", "-n1", stdin=source), "second\n")
        self.assertEqual(source.read(), b"third\n")

    def test_one_read_takes_a_whole_large_file(self):
        source = self.opened(write(self.scratch / "in", "x" * 3 * LARGE), "rb")
        script = f"import os; print(len(os.read(0, {4 * LARGE})))"
        self.assertEqual(self.do("python3", "-c", script, stdin=source), f"{3 * LARGE}\n")

    def test_output_lands_between_the_callers_writes(self):
        for mode in ("wb", "ab"):
            with self.subTest(mode):
                log = self.opened(self.scratch / mode, mode)
                log.write(b"before\n")
                self.assertEqual(self.finish("sh", "-ec", "echo one; echo two >/dev/stdout", stdout=log), (0, ""))
                log.write(b"after\n")
                self.assertEqual((self.scratch / mode).read_text(), "before\none\ntwo\nafter\n")

    def test_input_starts_over_when_it_is_opened_again(self):
        source = self.opened(write(self.scratch / "in", "text\n"), "rb")
        self.assertEqual(self.shell("cat; cat /dev/stdin", stdin=source), "text\ntext\n")

    def test_a_file_gives_no_more_access_than_it_was_opened_with(self):
        source, log = write(self.scratch / "in", "input"), write(self.scratch / "log", "log")
        script = "! echo x >/dev/stdin && ! cat /dev/stdout && ! truncate -s0 /dev/stdout"
        status, _ = self.finish("sh", "-c", script, stdin=self.opened(source, "rb"), stdout=self.opened(log, "ab"))
        self.assertEqual((status, source.read_text(), log.read_text()), (0, "input", "log"))

    def test_fstat_shows_what_a_stream_acts_like(self):
        kinds = ((self.opened(write(self.scratch / "file"), "r+b"), stat.S_IFREG), (subprocess.DEVNULL, stat.S_IFCHR),
                 (self.pipe()[1], stat.S_IFIFO), (self.sockets()[0], stat.S_IFIFO))
        for stream, kind in kinds:
            with self.subTest(kind):
                result = self.finish("python3", "-c", SHOW_TYPES, stdin=stream, stdout=stream)
                self.assertEqual(result, (0, f"{kind} {kind}\n"))
