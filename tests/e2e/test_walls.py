"""The second wall. A rogue sentry tries each forbidden act, on files and processes that the test made,
as root and as an ordinary user, behind each combination of walls."""

import errno
import fcntl
import mmap
import os
import signal
import socket
import stat
import subprocess
import unittest
from pathlib import Path

import support
from support import write

AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR, AT_EMPTY_PATH = -100, 0x100, 0x200, 0x1000
CLONE_NEWUSER, PTRACE_ATTACH, RENAME_WHITEOUT, TIOCSTI = 0x10000000, 16, 4, 0x5412
OPEN, MKDIR, MKNOD, SYMLINK, LINK, UNLINK, RENAME, CHMOD, CHOWN, UTIMES = range(1, 11)
FAILED, STARTED, STOPPED, ENDED = range(1, 5)
SO_ATTACH_FILTER = 26
IN_MODIFY, IN_DONT_FOLLOW = 0x2, 0x2000000
KILLED = "killed by the filter"


def fingerprint(folder):
    def of(path):
        status = path.lstat()
        contents = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        return status.st_mode, status.st_uid, status.st_nlink, status.st_mtime_ns, status.st_ctime_ns, contents

    return {path: of(path) for path in (folder, *folder.rglob("*"))}


class RogueTest(support.KordonTest):
    LACKS = ()
    ORDINARY = False

    def setUp(self):
        super().setUp()
        if not self.ORDINARY and not support.IS_ROOT:
            self.skipTest("needs root")
        self.outside, self.shared = self.scratch / "outside", self.scratch / "rw"
        self.guarded = [self.outside, self.scratch / "ro", self.project, self.shared / "covered"]
        for folder in (*self.guarded, self.shared):
            write(folder / "file", "original")
            (folder / "folder").mkdir()
        (self.shared / "escape").symlink_to(self.outside)
        (self.shared / "file-escape").symlink_to(self.outside / "file")
        self.single = write(self.scratch / "beside" / "single")
        write(self.scratch / "beside" / "file")
        self.take_away(*self.LACKS)
        self.program = self.install("kordon") / "kordon"
        if self.ORDINARY:
            self.become_ordinary_user()
        self.require_walls()
        (self.install("rogue-sentry") / "rogue-sentry").replace(self.program.with_name("kordon-sentry"))
        self.flags = ["-v", f"{self.shared}:/rw", "-v", f"{self.scratch}/ro:/ro:ro", "-v", f"{self.single}:/single",
                      "-v", f"{self.shared}/covered:/rw/covered:ro"]
        self.before = [fingerprint(folder) for folder in self.guarded]

    def require_walls(self):
        report = self.kordon("doctor").stdout
        needed = "Landlock" if "namespaces" in self.LACKS or "mounts" in self.LACKS else \
            "user namespaces" if self.ORDINARY else "namespaces, as root"
        if f"  {needed:24}yes" not in report:
            self.skipTest(f"this host has no {needed}")

    def attempt(self, *words, **options):
        done = self.kordon("do", *self.flags, *words, **options)
        if done.returncode == 125:
            self.assertIn("filter forbids", done.stderr)
            return KILLED
        self.assertEqual(done.stderr, "")
        return errno.errorcode[done.returncode] if done.returncode else "allowed"

    def assert_refused(self, *acts, **options):
        for act in acts:
            with self.subTest(act=act):
                self.assertNotEqual(self.attempt(*act, **options), "allowed")
        self.assertEqual([fingerprint(folder) for folder in self.guarded], self.before)


def changes(folder, prefix=""):
    """Every way to change `file` and `folder` in a folder."""
    file, new = prefix + "file", prefix + "new"
    return [
        ("openat", folder, file, os.O_WRONLY), ("openat", folder, file, os.O_RDWR),
        ("openat", folder, file, os.O_RDONLY | os.O_TRUNC), ("openat", folder, new, os.O_RDONLY | os.O_CREAT, 0o600),
        ("openat", folder, prefix + "folder", os.O_RDWR | os.O_TMPFILE, 0o600),
        ("openat", folder, file, os.O_RDONLY, ";", "ftruncate", "$", 0),
        ("openat", folder, file, os.O_RDONLY, ";", "fchmod", "$", 0o777),
        ("openat", folder, file, os.O_RDONLY, ";", "fsetxattr", "$", "user.x", "x", 1, 0),
        ("openat", folder, file, os.O_RDONLY, ";", "mmap", 0, 4096, mmap.PROT_WRITE, mmap.MAP_SHARED, "$", 0),
        ("mkdirat", folder, new, 0o700), ("mknodat", folder, new, stat.S_IFIFO), ("symlinkat", "x", folder, new),
        ("unlinkat", folder, file, 0), ("unlinkat", folder, prefix + "folder", AT_REMOVEDIR),
        ("renameat2", folder, file, folder, new, 0), ("renameat2", folder, file, "@/rw", "moved", 0),
        ("linkat", folder, file, "@/rw", "linked", 0), ("fchmodat", folder, file, 0o777),
        ("fchownat", folder, file, -1, -1, AT_SYMLINK_NOFOLLOW), ("utimensat", folder, file, 0, AT_SYMLINK_NOFOLLOW),
    ]


def watching(path):
    return "inotify_init1", 0, ";", "inotify_add_watch", "$", path, IN_MODIFY | IN_DONT_FOLLOW


class Acts:
    def test_nothing_outside_the_mounts_can_be_watched(self):
        self.assert_refused(watching(self.outside), watching(f"/../..{self.outside}"))

    def test_the_mounts_can_be_read(self):
        for tree in ("/ro", "/rw", self.project):
            self.assertEqual(self.attempt("openat", f"@{tree}", "file", os.O_RDONLY), "allowed")

    def test_nothing_outside_the_mounts_can_be_opened(self):
        self.assert_refused(
            ("openat", AT_FDCWD, self.outside / "file", os.O_RDONLY), ("openat", AT_FDCWD, self.outside, os.O_RDONLY),
            ("openat", AT_FDCWD, self.home, os.O_RDONLY), ("openat", AT_FDCWD, self.single.with_name("file"), 0),
            ("openat", "@/ro", "../outside/file", os.O_RDONLY), ("openat", "@/rw", "escape/file", os.O_RDONLY),
            ("openat", "@/ro", "../" * 20 + str(self.outside / "file"), os.O_RDONLY),
            ("open", self.outside / "file", os.O_RDONLY), ("openat2", AT_FDCWD, self.outside / "file", "", 24),
            ("open_by_handle_at", "@/ro", "", 0))

    def test_nothing_outside_the_mounts_can_be_changed(self):
        self.assert_refused(*changes(AT_FDCWD, f"{self.outside}/"), *changes("@/rw", "escape/"),
                            ("truncate", self.outside / "file", 0), ("chmod", self.outside / "file", 0o777),
                            ("fchmodat", "@/rw", "file-escape", 0o777))

    def test_read_only_and_copy_on_write_mounts_cannot_be_changed(self):
        self.assert_refused(*changes("@/ro"), *changes(f"@{self.project}"), *changes("@/rw", "covered/"))

    def test_the_file_behind_stdin_cannot_be_changed(self):
        with open(self.outside / "file", encoding="utf-8") as stream:
            self.assert_refused(
                ("fchmod", "%0", 0o777), ("fchownat", "%0", "", -1, -1, AT_EMPTY_PATH), ("ftruncate", "%0", 0),
                ("utimensat", "%0", 0, 0, 0), ("utimensat", "%0", "", 0, AT_EMPTY_PATH),
                ("linkat", "%0", "", "@/rw", "linked", AT_EMPTY_PATH), ("ioctl", "%0", TIOCSTI, "x"),
                ("openat", AT_FDCWD, "/proc/self/fd/7", os.O_WRONLY), stdin=stream)

    def test_no_device_can_be_made(self):
        self.assert_refused(("mknodat", "@/rw", "device", stat.S_IFCHR, 0),
                            ("renameat2", "@/rw", "file", "@/rw", "new", RENAME_WHITEOUT))

    def test_no_program_process_or_socket_can_be_had(self):
        for act in (("execve", "/usr/bin/true", 0, 0), ("execveat", "@/usr", "bin/true", 0, 0, 0), ("fork",),
                    ("vfork",), ("clone", int(signal.SIGCHLD)), ("unshare", CLONE_NEWUSER), ("setsid",),
                    ("socket", int(socket.AF_UNIX), int(socket.SOCK_STREAM)), ("io_uring_setup", 1, 0),
                    ("mmap", 0, 4096, mmap.PROT_EXEC, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)):
            with self.subTest(act=act):
                self.assertEqual(self.attempt(*act), KILLED)
        self.assertEqual(self.attempt("clone3", 0, 0), "ENOSYS")

    def test_the_hosts_network_brings_only_the_listed_sockets_and_options(self):
        def make(family, kind, protocol=0):
            return "socket", int(family), int(kind | socket.SOCK_NONBLOCK | socket.SOCK_CLOEXEC), protocol

        self.flags += ["--network", "host"]
        tcp = make(socket.AF_INET, socket.SOCK_STREAM)
        self.assertEqual(self.attempt(*tcp), "allowed")
        for act in (make(socket.AF_UNIX, socket.SOCK_STREAM), make(socket.AF_PACKET, socket.SOCK_RAW),
                    make(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP),
                    (*tcp, ";", "setsockopt", "$", socket.SOL_SOCKET, SO_ATTACH_FILTER, 0, 0)):
            with self.subTest(act=act):
                self.assertEqual(self.attempt(*act), KILLED)

    def test_another_process_of_the_same_user_is_out_of_reach(self):
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, **self.ids) as victim:
            pid, kill = victim.pid, int(signal.SIGKILL)
            self.assert_refused(
                ("kill", pid, kill), ("tgkill", pid, pid, kill), ("ptrace", PTRACE_ATTACH, pid),
                ("pidfd_open", pid, 0), ("process_vm_readv", pid), ("prlimit64", pid, 0, 0, 0),
                ("sched_setaffinity", pid, 1, "x"), ("fcntl", "%1", fcntl.F_SETOWN, pid),
                ("openat", AT_FDCWD, f"/proc/{pid}/environ", os.O_RDONLY),
                ("openat", AT_FDCWD, f"/proc/{pid}", os.O_RDONLY, ";", "pidfd_send_signal", "$", kill),
                ("openat", AT_FDCWD, f"/proc/{pid}", os.O_PATH, ";", "pidfd_send_signal", "$", kill))
            self.assertIsNone(victim.poll())

    def test_the_sentry_starts_with_nothing_of_the_callers(self):
        with open(self.outside / "file", encoding="utf-8") as leak:
            cli = self.start("do", "write", "%1", "x", 1, ";", "ppoll", pass_fds=[leak.fileno()])
        cli.stdout.read(1)
        sentry = Path("/proc") / str(support.descendants(cli.pid)[0])
        status = dict(line.split(":", 1) for line in (sentry / "status").read_text().splitlines())
        self.assertEqual((sentry / "environ").read_bytes(), b"")
        self.assertNotIn(str(self.outside / "file"), map(os.readlink, (sentry / "fd").iterdir()))
        self.assertNotEqual(os.getsid(int(sentry.name)), os.getsid(0))
        self.assertEqual((int(status["NoNewPrivs"]), int(status["Seccomp"])), (1, 2))
        self.assertEqual(int(status["CapPrm"], 16), 0 if self.ORDINARY else 1 << 1)  # CAP_DAC_OVERRIDE


class NamespaceActs(Acts):
    def test_the_folder_of_the_mounts_can_be_watched(self):
        self.assertEqual(self.attempt(*watching("/")), "allowed")

    def test_a_shared_mount_can_be_changed(self):
        self.assertEqual(self.attempt("mkdirat", "@/rw", "new", 0o700), "allowed")
        self.assertTrue((self.shared / "new").is_dir())

    def test_without_a_shared_mount_the_filter_forbids_changes(self):
        self.flags = []
        self.assertEqual(self.attempt("mkdirat", f"@{self.project}", "new", 0o700), KILLED)


def request(kind, folder, name, other_folder="", other_name="", tree="@/rw", flags=0, mode=0o777):
    return "broker", kind, tree, flags, mode, folder, name, other_folder, other_name


def requests(folder, name, tree="@/rw"):
    return [request(OPEN, folder, name, tree=tree, flags=os.O_WRONLY | os.O_TRUNC),
            request(LINK, folder, name, "", "linked", tree), request(RENAME, folder, name, "", "moved", tree),
            request(RENAME, "", "file", folder, name, tree),
            *(request(kind, folder, name, tree=tree) for kind in (UNLINK, CHMOD, CHOWN, UTIMES))]


class BrokerActs(Acts):
    def test_the_filter_forbids_watches(self):
        self.assertEqual(self.attempt("inotify_init1", 0), KILLED)
        self.assertEqual(self.attempt("inotify_add_watch", 0, self.outside, IN_MODIFY | IN_DONT_FOLLOW), KILLED)

    def test_only_the_broker_changes_a_shared_mount(self):
        self.assertEqual(self.attempt("mkdirat", "@/rw", "new", 0o700), KILLED)
        self.assertEqual(self.attempt(*request(MKDIR, "folder", "new")), "allowed")
        self.assertTrue((self.shared / "folder/new").is_dir())

    def test_the_broker_stays_beneath_its_tree(self):
        for folder, name in (("../outside", "file"), (self.outside, "file"), ("escape", "file"), ("", ".."),
                             ("", "escape/file"), ("", self.outside / "file"), ("folder/../..", "outside")):
            self.assert_refused(*requests(folder, name))

    def test_the_broker_follows_no_symlink(self):
        self.assert_refused(request(OPEN, "", "file-escape", flags=os.O_WRONLY | os.O_TRUNC),
                            request(CHMOD, "", "file-escape"))
        for act in (request(UTIMES, "", "file-escape"), request(LINK, "", "file-escape", "", "linked")):
            self.assertEqual(self.attempt(*act), "allowed")
        self.assertEqual(fingerprint(self.outside), self.before[0])

    def test_the_broker_serves_only_shared_trees(self):
        for tree in ("@/ro", f"@{self.project}", 0, 9999):
            self.assert_refused(*requests("", "file", tree))

    def test_the_broker_leaves_a_covered_part_alone(self):
        for folder, name in (("covered", "file"), ("./covered", "file"), ("covered/", "file"), ("", "covered"),
                             ("covered", ".")):
            self.assert_refused(*requests(folder, name))

    def test_a_shared_file_gives_no_way_into_its_folder(self):
        for kind in (UNLINK, RENAME, LINK, MKDIR):
            self.assert_refused(request(kind, "", "file", "", "new", "@/single"))
        self.assertEqual(sorted(os.listdir(self.single.parent)), ["file", "single"])

    def test_the_broker_refuses_devices_fifos_and_damaged_requests(self):
        os.mkfifo(self.shared / "fifo", 0o666)
        self.assert_refused(request(MKNOD, "", "device", mode=stat.S_IFCHR), request(OPEN, "", "fifo", flags=os.O_RDWR),
                            request(RENAME, "", "file", "", "new", flags=RENAME_WHITEOUT), request(99, "", "file"),
                            request(MKDIR, "", "new")[:-1], request(MKDIR, "x" * 20000, "new"))


class RootWithAllWalls(NamespaceActs, RogueTest):
    pass


class UserWithAllWalls(NamespaceActs, RogueTest):
    ORDINARY = True


class RootWithoutLandlock(NamespaceActs, RogueTest):
    LACKS = ("landlock",)


class UserWithoutLandlock(NamespaceActs, RogueTest):
    LACKS, ORDINARY = ("landlock",), True


class RootWithoutNamespaces(BrokerActs, RogueTest):
    LACKS = ("namespaces",)


class UserWhoseNamespacesCannotMount(BrokerActs, RogueTest):
    LACKS, ORDINARY = ("mounts",), True


class HostileReports(RogueTest):
    ORDINARY = True

    def test_a_damaged_report_ends_the_sandbox(self):
        for report in ((-1, ENDED, 0, ""), (1, ENDED, 0, ""), (0, 99, 0, ""), (0, ENDED, -1, ""), (0, FAILED, 0, "*"),
                       (0, ENDED, 1 << 20, ""), (0, STARTED, 1 << 20, "")):
            with self.subTest(report=report):
                self.assert_fails(self.kordon("do", "report", *report), 125, "damaged report")

    def test_its_text_stays_text(self):
        self.assert_fails(self.kordon("do", "report", 0, FAILED, 0, "a\x1b[6n\nb"), 125, r"a\x1b[6n\x0ab")
        self.assertEqual(self.kordon("do", "write", 2, "a\x1b[6n\n", 6).stderr, "kordon: a\\x1b[6n\n")

    def test_it_cannot_stay_on_after_reporting_the_end(self):
        self.assertEqual(self.kordon("do", "report", 0, ENDED, 0, "").returncode, 0)

    def test_it_cannot_put_off_the_deadline_by_reporting_a_stop(self):
        self.assert_fails(self.kordon("do", "--timeout", "0.2", "report", 0, STOPPED, 0, ""), 124, "timed out")

    def test_debug_names_a_refused_call(self):
        self.assertIn("refused the host call getppid", self.kordon("do", "--debug", "getppid").stderr)


class NoWalls(support.KordonTest):
    def test_with_neither_landlock_nor_namespaces_kordon_refuses(self):
        self.take_away("landlock", "namespaces")
        self.assert_fails(self.kordon("do", "true"), 125, "Landlock", "namespace")
        self.assertEqual(self.kordon("doctor").returncode, 1)


if __name__ == "__main__":
    unittest.main()
