"""`kordon apply`, and the changes that a named sandbox keeps."""

import ctypes
import json
import os
import resource
import shutil
import stat
import subprocess
import threading
from pathlib import Path

from reviews import (DATA, HAS_ORIGIN, HEADER_SIZE, LEFT_ORIGIN, MOUNT, TARGET, ReviewTest, entry, file_node, node,
                     record, records, tree)
from support import PATIENCE, wait_until, write

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
FOLDER = stat.S_IFDIR | 0o755
AT_FDCWD, RENAME_EXCHANGE = -100, 2


class Applying(ReviewTest):
    def test_links_holes_and_read_only_folders_survive_and_privileges_do_not(self):
        write(self.project / "locked/file", "old")
        (self.project / "locked").chmod(0o555)
        self.become_ordinary_user()
        self.keep("echo 1 >one; ln one two; truncate -s 1T sparse; echo end >>sparse; cp /bin/true tool; mkfifo pipe;"
                  "chmod 6755 tool; mkdir ro; echo >ro/x; chmod 555 ro;"
                  "chmod u+w locked; echo new >locked/file; chmod u-w locked")
        for _ in range(2):
            self.assert_fails(self.kordon("apply", "box"), 0, "dropped", "pipe")
        status = {path.name: path.lstat() for path in self.project.iterdir()}
        self.assertEqual({name: stat.S_IMODE(one.st_mode) for name, one in status.items()},
                         {"one": 0o644, "two": 0o644, "sparse": 0o644, "tool": 0o755, "ro": 0o555, "locked": 0o555})
        self.assertEqual(status["one"].st_ino, status["two"].st_ino)
        self.assertEqual((status["sparse"].st_size, status["sparse"].st_blocks < 100), (2**40 + 4, True))
        self.assertEqual((self.project / "locked/file").read_text(), "new\n")

    def test_a_file_with_several_names_changes_under_each_but_not_outside(self):
        os.link(write(self.project / "first", "old"), self.outside / "third")
        os.link(self.project / "first", write(self.project / "sub/x").with_name("second"))
        self.keep("cat first >/dev/null; printf new >sub/second")
        self.succeed("apply", "box")
        self.assertEqual(self.files(), {"first": "new", "sub/second": "new", "sub/x": ""})
        self.assertEqual(self.files(self.outside), {"third": "old"})

    def test_a_tree_deeper_than_any_path_is_kept_and_applied(self):
        descend = "import os\nfor _ in range(1500): os.makedirs('deep', exist_ok=True); os.chdir('deep')\n"
        self.detach()
        self.succeed("exec", "box", "python3", "-c", descend + "open('file', 'w').write('1')")
        self.stop()
        self.assertIn("git refuses: .../deep/", self.kordon("diff", "box").stderr)
        self.succeed("apply", "box")
        self.succeed("start", "box")
        self.succeed("exec", "box", "python3", "-c", descend + "open('file', 'a').write('2')")
        self.succeed("apply", "box")
        self.assertEqual(subprocess.check_output(["python3", "-c", descend + "print(open('file').read())"],
                                                 cwd=self.project), b"12\n")

    def test_what_the_host_has_changed_is_refused_and_the_rest_applied(self):
        for name in ("edited", "disguised", "deleted", "removed", "folder/edited", "folder/same", "calm"):
            write(self.project / name, "old")
        self.keep("for f in edited disguised removed created calm; do printf box >$f; done; rm -r deleted folder")
        times = (self.project / "disguised").stat()
        later = self.scratch / "later"
        kept = (self.sandboxes / "box/changes").stat().st_ctime_ns
        wait_until(lambda: write(later).stat().st_ctime_ns > kept, "the host's clock for files has moved on")
        ours = dict.fromkeys(("edited", "disguised", "deleted", "created", "folder/edited", "folder/added"), "our")
        for name, text in ours.items():
            write(self.project / name, text)
        os.utime(self.project / "disguised", ns=(times.st_atime_ns, times.st_mtime_ns))
        (self.project / "removed").unlink()
        self.assertIn("the host has changed these too", self.kordon("diff", "box").stderr)
        self.assert_fails(self.kordon("apply", "box"), 1, "--force", "removed", *ours)
        self.assertEqual(self.files(), {**ours, "calm": "box"})
        self.succeed("apply", "--force", "box")
        self.assertEqual(self.files(), dict.fromkeys(("edited", "disguised", "removed", "created", "calm"), "box"))

    def test_a_change_before_the_guest_first_looks_is_no_conflict_but_one_after_an_apply_is(self):
        self.detach()
        write(self.project / "file", "host ")
        self.inside("printf box >>file")
        self.succeed("apply", "box")
        write(self.project / "file", "host again")
        self.inside("printf more >>file")
        self.assert_fails(self.kordon("apply", "box"), 1, "file")
        self.assertEqual(self.files(), {"file": "host again"})

    def test_a_fork_knows_what_was_applied_before_it(self):
        self.detach()
        self.inside("printf 1 | tee kept >removed")
        self.succeed("apply", "box")
        self.succeed("fork", "box", "copy")
        self.inside("printf 2 >>kept; rm removed", name="copy")
        self.succeed("apply", "copy")
        self.assertEqual(self.files(), {"kept": "12"})

    def test_a_snapshot_knows_what_was_applied_before_it_but_not_after(self):
        self.detach()
        self.inside("printf 1 | tee early >late")
        self.succeed("apply", "box")
        self.succeed("checkpoint", "--image-path", self.scratch / "image", "--leave-running", "box")
        self.inside("printf box >late")
        self.succeed("apply", "box")
        self.succeed("restore", "--image-path", self.scratch / "image", "copy")
        self.inside("printf 2 | tee -a early >>late", name="copy")
        self.assertEqual(self.kordon("apply", "copy").returncode, 1)
        self.assertEqual(self.files(), {"early": "12", "late": "box"})

    def test_git_and_hidden_paths_are_skipped_unless_they_are_named(self):
        before = {".git/config": "old", ".env": "secret", "gone/.env": "secret", "gone/file": "old"}
        for name, text in before.items():
            write(self.project / name, text)
        guarded = [".git/config", ".git/hooks/pre-commit", "a/.GIT/x", "b/.git", "c/.git. /x", "git~1/x", ".env",
                   ".ssh/config", "mine.db", "a/.g\u200cit/x"]
        self.do("--name", "box", "--hide", "*.db", "sh", "-ec",
                'rm -r gone; for f; do mkdir -p "$(dirname "$f")"; printf box >"$f"; done', "-", "plain", *guarded)
        done = self.kordon("apply", "box", ".")
        self.assertRegex(done.stderr, r"skipped git's own files: \.git, .*\n.*skipped hidden paths: \.env, \.ssh, mine")
        del before["gone/file"]
        self.assertEqual((done.returncode, self.files()), (0, {**before, "plain": "box"}))
        self.kordon("apply", "box", ".", ".git/config", ".env", "a/.GIT")
        self.assertEqual(self.files(),
                         {**before, **dict.fromkeys(("plain", ".git/config", ".env", "a/.GIT/x"), "box")})

    def test_paths_choose_what_is_applied(self):
        write(self.project / "from/file", "moved")
        self.keep("mkdir -p new/deep; for f in new/deep/a new/b top; do printf x >$f; done; mv from to")
        self.succeed("apply", "box", "new/deep/a", "from", cwd=self.outside)
        self.assertEqual(self.files(), {"new/deep/a": "x"})
        self.succeed("apply", "box", "b", "../to", cwd=self.project / "new")
        self.assertEqual(self.files(), {"new/deep/a": "x", "new/b": "x", "to/file": "moved"})
        self.assert_fails(self.kordon("apply", "box", "top", "typo"), 1, "typo")
        self.assert_fails(self.kordon("apply", "box", "../up"), 1, "copy-on-write")
        self.assertNotIn("top", self.files())

    def test_another_mount_is_written_only_if_it_is_named(self):
        single = write(self.scratch / "single", "old")
        self.detach("-v", f"{self.outside}:/data:cow", "-v", f"{single}:/single:cow")
        self.inside("printf 1 >/data/a; printf 2 >/data/b; printf new >/single")
        self.succeed("apply", "box")
        self.assertEqual((self.files(self.outside), single.read_text()), ({}, "old"))
        self.succeed("apply", "box", "/data/a", self.outside / "b", "/single")
        self.assertEqual((self.files(self.outside), single.read_text()), ({"a": "1", "b": "2"}, "new"))

    def test_a_root_file_system_is_never_written(self):
        volumes = [f"--volume={path}:{path}:ro" for path in ("/usr", "/bin", "/lib", "/lib64")]
        self.keep("echo >/file", "--rootfs", self.outside, *volumes)
        self.assert_fails(self.kordon("apply", "box", "/file"), 1, "root file system")

    def test_moved_files_that_do_not_fit_stop_it_before_it_starts(self):
        write(self.project / "big", "x" * 2000000)
        self.keep("mv big moved", "--disk", "1m")
        self.assert_fails(self.kordon("apply", "box"), 1, "no room", "git apply")
        self.git_apply(self.patch(), self.project)
        self.assertEqual(list(self.files()), ["moved"])

    def test_a_killed_apply_leaves_each_file_old_or_new_and_can_be_repeated(self):
        names = [f"d{n % 3}/f{n:03}" for n in range(150)]
        for name in names:
            write(self.project / name, "old")
        self.keep("for f in */*; do printf new >$f; done")
        first = self.project / "d0/f000"
        process = self.start("apply", "box")
        while first.read_text() == "old" and process.poll() is None:
            pass
        process.kill()
        process.wait(PATIENCE)
        self.assertLessEqual({(self.project / name).read_text() for name in names}, {"old", "new"})
        write(self.project / "d0/.kordon-apply", "left by a run that was killed")
        self.succeed("apply", "box")
        self.assertEqual(self.files(), dict.fromkeys(names, "new"))

    def test_a_file_that_cannot_be_written_stays_old(self):
        write(self.project / "file", "old")
        self.keep("seq 100000 >file")
        done = self.kordon("apply", "box", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)))
        self.assert_fails(done, 1, "cannot write file", "again")
        self.assertEqual(self.files(), {"file": "old"})


class Symlinks(ReviewTest):
    def test_one_that_the_guest_replaced_or_the_host_put_there_is_not_followed(self):
        write(self.outside / "file", "outside")
        (self.project / "folder").symlink_to(self.outside)
        (self.project / "link").symlink_to(self.outside / "file")
        write(self.project / "later/file", "old")
        self.keep("rm folder link; mkdir folder; for f in folder/file link later/file; do printf box >$f; done")
        shutil.rmtree(self.project / "later")
        (self.project / "later").symlink_to(self.outside)
        self.assert_fails(self.kordon("apply", "box"), 1, "later")
        self.succeed("apply", "--force", "box")
        self.assertEqual(self.files(), dict.fromkeys(("folder/file", "link", "later/file"), "box"))
        self.assertEqual(self.files(self.outside), {"file": "outside"})

    def test_none_is_followed_in_a_race(self):
        folder, link = self.project / "folder", self.project / "link"
        folder.mkdir()
        self.keep("for n in $(seq 40); do mkdir folder/$n; echo >folder/$n/file; echo >folder/f$n; done")
        link.symlink_to(self.outside)
        done = threading.Event()

        def swap():
            while not done.is_set():
                ctypes.CDLL(None).renameat2(AT_FDCWD, bytes(folder), AT_FDCWD, bytes(link), RENAME_EXCHANGE)

        swapper = threading.Thread(target=swap)
        swapper.start()
        try:
            for _ in range(8):
                self.kordon("apply", "--force", "box")
        finally:
            done.set()
            swapper.join()
        self.assertEqual(tree(self.outside), {})


class Forgeries(ReviewTest):
    """Changes that only a sentry that has been taken over would send."""

    def setUp(self):
        super().setUp()
        write(self.project / ".env", "secret")
        write(self.outside / "file", "secret")
        (self.project / "link").symlink_to(self.outside)
        self.keep("echo >x")

    def test_names_that_lead_elsewhere_are_damage(self):
        before = tree(self.project)
        for name in (b"..", b".", b"", b"../escape", bytes(self.outside / "new"), b"link/new", b"x" * 256):
            for body in (entry(name, 2) + file_node(2, b"x"), file_node(2, b"x", origin=[name, b"new"])):
                self.forge(body)
                self.assert_fails(self.kordon("apply", "--force", "box"), 1, "damaged")
        self.assertEqual((tree(self.project), self.files(self.outside)), (before, {"file": "secret"}))

    def test_origins_reach_nothing_hidden_and_nothing_behind_a_symlink(self):
        moved = HAS_ORIGIN | LEFT_ORIGIN
        self.forge(entry(b"a", 2), entry(b"b", 3), entry(b"c", 4), entry(b".env", 0),
                   node(2, stat.S_IFREG | 0o644, moved, [b".env"]),
                   node(3, stat.S_IFREG | 0o644, moved, [b"link", b"file"]), node(4, FOLDER, moved, [b"link"]))
        self.assertNotIn(b"secret", self.patch())
        self.kordon("apply", "--force", "box")
        self.assertEqual(self.files(), {".env": "secret"})

    def test_nothing_is_written_through_a_symlink_of_either_side(self):
        self.forge(entry(b"d", 2), entry(b"d", 3), entry(b"e", 3), entry(b"e", 2),
                   node(2, stat.S_IFLNK | 0o777), record(TARGET, bytes(self.outside), b"\0"),
                   node(3, FOLDER), entry(b"new", 4), entry(b"loop", 3), file_node(4, b"x", 0o6755),
                   file_node(5, b"x", origin=[b"link", b"file"]), file_node(6, b"x", origin=[b"d", b"file"]))
        self.succeed("apply", "--force", "box")
        self.assertEqual(self.files(self.outside), {"file": "secret"})
        self.assertFalse([mode for mode, _ in tree(self.project).values() if int(mode, 8) & 0o6000])

    def test_data_out_of_order_and_a_cut_file_are_damage(self):
        self.forge(entry(b"x", 2), file_node(2, b"x" * 5000), record(DATA, bytes(8), b"again"))
        self.assert_fails(self.kordon("diff", "box"), 1, "damaged")
        self.forge()
        os.truncate(self.sandboxes / "box/changes", (self.sandboxes / "box/changes").stat().st_size - 1)
        self.assert_fails(self.kordon("diff", "box"), 1, "damaged")


class Kept(ReviewTest):
    def test_attributes_links_and_other_mounts_are_there_after_a_start(self):
        write(self.project / "from/file", "host")
        look = ("stat -c '%n %f %h %s %b %y' /tmp/* to to/* /etc/added; cat to/file;"
                "python3 -c \"import os; print(os.getxattr('/tmp/one', 'user.a'))\"")
        self.detach("-u", "0")
        self.inside("mv from to; cd /tmp; echo 1 >one; ln one two; mkfifo pipe; ln -s one link; chmod 4711 one;"
                    "truncate -s 1G sparse; echo >>sparse; echo >/etc/added;"
                    "python3 -c \"import os; os.setxattr('one', 'user.a', b'b')\"")
        before = self.inside(look)
        self.stop()
        self.succeed("start", "box")
        self.assertEqual(self.inside(look), before)
        self.assertEqual(self.inside("echo 2 >>/tmp/two; cat /tmp/one; ls"), "1\n2\nto\n")

    def test_work_survives_when_the_host_loses_its_folder(self):
        write(self.project / "folder/sub/file", "host ")
        self.detach()
        self.inside("printf box >>folder/sub/file; printf new >folder/new")
        self.stop()
        shutil.rmtree(self.project / "folder")
        self.succeed("start", "box")
        self.assertEqual(self.inside("cat folder/sub/file folder/new; ls folder"), "host boxnewnew\nsub\n")
        self.assert_fails(self.kordon("apply", "box"), 1, "folder")
        self.succeed("apply", "--force", "box")
        self.assertEqual(self.files(), {"folder/sub/file": "host box", "folder/new": "new"})

    def install_fixtures(self):
        """They are of a sandbox that was started in /project."""
        self.detach()
        self.inside("echo >x")
        self.stop()
        stored = (FIXTURES / "changes-1.bin").read_bytes()
        here = bytes(self.project)
        (self.sandboxes / "box/changes").write_bytes(stored[:HEADER_SIZE] + b"".join(
            record(kind, body.replace(b"/project", here) if kind == MOUNT else body) for kind, body in records(stored)))
        shutil.copy(FIXTURES / "applied-1.bin", self.sandboxes / "box/applied")

    def test_format_1_is_read(self):
        write(self.project / "from/file", "moved\n")
        self.install_fixtures()
        changes = json.loads(self.succeed("diff", "box", "--json"))
        # Only the list of what was applied tells that no user has removed `removed`.
        self.assertEqual([(one["path"], one["status"], one["conflict"]) for one in changes[1:]],
                         [("link", "added", False), ("new", "added", False), ("removed", "added", False),
                          ("to/file", "added", False)])
        self.succeed("start", "box")
        self.assertEqual(self.inside("cat link to/file; ls"), "new\nmoved\nlink\nnew\nremoved\nto\n")

    def test_a_newer_format_is_refused(self):
        for name, commands in (("applied", ["diff", "apply"]), ("changes", ["diff", "apply", "start"])):
            self.delete_all()
            self.install_fixtures()
            with open(self.sandboxes / "box" / name, "r+b") as file:
                file.seek(8)
                file.write(b"\2")
            for command in commands:
                done = self.kordon(command, "box")
                self.assert_fails(done, done.returncode or 1, "format 2", "newer Kordon")
