"""What the end-to-end tests share. $KORDON_BUILD is the build folder."""

import os
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ.get("KORDON_BUILD") or Path(__file__).resolve().parents[2] / "build").resolve()
KORDON = BUILD / "kordon"
HELPERS = ("kordon-sentry", "kordon-warden", "kordon-audit", "kordon-image", "kordon-mcp", "kordon-serve",
           "kordon-unwind")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
PATIENCE = int(os.environ.get("KORDON_PATIENCE", 60))  # seconds
ORDINARY_ID = 54321
IS_ROOT = os.geteuid() == 0


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.01)


def process_state(pid):
    """The state letter of a host process, or None if it is gone or a zombie."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return None
    return None if state in "ZX" else state


def descendants(pid):
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
        except OSError:
            continue
    found = [pid]
    for parent in found:
        found += [child for child, its_parent in parents.items() if its_parent == parent]
    return found[1:]


def write(path, text="", mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if mode is not None:
        path.chmod(mode)
    return path


class KordonTest(unittest.TestCase):
    """Runs Kordon from a project in a home of the test's own, so no test sees the real one."""

    def setUp(self):
        self.scratch = Path(tempfile.mkdtemp(prefix="kordon-test-")).resolve()
        self.addCleanup(shutil.rmtree, self.scratch)
        self.scratch.chmod(0o755)
        self.home = self.scratch / "home"
        self.project = self.home / "project"
        self.project.mkdir(parents=True)
        self.env = {"PATH": SYSTEM_PATH, "HOME": str(self.home), "USER": "tester", "LANG": "C.UTF-8"}
        self.launcher = []
        self.program = KORDON
        self.ids = {}

    def install(self, *names):
        """Copies programs to where any user can run them."""
        folder = self.scratch / "bin"
        folder.mkdir(exist_ok=True)
        for name in names:
            shutil.copy(BUILD / name, folder)
        return folder

    def become_ordinary_user(self):
        """Gives what the test has made so far to a user without privileges, who runs Kordon from now on."""
        if not IS_ROOT:
            return
        self.program = self.install(self.program.name, *HELPERS) / self.program.name
        for path in (self.scratch, *self.scratch.rglob("*")):
            os.chown(path, ORDINARY_ID, ORDINARY_ID, follow_symlinks=False)
        self.ids = {"user": ORDINARY_ID, "group": ORDINARY_ID, "extra_groups": []}

    def take_away(self, *features):
        """Makes the host seem to lack "namespaces", "landlock" or the others of tests/walls/without.c."""
        self.launcher = [self.install("without") / "without", ",".join(features)] if features else []

    def command(self, *arguments):
        return [str(word) for word in (*self.launcher, self.program, *arguments)]

    def options(self, given):
        return {"cwd": self.project, "env": self.env, "text": True, **self.ids, **given}

    def kordon(self, *arguments, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run(self.command(*arguments), capture_output=True, timeout=PATIENCE, check=False,
                              **self.options(options))

    def start(self, *arguments, **options):
        """Starts Kordon with pipes for its streams. It is killed when the test ends."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(self.command(*arguments), **self.options({**pipes, **options}))
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def do(self, *arguments, **options):
        """The output of a `kordon do` that has to succeed in silence."""
        done = self.kordon("do", *arguments, **options)
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)
        return done.stdout

    def shell(self, script, *flags, **options):
        return self.do(*flags, "sh", "-ec", script, **options)

    def assert_fails(self, done, status, *words):
        """Checks for this status and one line of error that holds each of the words."""
        self.assertEqual((done.returncode, done.stdout), (status, ""), done.stderr)
        self.assertRegex(done.stderr, r"\Akordon: [^\n]+\n\Z")
        for word in words:
            self.assertIn(str(word), done.stderr)
