"""The sandbox's side of the terminal: its line discipline, job control, and programs that make ptys."""

import os
import shutil
import unittest

import support
from test_terminal import TerminalTest


def needs(program):
    return unittest.skipUnless(shutil.which(program, path=support.SYSTEM_PATH), f"needs {program}")


class Console(TerminalTest):
    def test_it_starts_with_the_users_settings(self):
        self.assertIn("intr = ^G;", self.run_line("stty intr ^G; $K stty -a"))

    def test_a_line_is_edited_and_echoed_once(self):
        self.run_line("$K sh -c 'echo go; read line; echo [$line]'", "go\r\n")
        self.type("ax\x7fb\r")
        self.assertEqual(self.expect("[ab]\r\n"), "ax\b \bb\r\n")

    def test_a_long_paste_arrives_whole(self):
        self.run_line("$K sh -c 'stty -echo; echo go; sleep 0.2; wc -c'", "go\r\n")
        for _ in range(2000):
            self.type("x" * 49 + "\r")
        self.type("\x04")
        self.expect("100000\r\n")

    def test_a_writer_that_is_left_behind_does_not_hold_up_the_end(self):
        self.enter("$K sh -c 'trap \"\" HUP; yes & sleep 0.1'")
        self.assert_back_at_the_host(0)

    def test_fg_resumes_a_stopped_reader(self):
        self.guest_shell()
        self.run_line("sh -c 'echo started; exec tr a-z A-Z'", "started\r\n")
        self.type("\x1a")
        self.assertIn("Stopped", self.expect("guest$ "))
        self.run_line("fg", "tr a-z A-Z")
        self.type("quiet\r\x04")
        self.assertIn("QUIET", self.expect("guest$ "))

    def test_closing_the_terminal_ends_the_sandbox(self):
        self.run_line("$K sh -c 'echo go; exec sleep 600'", "go\r\n")
        processes = support.descendants(self.host.pid)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), self.master)
        support.wait_until(lambda: not any(map(support.process_state, processes)), "the sandbox has ended")


class MorePtys(TerminalTest):
    @needs("script")
    def test_script(self):
        self.assertEqual(self.run_line("$K script -qc tty /dev/null").strip(), "/dev/pts/1")

    @needs("python3")
    def test_pythons_pty_module(self):
        self.run_line("""$K python3 -c 'import pty; pty.spawn(["sh", "-c", "tty; read a; echo got $a"])'""", "pts/1")
        self.type("this\r")
        self.expect("got this")

    @needs("tmux")
    def test_tmux(self):
        self.run_line("$K tmux -f /dev/null new 'echo in $((6*7)); read a; echo got-$a; read a'", "in 42")
        self.type("this\r")
        self.expect("got-this")
        self.type("\r")
        self.expect("[exited]")
        self.assert_back_at_the_host(0)


if __name__ == "__main__":
    unittest.main()
