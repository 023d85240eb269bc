"""`exec` in a named sandbox."""

import os
import shlex
import signal
import subprocess

import test_terminal
from sandboxes import SandboxTest
from support import PATIENCE, wait_until


class Exec(SandboxTest):
    def sleepers(self):
        return self.inside("cat /proc/[0-9]*/comm 2>/dev/null || true").split().count("sleep")

    def test_it_has_the_sandboxs_user_environment_and_folder(self):
        self.detach("-u", "7:8", "-e", "A=1", "-w", "/tmp/job")
        self.env.update(A="callers", B="2")
        self.assertEqual(self.inside("echo $(id -u) $(id -g) $A $B; pwd", cwd="/"), "7 8 1\n/tmp/job\n")
        flags = "-u root -e A=3 -e B -w ..".split()
        self.assertEqual(self.inside("echo $(id -u) $A $B $HOME; pwd; chown 5 job", *flags), "0 3 2 /root\n/tmp\n")

    def test_it_knows_a_user_who_was_added_inside(self):
        self.detach("-u", "0")
        self.inside("echo fresh:x:4711:4712::/srv/fresh:/bin/sh >>/etc/passwd; echo crew:x:4713:fresh >>/etc/group")
        self.assertEqual(self.inside("echo $(id -u) $(id -G) $HOME", "-u", "fresh"), "4711 4712 4713 /srv/fresh\n")
        self.assertEqual(self.inside("id -g", "-u", "fresh:crew"), "4713\n")
        self.assert_fails(self.kordon("exec", "-u", "no-such", "box", "true"), 125, "no-such")

    def test_exit_statuses_are_those_of_do(self):
        self.detach()
        for script, code in (("exit 3", 3), ("kill -TERM $$", 143), ("kill -KILL $$", 137)):
            done = self.kordon("exec", "box", "--", "sh", "-c", script)
            self.assertEqual((done.returncode, done.stderr), (code, ""))
        for arguments, code, word in (("box no-such", 127, "no-such"), ("box /etc/passwd", 126, "/etc/passwd"),
                                      ("box", 125, "no command"), ("-w /no/such box true", 125, "/no/such"),
                                      ("--cap CAP_KILL box true", 125, "containers"),
                                      ("--timeout soon box true", 125, "soon"), ("other true", 255, "not exist")):
            with self.subTest(arguments):
                self.assert_fails(self.kordon("exec", *arguments.split()), code, word)

    def test_streams_stay_apart_and_whole(self):
        self.detach()
        data = os.urandom(3 << 20)
        done = self.kordon("exec", "-i", "box", "sh", "-c", "cat; echo err >&2", input=data, text=False)
        self.assertEqual((done.stdout == data, done.stderr), (True, b"err\n"))
        both = self.start("exec", "box", "sh", "-c", "for i in $(seq 50); do echo a; echo b >&2; done",
                          stderr=subprocess.STDOUT)
        self.assertEqual(both.communicate(timeout=PATIENCE)[0], "a\nb\n" * 50)

    def test_a_reader_that_leaves_ends_the_writer(self):
        self.detach()
        writer = self.start("exec", "box", "yes")
        writer.stdout.readline()
        writer.stdout.close()
        self.assertEqual(writer.wait(PATIENCE), 128 + signal.SIGPIPE)

    def test_background_processes_outlive_it_without_holding_the_caller(self):
        self.detach()
        self.assertEqual(self.inside("mkfifo go; (cat go; echo late; exec sleep 1000) & echo early"), "early\n")
        self.succeed("exec", "-d", "box", "sh", "-c", "echo detached >go; exec sleep 1000")
        wait_until(lambda: self.sleepers() == 2, "both sleep")
        self.assertEqual(self.succeed("logs", "box"), "detached\nlate\n")

    def test_signals_are_passed_on(self):
        self.detach()
        job = self.start("exec", "box", "sh", "-c", "trap 'exit 9' TERM; echo ready; sleep 1000 & wait")
        job.stdout.readline()
        job.terminate()
        self.assertEqual(job.wait(PATIENCE), 9)

    def test_a_timeout_or_the_callers_death_kills_all_that_it_started(self):
        self.detach()
        self.assert_fails(self.kordon("exec", "--timeout", "0.2", "box", "sh", "-c", "sleep 1000 & sleep 1000"), 124,
                          "--timeout")
        job = self.start("exec", "box", "sh", "-c", "sleep 1000 & echo ready; sleep 1000")
        job.stdout.readline()
        job.kill()
        wait_until(lambda: self.sleepers() == 0, "they are gone")

    def test_a_timeout_holds_when_nobody_reads(self):
        self.detach()
        self.assertEqual(self.start("exec", "--timeout", "0.1", "box", "yes").wait(PATIENCE), 124)

    def test_max_output_holds_for_each(self):
        self.detach("--max-output", "1k")
        for _ in range(2):
            done = self.kordon("exec", "box", "yes")
            self.assertEqual((done.returncode, len(done.stdout)), (137, 1024))
            self.assertIn("--max-output", done.stderr)

    def test_a_terminal_can_be_asked_for_without_having_one(self):
        self.detach()
        output = self.inside("cat >typed; [ -t 0 -a -t 1 ]; tr a-z A-Z <typed", "-it", input="hello\n", text=True)
        self.assertEqual(output, "hello\nHELLO\n")

    def test_a_foreground_sandbox_with_a_name_takes_execs_too(self):
        sandbox = self.start("do", "--name", "box", "sh", "-c", "mkfifo go; echo ready; cat go")
        sandbox.stdout.readline()
        self.kordon("exec", "box", "sh", "-c", "echo through >go")
        self.assertEqual(sandbox.communicate(timeout=PATIENCE), ("through\n", ""))


class OnATerminal(test_terminal.TerminalTest, SandboxTest):
    def test_it_gets_a_terminal_with_keys_and_a_size(self):
        self.detach()
        command = shlex.join(self.command("exec", "box"))
        self.run_line(f"{command} env 'PS1=guest''$ ' bash --norc --noediting", "guest$ ")
        self.assertEqual(self.in_guest("stty size"), "24 80\r\n")
        self.enter(test_terminal.WAITER)
        self.expect("started")
        self.type("\x03")
        self.expect("guest$ ")
        self.enter("exit 4")
        self.assert_back_at_the_host(4)
