"""The limits on time, CPUs and output, and the report of how a run went."""

import json
import os
import resource
import signal
import subprocess
import unittest
from pathlib import Path

from support import BUILD, PATIENCE, KordonTest, descendants, process_state, wait_until, write

SPIN = "while :; do :; done"
CPUS = os.sched_getaffinity(0)


class ReportTest(KordonTest):
    def setUp(self):
        super().setUp()
        self.report_file = self.scratch / "report.json"

    def report(self):
        return json.loads(self.report_file.read_bytes().decode())

    def assert_ended(self, status, expected, reason):
        report = self.report()
        self.assertEqual((status, report["exit_code"], report["reason"]), (expected, expected, reason), report)
        return report

    def reported(self, *arguments, **options):
        return self.kordon("do", "--report", self.report_file, *arguments, **options)

    def start_ready(self, *flags, then="read line", **options):
        run = self.start("do", "--report", self.report_file, *flags, "sh", "-c", f"echo ready; {then}", **options)
        self.assertEqual(run.stdout.readline(), "ready\n")
        return run


class Report(ReportTest):
    def test_it_tells_of_a_plain_run(self):
        hidden = [str(write(self.project / name)) for name in (".env", "id_rsa")]
        script = (r"""touch new "$(printf 'odd\377\n"')"; cat .env id_rsa .env; python3 -c 'import ctypes; """
                  r"""kept = b"x" * 2**25; ctypes.CDLL(None).syscall(163, 0)'; exit 7""")
        report = self.assert_ended(self.reported("sh", "-c", script).returncode, 7, "exited")
        self.assertEqual(sorted(report["changed"]), ["new", r'odd\xff\x0a"'])
        self.assertEqual([(item["kind"], item["target"]) for item in report["denied"]], [("file", x) for x in hidden])
        self.assertIn("acct", report["unsupported"])
        self.assertGreater(report["peak_memory"], 2**25)
        self.assertGreater(min(report["wall_ms"], report["cpu_ms"]), 0)
        self.assertEqual(sorted(os.listdir(self.scratch)), ["home", "report.json"])

    def test_it_is_written_however_the_run_ends(self):
        for arguments, status, reason in (
                (["sh", "-c", "kill -9 $$"], 137, "signal"), (["sh", "-c", "exit 137"], 137, "exited"),
                (["no-such-command"], 127, "error"), (["--memory", "1x", "true"], 125, "error"),
                (["-v", "missing:/m", "true"], 125, "error"), (["--policy", "missing", "true"], 125, "error")):
            with self.subTest(arguments):
                self.assert_ended(self.reported(*arguments).returncode, status, reason)

    def test_it_is_written_after_a_signal_or_the_loss_of_the_sentry(self):
        run = self.start_ready()
        run.terminate()
        self.assert_ended(run.wait(PATIENCE), 143, "signal")
        run = self.start_ready()
        self.assertFalse(self.report_file.exists())
        os.kill(descendants(run.pid)[0], signal.SIGKILL)
        self.assert_ended(run.wait(PATIENCE), 125, "error")

    def test_it_is_written_after_a_signal_that_comes_before_the_start(self):
        os.mkfifo(self.scratch / "fifo")
        run = self.start("do", "--report", self.report_file, "--env-file", self.scratch / "fifo", "true")
        with (self.scratch / "fifo").open("w"):
            run.terminate()
            self.assertEqual(run.wait(PATIENCE), -signal.SIGTERM)
        self.assert_ended(143, 143, "signal")

    def test_a_path_that_cannot_be_written_is_an_error_before_the_command_runs(self):
        for path in ("missing/report", ".", "/proc/report"):
            self.assert_fails(self.kordon("do", "--report", path, "echo", "ran"), 125, "--report")

    def test_it_can_go_to_a_stream(self):
        self.assertEqual(json.loads(self.do("--report", "/dev/stdout", "true"))["reason"], "exited")

    def test_the_guest_cannot_redirect_it(self):
        victim = write(self.scratch / "victim/report.json", "untouched")
        self.report_file = write(self.project / "out/report.json")
        self.assert_ended(self.reported("-v", ".:/v", "ln", "-s", victim, "/v/out/report.json").returncode, 0, "exited")
        self.assertFalse(self.report_file.is_symlink())
        done = self.reported("-v", ".:/v", "sh", "-c", f"mv /v/out /v/moved; ln -s {victim.parent} /v/out")
        self.assert_fails(done, 125, "--report", "moved")
        self.assertEqual(victim.read_text(), "untouched")

    def test_the_reason_is_memory_only_if_that_kill_ended_the_command(self):
        hog = "dd if=/dev/urandom of=/dev/null bs=50M count=1 iflag=fullblock"
        for script, status, reason in ((f"exec {hog}", 137, "memory"), (f"{hog}; exit $?", 137, "memory"),
                                       (f"{hog}; true", 0, "exited"), (f"{hog}; kill -9 $$", 137, "signal")):
            with self.subTest(script):
                done = self.reported("--memory", "16m", "sh", "-c", script)
                self.assertEqual(self.assert_ended(done.returncode, status, reason)["memory_kills"], 1)
                self.assertIn("--memory", done.stderr)


class Timeout(ReportTest):
    def test_the_changes_so_far_are_collected(self):
        patch = self.scratch / "patch"
        run = self.start_ready("--timeout", "1.5", "--diff", patch, then="echo half >done; sleep 600")
        report = self.assert_ended(run.wait(PATIENCE), 124, "timeout")
        self.assertEqual(report["changed"], ["done"])
        self.assertIn("+half", patch.read_text())
        self.assertGreaterEqual(report["wall_ms"], 1500)
        self.assertGreater(report["peak_memory"], 0)

    def test_it_holds_while_the_sentry_is_stopped(self):
        run = self.start_ready("--timeout", "1.5", then=SPIN)
        pids = descendants(run.pid)
        os.kill(pids[0], signal.SIGSTOP)
        self.assert_ended(run.wait(PATIENCE), 124, "timeout")
        wait_until(lambda: not any(map(process_state, pids)), "the sandbox is gone")

    def test_it_holds_while_nobody_reads_the_log_or_the_output(self):
        runs = [self.start("do", "--timeout", "0.5", *arguments) for arguments in (
            ["--strace", "sh", "-c", "while :; do echo; done >/dev/null"], ["--max-output", "1g", "yes"])]
        self.assertEqual([run.wait(PATIENCE) for run in runs], [124, 124])


class CpuTime(ReportTest):
    def assert_killed(self, *command):
        done = self.reported("--cpu-time", "0.3", "-v", f"{BUILD}/rogue-guest:/rogue-guest:ro", *command)
        self.assert_fails(done, 137, "--cpu-time")
        self.assertIn(self.assert_ended(done.returncode, 137, "cpu-time")["cpu_ms"], range(300, 3000))

    def test_a_loop_is_killed(self):
        self.assert_killed("sh", "-c", SPIN)

    def test_processes_that_have_ended_count(self):
        # A process with so many threads leaves no stub behind.
        self.assert_killed("sh", "-c", "while :; do python3 -c 'import threading, time\n"
                           "for _ in range(6): threading.Thread(target=time.sleep, args=[0.01]).start()'; done")

    def test_the_sentrys_work_counts(self):
        self.assert_killed("dd", "if=/dev/urandom", "of=/dev/null", "bs=16M")

    def test_a_thread_that_fakes_its_exit_counts(self):
        self.assert_killed("/rogue-guest", "--helper", "count_after_exit")

    def test_sleep_does_not_count(self):
        self.do("--cpu-time", "0.3", "sleep", "0.5")

    def test_the_callers_time_command_sees_the_guests(self):
        def seen():
            before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            self.do("python3", "-c", "import time\nwhile time.process_time() < 0.5: sum(range(100000))")
            return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before > 0.25

        # Kordon waits only briefly for the sentry's exit, which a loaded machine can miss.
        wait_until(seen, "the guest's CPU time is passed on")


class StandardOutput(ReportTest):
    def test_a_dash_stands_for_it(self):
        self.assertEqual(json.loads(self.do("--report", "-", "true"))["reason"], "exited")
        self.assertIn("diff --git a/new b/new", self.do("--diff", "-", "touch", "new"))
        self.assertFalse((self.project / "-").exists())


@unittest.skipIf(len(CPUS) < 2, "needs two CPUs")
class Cpus(ReportTest):
    def allowed(self, run):
        tasks = [int(task.name) for pid in descendants(run.pid) for task in Path(f"/proc/{pid}/task").iterdir()]
        return set().union(*map(os.sched_getaffinity, tasks))

    def test_every_host_task_keeps_to_them_whatever_the_guest_asks(self):
        run = self.start_ready("--cpus", "1", then="taskset -p ffff $$ >/dev/null; find /usr/include >/dev/null; "
                               "nproc; read line")
        self.assertEqual(run.stdout.readline(), "1\n")
        self.assertEqual(len(self.allowed(run)), 1)
        self.assertEqual(os.sched_getaffinity(run.pid), CPUS)

    def test_sandboxes_spread_out(self):
        # Other sandboxes on the machine may have one CPU's first seats.
        runs = []
        wait_until(lambda: runs.append(self.start_ready("--cpus", "1"))
                   or len(set().union(*map(self.allowed, runs))) > 1, "two sandboxes have different CPUs")
        self.assertLess(len(runs), 6)

    def test_a_fraction_is_rounded_up(self):
        for given, count in (("0.5", 1), (".5", 1), ("1.0", 1), ("1.5", 2)):
            self.assertEqual(self.do("--cpus", given, "nproc"), f"{count}\n")
        for given in ("0", "0.0", ".", "-1.5", "1.5x", "1.2.3", "1024.5"):
            self.assert_fails(self.kordon("do", f"--cpus={given}", "true"), 125, "--cpus")

    def test_more_than_the_host_has_is_all_that_it_has(self):
        self.assertEqual(self.do("--cpus", "1024", "nproc"), f"{len(CPUS)}\n")


class Output(ReportTest):
    def test_both_streams_count_and_are_cut_at_the_limit(self):
        done = self.reported("--max-output", "100k", "sh", "-c", "yes & yes >&2")
        output, _, message = (done.stdout + done.stderr).partition("kordon: ")
        self.assertEqual(len(output), 100 * 1024)
        self.assertIn("--max-output", message)
        self.assert_ended(done.returncode, 137, "output")

    def test_a_command_that_ends_before_it_is_caught_still_fails(self):
        self.assertEqual(self.do("--max-output", "4", "echo", "abc"), "abc\n")
        done = self.reported("--max-output", "4", "echo", "abcd")
        self.assertEqual(done.stdout, "abcd")
        self.assert_ended(done.returncode, 137, "output")

    def test_joined_streams_keep_their_order(self):
        script = "for i in $(seq 200); do echo $i; echo $i >&2; done"
        output = subprocess.check_output(self.command("do", "--max-output", "1m", "sh", "-c", script),
                                         stderr=subprocess.STDOUT, timeout=PATIENCE, **self.options({}))
        self.assertEqual(output.split(), [str(i // 2) for i in range(2, 402)])

    def test_the_end_of_a_pipe_is_passed_on_both_ways(self):
        run = self.start_ready("--max-output", "1g", then="exec >&-; read line")
        self.assertEqual((run.stdout.read(), run.poll()), ("", None))
        run = self.start_ready("--max-output", "1g", then="exec yes")
        run.stdout.close()
        self.assertEqual(run.wait(PATIENCE), 128 + signal.SIGPIPE)

    def test_a_terminal_counts_too(self):
        master, slave = os.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, slave)
        run = self.start("do", "--report", self.report_file, "--max-output", "300", "yes", stdout=slave)
        self.assert_ended(run.wait(PATIENCE), 137, "output")
        os.write(slave, b"end")
        shown = b""
        while not shown.endswith(b"end"):
            shown += os.read(master, 4096)
        self.assertEqual(shown.count(b"y"), 100)
