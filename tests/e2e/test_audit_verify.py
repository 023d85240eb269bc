"""`kordon audit verify`, `show` and `keygen`, on a stored log of two signed runs."""

import hashlib
import json
import re
import subprocess
from pathlib import Path

from support import KordonTest

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
LOG = FIXTURES / "audit-1.jsonl"
KEY = FIXTURES / "audit-1-public-key.txt"
LINES = LOG.read_bytes().splitlines(keepends=True)
SECOND_RUN = [number for number, line in enumerate(LINES) if b'"event":"start"' in line][1]


def rechain(lines):
    """What a forger who knows the format would do."""
    last = b"0" * 64
    for number, line in enumerate(lines, 1):
        body, _, tail = line.rpartition(b',"hash":"')
        body = re.sub(rb'"seq":\d+,"prev":"\w+"', b'"seq":%d,"prev":"%s"' % (number, last), body)
        last = hashlib.sha256(body).hexdigest().encode()
        yield body + b',"hash":"' + last + tail[64:]


class Verify(KordonTest):
    def verify(self, lines, *flags):
        (self.project / "log").write_bytes(b"".join(lines))
        return self.kordon("audit", "verify", "log", *flags)

    def test_a_stored_log_is_whole_and_follows_the_documented_format(self):
        self.assertEqual(list(rechain(LINES)), LINES)
        done = self.verify(LINES, "--key", KEY)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        self.assertIn(json.loads(LINES[-1])["hash"], done.stdout)

    def test_a_change_to_any_part_of_a_record_is_found_at_its_line(self):
        for number in 0, len(LINES) - 1:
            for at in range(1, len(LINES[number]) - 1, 29):
                line = bytearray(LINES[number])
                line[at] ^= 1
                done = self.verify([*LINES[:number], line, *LINES[number + 1:]])
                self.assert_fails(done, 1, f"line {number + 1}:")

    def test_damage_to_the_chain_is_named_with_its_place(self):
        for lines, *words in (
                (LINES[:2] + LINES[3:], "line 3:", "gap"),
                ([LINES[0], LINES[2], LINES[1], *LINES[3:]], "line 2:", "reordered"),
                (LINES[:2] + LINES[1:], "line 3:", "repeated"),
                (LINES[SECOND_RUN:], "line 1:", "gap"),
                ([*LINES[:2], b"\n", *LINES[2:]], "line 3:", "inserted"),
                ([*rechain([LINES[0], LINES[1].replace(b'"uid":', b'"uid":1')]), *LINES[2:]], "line 3:", "replaced"),
                (LINES[:-1], f"line {SECOND_RUN + 1} has no final record"),
                (list(rechain(LINES[:2] + LINES[SECOND_RUN:]))[:3], "line 1 has no final record"),
                ([*LINES[:-1], LINES[-1][:-9]], f"line {len(LINES)}:", "cut"),
                ([], "empty")):
            with self.subTest(words):
                self.assert_fails(self.verify(lines), 1, *words)

    def test_the_loss_of_whole_runs_at_the_end_is_found_by_an_earlier_head(self):
        first, last = (json.loads(LINES[number])["hash"] for number in (SECOND_RUN - 1, -1))
        self.assertEqual(self.verify(LINES, "--head", first).returncode, 0)
        self.assert_fails(self.verify(LINES[:SECOND_RUN], "--head", last), 1, "--head")

    def test_a_key_exposes_a_log_that_was_written_anew(self):
        shortened = [LINES[0], *LINES[2:]]
        unsigned = list(rechain(re.sub(rb',"(key|signature)":"\w+"', b"", line) for line in shortened))
        self.assertEqual(self.verify(unsigned).returncode, 0)
        self.assert_fails(self.verify(unsigned, "--key", KEY), 1, "not signed")
        self.assert_fails(self.verify(rechain(shortened), "--key", KEY), 1, "signature")
        self.assert_fails(self.verify(rechain(LINES[SECOND_RUN:]), "--key", KEY), 1, "signature")

    def test_keys_from_keygen_and_from_openssl_sign(self):
        self.assertEqual(self.kordon("audit", "keygen", "ours").returncode, 0)
        self.assertEqual((self.project / "ours").stat().st_mode & 0o777, 0o600)
        self.assert_fails(self.kordon("audit", "keygen", "ours"), 125, "exists")
        subprocess.run("openssl genpkey -algorithm ed25519 -out theirs; "
                       "openssl pkey -in theirs -pubout -out theirs.pub", shell=True, cwd=self.project, check=True)
        for name in "ours", "theirs":
            self.do("--audit", f"{name}.log", "--audit-key", name, "true")
            self.assertEqual(self.kordon("audit", "verify", "--key", f"{name}.pub", f"{name}.log").returncode, 0)
            self.assert_fails(self.kordon("audit", "verify", "--key", KEY, f"{name}.log"), 1, "another key")

    def test_a_newer_version_and_a_missing_file_are_refused_with_the_cause(self):
        self.assert_fails(self.verify([LINES[0].replace(b'"version":1', b'"version":2')]), 125, "newer")
        self.assert_fails(self.kordon("audit", "verify", "missing"), 125, "No such file")
        self.assert_fails(self.kordon("audit", "verify"), 125, "FILE")

    def test_the_timeline_has_a_line_for_each_record(self):
        done = self.kordon("audit", "show", LOG)
        self.assertEqual((done.returncode, done.stderr, len(done.stdout.splitlines())), (0, "", 1 + len(LINES)))
        for entry in (r"sentry exec +#\d+ cat \.env ", r"sentry files +#\d+ created /work/notes",
                      r"sentry denied +#\d+ file /work/\.env: hidden", "warden end +exited, status 1"):
            self.assertRegex(done.stdout, rf"\d\d:\d\d:\d\d\.\d+ \w+ {entry}")

    def test_the_timeline_of_a_forged_log_is_still_text_and_comes_with_a_warning(self):
        forged = {"time": "\x1b]0;x\x07" * 9, "event": "\x1b[2J", "\x1b[1m": ["\x9b", None, {"\r": "\u202e"}]}
        (self.project / "log").write_bytes(json.dumps(forged).encode() + b'\n\x1b[2J\n{"event":"exec","argv":3}\n')
        done = self.kordon("audit", "show", "log")
        self.assertTrue(done.stdout.replace("\n", "").isprintable(), done.stdout)
        self.assertIn("line 1:", done.stderr)
