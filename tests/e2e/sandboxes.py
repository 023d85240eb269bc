"""What the tests of named sandboxes share."""

import json
import os
import signal

from support import KordonTest, process_state, wait_until


class SandboxTest(KordonTest):
    """Its sandboxes are in the test's own home, and are deleted when it ends."""

    def setUp(self):
        super().setUp()
        self.runtime = self.scratch / "run"
        self.runtime.mkdir()
        self.env["XDG_RUNTIME_DIR"] = str(self.runtime)
        self.sandboxes = self.home / ".local/state/kordon/sandboxes"
        self.addCleanup(self.delete_all)

    def delete_all(self):
        for folder in self.sandboxes.glob("*"):
            self.kordon("delete", "--force", folder.name)

    def succeed(self, *arguments, **options):
        done = self.kordon(*arguments, **options)
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)
        return done.stdout

    def detach(self, *arguments, name="box"):
        self.assertEqual(self.do("-d", "--name", name, *arguments), "")

    def inside(self, script, *flags, name="box", **options):
        return self.succeed("exec", *flags, name, "sh", "-ec", script, **options)

    def state(self, name="box"):
        return json.loads(self.succeed("state", name))

    def names(self):
        """Root also sees the containers of the host's /run/kordon."""
        everything = json.loads(self.succeed("list", "--format", "json")) or []
        return [one["id"] for one in everything if one["bundle"].startswith(str(self.scratch))]

    def wait(self, name="box"):
        """The exit code and the reason."""
        code = json.loads(self.succeed("wait", name))["exitStatus"]
        state = self.state(name)
        self.assertEqual((state["status"], state["exit_code"]), ("stopped", code))
        return code, state["reason"]

    def stop(self, name="box"):
        self.succeed("kill", name, "KILL")
        self.wait(name)

    def crash(self, name="box"):
        pid = self.state(name)["pid"]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not process_state(pid), "the keeper is gone")
