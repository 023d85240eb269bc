"""What the tests inside the engines' rig share. $KORDON_RUNTIME=runc runs them on runc, which checks the tests."""

import functools
import json
import os
import pty
import select
import shutil
import subprocess
import tempfile
import termios
import time
import unittest
from pathlib import Path

if not os.environ.get("KORDON_RIG"):
    raise RuntimeError("these tests start container engines, so they run only in the rig: see docs/docker.md")

RUNTIME = os.environ.get("KORDON_RUNTIME", "kordon")
RUNTIME_PATH = shutil.which(RUNTIME)
PATIENCE = int(os.environ.get("KORDON_PATIENCE", 30))  # seconds
IMAGE = "localhost/busybox:1"
LOGS = Path("/var/log")
# For a container that waits until it is stopped. It says "ready" once SIGTERM makes it exit with 7.
WAITER = 'trap "echo stopping; exit 7" TERM; echo ready; while :; do sleep 1 & wait; done'
# It needs more than 64 MiB, and less than 512.
MEMORY_HOG = ["awk", 'BEGIN { s = "x"; for (i = 0; i < 26; i++) s = s s }']


def attempt(*command, **options):
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False,
                          **{"timeout": PATIENCE, **options})


def output(*command, **options):
    done = attempt(*command, **options)
    if done.returncode != 0:
        raise AssertionError(f"{done.args} ended with status {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


def wait_until(condition, what, patience=PATIENCE):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.1)
    return value


def write_json(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(value))
    return path


def start_daemon(*command):
    """It logs to /var/log, and ends with the module's tests."""
    with open(LOGS / f"{Path(command[0]).name}.log", "ab") as log:
        daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    unittest.addModuleCleanup(daemon.wait)
    unittest.addModuleCleanup(daemon.kill)


def await_daemon(name, *probe, patience=PATIENCE):
    try:
        wait_until(lambda: attempt(*probe).returncode == 0, f"{name} answers", patience)
    except AssertionError as error:
        raise AssertionError(f"{error}\n{(LOGS / f'{name}.log').read_text()[-4000:]}") from None


@functools.cache
def root_archive():
    """A tar file of a root with BusyBox, and catatonit for a pod's pause program."""
    root = Path(tempfile.mkdtemp())
    for folder in ("bin", "etc", "root", "tmp", "www"):
        (root / folder).mkdir()
    root.chmod(0o755)
    (root / "tmp").chmod(0o1777)
    for program in ("busybox", "catatonit"):
        shutil.copy(shutil.which(program), root / "bin")
    for applet in set(output("busybox", "--list").split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nann:x:1000:1000::/tmp:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\nann:x:1000:\nstaff:x:50:ann\n")
    (root / "www/index.html").write_text("served\n")
    return shutil.make_archive(str(root), "tar", root)


def podman_import(name, *changes, archive=None):
    output("podman", "--cgroup-manager=cgroupfs", "import", "--change=ENV PATH=/bin",
           *(f"--change={change}" for change in changes), archive or root_archive(), name)


def containerd_import(ctr, name, *changes, archive=None):
    """containerd takes only whole images, so Podman makes one."""
    podman_import(name, *changes, archive=archive)
    with tempfile.TemporaryDirectory() as folder:
        output("podman", "save", "-o", f"{folder}/image.tar", name)
        output(*ctr, "images", "import", f"{folder}/image.tar")


def is_kordon(proc_version):
    return "kordon" in proc_version.lower()


class Terminal:
    """A command on a terminal of its own."""

    def __init__(self, test, *command):
        self.master, slave = pty.openpty()
        self.resize(24, 80)
        self.process = subprocess.Popen(["setsid", "--ctty", *command], stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)
        self.unread = ""
        test.addCleanup(os.close, self.master)
        test.addCleanup(self.process.wait)
        test.addCleanup(self.process.kill)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        """Returns what came before the text."""
        while text not in self.unread:
            try:
                if not select.select([self.master], [], [], PATIENCE)[0]:
                    raise TimeoutError
                self.unread += os.read(self.master, 4096).decode(errors="replace")
            except OSError:
                raise AssertionError(f"expected {text!r} on the terminal, but got {self.unread!r}") from None
        before, _, self.unread = self.unread.partition(text)
        return before


class EngineTest(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(tempfile.mkdtemp())
        self.scratch.chmod(0o755)
        self.name = self.scratch.name.replace("_", "x")

    def assert_on_the_runtime(self, proc_version):
        self.assertIn("Linux version", proc_version)
        self.assertEqual(is_kordon(proc_version), RUNTIME == "kordon", proc_version)

    def check_interactive_shell(self, *command):
        shell = Terminal(self, *command)
        shell.expect("# ")
        # Not at the prompt, where the shell draws its line again whenever the engine sets the size.
        shell.type("echo $((6 * 7)); head -n 1 | tr a-z A-Z\r")
        shell.expect("42\r")
        shell.type("word\r")
        self.assertEqual(shell.expect("WORD\r").count("word"), 1, "what is typed shows once")
        shell.expect("# ")
        shell.resize(31, 97)
        shell.type('until [ "$(stty size)" = "31 97" ]; do sleep 0.1; done; tty\r')
        shell.expect("/dev/pts/")
        shell.type("sh -c 'echo $((7 * 8)); exec sleep 1000'\r")
        shell.expect("56\r")
        shell.type("\x03")
        shell.expect("# ")
        shell.type("exit $?\r")
        self.assertEqual(shell.process.wait(PATIENCE), 130)
