"""A real dockerd, whose default runtime is the one under test."""

import functools
import json
import subprocess

from tests.rigs.inside import (IMAGE, LOGS, RUNTIME, WAITER, EngineTest, attempt, await_daemon, output, root_archive,
                               wait_until, write_json)


@functools.cache
def start_dockerd():
    """It serves several modules, and ends with the rig."""
    settings = write_json("/etc/docker/daemon.json", {"storage-driver": "overlay2", "default-runtime": RUNTIME,
                                                      "exec-opts": ["native.cgroupdriver=cgroupfs"]})
    if RUNTIME == "kordon":
        output("kordon", "install", "--config-file", settings)
    with open(LOGS / "dockerd.log", "wb") as log:
        daemon = subprocess.Popen(["dockerd"], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    await_daemon("dockerd", "docker", "version")
    docker("import", "--change=ENV PATH=/bin", root_archive(), IMAGE)
    return daemon


def docker(*arguments, **options):
    return output("docker", *arguments, **options)


class DockerTest(EngineTest):
    """Most tests have one container, called self.name."""

    def setUp(self):
        super().setUp()
        start_dockerd()

    def run_command(self, *flags):
        self.addCleanup(attempt, "docker", "rm", "--force", self.name)
        return ["docker", "run", "--pull=never", f"--runtime={RUNTIME}", f"--name={self.name}", *flags]

    def shell(self, script, *flags, image=IMAGE, **options):
        """The output of a script in a container of its own."""
        return docker("run", "--rm", "--pull=never", f"--runtime={RUNTIME}", *flags, image, "sh", "-ec", script,
                      **options)

    def start(self, *flags, script=WAITER):
        output(*self.run_command("--detach", *flags), IMAGE, "sh", "-c", script)
        wait_until(lambda: "ready" in docker("logs", self.name), "the container is ready")

    def execute(self, script, *flags):
        return docker("exec", *flags, self.name, "sh", "-ec", script)

    def state(self):
        return json.loads(docker("inspect", self.name))[0]["State"]
