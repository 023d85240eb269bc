"""The Debian package, the man page and the completion."""

import re
import shlex
import shutil
import subprocess
import unittest
from pathlib import Path

from support import BUILD, KORDON, KordonTest

PACKAGING = Path(__file__).resolve().parents[2] / "packaging"


def output(*command):
    return subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL)


class Packaging(KordonTest):
    def complete(self, *words):
        line = shlex.join([str(KORDON), *words])
        return output("bash", "-c", f'. "$0"; COMP_WORDS=({line}); COMP_CWORD={len(words)}; '
                      '_kordon "$COMP_WORDS"; echo "${COMPREPLY[@]}"', PACKAGING / "completion/kordon").split()

    def test_completion_offers_commands_then_their_flags(self):
        self.assertEqual(self.complete("do"), ["do", "doctor"])
        self.assertEqual(self.complete("--log", "file", "--debug", "unin"), ["uninstall"])
        self.assertEqual(self.complete("install", "--conf"), ["--config-file"])
        self.assertEqual(self.complete("do", "-v", "a", ":", "b", "--memory", "=", "1g", "--timeo"), ["--timeout"])
        self.assertIn("mkdir", self.complete("do", "-w", "/", "mkdi"))

    def test_completion_leaves_values_and_the_guests_arguments_to_bash(self):
        self.assertEqual(self.complete("--log", "do"), [])
        self.assertEqual(self.complete("do", "ls", "--he"), [])

    def test_the_man_page_names_every_command(self):
        commands = re.findall(r"^  ([a-z]+) ", self.kordon("--help").stdout, re.MULTILINE)
        self.assertIn("do", commands)
        headings = " ".join(re.findall(r"^\.TP\n(.*)", (PACKAGING / "kordon.1").read_text(), re.MULTILINE))
        self.assertEqual(set(commands) - set(headings.split()), set())

    def test_the_man_page_names_every_flag_of_do_and_the_servers(self):
        flags = re.findall(r"^  (?:-., |    )(--[a-z0-9-]+)", self.kordon("do", "--help").stdout +
                           self.kordon("mcp", "--help").stdout + self.kordon("serve", "--help").stdout +
                           self.kordon("--help").stdout, re.MULTILINE)
        page = (PACKAGING / "kordon.1").read_text().replace("\\-", "-")
        self.assertEqual(set(flags) - set(re.findall(r"--[a-z0-9-]+", page)), set())

    @unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "no dpkg-dev")
    def test_the_debian_package_holds_a_kordon_that_runs(self):
        package = output(PACKAGING / "build-deb.sh", BUILD).strip()
        self.assertEqual(output("dpkg-deb", "--field", package, "Package"), "kordon\n")
        self.assertIn("libmicrohttpd", output("dpkg-deb", "--field", package, "Depends"))
        output("dpkg-deb", "--extract", package, self.scratch / "root")
        for name in ("man/man1/kordon.1.gz", "bash-completion/completions/kordon", "doc/kordon/copyright",
                     "doc/kordon/kubernetes/runtimeclass.yaml", "doc/kordon/kubernetes/serve.yaml",
                     "kordon/policy.schema.json"):
            self.assertTrue((self.scratch / "root/usr/share" / name).is_file(), name)
        if (BUILD / "libllhttp.a").exists():
            self.assertIn("llhttp", (self.scratch / "root/usr/share/doc/kordon/copyright").read_text())
        self.program = self.scratch / "root/usr/bin/kordon"
        self.assertEqual(self.do("echo", "packaged"), "packaged\n")
        self.assertIn("--listen", self.kordon("serve", "--help").stdout)
