"""Commands, flags, bad input and exit statuses."""

import json
import os
import signal
import subprocess
import unittest

import support
from support import write


class Commands(support.KordonTest):
    def test_help_lists_commands_and_flags(self):
        self.assertRegex(self.kordon("--help").stdout, r"(?s)\bdo\b.*\bdoctor\b.*\bsyscalls\b.*--strace")
        for flag in ("--rootfs", "-v", "-w", "-e", "--env-file", "-u", "--hide", "--show", "--timeout", "--pids"):
            self.assertIn(f" {flag}", self.do("--help"))

    def test_version(self):
        self.assertRegex(self.kordon("--version").stdout, r"\Akordon version \d+\.\d+")

    def test_doctor_runs_a_sandbox_and_sees_a_missing_wall(self):
        done = self.kordon("doctor")
        self.assertEqual(done.returncode, 0)
        self.assertRegex(done.stdout, r"kordon do true +yes")
        self.take_away("namespaces")
        self.assertRegex(self.kordon("doctor").stdout, r"user namespaces +no: ")

    def test_flags_take_every_spelling_and_end_at_the_command(self):
        output = self.kordon("--platform=systrap", "-network", "none", "do", "--platform", "trap", "-e", "A=1",
                             "--env=B=2", "-env", "C=3", "--debug=false", "--", "sh", "-c", 'echo $A$B$C "$@"', "sh",
                             "-e", "--help")
        self.assertEqual((output.stdout, output.stderr), ("123 -e --help\n", ""))

    def test_a_missing_sentry_is_named(self):
        self.program = self.install("kordon") / "kordon"
        self.assert_fails(self.kordon("do", "true"), 125, "kordon-sentry")

    def test_bad_input_gets_one_line_that_names_it(self):
        file = write(self.project / "file", "A B=1\n")
        os.mkfifo(self.project / "fifo")
        for arguments, word in (
                ((), "no command"), (("frob",), "frob"), (("do",), "no command"),
                (("--frob", "do"), "--frob"), (("doctor", "x"), "no arguments"), (("do", "-w"), "needs a value"),
                (("fr\x1b[6n\nob",), r"fr\x1b[6n\x0aob")):
            with self.subTest(arguments):
                self.assert_fails(self.kordon(*arguments), 125, word)
        for flags, word in (
                ("--platform x", "auto"), ("--network x", "sandbox or host"),
                ("--log-format xml", "json"), ("--log /missing/log", "/missing/log"), ("--strace=frob", "frob"),
                ("--debug=maybe", "maybe"), ("--cpus 0", "above 0"),
                ("--timeout soon", "soon"), ("--timeout -1", "-1"), ("--memory 1x", "1x"), ("--memory 1k", "8m"),
                ("--memory 99999999999t", "size"), ("--disk 0", "size"), ("--pids 0", "--pids"), ("--pids 1.5", "1.5"),
                ("--rootfs missing", "missing"), ("--rootfs file", "Not a directory"), ("-v .", "SRC:DST"),
                ("-v .:here", "absolute"), ("-v missing:/m", "missing"), ("-v .:/m:fast", "fast"),
                ("-v .:/", "--rootfs"), ("-v fifo:/m", "regular file"), ("-v .:/m -v .:/m/", "another volume"),
                ("-v file:/etc/ssl", "Is a directory"), ("-v .:/etc/passwd", "Not a directory"),
                ("-u nobody-at-all", "nobody-at-all"), ("-u 0:no-such", "no-such"),
                ("-u 4294967295", "4294967295"), ("-e =1", "no name"), ("--env-file missing", "missing"),
                (f"--env-file {file}", "line 1"), ("--env-file .", "directory"), ("-w /etc/passwd", "-w"),
                ("--hide=", "need a path"), ("--hide /", "--rootfs"), ("--show /missing", "/missing"),
                ("--show /proc/1", "-v")):
            with self.subTest(flags):
                done = self.kordon("do", *flags.split(), "true")
                self.assert_fails(done, 125, word)

    def test_a_folder_is_refused_as_a_stream(self):
        folder = os.open(self.scratch, os.O_RDONLY)
        self.addCleanup(os.close, folder)
        self.assert_fails(self.kordon("do", "true", stdin=folder), 125, "folder")


class Statuses(support.KordonTest):
    def test_the_commands_own_status_and_signal_come_through(self):
        for script, status in (("exit 0", 0), ("exit 7", 7), ("exit 255", 255), ("kill -9 $$", 137), ("kill $$", 143)):
            done = self.kordon("do", "sh", "-c", script)
            self.assertEqual((done.returncode, done.stderr), (status, ""))

    def test_a_missing_command_gives_127(self):
        self.assert_fails(self.kordon("do", "no-such-command"), 127, "no-such-command")
        self.assert_fails(self.kordon("do", "./no-such-file"), 127, "./no-such-file")

    def test_what_cannot_run_gives_126(self):
        write(self.project / "plain", "echo\n")
        self.assert_fails(self.kordon("do", "./plain"), 126, "./plain", "Permission denied")
        self.assert_fails(self.kordon("do", "/usr"), 126, "/usr")

    def test_a_timeout_gives_124_even_if_signals_are_ignored(self):
        self.assert_fails(self.kordon("do", "--timeout", "0.2s", "sh", "-c", "trap '' TERM; sleep 600"), 124, "0.2s")
        self.assertEqual(self.do("--timeout", "1.5m", "echo", "in time"), "in time\n")


class Streams(support.KordonTest):
    def test_each_stream_goes_its_own_way(self):
        done = self.kordon("do", "sh", "-c", "cat; echo err >&2", input="in\n\0\x1b[6n")
        self.assertEqual((done.stdout, done.stderr), ("in\n\0\x1b[6n", "err\n"))

    def test_a_closed_stream_stays_closed(self):
        self.launcher = ["sh", "-c", 'exec "$@" <&-', "sh"]
        self.assertEqual(self.shell("[ -e /proc/$$/fd/0 ] || echo closed"), "closed\n")

    def test_the_reader_sees_the_end_when_the_guest_closes_its_output(self):
        process = self.start("do", "sh", "-c", "echo early; exec >&-; read line")
        self.assertEqual(process.stdout.read(), "early\n")
        self.assertIsNone(process.poll())

    def test_a_writer_gets_sigpipe_when_the_reader_goes(self):
        process = self.start("do", "yes")
        process.stdout.close()
        self.assertEqual(process.wait(support.PATIENCE), 128 + signal.SIGPIPE)

    def test_a_long_command_line_arrives(self):
        self.assertEqual(self.do("sh", "-c", "echo $#", "sh", *["word"] * 50000), "50000\n")


class Log(support.KordonTest):
    def test_the_log_goes_to_its_file_as_json(self):
        log = self.scratch / "log"
        self.do("--log", log, "--log-format", "json", "--debug", "--strace=execve,exit_group", "sh", "-c", "exec true")
        records = [json.loads(line) for line in log.read_text().splitlines()]
        self.assertEqual({key for record in records for key in record}, {"level", "msg", "time"})
        for word in ("mount /usr:/usr:cow", 'execve("', "exit_group(0)"):
            self.assertTrue(any(word in record["msg"] for record in records), word)


class Filter(support.KordonTest):
    def test_the_sentry_survives_what_its_libc_does_to_sort_a_long_list(self):
        self.do("-u", "root", "python3", "-c", "import os; os.setgroups(range(5000, 0, -1))")


class Limits(support.KordonTest):
    def test_memory(self):
        hog = ("sh", "-c", "dd if=/dev/urandom of=/dev/null bs=100M count=1 iflag=fullblock status=none")
        self.assertIn(self.kordon("do", "--memory", "64m", *hog).returncode, (1, 128 + signal.SIGKILL))
        self.do("--memory", "1GiB", *hog)

    def test_pids(self):
        script = "for i in 1 2 3 4 5 6; do sleep 600 & done"
        self.assertIn("fork", self.kordon("do", "--pids", "4", "sh", "-c", script).stderr)
        self.shell(script, "--pids", "10")

    def test_disk(self):
        done = self.kordon("do", "--disk", "1m", "sh", "-c", "head -c 600k /dev/zero | tee /tmp/a >b")
        self.assertIn("No space left", done.stderr)

    def test_there_is_a_memory_limit_by_default(self):
        total = int(self.shell("head -1 /proc/meminfo").split()[1]) * 1024
        self.assertLess(total, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE"))


class Lifetime(support.KordonTest):
    def running(self, *flags, script="sleep 600 & echo ready; wait"):
        process = self.start("do", *flags, "sh", "-c", script)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process, support.descendants(process.pid)

    def assert_gone(self, pids):
        self.assertGreater(len(pids), 1)
        support.wait_until(lambda: not any(map(support.process_state, pids)), "the sandbox's processes are gone")

    def test_killing_kordon_leaves_no_process_or_file(self):
        self.env["TMPDIR"] = self.env["XDG_RUNTIME_DIR"] = str(self.project)
        for lacks in ((), ("namespaces",)):
            self.take_away(*lacks)
            files = set(self.scratch.rglob("*"))
            process, pids = self.running("-v", ".:/rw", script="echo >file; (while :; do :; done) & echo ready; wait")
            process.kill()
            self.assert_gone(pids)
            self.assertEqual(set(self.scratch.rglob("*")), files)

    def test_nothing_outlives_the_command(self):
        for lacks in ((), ("namespaces",)):
            self.take_away(*lacks)
            process, pids = self.running(script="setsid sleep 600 & echo ready; read line")
            self.assertEqual(process.communicate("\n", support.PATIENCE), ("", ""))
            self.assert_gone(pids)

    def test_the_death_of_the_sentry_is_kordons_failure(self):
        process, pids = self.running()
        os.kill(pids[0], signal.SIGKILL)
        self.assertEqual(process.wait(support.PATIENCE), 125)
        self.assertIn("the sentry was killed", process.stderr.read())
        self.assert_gone(pids)

    def test_signals_reach_the_command(self):
        for name in ("HUP", "TERM", "USR1"):
            process, _ = self.running(script=f"trap 'exit 9' {name}; sleep 600 & echo ready; wait")
            process.send_signal(getattr(signal, "SIG" + name))
            self.assertEqual(process.wait(support.PATIENCE), 9)

    def test_a_hangup_is_ignored_under_nohup(self):
        self.launcher = ["nohup"]
        process, _ = self.running(script="echo ready; cat")
        process.send_signal(signal.SIGHUP)
        self.assertEqual(process.communicate("still here", support.PATIENCE), ("still here", ""))

    def test_the_guest_does_not_inherit_an_ignored_sigpipe(self):
        self.assertEqual(self.shell("trap 'echo caught' PIPE; kill -s PIPE $$", restore_signals=False,
                                    stdin=subprocess.DEVNULL), "caught\n")


if __name__ == "__main__":
    unittest.main()
