"""The OCI commands on a host that has only cgroup v2."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.rigs.inside import MEMORY_HOG, RUNTIME, EngineTest, attempt, output, root_archive, wait_until, write_json

MIB = 1 << 20
CGROUPS = Path("/sys/fs/cgroup")


class Cgroup2(EngineTest):
    def setUp(self):
        super().setUp()
        self.cgroup = CGROUPS / "parent" / self.name
        shutil.unpack_archive(root_archive(), self.scratch / "rootfs")
        output(RUNTIME, "spec", cwd=self.scratch)
        config = json.loads((self.scratch / "config.json").read_text())
        config["process"].update(terminal=False, args=["sleep", "10000"])
        config["linux"].update(cgroupsPath=f"/parent/{self.name}", resources={
            "memory": {"limit": 64 * MIB}, "pids": {"limit": 8}, "cpu": {"quota": 90000, "period": 100000}})
        write_json(self.scratch / "config.json", config)
        self.addCleanup(attempt, RUNTIME, "delete", "--force", self.name)
        # The container keeps these streams, so they cannot be pipes that we read to the end.
        subprocess.check_call([RUNTIME, "run", "--detach", self.name], cwd=self.scratch, stdin=subprocess.DEVNULL)

    def setting(self, name):
        return (self.cgroup / name).read_text().strip()

    def state(self):
        return json.loads(output(RUNTIME, "state", self.name))

    def hog_status(self):
        return attempt(RUNTIME, "exec", self.name, *MEMORY_HOG).returncode

    def test_it_runs_in_its_cgroup_which_delete_removes(self):
        self.assertIn(str(self.state()["pid"]), self.setting("cgroup.procs").split())
        self.assertEqual(self.setting("cpu.max"), "90000 100000")
        self.assertTrue(self.setting("memory.max").isdigit())
        self.assertTrue(self.setting("pids.max").isdigit())
        output(RUNTIME, "delete", "--force", self.name)
        self.assertFalse(self.cgroup.exists())

    def test_the_process_that_passes_the_memory_limit_dies_until_update_raises_it(self):
        self.assertEqual(self.hog_status(), 137)
        resources = {"memory": {"limit": 512 * MIB}, "cpu": {"quota": 95000, "period": 100000}}
        output(RUNTIME, "update", "--resources=-", self.name, input=json.dumps(resources))
        self.assertEqual((self.hog_status(), self.setting("cpu.max")), (0, "95000 100000"))
        self.assertGreaterEqual(int(self.setting("memory.max")), 512 * MIB)

    def test_forks_fail_at_the_pids_limit(self):
        done = attempt(RUNTIME, "exec", self.name, "sh", "-c",
                       "for i in 1 2 3 4 5 6 7 8 9; do sleep 1000 >/dev/null 2>&1 & echo $i; done >&2")
        self.assertRegex(done.stderr, r"6\n.*can't fork")

    def test_a_paused_container_resumes(self):
        output(RUNTIME, "pause", self.name)
        self.assertEqual(self.state()["status"], "paused")
        output(RUNTIME, "resume", self.name)
        self.assert_on_the_runtime(output(RUNTIME, "exec", self.name, "cat", "/proc/version"))
        output(RUNTIME, "kill", self.name, "KILL")
        wait_until(lambda: self.state()["status"] == "stopped", "it has stopped")
