"""What the tests of diff, apply and cp share."""

import hashlib
import os
import stat
import struct
import subprocess
from pathlib import Path

from sandboxes import SandboxTest

MOUNT, RULE, BODY, LAYER, NODE, ORIGIN, XATTR, TARGET, DATA, DIGEST, ENTRY, END = range(1, 13)
HEADER_SIZE = 16
HAS_ORIGIN, LEFT_ORIGIN, MODIFIED, OWNS_DATA = 1, 2, 4, 8


def shorten(contents):
    """So that a failure can be shown in good time."""
    return contents if len(contents) < 100 else hashlib.sha256(contents).hexdigest().encode()


def tree(top, as_git_sees_it=False):
    """Each path's mode and contents. Git knows no folders, and of a mode only the owner's x."""
    found = {}
    for folder, folders, files in os.walk(os.fsencode(top)):
        for name in folders + files:
            path = os.path.join(folder, name)
            mode = os.lstat(path).st_mode
            contents = (os.readlink(path) if stat.S_ISLNK(mode) else
                        Path(os.fsdecode(path)).read_bytes() if stat.S_ISREG(mode) else None)
            if contents is not None or not as_git_sees_it:
                found[os.path.relpath(path, os.fsencode(top))] = (
                    oct(mode & ~0o7677 if as_git_sees_it else mode), contents and shorten(contents))
    return found


def record(kind, *parts):
    body = b"".join(parts)
    return struct.pack("<II", kind, len(body)) + body


def records(contents):
    at = HEADER_SIZE
    while at < len(contents):
        kind, length = struct.unpack_from("<II", contents, at)
        yield kind, contents[at + 8:at + 8 + length]
        at += 8 + length


def node(serial, mode, flags=OWNS_DATA, origin=(), size=0):
    head = struct.pack("<Q8I3q3QQq", serial, flags, mode, 0, 0, 1, 0, 0, 0, 0, 0, 0, size, 0, 0, 1, 2**62)
    return record(NODE, head) + b"".join(record(ORIGIN, name, b"\0") for name in reversed(origin))


def file_node(serial, contents, mode=0o644, origin=()):
    flags = OWNS_DATA | (HAS_ORIGIN | MODIFIED if origin else 0)
    return node(serial, stat.S_IFREG | mode, flags, origin, len(contents)) + record(DATA, bytes(8), contents)


def entry(name, serial):
    return record(ENTRY, struct.pack("<QQq", serial, 1, 2**62), name, b"\0")


class ReviewTest(SandboxTest):
    def setUp(self):
        super().setUp()
        self.outside = self.scratch / "outside"
        self.outside.mkdir()
        self.addCleanup(os.umask, os.umask(0o022))
        # Python can remove neither a very deep tree nor a read-only one.
        self.addCleanup(subprocess.run, ["sh", "-c", 'chmod -R u+w "$@"; find "$@" -mindepth 1 -delete', "-",
                                         self.project, self.outside], check=False)

    def keep(self, script, *flags, name="box"):
        return self.shell(script, "--name", name, *flags)

    def patch(self, *arguments, name="box"):
        done = self.kordon("diff", name, *arguments, text=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def git_apply(self, patch, folder):
        done = subprocess.run(["git", "apply", "--whitespace=nowarn", "--allow-empty"], input=patch, cwd=folder,
                              env=self.env, capture_output=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)

    def files(self, folder=None):
        """The text of each regular file."""
        return {os.fsdecode(path): contents.decode() for path, (mode, contents) in tree(folder or self.project).items()
                if stat.S_ISREG(int(mode, 8))}

    def forge(self, *body):
        """Gives the stopped sandbox the changes that a sentry could have sent, after the root's node."""
        path = self.sandboxes / "box/changes"
        contents = path.read_bytes()
        trusted = [(kind, rest) for kind, rest in records(contents) if kind <= BODY]
        number = next(rest[:4] for kind, rest in trusted if kind == MOUNT and rest[5])
        path.write_bytes(contents[:HEADER_SIZE] + b"".join(record(*one) for one in trusted) +
                         record(LAYER, number, bytes(12)) + node(1, stat.S_IFDIR | 0o755, HAS_ORIGIN) +
                         b"".join(body) + record(END, bytes(4)))
