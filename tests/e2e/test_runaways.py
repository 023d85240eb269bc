"""A program that takes without end is refused or killed alone, and the host pays no more than the limit."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from support import BUILD, KordonTest, descendants, wait_until

MIB = 2**20
REFUSED, KILLED = 3, 137
CGROUPS = Path("/sys/fs/cgroup")
# Keeps a fault in Kordon from hurting the machine.
BACKSTOP = 1024 * MIB


class MemoryCgroup:
    """Has the host count all that a run takes, its own kernel's memory included. Raises OSError where it cannot."""

    def __init__(self):
        lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
        own = {name: path[1:] for _, name, path in lines}
        if "memory" in own:
            parent = CGROUPS / "memory" / own["memory"]
            limits = ("memory.limit_in_bytes", "memory.kmem.tcp.limit_in_bytes")
            self.peaks = ("memory.max_usage_in_bytes", "memory.kmem.tcp.max_usage_in_bytes")
        else:
            parent = CGROUPS / Path(own.get("", "")).parent
            limits, self.peaks = ("memory.max",), ("memory.peak",)
        if not (parent / "cgroup.procs").exists():
            raise OSError("no cgroups are mounted")
        self.folder = Path(tempfile.mkdtemp(prefix="kordon-test-", dir=parent))
        try:
            for name in limits:
                (self.folder / name).write_text(str(BACKSTOP))
            self.peak()
        except OSError:
            self.folder.rmdir()
            raise

    def enter(self):
        (self.folder / "cgroup.procs").write_text("0")

    def peak(self):
        return sum(int((self.folder / name).read_text()) for name in self.peaks)

    def remove(self):
        def is_removed():
            try:
                self.folder.rmdir()
            except OSError:
                return False
            return True

        wait_until(is_removed, "the cgroup is empty")


class RunawayTest(KordonTest):
    def flags(self, megabytes):
        return ["--memory", f"{megabytes}m", "--pids", "200", "--disk", "64m", "-v", f"{BUILD}/runaway:/runaway:ro"]

    def measure(self, *arguments):
        """Returns the run, and the most that the host held for it, or None."""
        try:
            cgroup = MemoryCgroup()
        except OSError:
            return self.kordon("do", *arguments), None
        self.addCleanup(cgroup.remove)
        return self.kordon("do", *arguments, preexec_fn=cgroup.enter), cgroup.peak()

    def need(self, peak):
        if peak is None:
            self.skipTest("the guest's side holds; the host's needs a memory cgroup")

    def contain(self, *kinds, megabytes=256, flags=()):
        script = "".join(f"/runaway {kind} >&2; echo $?; " for kind in kinds) + "echo alive | cat"
        done, peak = self.measure(*self.flags(megabytes), *flags, "bash", "-c", script)
        self.assertRegex(done.stdout, rf"\A(({REFUSED}|{KILLED})\n){{{len(kinds)}}}alive\n\Z", done.stderr)
        self.assertEqual(done.returncode, 0)
        self.assertEqual(done.stderr.count("out of memory"), done.stdout.count(str(KILLED)), done.stderr)
        self.need(peak)
        self.assertLessEqual(peak / MIB, megabytes * 1.1 + 16)


class Runaways(RunawayTest):
    def test_memory_and_then_the_sentrys_heap(self):
        self.contain("memory", "unix-sockets", "memory")

    def test_forks_and_threads(self):
        self.contain("threads", "forks")

    def test_descriptors_timers_and_queued_signals(self):
        self.contain("descriptors", "timers", "signals")

    def test_inodes(self):
        self.contain("inodes")

    def test_deep_folders(self):
        self.contain("folders")

    def test_file_data_and_attributes(self):
        self.contain("file-data", "attributes")

    def test_mappings_and_the_hosts_page_tables(self):
        self.contain("mappings", "far-mappings")

    def test_pipe_and_socket_buffers(self):
        self.contain("pipes", "tcp-sockets", "udp-sockets")

    def test_the_buffers_of_the_hosts_own_sockets(self):
        self.contain("tcp-sockets", "udp-sockets", flags=["--network", "host"])

    def test_epoll_nests(self):
        self.contain("epoll-nests")

    def test_epoll_sets(self):
        self.contain("epolls", megabytes=32)


class Blame(RunawayTest):
    def test_a_small_program_that_fills_pipes_does_not_get_its_large_parent_killed(self):
        parent = ("import subprocess; kept = b'x' * (8 << 20)\n"
                  "print(subprocess.run(['/runaway', 'pipes'], stdout=subprocess.DEVNULL).returncode)")
        done = self.kordon("do", *self.flags(64), "python3", "-c", parent)
        self.assertIn(done.stdout, (f"{REFUSED}\n", "-9\n"), done.stderr)

    def test_the_disk_limit_bounds_the_number_of_names(self):
        done = self.kordon("do", *self.flags(256), "--disk", "1m", "sh", "-c", "/runaway inodes; ls | wc -l")
        self.assertIn("No space left", done.stdout)
        self.assertIn(int(done.stdout.split()[-1]), range(1024, 2049))


class HostCosts(RunawayTest):
    def test_the_hosts_mappings_are_charged(self):
        def uncharged(*command):
            report = self.scratch / "report"
            done, peak = self.measure(*self.flags(256), "--report", report, *command)
            self.assertEqual(done.returncode, 0)
            self.need(peak)
            return peak - json.loads(report.read_text())["peak_memory"]

        idle = uncharged("true")
        self.assertLess(uncharged("/runaway", "file-mappings"), idle + 2 * MIB)

    def test_the_sentry_keeps_few_page_tables_for_a_large_host_file(self):
        # A disk's file system would read far ahead at each place.
        if not os.access("/dev/shm", os.W_OK):
            self.skipTest("no /dev/shm")
        folder = Path(tempfile.mkdtemp(prefix="kordon-test-", dir="/dev/shm"))
        self.addCleanup(shutil.rmtree, folder)
        with (folder / "large").open("wb") as file:
            file.truncate(2**42)
        run = self.start("do", *self.flags(256), "-v", f"{folder}:/v:ro", "/runaway", "views", "/v/large")
        self.assertEqual(run.stdout.readline(), "never refused\n")
        status = Path(f"/proc/{descendants(run.pid)[0]}/status").read_text()
        self.assertLess(int(status.partition("VmPTE:")[2].split()[0]) * 1024, 4 * MIB)

    def test_a_guest_gets_half_of_the_users_inotify_watches(self):
        script = 'echo 100 >/proc/sys/user/max_inotify_watches && exec "$@"'
        self.launcher = ["unshare", "--map-root-user", "sh", "-c", script, "sh"]
        if "no namespaces" in (probe := self.kordon("do", "--debug", "true")).stderr or probe.returncode:
            self.skipTest("no user namespace with a limit of its own")
        done = self.kordon("do", *self.flags(256), "-v", ".:/v", "/runaway", "watches", "/v")
        self.assertRegex(done.stdout, "inotify_add_watch.*No space left")
        self.assertEqual(len(os.listdir(self.project)), 51)
