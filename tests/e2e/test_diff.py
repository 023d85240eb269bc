"""Patches: `kordon do --diff` and `kordon diff`."""

import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

from bundles import BundleTest
from reviews import ReviewTest, tree
from support import PATIENCE, write

SHUFFLE = Path(__file__).with_name("shuffle.py").read_text()
SEEDS = int(os.environ.get("KORDON_SEEDS", 4))


class RandomChanges(ReviewTest):
    """The same program changes a copy on the host, which shows what the result must be."""

    def shuffle(self, seed, count, folder):
        subprocess.run([sys.executable, "-c", SHUFFLE, seed, str(count)], cwd=folder, check=True)

    def copy_of_project(self, name):
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        return shutil.copytree(self.project, self.scratch / name, symlinks=True)

    def check_round(self, seed, model, stops):
        self.shuffle(seed, 25, model)
        self.succeed("exec", "box", "python3", "-c", SHUFFLE, seed, "25")
        if stops:
            self.stop()
        patched, before = self.copy_of_project("patched"), tree(self.project)
        subprocess.run(["find", patched, "-mindepth", "1", "-type", "d", "-empty", "-delete"], check=True)
        self.git_apply(self.patch(), patched)
        self.assertEqual(tree(patched, as_git_sees_it=True), tree(model, as_git_sees_it=True))
        self.assertEqual(tree(self.project), before)
        for _ in range(2):
            self.succeed("apply", "box")
            self.assertEqual(tree(self.project), tree(model))
        self.assertEqual(self.succeed("diff", "box", "--json"), "[]\n")
        if stops:
            self.succeed("start", "box")

    def test_a_patch_and_apply_each_reproduce_them_time_after_time(self):
        for seed in range(SEEDS):
            with self.subTest(seed=seed):
                self.delete_all()
                shutil.rmtree(self.project)
                self.project.mkdir()
                self.shuffle(f"{seed}", 80, self.project)
                model = self.copy_of_project("model")
                self.detach()
                for turn in range(3):
                    self.check_round(f"{seed}.{turn}", model, stops=(seed + turn) % 3 == 0)

    def test_a_sandbox_that_starts_again_has_them(self):
        self.shuffle("start", 80, self.project)
        model = self.copy_of_project("model")
        self.detach()
        for turn in range(SEEDS):
            self.shuffle(f"again {turn}", 25, model)
            self.succeed("exec", "box", "python3", "-c", SHUFFLE, f"again {turn}", "25")
            self.stop()
            self.succeed("start", "box")
        self.succeed("cp", "box:.", self.outside)
        self.assertEqual(tree(self.outside, as_git_sees_it=True), tree(model, as_git_sees_it=True))
        self.succeed("apply", "box")
        self.assertEqual(tree(self.project), tree(model))


class Patches(ReviewTest):
    def test_diff_of_do_has_small_hunks_and_changes_nothing(self):
        write(self.project / "list", "".join(f"{n}\n" for n in range(1, 31)))
        before, patch = tree(self.project), self.scratch / "patch"
        self.shell("sed -i 's/^5$/five/; /^25$/d' list; echo x >/tmp/elsewhere", "--diff", patch)
        self.assertEqual(patch.read_text().split("\n", 2)[2],
                         "--- a/list\n+++ b/list\n@@ -2,7 +2,7 @@\n 2\n 3\n 4\n-5\n+five\n 6\n 7\n 8\n"
                         "@@ -22,7 +22,6 @@\n 22\n 23\n 24\n-25\n 26\n 27\n 28\n")
        self.assertEqual(tree(self.project), before)

    def test_what_was_only_touched_or_written_again_is_no_change(self):
        for name in ("touched", "rewritten", "replaced", "moved/back", "remade/file"):
            write(self.project / name, "same\n" * 2000)
        report = self.scratch / "report"
        script = ("touch touched .; cp rewritten /tmp/x; cat /tmp/x >rewritten; sed -i s/x/y/ replaced; mv moved away;"
                  "mv away moved; rm -r remade; mkdir remade; cp /tmp/x remade/file; echo >brief; rm brief")
        self.keep(script)
        self.assertEqual(self.succeed("diff", "box", "--json"), "[]\n")
        self.shell(script + "; sed -i 1s/same/sane/ touched; mkdir -p a/b", "--report", report)
        self.assertEqual(json.loads(report.read_text())["changed"], ["a/b", "touched"])

    def test_a_sandbox_that_changed_nothing_has_an_empty_patch(self):
        self.keep("true", "-v", f"{self.outside}:{self.project}/mount/point:ro")
        self.assertEqual(self.succeed("diff", "box", "--stat") + self.succeed("diff", "box"), "")

    def test_stat_and_json(self):
        write(self.project / "old", "1\n2\n")
        write(self.project / "tool", "x\n")
        self.keep("rm old; chmod +x tool; seq 3 >new; printf '\\0' >blob; ln -s new link; echo >.env")
        done = self.kordon("diff", "--stat", "box")
        self.assertEqual(done.stdout, " blob | Bin\n link |   1 +\n new  |   3 +++\n old  |   2 --\n tool |   0\n"
                                      " 5 files changed, 4 insertions(+), 2 deletions(-)\n")
        changes = {one.pop("path"): one for one in json.loads(self.succeed("diff", "box", "--json"))}
        self.assertEqual({path: (one["status"], one["type"], one.get("left_out")) for path, one in changes.items()},
                         {".env": ("added", "file", "hidden"), "blob": ("added", "file", None),
                          "link": ("added", "symlink", None), "new": ("added", "file", None),
                          "old": ("deleted", "file", None), "tool": ("modified", "file", None)})
        self.assertEqual((changes["tool"]["old_mode"], changes["tool"]["mode"]), ("0644", "0755"))
        self.assertEqual(self.patch("new").count(b"diff --git"), 1)
        self.assert_fails(self.kordon("diff", "box", "--stat", "--json"), 1, "choose one")

    def test_what_a_patch_cannot_carry_is_said(self):
        write(self.project / ".env", "TOKEN=secret\n")
        self.keep("mkdir -p empty sub/.GiT; echo >sub/.GiT/x; echo >.env; mkfifo pipe; truncate -s 1T huge;"
                  "ln -s x .gitmodules; echo >private; chmod 600 private")
        done = self.kordon("diff", "box")
        for words in ("git's own files: sub/.GiT;", "hidden paths: .env;", "empty folders: empty;", "sockets: pipe",
                      "too large for a patch: huge;", "git refuses: .gitmodules;", "exact mode of private;"):
            self.assertIn(words, done.stderr)
        self.git_apply(done.stdout.encode(), self.outside)
        self.assertEqual(self.files(self.outside), {"private": "\n"})

    def test_no_control_character_reaches_a_terminal(self):
        self.keep(r"""printf 'a\033[2J\r\tb\n' >"$(printf 'x\033]0;t\a')"; mkfifo "$(printf '\033c')" """)
        for flags in ([], ["--stat"], ["--json"]):
            ours, theirs = pty.openpty()
            subprocess.run(self.command("diff", "box", *flags), stdout=theirs, stderr=theirs, timeout=PATIENCE,
                           check=True, **self.options({}))
            os.close(theirs)
            with open(ours, "rb", buffering=0) as terminal:
                shown = terminal.read(65536)
            self.assertRegex(shown.replace(b"\r\n", b"\n"), rb"\A[ -~\t\n]+\Z")

    def test_it_works_at_the_memory_limit(self):
        self.detach("--memory", "32m", "--disk", "32m")
        self.inside("head -c 8000000 /dev/urandom >data; mkdir /tmp/d; cd /tmp/d; cat /dev/zero >fill 2>&- || :;"
                    "n=0; while true >$n; do n=$((n + 1)); done 2>&-")
        self.assertEqual(json.loads(self.succeed("diff", "box", "--json"))[0]["size"], 8000000)

    def test_a_paused_sandbox_is_not_waited_for(self):
        self.detach()
        self.succeed("pause", "box")
        for words in (["diff", "box"], ["apply", "box"], ["cp", "box:x", "y"]):
            self.assert_fails(self.kordon(*words), 1, "resume")


class Containers(BundleTest):
    def test_they_have_no_diff(self):
        self.launch()
        self.assert_fails(self.kordon("diff", "box"), 1, "OCI container")
