"""Kordon on a terminal: a pty that the test makes, with a shell on it that plays the caller's."""

import contextlib
import fcntl
import os
import re
import select
import shlex
import shutil
import signal
import struct
import subprocess
import termios
import time
import unittest

import support
from support import write

# What a real terminal would answer. Its title is "injected".
ANSWERS = {b"\x1b[5n": b"\x1b[0n", b"\x1b[6n": b"\x1b[1;1R", b"\x1b[21t": b"injected"}
ANSWER_DELAY = 0.1
# Prints "started" and waits, in one process: a shell may lose a signal that comes between two commands.
WAITER = "tail -f banner"


class TerminalTest(support.KordonTest):
    def setUp(self):
        super().setUp()
        self.master, self.slave = os.openpty()
        self.addCleanup(os.close, self.slave)
        self.resize(24, 80)
        write(self.project / "banner", "started\n")
        self.unread = self.transcript = self.unanswered = b""
        self.env.update(TERM="xterm", PS1="host$ ", K=shlex.join(self.command("do")))
        self.host = subprocess.Popen(
            ["bash", "--norc", "--noediting", "+o", "history"], stdin=self.slave, stdout=self.slave, stderr=self.slave,
            start_new_session=True, preexec_fn=self.take_terminal, **self.options({}))
        self.addCleanup(self.hang_up)
        self.expect("host$ ")
        self.settings = termios.tcgetattr(self.slave)

    @staticmethod
    def take_terminal():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for signo in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGHUP):
            signal.signal(signo, signal.SIG_DFL)

    def hang_up(self):
        for pid in (*support.descendants(self.host.pid)[:1], self.host.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.host.wait()
        os.close(self.master)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def answer_questions(self, output):
        self.unanswered += output
        while question := re.search(b"|".join(map(re.escape, ANSWERS)), self.unanswered):
            time.sleep(ANSWER_DELAY)
            os.write(self.master, ANSWERS[question[0]])
            self.unanswered = self.unanswered[question.end():]

    def expect(self, text):
        """Returns what came before the text."""
        while text.encode() not in self.unread:
            if not select.select([self.master], [], [], support.PATIENCE)[0]:
                self.fail(f"no {text!r} in {self.transcript[-2000:]!r}")
            output = os.read(self.master, 65536)
            self.unread += output
            self.transcript += output
            self.answer_questions(output)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode(errors="replace")

    def enter(self, line):
        self.type(line + "\n")
        self.expect("\n")

    def run_line(self, line, prompt="host$ "):
        self.enter(line)
        return self.expect(prompt)

    def is_raw(self):
        return not termios.tcgetattr(self.slave)[3] & termios.ICANON

    def assert_back_at_the_host(self, status):
        self.expect("host$ ")
        self.assertEqual(self.run_line("echo $?"), f"{status}\r\n")
        self.assertEqual(termios.tcgetattr(self.slave), self.settings)

    def guest_shell(self):
        self.run_line("$K -e 'PS1=guest''$ ' bash --norc --noediting +o history", "guest$ ")

    def in_guest(self, line):
        return self.run_line(line, "guest$ ")


class Interactive(TerminalTest):
    def test_the_guest_has_a_terminal_of_its_own(self):
        self.guest_shell()
        self.assertTrue(self.is_raw())
        self.assertEqual(self.in_guest("[ -t 0 -a -t 1 -a -t 2 ] && echo yes >/dev/tty"), "yes\r\n")
        sentry = support.descendants(self.host.pid)[1]
        held = [os.readlink(f"/proc/{sentry}/fd/{fd}") for fd in os.listdir(f"/proc/{sentry}/fd")]
        self.assertEqual([name for name in held if name.startswith("/dev/")], [])
        self.enter("exit 3")
        self.assert_back_at_the_host(3)

    def test_ctrl_c_and_ctrl_z_reach_the_guests_job(self):
        self.guest_shell()
        self.run_line(WAITER, "started\r\n")
        self.type("\x1a")
        self.assertIn("Stopped", self.expect("guest$ "))
        self.run_line(WAITER, "started\r\n")
        self.type("\x03")
        self.expect("guest$ ")
        self.assertEqual(self.in_guest("echo $?"), "130\r\n")

    def test_ctrl_c_ends_a_plain_command(self):
        for pipeline in ("", "| cat"):
            self.run_line(f"$K sh -c '{WAITER}; echo no' {pipeline}", "started")
            self.type("\x03")
            self.assert_back_at_the_host(130)

    def test_ctrl_z_suspends_a_plain_command(self):
        self.run_line("$K sh -c 'echo started; read line; echo got $line'", "started\r\n")
        self.type("\x1a")
        self.assert_back_at_the_host(128 + signal.SIGTSTP)
        self.enter("fg")
        support.wait_until(self.is_raw, "Kordon has the terminal again")
        self.type("more\n")
        self.expect("got more")
        self.assert_back_at_the_host(0)

    def test_a_resize_reaches_the_guest(self):
        self.run_line("$K sh -c 'trap \"stty size; exit\" WINCH; stty size; sleep 600 & wait'", "24 80\r\n")
        self.resize(50, 132)
        self.expect("50 132\r\n")

    @unittest.skipUnless(shutil.which("vim", path=support.SYSTEM_PATH), "needs vim")
    def test_vim_edits_a_file(self):
        self.run_line("$K -v .:$PWD vim -u NONE -N notes", '"notes"')
        self.type("ihello\x1b:wq\r")
        self.assert_back_at_the_host(0)
        self.assertEqual((self.project / "notes").read_text(), "hello\n")

    def test_all_output_arrives(self):
        self.assertEqual(self.run_line("$K seq 50000").split(), [str(n) for n in range(1, 50001)])

    def test_settings_come_back_after_a_timeout_a_signal_or_a_lost_sentry(self):
        self.enter("$K --timeout 0.3 sh -c 'stty raw -echo; sleep 600'")
        self.assert_back_at_the_host(124)
        for victim, signo, status in ((0, signal.SIGTERM, 143), (0, signal.SIGXCPU, 152), (1, signal.SIGKILL, 125)):
            self.run_line("$K sh -c 'echo started; exec sleep 600'", "started\r\n")
            os.kill(support.descendants(self.host.pid)[victim], signo)
            self.assert_back_at_the_host(status)

    def test_the_closing_line_names_what_was_changed_and_hidden(self):
        write(self.project / ".env")
        self.assertEqual(self.run_line("$K touch /tmp/scratch"), "")
        self.assertRegex(self.run_line("$K sh -c 'touch a b; test -e .env'"),
                         r"\Akordon: discarded the changes to [ab] and 1 more \(-v .*\); "
                         r"hid /.*/\.env \(--show .*\r\n\Z")
        self.assertIn(r"\x1b[21t", self.run_line(r"$K touch $'\e[21t'"))


class Sharing(TerminalTest):
    def test_in_a_pipeline_the_terminal_is_left_alone_and_lines_are_read(self):
        self.run_line("$K sh -c 'echo started; cat' | cat", "started\r\n")
        self.assertFalse(self.is_raw())
        self.type("typed\n\x04")
        self.assertEqual(self.expect("host$ "), "typed\r\ntyped\r\n")

    def test_a_pager_or_a_password_prompt_keeps_its_keys(self):
        for mode in ("-icanon", "-echo"):
            reader = f"(exec </dev/tty; stty {mode}; echo ready; sleep 0.5; read key; stty sane; echo got $key)"
            self.run_line(f"$K --timeout 1.5 sh -c 'cat >&2' | {reader}", "ready\r\n")
            self.type("key\n")
            self.expect("got key")
            self.expect("host$ ")

    def test_in_the_background_it_neither_stops_nor_reads(self):
        self.run_line("$K sh -c 'echo started; read line; echo got $line' &", "started\r\n")
        self.type("echo for the$((1+1))host; jobs\n")
        self.expect("for the2host")
        self.expect("Running")
        self.assertEqual(termios.tcgetattr(self.slave), self.settings)
        self.type("fg\n")
        support.wait_until(self.is_raw, "Kordon has the terminal")
        self.type("more\n")
        self.expect("got more")
        self.assert_back_at_the_host(0)


class NoTypingForTheCaller(TerminalTest):
    def assert_nothing_was_typed(self):
        self.type("echo the $((1+1))nd\n")
        self.assertNotIn("not found", self.expect("the 2nd"))
        self.expect("host$ ")

    def test_answers_that_come_after_the_end_are_swallowed(self):
        for output in (r"\033[21t", r"\033[5n\033[21t", r"\033[5\0n\033[21t"):
            self.run_line(f"$K printf '{output}'")
            self.assertIn(b"\x1b[21t", self.transcript)
            self.assert_nothing_was_typed()

    def test_a_guest_that_waits_gets_its_answer(self):
        self.assertIn("at 1;1", self.run_line(r"""$K bash -c 'read -sdR -p "$(printf "\033[6n")" r; echo at ${r:2}'"""))

    def test_where_kordon_cannot_read_answers_no_question_gets_out(self):
        for way in ("</dev/null", "& wait", "| cat"):
            self.run_line(rf"""$K sh -c 'printf "\033[1mbold\033[21t" >&2' {way}""")
            self.assertIn(b"\x1b[1mbold", self.transcript)
            self.assertNotIn(b"\x1b[21t", self.transcript)
            self.assert_nothing_was_typed()

    @unittest.skipUnless(os.path.exists("/usr/bin/python3"), "needs Python")
    def test_tiocsti_does_not_reach_the_callers_terminal(self):
        write(self.project / "push.py", "import fcntl, termios\n"
              "for key in b'injected': fcntl.ioctl(0, termios.TIOCSTI, bytes([key]))\n")
        self.run_line("$K python3 push.py")
        self.assert_nothing_was_typed()


if __name__ == "__main__":
    unittest.main()
