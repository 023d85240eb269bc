"""Whichever of Kordon's processes is killed, and whenever: nothing is left running, the ending is told, and
what the guest had fsynced is whole. $KORDON_SEED and $KORDON_ROUNDS choose other moments, and more of them."""

import contextlib
import itertools
import json
import os
import random
import re
import select
import signal
import subprocess
import time
from pathlib import Path

from sandboxes import SandboxTest
from support import BUILD, PATIENCE, descendants, process_state, wait_until

SEED = os.environ.get("KORDON_SEED", "1")
ROUNDS = int(os.environ.get("KORDON_ROUNDS", 3))
KILLED, OWN_FAILURE = 137, 125
RECORD_REPEATS = 700
# Each record goes to a log and to a file of its own. Its number is printed once both are synced.
# After an error the writer waits, so that it is Kordon that ends the run.
WRITER = f"""
import itertools, os, signal, sys
sys.excepthook = lambda *_: signal.pause()
log = os.open("/shared/log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
for number in itertools.count():
    record = b"%07d\\n" % number * {RECORD_REPEATS}
    draft = os.open("/shared/draft", os.O_WRONLY | os.O_CREAT | os.O_EXCL)
    for file in (log, draft):
        os.write(file, record)
        os.fsync(file)
    os.close(draft)
    os.rename("/shared/draft", f"/shared/{{number}}")
    os.write(1, b"%d\\n" % number)
"""
COMMAND = ("python3", "-ISc", WRITER)
# A rule needs a warden. The guest never connects.
WARDEN = ("--allow", "mock.test", "--add-host", "mock.test:127.0.0.1", "--dns", "127.0.0.1:9")


def name_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()


class KillTest(SandboxTest):
    def moments(self):
        """Gives each round a shared folder, and a time to let pass."""
        chance = random.Random(f"{SEED} {self.id()}")
        for number in range(ROUNDS):
            self.shared = self.project.with_name(f"shared-{number}")
            self.shared.mkdir()
            self.report = self.project.with_name(f"report-{number}.json")
            self.flags = ["-v", f"{self.shared}:/shared", "--report", self.report, *WARDEN]
            yield chance.uniform(0, 0.05)

    def do_without_namespaces(self):
        self.take_away("namespaces")
        if f"  {'Landlock':24}yes" not in self.kordon("doctor").stdout:
            self.skipTest("this host has no Landlock")

    def kill(self, pid, signo=signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signo)

    def assert_all_end(self, family):
        wait_until(lambda: not any(map(process_state, family)), f"none of {family} runs")

    def assert_whole(self, output):
        records = [b"%07d\n" % int(number) * RECORD_REPEATS for number in output.split()]
        self.assertTrue(records)
        self.assertTrue((self.shared / "log").read_bytes().startswith(b"".join(records)))
        for number, record in enumerate(records):
            self.assertEqual((self.shared / str(number)).read_bytes(), record)

    def assert_told(self, status, reason):
        report = json.loads(self.report.read_text())
        self.assertEqual((report["exit_code"], report["reason"]), (status, reason))
        return report.get("detail", "")

    def kill_in_the_foreground(self, name, delay, signo=signal.SIGKILL):
        """Kills each process of that name, or Kordon's own. Returns the exit status and the errors."""
        run = self.start("do", *self.flags, *COMMAND)
        self.assertTrue(select.select([run.stdout], [], [], PATIENCE)[0])
        family = descendants(run.pid)
        victims = [pid for pid in family if name_of(pid) == name] if name else [run.pid]
        self.assertTrue(victims, list(map(name_of, family)))
        time.sleep(delay)
        for victim in victims:
            self.kill(victim, signo)
        output, errors = run.communicate(timeout=PATIENCE)
        self.assert_all_end(family)
        self.assert_whole(output)
        return run.returncode, errors

    def check_failure_of(self, name):
        for delay in self.moments():
            status, errors = self.kill_in_the_foreground(f"kordon-{name}", delay)
            self.assertEqual(status, OWN_FAILURE, errors)
            self.assertEqual(errors, f"kordon: {self.assert_told(status, 'error')}\n")
            self.assertIn(name, errors)

    def test_a_killed_cli_takes_all_with_it_and_leaves_no_report(self):
        for delay in self.moments():
            self.assertEqual(self.kill_in_the_foreground(None, delay)[0], -signal.SIGKILL)
            self.assertFalse(self.report.exists())

    def test_a_killed_sentry_is_an_error(self):
        self.check_failure_of("sentry")

    def test_a_crashed_sentry_prints_a_backtrace_and_is_an_error(self):
        status, errors = self.kill_in_the_foreground("kordon-sentry", next(self.moments()), signal.SIGSEGV)
        self.assertEqual(status, OWN_FAILURE, errors)
        self.assert_told(status, "error")
        self.assertIn("the sentry crashed with SIGSEGV", errors)
        command = re.search(r"addr2line .*", errors)[0].split()
        self.assertRegex(subprocess.check_output(command, cwd=BUILD, text=True), r"\b(main|start_thread)\b")

    def test_a_killed_warden_is_an_error(self):
        self.check_failure_of("warden")

    def test_a_killed_broker_is_an_error(self):
        self.do_without_namespaces()
        self.check_failure_of("broker")

    def test_without_namespaces_a_killed_sentry_or_cli_leaves_no_broker_and_no_stub(self):
        self.do_without_namespaces()
        victims = itertools.cycle([("kordon-sentry", OWN_FAILURE), (None, -signal.SIGKILL)])
        for delay, (name, status) in zip(self.moments(), victims):
            self.assertEqual(self.kill_in_the_foreground(name, delay)[0], status)

    def test_a_killed_stub_is_a_killed_process(self):
        for delay in self.moments():
            self.assertEqual(self.kill_in_the_foreground("kordon-stub", delay), (KILLED, ""))
            self.assert_told(KILLED, "signal")

    def test_a_killed_keeper_takes_all_with_it_and_its_sandbox_is_stopped(self):
        for delay in self.moments():
            self.detach(*self.flags, *COMMAND)
            wait_until(lambda: self.succeed("logs", "box"), "the guest has synced a record")
            keeper = self.state()["pid"]
            family = [keeper, *descendants(keeper)]
            time.sleep(delay)
            self.kill(keeper)
            self.assert_all_end(family)
            self.assertEqual((self.state()["status"], self.state()["reason"]), ("stopped", "error"))
            self.assert_whole(self.succeed("logs", "box"))
            self.succeed("delete", "box")

    def test_a_kill_during_the_start_leaves_nothing(self):
        """A process that was made too late to be listed would keep the pipes open."""
        chance = random.Random(SEED)
        for delay in self.moments():
            for wants_cli in (True, False):
                run = self.start("do", *self.flags, "sleep", "1000")
                time.sleep(delay / 5)
                wait_until(lambda: wants_cli or descendants(run.pid), "Kordon has a child")
                family = descendants(run.pid)
                self.kill(run.pid if wants_cli else chance.choice(family))
                run.terminate()
                run.communicate(timeout=PATIENCE)
                self.assert_all_end(family)
                self.assertIn(run.returncode, (-signal.SIGKILL, -signal.SIGTERM, KILLED, OWN_FAILURE, 143))
