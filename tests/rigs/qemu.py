"""`./dev test-cgroup2 [WORD...]`: runs tests/cgroup2 on Debian's own kernel, in an emulated machine that has only
cgroup v2. It has no network, and sees this machine's /usr and the checkout read-only. Its processor has AMD's SVM
with nested paging, so it can also have a /dev/kvm."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.runner.project import BUILD, TOP
from tests.runner.report import CLOSING_LINE

from .namespace import RUN_TESTS
from .packages import unpacked

PACKAGES = ("linux-image-amd64", "busybox-static", "catatonit", "runc")
MODULES = ("virtio_pci", "9pnet_virtio", "9p")
# QEMU 7.2 reads the stack of the stub's `iretq` as if from ring 0, which SMAP forbids.
CPU = "max,-mpx,-smap"
POWER_DOWN = re.compile(r"^\[[ \d.]+\] (reboot: Power down|kvm: exiting)")
TIME_LIMIT = "60m"
PATIENCE = 600  # seconds; emulation is slow


def with_dependencies(names: tuple[str, ...], folder: Path) -> list[Path]:
    """The modules' files, in an order in which they can be loaded."""
    files = {path.stem.replace("-", "_"): path for path in folder.rglob("*.ko")}

    def needed_by(name: str) -> list[Path]:
        path = files[name.replace("-", "_")]
        depends = re.findall(rb"\bdepends=([\w,-]*)", path.read_bytes())[0].decode()
        return [module for other in depends.split(",") if other for module in needed_by(other)] + [path]

    return list(dict.fromkeys(module for name in names for module in needed_by(name)))


def make_initramfs(packages: Path, command: list[str], folder: Path, with_kvm: bool) -> Path:
    root = folder / "root"
    (root / "modules").mkdir(parents=True)
    (root / "tools").mkdir()
    modules = (*MODULES, "kvm-amd") if with_kvm else MODULES
    for number, module in enumerate(with_dependencies(modules, packages / "usr/lib/modules")):
        shutil.copy(module, root / "modules" / f"{number:02}.ko")
    programs = [packages / "usr/bin/busybox", packages / "usr/bin/catatonit"]
    if not with_kvm:
        programs += [packages / "usr/sbin/runc", *(BUILD / name for name in ("kordon", "kordon-sentry", "guest-tests"))]
    for program in programs:
        shutil.copy(program, root / "tools")
    shutil.copy(Path(__file__).with_name("qemu_init.sh"), root / "init")
    runtime = os.environ.get("KORDON_RUNTIME", "kordon")
    (root / "command").write_text(shlex.join(["env", f"KORDON_RUNTIME={runtime}", f"KORDON_PATIENCE={PATIENCE}",
                                              *command]))
    subprocess.check_call("find . | cpio --quiet -o -H newc -R 0:0 >../initramfs", shell=True, cwd=root)
    return folder / "initramfs"


def boot(command: list[str], with_kvm: bool = False) -> str:
    """Shows what the command prints, and returns it."""
    packages = unpacked(PACKAGES)
    shares = [word for tag, path in (("usr", "/usr"), ("src", TOP)) for word in (
        "-virtfs", f"local,path={path},mount_tag={tag},security_model=none,readonly=on")]
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(
            ["timeout", "--foreground", TIME_LIMIT, "qemu-system-x86_64", "-accel", "tcg", "-cpu", CPU,
             "-smp", "2" if with_kvm else "1",
             "-m", "2G", "-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot", *shares,
             "-kernel", next(packages.glob("boot/vmlinuz-*")), "-append", "console=ttyS0 quiet panic=-1",
             "-initrd", make_initramfs(packages, command, Path(folder), with_kvm)],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace") as qemu:
        printed = ""
        for line in qemu.stdout or ():
            if not POWER_DOWN.search(line):
                print(line, end="", flush=True)
                printed += line
        return printed


def passes(command: list[str], with_kvm: bool = False) -> bool:
    """Whether the command's last closing line counts some tests and no failure."""
    closing = CLOSING_LINE.findall(boot(command, with_kvm).rpartition("\nRan ")[2])
    return bool(closing) and int(closing[-1][0]) > 0 and int(closing[-1][1]) == 0


if __name__ == "__main__":
    sys.exit(not passes([*RUN_TESTS, "tests/cgroup2", *sys.argv[1:]]))
