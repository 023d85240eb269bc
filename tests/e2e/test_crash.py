"""What a crash of the sentry looks like from outside."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

from bundles import BundleTest
from sandboxes import SandboxTest
from support import PATIENCE, descendants, process_state, wait_until


def crash_sentry_of(keeper: int) -> list[int]:
    """Returns the sandbox's processes."""
    processes = descendants(keeper)
    assert Path(f"/proc/{processes[0]}/cmdline").read_bytes().startswith(b"kordon-sentry")
    os.kill(processes[0], signal.SIGSEGV)
    return processes


class Crash(SandboxTest):
    def crash_a_run(self) -> str:
        """Returns what the printed command prints in another folder."""
        report = self.scratch / "report"
        run = self.start("do", "--report", report, "sh", "-c", "echo ready; while :; do :; done")
        self.assertEqual(run.stdout.readline(), "ready\n")
        processes = crash_sentry_of(run.pid)
        errors = run.communicate(timeout=PATIENCE)[1]
        self.assertEqual(run.returncode, 125, errors)
        self.assertIn("the sentry crashed with SIGSEGV", errors)
        ending = json.loads(report.read_text())
        self.assertEqual((ending["reason"], ending["exit_code"]), ("error", 125))
        wait_until(lambda: not any(map(process_state, processes)), "the sandbox's processes are gone")
        command = re.search(r"run: (addr2line .*)", errors)[1]
        return subprocess.check_output(["bash", "-c", command], cwd="/", text=True)

    def test_it_ends_the_sandbox_and_prints_a_backtrace(self) -> None:
        self.assertRegex(self.crash_a_run(), r"(?m)^main at .*sentry/boot/main\.c:\d+")

    def test_the_command_works_for_a_path_that_needs_quoting(self) -> None:
        self.program = self.install("kordon", "kordon-sentry").rename(self.scratch / "Zoë's $bin") / "kordon"
        self.assertRegex(self.crash_a_run(), r"(?m)^main at ")

    def test_a_detached_sandbox_keeps_the_backtrace_in_its_output(self) -> None:
        self.detach()
        crash_sentry_of(self.state()["pid"])
        self.assertEqual(self.wait(), (125, "error"))
        self.assertIn("addr2line", self.succeed("logs", "box"))


class Container(BundleTest):
    def test_it_exits_with_kordons_own_status(self) -> None:
        monitor = self.launch()
        crash_sentry_of(monitor)
        self.assertEqual(self.exit_code(monitor), 125)
        self.assertIn("addr2line", self.output.read_text())
