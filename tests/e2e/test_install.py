"""Kordon, built from a release or a git URL and installed outside the checkout, runs a program."""

import itertools
import os
import shutil
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["KORDON_BUILD"])
NOBODY = 65534
IN_GIT = (TOP / ".git").exists()


def files_below(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


class Install(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="kordon-install.")
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.umask, os.umask(0o022))
        self.folder = Path(folder.name)
        self.folder.chmod(0o755)
        self.prefix = self.folder / "prefix"

    def succeed(self, cwd, *command, **options):
        result = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                                timeout=900, **options)
        self.assertEqual(result.returncode, 0, f"{command}\n{result.stdout}{result.stderr}")
        return result.stdout

    def unpack_release(self):
        self.succeed(BUILD, "make", "dist")
        tarball = max(BUILD.glob("kordon-*.tar.gz"), key=os.path.getmtime)
        with tarfile.open(tarball) as archive:
            archive.extractall(self.folder)
        return self.folder / tarball.name.removesuffix(".tar.gz")

    def install(self, source, build):
        self.succeed(build, os.path.join(os.path.relpath(source, build), "configure"), f"--prefix={self.prefix}",
                     "CFLAGS=-O0")
        self.succeed(build, "make", f"-j{os.cpu_count()}")
        self.succeed(build, "make", "install")

    def check_that_it_runs(self):
        users = [{}, {"user": NOBODY, "group": NOBODY, "extra_groups": []}] if os.geteuid() == 0 else [{}]
        without = shutil.copy(BUILD / "without", self.folder)
        for user, launcher in itertools.product(users, ([], [without, "namespaces"])):
            with self.subTest(launcher=launcher, **user):
                output = self.succeed(self.folder, *launcher, "kordon", "do", "python3", "-c", "print(6*7)",
                                      env={"PATH": f"{self.prefix}/bin:/usr/bin:/bin"}, **user)
                self.assertEqual(output, "42\n")

    def test_a_release_builds_in_its_tree_and_cleans_up_after_itself(self):
        source = self.unpack_release()
        released = files_below(source)
        self.install(source, source)
        self.check_that_it_runs()
        self.succeed(source, "make", "uninstall")
        self.assertEqual([*files_below(self.prefix), *self.prefix.rglob("kordon")], [])
        self.succeed(source, "make", "distclean")
        self.assertEqual(files_below(source), released)

    @unittest.skipUnless(IN_GIT, "not a git checkout")
    def test_a_release_holds_every_file_of_the_repository(self):
        tracked = set(self.succeed(TOP, "git", "ls-files").splitlines())
        self.assertEqual(tracked - files_below(self.unpack_release()), set())

    @unittest.skipUnless(IN_GIT, "not a git checkout")
    def test_a_clone_builds_outside_its_tree_and_runs_without_either(self):
        with tempfile.TemporaryDirectory() as name:
            source, build = Path(name, "source"), Path(name, "build")
            self.succeed(name, "git", "clone", "--quiet", TOP.as_uri(), source)
            self.succeed(source, "autoreconf", "--install")
            build.mkdir()
            self.install(source, build)
        self.check_that_it_runs()
