"""Runs stress-ng in a sandbox: each stressor alone with --verify, or a mixed soak.

stress-ng never runs on the host. Its sandbox has limits, a loopback network and no writable mount.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.runner.project import BUILD

KORDON = Path(os.environ.get("KORDON_BUILD", BUILD)) / "kordon"
LIMITS = ["--memory", "1g", "--pids", "500", "--disk", "512m"]
GRACE = 60  # seconds that a stressor may take to wind down
NO_RESOURCE, NOT_IMPLEMENTED = 3, 4  # stress-ng's exit statuses
EXCUSES = re.compile(r"skip|not (implemented|supported|available)|disabled", re.IGNORECASE)
NOBODY = ("-u", "65534")
NOT_AS_ROOT = ("bad-ioctl", "exec", "spawn")
# At their own sizes these outgrow LIMITS, or finish no round in a second.
SIZES = {"iomix": "--iomix-bytes=32m", "sync-file": "--sync-file-bytes=8m", "tree": "--tree-size=1000",
         "memrate": "--memrate-bytes=4m", "forkheavy": "--forkheavy-procs=32"}
# These fail for want of a feature. They still run, and must not hurt the sentry.
LACKS = {
    "binderfs": "no binderfs",
    "cyclic": "no SCHED_DEADLINE",
    "handle": "no open_by_handle_at",
    "icmp-flood": "no raw sockets for IPPROTO_RAW",
    "kcmp": "no KCMP_EPOLL_TFD",
    "loop": "no loop devices",
    "physpage": "no /proc/self/pagemap",
    "pty": "no TIOCGLCKTRMIOS",
    "ramfs": "the guest has no CAP_SYS_ADMIN",
    "rawpkt": "no packet sockets",
    "rawsock": "no raw sockets for IPPROTO_RAW",
    "rawudp": "no raw sockets for UDP",
    "reboot": "no reboot",
    "remap": "no remap_file_pages on anonymous memory",
    "swap": "no swapon",
    "umount": "the guest has no CAP_SYS_ADMIN",
}
SOAK = ("fork", "exec", "pthread", "mmap", "open", "dentry", "rename", "pipe", "sock", "udp", "sockpair", "epoll",
        "timer", "sigq", "futex", "inotify", "shm-sysv", "mq")
SOAK_ROUND = 3  # seconds
SOAK_REST = 2.5  # seconds
SLACK = {"KiB of memory": 4096, "descriptors": 8, "processes": 4}


def sandbox(folder: Path, seconds: float, *command: str) -> "subprocess.Popen[str]":
    flags = [*LIMITS, "--timeout", str(seconds), "--report", str(folder / "report.json"), "-w", "/tmp"]
    (folder / "project").mkdir(exist_ok=True)
    return subprocess.Popen([str(KORDON), "do", *flags, *command], cwd=folder / "project", text=True, errors="replace",
                            env={"PATH": "/usr/bin:/bin", "HOME": str(folder)}, stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def first_line(output: str, pattern: "str | re.Pattern[str]") -> str:
    line = next((line for line in output.splitlines() if re.search(pattern, line)), "")
    return re.sub(r"^stress-ng: \w+: +\[\d+\] ", "", line)[:160]


def run_stressor(folder: Path, name: str, seconds: int) -> tuple[str, str]:
    """The verdict and its cause. To pass, a stressor has to count some work."""
    run = sandbox(folder, seconds + GRACE, *(NOBODY if name in NOT_AS_ROOT else ()), "stress-ng", f"--{name}", "1",
                  *SIZES.get(name, "").split(), "--verify", "--timeout", str(seconds), "--metrics-brief")
    output = run.communicate()[0]
    report = json.loads((folder / "report.json").read_text())
    if report["reason"] != "exited":
        return "failed", f"{report['reason']}: {report.get('detail', run.returncode)}"
    if "--pathological" in output:
        return "skipped", "stress-ng holds it back as one that may hang a machine"
    if run.returncode not in (0, NO_RESOURCE, NOT_IMPLEMENTED) or "stress-ng: fail:" in output:
        if name in LACKS:
            return "skipped", LACKS[name]
        return "failed", first_line(output, "fail:|error:|terminated") or f"exit status {run.returncode}"
    counted = re.search(rf"\] {re.escape(name)} +[1-9]\d* ", output)
    if run.returncode or not counted:
        return "skipped", first_line(output, EXCUSES) or "it counted no work"
    return "passed", ""


def run_each(folder: Path, names: list[str], seconds: int) -> bool:
    verdicts: Counter[str] = Counter()
    for name in names or sandbox(folder, GRACE, "stress-ng", "--stressors").communicate()[0].split():
        verdict, cause = run_stressor(folder, name, seconds)
        verdicts[verdict] += 1
        print(f"{verdict:8}{name:16}{cause}".rstrip(), flush=True)
    print(f"{verdicts['passed']} passed, {verdicts['failed']} failed, {verdicts['skipped']} skipped")
    return verdicts["passed"] > 0 and not verdicts["failed"]


def family(pid: int) -> list[int]:
    table = subprocess.check_output(["ps", "-eo", "pid=,ppid="], text=True)
    pairs, found = [list(map(int, line.split())) for line in table.splitlines()], [pid]
    for member in found:
        found += [child for child, parent in pairs if parent == member]
    return found


def weigh(pid: int) -> dict[str, int]:
    """What the host holds for a sandbox. Guest pages are in memory files, whether or not a process maps them."""
    memory, descriptors, processes = 0, 0, family(pid)
    files: dict[int, int] = {}
    for process in processes:
        try:
            status = Path(f"/proc/{process}/status").read_text()
            memory += sum(map(int, re.findall(r"(?:RssAnon|VmPTE):\s+(\d+)", status)))
            if status.startswith("Name:\tkordon-stub"):  # its first task shares the sentry's descriptors
                continue
            for link in Path(f"/proc/{process}/fd").iterdir():
                descriptors += 1
                if os.readlink(link).startswith("/memfd:"):
                    files[link.stat().st_ino] = link.stat().st_blocks // 2
        except (FileNotFoundError, ProcessLookupError):
            continue
    return dict(zip(SLACK, (memory + sum(files.values()), descriptors, len(processes))))


def weigh_at_rest(pid: int) -> dict[str, int]:
    """The sentry hands freed pages back to the host little by little."""
    last = weigh(pid)
    while True:
        time.sleep(SOAK_REST)
        previous, last = last, weigh(pid)
        if all(last[what] >= previous[what] for what in last):
            return last


def is_flat(samples: list[dict[str, int]]) -> bool:
    """Compares the last third's median with the middle third's peak. In the first third, caches and pools fill."""
    third, verdicts = len(samples) // 3, []
    for what, slack in SLACK.items():
        before = max(sample[what] for sample in samples[third:-third])
        after = statistics.median(sample[what] for sample in samples[-third:])
        verdicts.append(after <= before + slack)
        print(f"{'passed' if verdicts[-1] else 'failed':8}{what}: {before:.0f}, then {after:.0f}")
    print(f"{sum(verdicts)} passed, {verdicts.count(False)} failed, 0 skipped")
    return all(verdicts)


def soak(folder: Path, seconds: int) -> bool:
    """One sandbox runs round after round. It is weighed between them, when only its shell is alive."""
    load = " ".join(f"--{name} 1" for name in SOAK)
    script = (f"while read -r _; do stress-ng {load} --mmap-bytes 16m --pthread-max 50 --exec-max 8 --verify "
              f"--timeout {SOAK_ROUND} --verbose >log 2>&1 && echo done || {{ cat log; exit 1; }}; done")
    samples: list[dict[str, int]] = []
    deadline = time.monotonic() + seconds
    with sandbox(folder, seconds + 2 * GRACE, *NOBODY, "sh", "-c", script) as run:
        assert run.stdin and run.stdout
        while time.monotonic() < deadline or len(samples) < 3:
            print(file=run.stdin, flush=True)
            if (line := run.stdout.readline()) != "done\n":
                print(f"{line}{run.stdout.read()}0 passed, 1 failed, 0 skipped")
                return False
            samples.append(weigh_at_rest(run.pid))
            print(", ".join(f"{count} {what}" for what, count in samples[-1].items()), flush=True)
    return is_flat(samples) and run.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test-stress", description=__doc__)
    parser.add_argument("stressors", nargs="*", help="all by default")
    parser.add_argument("--seconds", type=int, default=1, help="for each stressor")
    parser.add_argument("--soak", type=int, metavar="SECONDS", help="run a mixed load instead; needs root")
    options = parser.parse_args()
    if options.soak and os.geteuid() != 0:
        parser.error("only root may count the sentry's descriptors; run --soak as root")
    with tempfile.TemporaryDirectory(prefix="kordon-stress-") as name:
        if options.soak:
            return not soak(Path(name), options.soak)
        return not run_each(Path(name), options.stressors, options.seconds)


if __name__ == "__main__":
    sys.exit(main())
