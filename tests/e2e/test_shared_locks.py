"""Locks on a shared mount bind the host and the guest alike."""

import fcntl
import sqlite3
from contextlib import closing

from support import PATIENCE, KordonTest, write

# Runs each line that it is sent, and answers with "ok" or the error's name.
GUEST = """
import errno, os, struct, sys
from fcntl import *
first, second = (os.open("/shared/file", os.O_RDWR) for _ in range(2))
def ofd(fd, kind, start, length, command=F_OFD_SETLK):
    return struct.unpack("hhqqi4x", fcntl(fd, command, struct.pack("hhqqi4x", kind, 0, start, length, 0)))
for line in sys.stdin:
    try:
        exec(line)
        print("ok", flush=True)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
"""
ROUNDS = 200
INCREMENT = "update counter set value = value + 1"


class SharedLocks(KordonTest):
    def setUp(self):
        super().setUp()
        self.file = write(self.scratch / "shared/file").open("r+")
        self.addCleanup(self.file.close)
        self.mount = ("-v", f"{self.scratch / 'shared'}:/shared")
        self.guest = self.start("do", *self.mount, "python3", "-c", GUEST)

    def tell(self, line):
        print(line, file=self.guest.stdin, flush=True)

    def ask(self, line, answer="ok"):
        self.tell(line)
        self.assertEqual(self.guest.stdout.readline().strip(), answer)

    def is_free(self, byte):
        try:
            fcntl.lockf(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except BlockingIOError:
            return False
        fcntl.lockf(self.file, fcntl.LOCK_UN, 1, byte)
        return True

    def held(self):
        return "".join("." if self.is_free(byte) else "x" for byte in range(8))

    def test_the_host_sees_what_any_guest_still_holds(self):
        self.ask("ofd(first, F_RDLCK, 0, 6); ofd(second, F_RDLCK, 2, 2); lockf(first, LOCK_EX, 1, 7)")
        self.assertEqual(self.held(), "xxxxxx.x")
        self.ask("os.close(first)")
        self.assertEqual(self.held(), "..xx....")
        self.ask("ofd(second, F_UNLCK, 0, 3)")
        self.assertEqual(self.held(), "...x....")
        self.guest.stdin.close()
        self.guest.wait(PATIENCE)
        self.assertEqual(self.held(), "........")

    def test_a_guest_sees_and_waits_for_the_hosts_lock(self):
        fcntl.lockf(self.file, fcntl.LOCK_EX, 2, 3)
        self.ask("lockf(first, LOCK_SH | LOCK_NB)", "EAGAIN")
        self.ask("assert ofd(first, F_RDLCK, 0, 0, F_OFD_GETLK) == (F_WRLCK, 0, 3, 2, 0)")
        self.ask("print('ok', flush=True); lockf(first, LOCK_EX)")
        fcntl.lockf(self.file, fcntl.LOCK_UN)
        self.assertEqual(self.guest.stdout.readline(), "ok\n")
        self.assertEqual(self.held(), "xxxxxxxx")

    def test_flock_meets_the_hosts_flock(self):
        self.ask("flock(first, LOCK_SH); flock(second, LOCK_SH); flock(first, LOCK_UN)")
        self.assertRaises(BlockingIOError, fcntl.flock, self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self.ask("os.close(second)")
        fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self.ask("flock(first, LOCK_SH | LOCK_NB)", "EAGAIN")

    def test_sqlite_loses_no_update_across_the_wall(self):
        for journal in ("delete", "wal"):
            path = self.scratch / "shared" / journal
            with self.subTest(journal), closing(sqlite3.connect(path, PATIENCE, isolation_level=None)) as host:
                host.executescript(f"pragma journal_mode={journal}; pragma synchronous=off;"
                                   "create table counter(value); insert into counter values(0)")
                self.ask(f"import sqlite3; db = sqlite3.connect('/shared/{journal}', {PATIENCE}, isolation_level=None)")
                self.tell(f"db.execute('pragma synchronous=off'); [db.execute('{INCREMENT}') for _ in range({ROUNDS})]")
                for _ in range(ROUNDS):
                    host.execute(INCREMENT)
                self.assertEqual(self.guest.stdout.readline(), "ok\n")
                self.assertEqual(host.execute("select value from counter").fetchall(), [(2 * ROUNDS,)])
