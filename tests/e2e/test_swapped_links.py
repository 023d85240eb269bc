"""While a guest works in a host folder, the host swaps its entries for symlinks that lead out of it."""

import ctypes
import os
import threading

from support import KordonTest, write
from test_walls import fingerprint

AT_FDCWD, RENAME_EXCHANGE = -100, 2
ROUNDS = os.environ.get("KORDON_ROUNDS", "150")
# Prints every distinct text, name and size that it came upon.
WALKER = """
import mmap, os, sys, threading
seen = set()
def read(path):
    with open(path) as file:
        seen.add(file.read(7))
def map_it(path):
    with open(path) as file:
        seen.add(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)[:7].decode())
def append(path):
    with open(path, "a") as file:
        file.write("\\n")
def come_and_go(path):
    os.link(path, path + ".link")
    try:
        read(path + ".link")
    finally:
        os.unlink(path + ".link")
def beside(path):
    folder = os.path.dirname(path)
    seen.update(name for name in os.listdir(folder) if name == "outside-only")
    os.mkdir(folder + "/made")
    os.rename(folder + "/made", folder + "/moved")
    os.rmdir(folder + "/moved")
def size(path):
    if os.stat(path).st_size > 2**20:
        seen.add("the size of an outside file")
ACTS = [read, map_it, size, append, come_and_go, beside, os.utime, lambda path: os.chmod(path, 0o664),
        lambda path: os.truncate(path, 7), lambda path: os.setxattr(path, "user.mark", b"1"),
        lambda path: os.unlink(os.path.dirname(path) + "/outside-only")]
def walk(mount):
    for number in range(int(sys.argv[1])):
        for path in ("steady", f"{number % 20}/file", f"{number % 20}/folder/file"):
            for act in ACTS:
                try:
                    act(f"{mount}/{path}")
                except OSError:
                    pass
threads = [threading.Thread(target=walk, args=[mount]) for mount in sys.argv[2:]]
for thread in threads: thread.start()
for thread in threads: thread.join()
print(sorted(seen))
"""


class SwappedLinkTest(KordonTest):
    def setUp(self):
        super().setUp()
        self.outside, self.pairs = self.scratch / "outside", []
        os.truncate(write(self.outside / "file", "outside"), 2**21)
        write(self.outside / "outside-only")
        for kind in ("cow", "ro", "rw"):
            write(self.scratch / kind / "steady", "inside.")
            # A copy-on-write mount looks at a name once, so there are many.
            for number in range(20):
                folder = self.scratch / kind / str(number)
                write(folder / "file", "inside.")
                write(folder / "folder/file", "inside.")
                for name, target in (("file", self.outside / "file"), ("folder", self.outside)):
                    link = folder / f"{name}-link"
                    link.symlink_to(os.path.relpath(target, folder) if number % 2 else target)
                    self.pairs.append((bytes(folder / name), bytes(link)))

    def swap(self, finished):
        exchange = ctypes.CDLL(None).renameat2
        while not finished.is_set():
            self.swaps += sum(exchange(AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE) == 0
                              for one, other in self.pairs)

    def race(self, *lacks):
        self.take_away(*lacks)
        self.become_ordinary_user()
        if lacks and f"  {'Landlock':24}yes" not in self.kordon("doctor").stdout:
            self.skipTest("this host has no Landlock")
        before, finished, self.swaps = fingerprint(self.outside), threading.Event(), 0
        mounts = {f"/mnt/{kind}": f"{self.scratch / kind}:/mnt/{kind}:{kind}" for kind in ("cow", "ro", "rw")}
        swapper = threading.Thread(target=self.swap, args=[finished])
        swapper.start()
        try:
            seen = self.do(*(f"-v={volume}" for volume in mounts.values()), "python3", "-ISc", WALKER, ROUNDS, *mounts)
        finally:
            finished.set()
            swapper.join()
        self.assertEqual(seen, "['inside.']\n")
        self.assertEqual(fingerprint(self.outside), before)
        self.assertGreater(self.swaps, len(self.pairs))

    def test_nothing_outside_is_read_or_changed(self):
        self.race()

    def test_nothing_outside_is_read_or_changed_without_namespaces(self):
        self.race("namespaces")
