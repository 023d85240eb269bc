"""How many host calls the filters let through. test_walls.py and test_stub.py show that they hold."""

import unittest
from pathlib import Path

TABLES = Path(__file__).resolve().parents[2] / "syscall-tables/host"


def table(name):
    return (TABLES / f"{name}.tbl").read_text().splitlines()


def allowed(*names):
    rows = (line.partition("#")[0].split() for name in names for line in table(name))
    return {row[0] for row in rows if len(row) > 1 and row[1] in ("allow", "notify")}


class AllowlistTest(unittest.TestCase):
    def test_the_sentry_has_at_most_fifty_calls_even_with_rw_mounts(self):
        for platform in ("trap", "kvm"):
            self.assertLessEqual(len(allowed("sentry", platform, "watch", "changes")), 50)

    def test_guest_code_has_only_its_doorbell(self):
        self.assertEqual(allowed("guest"), {"DOORBELL"})
