"""Programs go on as if nothing had happened when they are checkpointed and restored at random moments."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import BUILD, PATIENCE, KordonTest, write

SEED = int(os.environ.get("KORDON_SEED", 1))
COUNTS = re.compile(r"kordon: (\d+) restores, (\d+) ran on, (\d+) refused\n\Z")
GUEST_TESTS = Path(__file__).resolve().parents[1] / "guest"
GUEST_TEST_INTERVAL = int(os.environ.get("KORDON_HOP_INTERVAL", 100))  # milliseconds

# Floating point in several threads, so that extended state is live at most moments.
SUMS = """
import hashlib, math, threading
results = {}
def work(n):
    results[n] = sum(math.sin(i * n) for i in range(200000)), hashlib.sha256(bytes([n]) * 20000000).hexdigest()
threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(sorted(results.items()))
"""

# A wait that began anew at each restore would never end, and one that was cut short would end early.
WAITS = """
import ctypes, select, signal, socket, struct, time
left, right = socket.socketpair()
left.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("qq", 0, 500000))
libc = ctypes.CDLL(None)
waits = (lambda: libc.usleep(500000), lambda: libc.poll(None, 0, 500), lambda: select.select([left], [], [], 0.5),
         lambda: select.epoll().poll(0.5), lambda: signal.sigtimedwait([signal.SIGUSR1], 0.5),
         lambda: libc.recv(left.fileno(), bytes(1), 1, 0))
for wait in waits:
    start = time.monotonic()
    wait()
    assert time.monotonic() - start >= 0.5
last = time.monotonic()
end = last + 1
while last < end:
    now = time.monotonic()
    assert now >= last
    last = now
print("done")
"""


class RestoredGuestTest(KordonTest):
    def hop(self, milliseconds, *arguments, seed=SEED, patience=PATIENCE):
        """The output of a command that must succeed under the hopper, and how often it was restored."""
        command = [str(word) for word in (BUILD / "hopper", seed, milliseconds, *arguments)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=patience, check=False,
                              **self.options({}))
        self.assertEqual(done.returncode, 0, f"seed {seed}\n{done.stdout}{done.stderr}")
        for refusal in re.findall("refused: .*", done.stderr):
            self.assertIn("is being traced", refusal)
        return done.stdout, int(COUNTS.search(done.stderr)[1])

    def test_the_guest_tests_pass(self):
        """Every family runs, each under a seed of its own."""
        program = self.install("guest-tests") / "guest-tests"
        families = sorted(path.stem for path in GUEST_TESTS.glob("*.c") if "\nTEST(" in path.read_text())

        def run(index):
            return self.hop(GUEST_TEST_INTERVAL, "-v", f"{program.parent}:/mnt:ro", "/mnt/guest-tests",
                            f"{families[index]}.", seed=SEED + index, patience=5 * PATIENCE)

        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(run, range(len(families))))
        for output, _ in results:
            self.assertRegex(output, r"\d+ passed, 0 failed")
        self.assertGreater(sum(restores for _, restores in results), len(families))

    def test_redis_under_load_loses_no_increment(self):
        output, _ = self.hop(100, "bash", "-ec", """
            redis-server --port 6390 --save '' >/dev/null &
            until redis-cli -p 6390 ping >/dev/null 2>&1; do sleep 0.01; done
            sent=0
            until grep -Eq '^restores: [2-9][0-9]' /proc/kordon/instance; do
                redis-benchmark -p 6390 -c 20 -n 1000 -q incr counter >/dev/null
                sent=$((sent + 1000))
            done
            echo $sent; redis-cli -p 6390 get counter""")
        sent, counted = output.split()
        self.assertEqual(counted, sent)
        self.assertGreater(int(sent), 0)

    def test_a_build_with_pipes_and_threads_gives_the_same_result(self):
        write(self.project / "main.c", "#include <stdio.h>\nint main(void) { puts(\"built\"); }\n")
        write(self.project / "sums.py", SUMS)
        script = "make -s main && ./main && seq 200000 | sort -r | md5sum && python3 sums.py"
        output, restores = self.hop(50, "bash", "-ec", script)
        self.assertEqual(output, self.shell(script))
        self.assertGreater(restores, 0)

    def test_a_wait_keeps_its_deadline_and_time_never_runs_backwards(self):
        write(self.project / "waits.py", WAITS)
        output, restores = self.hop(40, "python3", "waits.py")
        self.assertEqual(output, "done\n")
        self.assertGreater(restores, 0)
