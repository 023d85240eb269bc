"""containerd with its stock runc shim, driven by ctr."""

import subprocess

from tests.rigs.inside import (IMAGE, PATIENCE, RUNTIME_PATH, WAITER, EngineTest, attempt, await_daemon,
                               containerd_import, output, start_daemon)

# Not the usual socket, which dockerd would take for its own containerd.
SOCKET = "/run/ctr/containerd.sock"
CTR = ["ctr", "--address", SOCKET]
RUN = [*CTR, "run", "--rm", "--runc-binary", RUNTIME_PATH]


def setUpModule():
    start_daemon("containerd", "--address", SOCKET)
    await_daemon("containerd", *CTR, "version")
    containerd_import(CTR, IMAGE)


class Ctr(EngineTest):
    def test_run_passes_output_and_exit_status_and_has_loopback(self):
        done = attempt(*RUN, IMAGE, self.name, "sh", "-ec",
                       "cat /proc/version; httpd -h /www; wget -qO- http://127.0.0.1/ >&2; exit 3")
        self.assertEqual((done.returncode, done.stderr), (3, "served\n"))
        self.assert_on_the_runtime(done.stdout)

    def test_a_checkpoint_is_restored_with_its_memory(self):
        count = "mkfifo /dev/in /dev/out; while read x </dev/in; do echo $((n += 1)) >/dev/out; done"
        ask = "until [ -p /dev/out ]; do sleep 0.1; done; echo >/dev/in; cat /dev/out"
        saved, restored = f"localhost/{self.name}:saved", f"{self.name}-restored"
        for name in (self.name, restored):
            self.addCleanup(attempt, *CTR, "container", "delete", name)
            self.addCleanup(attempt, *CTR, "task", "delete", "--force", name)
        output(*CTR, "run", "--detach", "--runc-binary", RUNTIME_PATH, IMAGE, self.name, "sh", "-c", count)
        self.assertEqual(output(*CTR, "task", "exec", "--exec-id=one", self.name, "sh", "-c", ask), "1\n")
        output(*CTR, "container", "checkpoint", "--task", "--rw", self.name, saved)
        output(*CTR, "task", "delete", "--force", self.name)
        output(*CTR, "container", "restore", "--rw", "--live", restored, saved)
        self.assertEqual(output(*CTR, "task", "exec", "--exec-id=two", restored, "sh", "-c", ask), "2\n")

    def test_exec_and_stop(self):
        with subprocess.Popen(["timeout", "--signal=KILL", str(PATIENCE), *RUN, IMAGE, self.name, "sh", "-c", WAITER],
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as container:
            self.assertEqual(container.stdout.readline(), "ready\n")
            done = attempt(*CTR, "task", "exec", "--exec-id=one", self.name, "sh", "-c", "cat /proc/version; exit 5")
            output(*CTR, "task", "kill", self.name)
            self.assertEqual((container.stdout.read(), container.wait()), ("stopping\n", 7))
        self.assertEqual((done.returncode, done.stderr), (5, ""))
        self.assert_on_the_runtime(done.stdout)
        self.assertEqual(output(*CTR, "task", "list", "--quiet"), "")
