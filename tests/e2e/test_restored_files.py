"""What a restore does about the host's side: changed trees, shared mounts, streams and terminals."""

import fcntl
import os
import shlex
import shutil
import subprocess

from sandboxes import SandboxTest
from support import BUILD, PATIENCE, KordonTest, wait_until, write
from test_terminal import TerminalTest


class SavedScriptTest(SandboxTest):
    """The sandbox is named "box". Its script says "ready", and goes on when it reads a line."""

    def setUp(self):
        super().setUp()
        self.image = self.scratch / "image"
        self.share = self.scratch / "share"
        self.share.mkdir()

    def begin(self, before, after, *flags):
        box = self.start("do", "--name", "box", *flags, "sh", "-ec", f"{before}\necho ready\nread line\n{after}")
        self.assertEqual(box.stdout.readline(), "ready\n")
        return box

    def checkpoint(self, box=None):
        self.succeed("checkpoint", "--image-path", self.image, "box")
        if box:
            box.wait(PATIENCE)

    def save(self, before, after, *flags):
        self.checkpoint(self.begin(before, after, *flags))

    def restore(self, *flags):
        return self.kordon("restore", "--image-path", self.image, *flags, "box", input="go\n")

    def assert_restores(self, output):
        done = self.restore()
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, output, ""))


class GuestsView(KordonTest):
    def test_files_and_queues_are_as_they_were_on_every_kind_of_mount(self):
        (self.scratch / "share").mkdir()
        shutil.copy(BUILD / "guest-tests", self.project)
        for flags in (["-e", "TMPDIR=/tmp"], ["-e", f"TMPDIR={self.project}"],
                      ["-e", "TMPDIR=/mnt", "-v", f"{self.scratch}/share:/mnt"]):
            with self.subTest(flags):
                command = [BUILD / "hopper", "1", "20", "-e", "AWAIT_RESTORES=1", *flags, "./guest-tests", "restored_"]
                done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE,
                                      check=False, **self.options({}))
                self.assertEqual(done.returncode, 0, done.stdout + done.stderr)


class ChangedTrees(SavedScriptTest):
    def setUp(self):
        super().setUp()
        self.data = self.project / "data"
        write(self.data, "lower\n")

    def test_an_open_file_that_changed_is_refused_with_its_path_and_the_cause(self):
        self.save("exec 3<data", "cat <&3")
        times = self.data.stat()
        write(self.data, "longer than before\n")
        self.assert_fails(self.restore(), 125, self.data, "size")
        write(self.data, "other\n")
        os.utime(self.data, (0, 0))
        self.assert_fails(self.restore(), 125, self.data, "modification time")
        self.data.unlink()
        self.assert_fails(self.restore(), 125, self.data, "missing")
        self.data.symlink_to("/etc/passwd")
        self.assert_fails(self.restore(), 125, self.data, "type")
        self.data.unlink()
        write(self.data, "lower\n")
        os.utime(self.data, ns=(times.st_atime_ns, times.st_mtime_ns))
        self.assert_restores("lower\n")

    def test_the_origin_of_a_change_is_checked_and_other_files_are_not(self):
        write(self.project / "other", "old\n")
        self.save("cat other >/dev/null; mv data moved", "cat other moved")
        write(self.project / "other", "changed\n")
        self.assert_restores("changed\nlower\n")
        write(self.data, "changed\n")
        self.assert_fails(self.restore(), 125, self.data)

    def test_a_copy_of_the_tree_will_do_and_open_files_keep_their_numbers(self):
        write(self.project / "folder/gone")
        self.save("exec 3<data; rm folder/gone; old=$(stat -c %d:%i data)",
                  "[ $old = $(stat -c %d:%i data) ]; cat - data <&3; ls folder")
        former = self.project.rename(self.home / "former")
        shutil.copytree(former, self.project)
        self.assert_restores("lower\nlower\n")

    def test_a_checkpoint_is_refused_once_the_host_has_replaced_an_open_file(self):
        box = self.begin("exec 3<data", "echo running")
        write(self.project / "new", "new\n")
        (self.project / "new").rename(self.data)
        self.assert_fails(self.kordon("checkpoint", "--image-path", self.image, "box"), 1, self.data, "replaced")
        self.assertEqual(box.communicate("go\n", PATIENCE)[0], "running\n")

    def test_changes_can_be_reviewed_after_a_restore(self):
        self.save("echo more >>data; echo new >added", "")
        self.assert_restores("")
        patch = self.succeed("diff", "box")
        self.assertIn(" lower\n+more\n", patch)
        self.assertIn("+++ b/added\n", patch)


class SharedMounts(SavedScriptTest):
    def save_shared(self, before, after):
        self.save(before, after, "-v", f"{self.share}:/mnt")

    def test_open_files_are_the_hosts_again(self):
        self.save_shared("exec 3>>/mnt/log; echo one >&3", "echo three >&3")
        with open(self.share / "log", "a") as log:
            log.write("two\n")
        self.assert_restores("")
        self.assertEqual((self.share / "log").read_text(), "one\ntwo\nthree\n")
        (self.share / "log").unlink()
        self.assert_fails(self.restore(), 125, "/mnt/log", "missing")

    def test_a_file_that_is_hidden_now_is_not_opened_again(self):
        write(self.share / "notes", "private\n")
        self.save_shared("exec 3</mnt/notes", "cat <&3")
        self.assert_fails(self.restore("--hide", "/mnt/notes"), 125, "/mnt/notes", "hidden")

    def test_a_mount_point_must_still_be_there(self):
        (self.share / "point").mkdir()
        self.save("", "", "-v", f"{self.share}:/mnt", "-v", f"{self.project}:/mnt/point")
        (self.share / "point").rmdir()
        self.assert_fails(self.restore(), 125, "/mnt/point")

    def test_a_checkpoint_is_refused_once_the_host_has_moved_a_file_that_is_written(self):
        self.begin("exec 3>/mnt/log", "", "-v", f"{self.share}:/mnt")
        (self.share / "log").rename(self.share / "log.1")
        self.assert_fails(self.kordon("checkpoint", "--image-path", self.image, "box"), 1, "/mnt/log", "moved")

    def test_a_program_that_changed_is_refused(self):
        shutil.copy("/bin/sh", self.share)
        box = self.start("do", "--name", "box", "-v", f"{self.share}:/mnt", "/mnt/sh", "-c", "echo ready; read line")
        box.stdout.readline()
        self.checkpoint(box)
        shutil.copy("/bin/true", self.share / "sh")
        self.assert_fails(self.restore(), 125, "/mnt/sh", "size")

    def test_a_lock_is_taken_on_the_host_again(self):
        self.save_shared("exec 3>/mnt/lock; flock 3", "echo locked; read line")
        with open(self.share / "lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.assert_fails(self.restore(), 125, "/mnt/lock", "locked")
            fcntl.flock(lock, fcntl.LOCK_UN)
            box = self.start("restore", "--image-path", self.image, "box")
            print("go", file=box.stdin, flush=True)
            self.assertEqual(box.stdout.readline(), "locked\n")
            self.assertRaises(BlockingIOError, fcntl.flock, lock, fcntl.LOCK_SH | fcntl.LOCK_NB)


class Streams(SavedScriptTest):
    def test_pipes_may_become_files(self):
        self.save("exec 5>&1", "echo $line; cat >&5; echo trouble >/dev/stderr")
        write(self.scratch / "in", "first\nsecond\n")
        with open(self.scratch / "in") as source, open(self.scratch / "out", "w") as sink:
            box = self.start("restore", "--image-path", self.image, "box", stdin=source, stdout=sink)
            self.assertEqual(box.communicate(timeout=PATIENCE)[1], "trouble\n")
        self.assertEqual((self.scratch / "out").read_text(), "first\nsecond\n")

    def test_an_epoll_on_a_pipe_reports_the_file_that_takes_its_place(self):
        script = ("import select; waiter = select.epoll(); waiter.register(0, select.EPOLLIN | select.EPOLLET);"
                  "print('ready', flush=True); print(waiter.poll())")
        box = self.start("do", "--name", "box", "python3", "-c", script)
        box.stdout.readline()
        self.checkpoint(box)
        self.assertEqual(self.succeed("restore", "--image-path", self.image, "box"), "[(0, 1)]\n")

    def test_the_streams_of_an_exec_end(self):
        box = self.begin("mkfifo /tmp/news", "cat /tmp/news")
        job = self.start("exec", "box", "sh", "-ec", "echo started; cat; echo lost; echo ended >/tmp/news")
        self.assertEqual(job.stdout.readline(), "started\n")
        self.checkpoint(box)
        self.assert_restores("ended\n")


class Terminals(TerminalTest, SavedScriptTest):
    def restore_here(self):
        self.enter(shlex.join(self.command("restore", "--image-path", self.image, "box")))
        wait_until(self.is_raw, "the terminal is the sandbox's")

    def save_shell(self, *lines):
        self.run_line("$K --name box -e 'PS1=guest''$ ' bash --norc --noediting +o history", "guest$ ")
        for line in lines:
            self.in_guest(line)
        self.checkpoint()
        self.expect("host$ ")

    def test_a_shell_goes_on_with_its_jobs_and_the_new_size(self):
        self.save_shell("kept=yes; stty erase @", "sed s/ping/pong/ & wait")
        self.resize(30, 100)
        self.restore_here()
        self.assertEqual(self.in_guest("echo $kept $(stty size) $(tty)!@"), "yes 30 100 /dev/pts/0\r\n")
        self.enter("fg")
        self.enter("ping")
        self.expect("pong\r\n")
        self.type("\x03")
        self.expect("guest$ ")
        self.enter("exit 3")
        self.assert_back_at_the_host(3)

    def test_a_terminal_may_become_pipes(self):
        self.save_shell("kept=yes")
        done = self.kordon("restore", "--image-path", self.image, "box", input="echo $kept; (exit 4)\n")
        self.assertEqual((done.returncode, done.stdout), (4, "yes\nguest$ exit\n"))

    def test_pipes_may_become_a_terminal(self):
        self.save("", "echo got $line; exec cat")
        self.restore_here()
        self.enter("typed")
        self.expect("got typed\r\n")
        self.type("\x03")
        self.assert_back_at_the_host(130)
