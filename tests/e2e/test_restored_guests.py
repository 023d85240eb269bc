"""Programs go on as if nothing had happened when they are checkpointed and restored at random moments."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from support import BUILD, PATIENCE, KordonTest, write

SEED = int(os.environ.get("KORDON_SEED", 1))
COUNTS = re.compile(r"kordon: (\d+) restores, (\d+) ran on, (\d+) refused\n\Z")


class RestoredGuestTest(KordonTest):
    def hop(self, milliseconds, *arguments, seed=SEED, patience=PATIENCE, least=1):
        """The output of a command that must succeed under the hopper."""
        command = [str(word) for word in (BUILD / "hopper", seed, milliseconds, *arguments)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=patience, check=False,
                              **self.options({}))
        self.assertEqual(done.returncode, 0, f"seed {seed}\n{done.stdout}{done.stderr}")
        for refusal in re.findall("refused: .*", done.stderr):
            self.assertIn("is being traced", refusal)
        self.assertGreaterEqual(int(COUNTS.search(done.stderr)[1]), least)
        return done.stdout
