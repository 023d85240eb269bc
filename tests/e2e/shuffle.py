"""shuffle.py SEED COUNT: changes the current folder at random, in the same way for the same seed and tree."""

import os
import random
import shutil
import sys

NAMES = [b"a", b"b", b"c", b"d.txt", b"with space", b" lead", b"trail ", b"-dash", b'quo"te', b"back\\slash", b"tab\t",
         b"new\nline", b"\xff\xfe", "\u00e9\u4e16".encode(), b"\x1b[0m", b"a b", b"*"]
LINES = [b"one\n", b"two\n", b"\n", b"crlf\r\n", b"--- a/x\n", b"+++ b/x\n", b"@@ -1 +1 @@\n", b"diff --git a/x b/x\n",
         b"\\ No newline at end of file\n", b"\xc3\x28\n", b"  spaces  \n", b"no end"]
chance = random.Random(sys.argv[1])


def paths(test=os.path.lexists):
    found = [os.path.join(folder, name) for folder, folders, files in os.walk(b".") for name in folders + files]
    return sorted(filter(test, found))


def is_file(path):
    return os.path.isfile(path) and not os.path.islink(path)


def is_folder(path):
    return os.path.isdir(path) and not os.path.islink(path)


def some_name():
    return os.path.join(chance.choice([b".", *paths(is_folder)]), chance.choice(NAMES))


def some_contents():
    if chance.random() < 0.2:
        return chance.randbytes(chance.choice([1, 52, 5000, 70000])) + bytes(chance.choice([1, 9000]))
    return b"".join(chance.choices(LINES, k=chance.choice([0, 1, 5, 40])))


def remove(path):
    if is_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
    return path


def create():
    with open(remove(some_name()), "wb") as file:
        file.write(some_contents())


def edit():
    with open(chance.choice(paths(is_file)), "r+b") as file:
        lines = file.readlines()
        for _ in range(3):
            at = chance.randint(0, len(lines))
            lines[at:at + chance.randint(0, 2)] = chance.choices(LINES, k=chance.randint(0, 2))
        file.seek(0)
        file.writelines(lines)
        file.truncate()


def move():
    source, target = chance.choice(paths()), some_name()
    if not (source + b"/").startswith(target + b"/") and not target.startswith(source + b"/"):
        os.rename(source, remove(target))


def swap():
    first, second = chance.choice(paths()), chance.choice(paths())
    if not (first + b"/").startswith(second + b"/") and not second.startswith(first + b"/"):
        os.rename(first, b"spare")
        os.rename(second, first)
        os.rename(b"spare", second)


STEPS = [create, create, create, edit, edit, move, move, swap,
         lambda: os.mkdir(remove(some_name())),
         lambda: os.mkdir(remove(some_name())),
         lambda: remove(chance.choice(paths())),
         lambda: os.symlink(chance.choice([b"../nowhere", b"/no/where", b"odd\n\xff"]), remove(some_name())),
         lambda: os.chmod(chance.choice(paths(is_file)), chance.choice([0o600, 0o644, 0o755, 0o750])),
         lambda: os.chmod(chance.choice(paths(is_folder)), chance.choice([0o700, 0o755, 0o1777])),
         lambda: os.truncate(chance.choice(paths(is_file)), chance.choice([0, 3, 100000])),
         lambda: os.utime(chance.choice(paths(is_file)))]

for _ in range(int(sys.argv[2])):
    try:
        chance.choice(STEPS)()
    except IndexError:  # there is nothing of that kind yet
        pass
