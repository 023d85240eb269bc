"""`kordon cp`, for named sandboxes and containers."""

import os
import stat

from bundles import BundleTest
from reviews import ReviewTest, tree
from support import write


class Copying(ReviewTest):
    def test_a_tree_goes_in_and_comes_out_whole(self):
        source = self.outside / "source"
        write(source / "sub/tool", "#!/bin/sh\n", 0o750)
        write(source / os.fsdecode(b"odd\n\xff:name"))
        (source / "data").write_bytes(os.urandom(200000) + bytes(200000))
        (source / "link").symlink_to("../nowhere")
        for number in range(300):
            write(source / f"many/{number}")
        (source / "empty").mkdir(0o500)
        os.utime(source / "data", (1000000000, 1000000000))
        self.become_ordinary_user()
        self.detach()
        self.succeed("cp", source, "box:/tmp/copy")
        self.inside("find /tmp/copy ! -user $(id -u) -exec false {} +; /tmp/copy/sub/tool")
        self.succeed("cp", "box:/tmp/copy", self.outside / "back")
        self.assertEqual(tree(self.outside / "back"), tree(source))
        self.assertEqual((self.outside / "back/data").stat().st_mtime, 1000000000)

    def test_dockers_rules_hold_in_both_directions(self):
        write(self.project / "src/file", "x")
        (self.project / "link").symlink_to("src/file")
        self.detach()
        cases = [("src/file", "new", "./new"), ("src/file", "old", ""), ("src/file", "dir", "./dir/file"),
                 ("src", "new", "./new/file"), ("src", "dir", "./dir/src/file"), ("src/", "dir/", "./dir/src/file"),
                 ("src/.", "dir", "./dir/file"), ("-L link", "dir", "./dir/link"), ("src/file", "new/", None),
                 ("src", "old", None), ("src", "no/new", None), ("missing", "new", None)]
        self.inside(f"cd /tmp; for n in $(seq 0 {len(cases)}); do mkdir -p $n/dir; printf old >$n/old; done")
        for number, (words, destination, result) in enumerate(cases):
            *flags, source = words.split()
            (write(self.outside / f"{number}/old", "old").parent / "dir").mkdir()
            expected = {"old": "old", **({result[2:] or "old": "x"} if result is not None else {})}
            for operands in ((source, f"box:/tmp/{number}/{destination}"),
                             (f"box:{source}", f"{self.outside}/{number}/{destination}")):
                done = self.kordon("cp", *flags, *operands)
                self.assertEqual(done.returncode, int(result is None), (operands, done.stderr))
            self.succeed("cp", f"box:/tmp/{number}", self.scratch / f"in-{number}")
            self.assertEqual((self.files(self.scratch / f"in-{number}"), self.files(self.outside / f"{number}")),
                             (expected, expected), words)

    def test_copying_out_follows_no_symlink_and_drops_privileges(self):
        victim = write(self.scratch / "victim/file", "safe")
        self.detach("-u", "0")
        self.inside(f"mkdir -p /tmp/a /tmp/b/folder; cd /tmp; ln -s {victim} a/file; ln -s {victim.parent} a/folder;"
                    "printf box | tee b/file >b/folder/file; echo >a/tool; chmod 6777 a/tool; mkfifo a/pipe;"
                    "mknod a/zero c 1 5")
        self.assert_fails(self.kordon("cp", "box:/tmp/a/.", self.outside), 0, "dropped", "pipe, zero")
        self.assertEqual(stat.S_IMODE((self.outside / "tool").stat().st_mode), 0o755)
        self.assert_fails(self.kordon("cp", "box:/tmp/b/.", self.outside), 1, "symlink")
        self.assert_fails(self.kordon("cp", "box:/tmp/b/folder", self.outside / "folder"), 1, "symlink")
        self.assertEqual((self.files(self.outside), self.files(victim.parent)),
                         ({"file": "box", "tool": "\n"}, {"file": "safe"}))

    def test_it_has_the_guests_view_and_waits_for_no_fifo(self):
        write(self.project / ".env", "secret")
        self.detach("-v", f"{self.outside}:/ro:ro")
        self.inside("mkfifo pipe; ln -s /proc/self/environ trap; ln -s /dev/zero zero")
        for source, word in (("box:.env", "no such file"), ("box:pipe", "FIFO"), ("box:zero", "device"),
                             ("box:trap", "/proc"), ("box:/proc/1/cwd/.", "/proc")):
            self.assert_fails(self.kordon("cp", "-L", source, self.outside), 1, word)
        self.assert_fails(self.kordon("cp", ".env", "box:/ro"), 1, "read-only")
        self.assertEqual(tree(self.outside), {})

    def test_a_stopped_sandbox_gives_and_takes_files_and_stays_stopped(self):
        self.keep("echo made >/tmp/result")
        self.succeed("cp", "box:/tmp/result", self.outside)
        self.succeed("cp", self.outside / "result", "box:given")
        self.assert_fails(self.kordon("cp", "box:missing", self.outside), 1, "missing")
        self.assertEqual((self.wait(), self.files()), ((0, "exited"), {}))
        self.assertIn(b"+++ b/given\n@@ -0,0 +1 @@\n+made\n", self.patch())

    def test_the_disk_limit_holds(self):
        self.detach("--disk", "1m")
        self.assert_fails(self.kordon("cp", write(self.outside / "big", "x" * 2000000), "box:/tmp"), 1, "no space")

    def test_bad_operands(self):
        for operands in (("a", "b"), ("box:a", "box:b"), ("./box:a", "b")):
            self.assert_fails(self.kordon("cp", *operands), 1, "NAME:SRC")
        self.assert_fails(self.kordon("cp", "nobody:a", "b"), 1, "nobody")


class Containers(BundleTest):
    def test_files_go_in_and_out_of_a_container(self):
        self.launch()
        self.succeed("cp", write(self.scratch / "given", "in\n"), "box:tmp")
        self.inside("cat /tmp/given /tmp/given >/tmp/result")
        self.succeed("cp", "box:/tmp/result", self.scratch)
        self.assertEqual((self.scratch / "result").read_text(), "in\nin\n")
