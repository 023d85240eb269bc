"""What the tests of the OCI commands share: a bundle of the host's own programs, and an engine's part."""

import ctypes
import json
import os
import shutil
import subprocess
import unittest
from pathlib import Path

from support import IS_ROOT, PATIENCE, SYSTEM_PATH, KordonTest, wait_until, write

RUNC = shutil.which("runc", path="/usr/sbin:/usr/bin:/usr/local/sbin") if IS_ROOT else None
needs_root = unittest.skipUnless(IS_ROOT, "needs root")
needs_runc = unittest.skipUnless(RUNC, "needs runc and root")
PR_SET_CHILD_SUBREAPER = 36
CAPABILITIES = ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_KILL", "CAP_SETGID", "CAP_SETUID"]


def bind(source, destination, *options):
    return {"destination": destination, "type": "bind", "source": str(source), "options": ["rbind", *options]}


def tmpfs(destination, *options):
    return {"destination": destination, "type": "tmpfs", "source": "tmpfs", "options": list(options)}


def make_rootfs(root):
    """Returns the mounts that fill it."""
    write(root / "etc/passwd", "root:x:0:0::/root:/bin/sh\nguest:x:1000:1000::/home/guest:/bin/sh\n")
    mounts = [{"destination": "/proc", "type": "proc", "source": "proc"}, tmpfs("/dev", "mode=755"), tmpfs("/tmp"),
              {"destination": "/dev/pts", "type": "devpts", "source": "devpts", "options": ["ptmxmode=0666"]}]
    for folder in map(Path, ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives")):
        if folder.is_symlink():
            (root / folder.name).symlink_to(os.readlink(folder))
        elif folder.is_dir():
            mounts.append(bind(folder, str(folder), "ro"))
    return mounts


def make_config(root):
    return {
        "ociVersion": "1.0.2",
        "process": {"user": {"uid": 0, "gid": 0}, "args": ["sleep", "1000"], "env": [f"PATH={SYSTEM_PATH}"],
                    "cwd": "/", "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), CAPABILITIES)},
        "root": {"path": str(root)},
        "hostname": "box",
        "mounts": make_rootfs(root),
        "linux": {"namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]},
    }


def cgroups_of(pid):
    """The folders of the process's cgroups that are named after a test."""
    lines = [line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()]
    top = Path("/sys/fs/cgroup")
    unified = "unified" if (top / "unified").exists() else ""
    return [top / (name.removeprefix("name=") or unified) / path[1:]
            for _, name, path in lines if "kordon-test" in path]


class BundleTest(KordonTest):
    def setUp(self):
        super().setUp()
        self.state_root = self.scratch / "state"
        self.rootfs = self.scratch / "rootfs"
        self.config = make_config(self.rootfs)
        self.process, self.linux, self.mounts = (self.config[key] for key in ("process", "linux", "mounts"))
        self.output = self.scratch / "output"
        self.env["XDG_RUNTIME_DIR"] = str(self.scratch)
        self.unique = self.scratch.name
        self.adopt_orphans(True)
        self.addCleanup(self.adopt_orphans, False)
        self.addCleanup(self.delete_all)

    @staticmethod
    def adopt_orphans(adopt):
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, int(adopt), 0, 0, 0)

    def delete_all(self):
        for name in self.succeed("list", "-q").split():
            pid = self.state(name)["pid"]
            self.succeed("delete", "--force", name)
            if pid:
                self.exit_code(pid)

    def command(self, *arguments):
        return super().command("--root", self.state_root, *arguments)

    def succeed(self, *arguments, **options):
        done = self.kordon(*arguments, **options)
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)
        return done.stdout

    def save(self, script=None):
        if script:
            self.process["args"] = ["sh", "-ec", script]
        write(self.project / "config.json", json.dumps(self.config))

    def detached(self, *arguments, **options):
        """Runs a command that leaves a process behind, whose output goes to a file. Returns its pid."""
        pid_file = self.scratch / "pid"
        with self.output.open("a") as output:
            done = subprocess.run(self.command(arguments[0], "--pid-file", pid_file, *arguments[1:]), stdout=output,
                                  stderr=output, stdin=subprocess.DEVNULL, timeout=PATIENCE, check=False,
                                  **self.options(options))
        self.assertEqual(done.returncode, 0, self.output.read_text())
        return int(pid_file.read_text())

    def create(self, script=None, name="box"):
        self.save(script)
        return self.detached("create", name)

    def launch(self, script=None, name="box"):
        pid = self.create(script, name)
        self.succeed("start", name)
        return pid

    def run_script(self, script):
        self.save(script)
        return self.succeed("run", "box")

    def runc(self, *arguments):
        return subprocess.run([RUNC, "--root", self.scratch / "runc", *arguments], capture_output=True,
                              stdin=subprocess.DEVNULL, timeout=PATIENCE, check=False, **self.options({}))

    def inside(self, script, name="box"):
        return self.succeed("exec", name, "sh", "-ec", script)

    def state(self, name="box"):
        return json.loads(self.succeed("state", name))

    def await_output(self, text):
        wait_until(lambda: text in self.output.read_text(), f"the container prints {text}")

    @staticmethod
    def exit_code(pid):
        ended = []
        wait_until(lambda: ended.append(os.waitpid(pid, os.WNOHANG)) or ended[-1][0], "the process ends")
        return os.waitstatus_to_exitcode(ended[-1][1])

    def assert_refused(self, *words):
        self.save()
        self.assert_fails(self.kordon("create", "box"), 1, *words)
        self.assertEqual(list(self.state_root.glob("*")), [])
