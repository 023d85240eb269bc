"""A guest's inotify watch on a shared mount reports the host's changes, and its own once."""

import os
import signal
from pathlib import Path

from support import IS_ROOT, KordonTest, descendants, process_state, wait_until, write

# Watches its arguments. Runs each line that it is sent, then prints the events up to the folder "end" or an overflow.
GUEST = """
import ctypes, os, signal, struct, sys
NAMES = {2: "modify", 4: "attrib", 8: "close", 0x40: "from", 0x80: "to", 0x100: "create", 0x200: "delete",
         0x400: "gone", 0x4000: "overflow", 0x8000: "ignored"}
signal.alarm(60)
libc = ctypes.CDLL(None)
stream = open(libc.inotify_init(), "rb")
for path in sys.argv[1:]:
    assert libc.inotify_add_watch(stream.fileno(), path.encode(), 0x7ce) > 0
def events():
    cookies = {}
    while True:
        _, mask, cookie, size = struct.unpack("iIII", stream.read(16))
        name = stream.read(size).rstrip(bytes(1)).decode()
        if name == "end":
            return
        yield f"{NAMES[mask & 0xffff]}:{name}" + (f":{cookies.setdefault(cookie, len(cookies))}" if cookie else "")
        if mask == 0x4000:
            return
print("ready", flush=True)
for line in sys.stdin:
    exec(line)
    print(*events(), flush=True)
"""
LIFE = "cd {}; echo text >a; mv a b; mv b c; rm c; mkdir end"
EVENTS_OF_LIFE = "create:a modify:a close:a from:a:0 to:b:0 from:b:1 to:c:1 delete:c".split()


class SharedWatches(KordonTest):
    def setUp(self):
        super().setUp()
        self.shared = write(self.scratch / "shared/inner/file").parents[1]

    def watch(self, *paths, mode="rw", flags=()):
        needed = "Landlock" if self.launcher else "namespaces, as root" if IS_ROOT and not self.ids else \
            "user namespaces"
        if f"  {needed:24}yes" not in self.kordon("doctor").stdout:
            self.skipTest(f"this host has no {needed}")
        self.guest = self.start("do", *flags, "-v", f"{self.shared}:/x:{mode}", "python3", "-c", GUEST, "/x", *paths)
        self.assertEqual(self.guest.stdout.readline(), "ready\n")

    def events(self, line=""):
        print(line, file=self.guest.stdin, flush=True)
        return self.guest.stdout.readline().split()

    def events_of_host(self):
        (self.shared / "end").mkdir()
        return self.events()

    def check_the_hosts_changes(self, **options):
        self.watch(**options)
        self.assertEqual(os.system(LIFE.format(self.shared)), 0)
        self.assertEqual(self.events(), EVENTS_OF_LIFE)

    def test_the_hosts_changes_are_reported(self):
        self.check_the_hosts_changes()

    def test_they_are_on_a_read_only_mount(self):
        self.check_the_hosts_changes(mode="ro")

    def test_they_are_with_the_hosts_network(self):
        self.check_the_hosts_changes(mode="ro", flags=("--network", "host"))

    def test_they_are_for_an_ordinary_user(self):
        self.become_ordinary_user()
        self.check_the_hosts_changes()

    def test_a_watched_file_reports_until_it_is_gone(self):
        self.watch("/x/inner/file")
        with (self.shared / "inner/file").open("a") as file:
            file.write("more")
        (self.shared / "inner/file").unlink()
        self.assertEqual(self.events_of_host(), ["modify:", "close:", "attrib:", "gone:", "ignored:"])

    def test_a_hidden_name_never_shows(self):
        self.watch()
        write(self.shared / ".env", "secret").rename(self.shared / "plain")
        self.assertEqual(self.events_of_host(), ["to:plain:0"])

    def test_the_guests_changes_are_reported_once(self):
        self.watch()
        self.assertEqual(self.events(f"os.system({LIFE.format('/x')!r})"), EVENTS_OF_LIFE)
        (self.shared / "end").rename(self.scratch / "end")
        self.assertEqual(self.events(), [])

    def test_without_namespaces_only_the_guests_changes_are_reported(self):
        self.take_away("namespaces")
        self.watch()
        write(self.shared / "unseen")
        self.assertEqual(self.events(f"os.system({LIFE.format('/x')!r})"), EVENTS_OF_LIFE)

    def test_an_overflow_on_the_host_is_reported(self):
        limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
        if limit > 1 << 17:
            self.skipTest("this host's queue is too long to fill")
        hidden = [write(self.shared / name) for name in (".env", ".netrc")]
        self.watch()
        sentry = descendants(self.guest.pid)[0]
        os.kill(sentry, signal.SIGSTOP)
        wait_until(lambda: process_state(sentry) == "T", "the sentry has stopped")
        for i in range(limit + 2):
            os.utime(hidden[i % 2])
        os.kill(sentry, signal.SIGCONT)
        self.assertEqual(self.events(), ["overflow:"])
