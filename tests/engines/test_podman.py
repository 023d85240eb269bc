"""Podman, which drives the runtime through conmon."""

from pathlib import Path

from tests.rigs.inside import IMAGE, RUNTIME_PATH, WAITER, EngineTest, attempt, output, podman_import, wait_until

PODMAN = ["podman", f"--runtime={RUNTIME_PATH}"]
RUN = [*PODMAN, "run", "--pull=never"]
# Podman's own limits are above what root may set without CAP_SYS_RESOURCE.
SETTINGS = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
"""


def setUpModule():
    Path("/etc/containers/containers.conf").write_text(SETTINGS)
    podman_import(IMAGE)


class Podman(EngineTest):
    def test_run_passes_streams_and_exit_status(self):
        done = attempt(*RUN, "--rm", "-i", "--dns=192.0.2.1", IMAGE, "sh", "-c",
                       "cat /proc/version; cat >&2; exit 3", input="text\n")
        self.assertEqual((done.returncode, done.stderr), (3, "text\n"))
        self.assert_on_the_runtime(done.stdout)

    def test_commands_that_cannot_start_give_126_and_127(self):
        for command, status in (("/etc/passwd", 126), ("no-such-command", 127)):
            self.assertEqual(attempt(*RUN, "--rm", "--network=none", IMAGE, command).returncode, status)

    def test_run_has_a_terminal(self):
        self.check_interactive_shell(*RUN, "--rm", "--network=none", "-it", IMAGE, "sh")

    def test_exec_and_stop(self):
        self.addCleanup(attempt, *PODMAN, "rm", "--force", "--time=0", self.name)
        output(*RUN, "--detach", "--network=none", f"--name={self.name}", IMAGE, "sh", "-c", WAITER)
        wait_until(lambda: "ready" in output(*PODMAN, "logs", self.name), "the container is ready")
        done = attempt(*PODMAN, "exec", self.name, "sh", "-c", "cat /proc/version; exit 5")
        self.assertEqual((done.returncode, done.stderr), (5, ""))
        self.assert_on_the_runtime(done.stdout)
        self.check_interactive_shell(*PODMAN, "exec", "-it", self.name, "sh")
        output(*PODMAN, "stop", self.name)
        self.assertEqual(output(*PODMAN, "wait", self.name), "7\n")
