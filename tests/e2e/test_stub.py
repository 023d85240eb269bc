"""No guest call reaches the host, and a guest that misuses its stub hurts only itself."""

import hashlib
import resource
import time
from pathlib import Path

from support import BUILD, KordonTest, descendants, wait_until


def host_status(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(field + ":"))


def switches(pids):
    return [(thread.name, host_status(f"{pid}/task/{thread.name}", kind))
            for pid in pids for thread in sorted(Path(f"/proc/{pid}/task").iterdir())
            for kind in ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")]


class Stub(KordonTest):
    def idle_sandbox(self):
        sandbox = self.start("do", "sh", "-c", "ls / >/dev/null; echo ready; read line")
        self.assertEqual(sandbox.stdout.readline(), "ready\n")
        return [sandbox.pid, *descendants(sandbox.pid)]

    def test_rogue_guests_hurt_only_themselves(self):
        output = self.do("-v", f"{BUILD}/rogue-guest:/rogue-guest:ro", "/rogue-guest")
        self.assertRegex(output, r"\A\d+ passed, 0 failed, 0 skipped\n\Z")

    def test_a_thread_is_refused_when_the_host_has_no_descriptors_for_it(self):
        program = """import threading
threading.stack_size(1 << 16)
for _ in range(2):
    done, threads = threading.Event(), []
    try:
        while True:
            thread = threading.Thread(target=done.wait)
            thread.start()
            threads.append(thread)
    except RuntimeError:
        print(50 < len(threads) < 128, open("/etc/passwd").read(4))
    done.set()
    for thread in threads:
        thread.join()"""
        output = self.do("python3", "-c", program,
                         preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512)))
        self.assertEqual(output, "True root\n" * 2)

    def test_an_idle_sandbox_uses_no_cpu(self):
        pids = self.idle_sandbox()

        def stays_asleep():
            before = switches(pids)
            time.sleep(1.5)
            return switches(pids) == before and all(host_status(pid, "State") == "S" for pid in pids)

        wait_until(stays_asleep, "no thread of the sandbox runs")

    def test_hot_call_sites_are_patched_and_files_read_the_same(self):
        script = ("import os, hashlib\n"
                  "for _ in range(5000): os.getppid()\n"
                  "maps = open('/proc/self/maps').read()\n"
                  "libc = next(line.split()[-1] for line in maps.splitlines() if 'libc.so' in line)\n"
                  "print('[trampolines]' in maps, hashlib.sha256(open(libc, 'rb').read()).hexdigest(), libc)\n")
        patched, digest, libc = self.do("python3", "-c", script).split()
        self.assertEqual((patched, digest), ("True", hashlib.sha256(Path(libc).read_bytes()).hexdigest()))


class MemoryLimit(KordonTest):
    def test_the_largest_process_is_killed_and_its_shell_lives(self):
        hog = "python3 -c 'kept = [b\"x\" * 2**20 for _ in range(1000)]'"
        done = self.kordon("do", "--memory", "64m", "sh", "-c", f"{hog}; echo status $?; echo alive | cat")
        self.assertEqual((done.returncode, done.stdout), (0, "status 137\nalive\n"))
        self.assertIn("out of memory", done.stderr)

    def test_a_read_into_more_memory_than_the_limit_is_killed_like_a_write_to_it(self):
        done = self.kordon("do", "--memory", "32m", "dd", "if=/dev/urandom", "of=/dev/null", "bs=50M", "count=1",
                           "iflag=fullblock")
        self.assertEqual(done.returncode, 137, done.stderr)

    def test_pages_that_were_granted_but_never_touched_are_taken_back(self):
        script = ("import mmap\n"
                  "memory = mmap.mmap(-1, 2**28, mmap.MAP_PRIVATE)\n"
                  "for at in range(0, 2**28, 2**16): memory[at] = 1\n"
                  "print(sum(memory[::2**16]))\n")
        self.assertEqual(self.do("--memory", "64m", "python3", "-c", script), "4096\n")

    def test_freed_memory_can_be_used_again(self):
        script = "for _ in range(40): b'x' * (32 * 2**20)\nprint('done')"
        self.assertEqual(self.do("--memory", "64m", "python3", "-c", script), "done\n")

    def test_files_in_memory_meet_an_error_at_the_limit(self):
        script = "head -c 200m /dev/zero >/tmp/big 2>&- || echo refused; : >/tmp/big; echo alive | cat"
        self.assertEqual(self.shell(script, "--memory", "64m"), "refused\nalive\n")
