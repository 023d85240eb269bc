"""`kordon debug --stats`."""

import json

from bundles import BundleTest
from sandboxes import SandboxTest

CALLS = 5000


class Named(SandboxTest):
    def figures(self) -> dict[str, int]:
        return json.loads(self.succeed("debug", "--stats", "--json", "box"))

    def growth(self, script: str) -> dict[str, int]:
        before = self.figures()
        self.inside(script)
        return {name: value - before[name] for name, value in self.figures().items()}

    def test_the_counts_follow_the_guests_work(self) -> None:
        self.detach()
        grown = self.growth("sleep 0.01; "
                            f"dd if=/usr/bin/bash of=/dev/null bs=1 count={CALLS} status=none")
        self.assertTrue(2 * CALLS <= grown["handoffs"] < 3 * CALLS, grown)
        self.assertGreaterEqual(grown["lock_holds"], grown["handoffs"])
        self.assertGreaterEqual(grown["handoffs"], grown["doorbells"])
        self.assertGreater(grown["host_calls"], grown["doorbells"])
        self.assertTrue(grown["lock_holds"] < grown["lock_held_ns"] < grown["uptime_ns"], grown)
        for name in ("sleeps", "faults", "mapping_batches", "mapping_changes"):
            self.assertGreater(grown[name], 0, name)

    def test_sleeping_is_not_time_under_the_lock(self) -> None:
        self.detach()
        grown = self.growth("sleep 0.5")
        self.assertLess(grown["lock_held_ns"], grown["uptime_ns"] - 400_000_000)

    def test_the_text_has_a_line_for_each_figure(self) -> None:
        self.detach("sleep", "1000")
        text = self.succeed("debug", "--stats", "box")
        self.assertEqual(len(text.splitlines()), len(self.figures()))
        self.assertRegex(text, r"(?m)^host calls +[1-9]\d*$")
        self.assertRegex(text, r"(?m)^  time under it +\d+\.\d{3} ms$")

    def test_a_sandbox_that_cannot_answer_is_refused_with_the_cure(self) -> None:
        self.assert_fails(self.kordon("debug", "--stats", "box"), 1, "does not exist")
        self.detach()
        self.assert_fails(self.kordon("debug", "box"), 1, "--stats")
        self.succeed("pause", "box")
        self.assert_fails(self.kordon("debug", "--stats", "box"), 1, "kordon resume box")
        self.stop()
        self.assert_fails(self.kordon("debug", "--stats", "box"), 1, "kordon start box")


class Container(BundleTest):
    def test_a_container_has_figures(self) -> None:
        self.launch("echo ready; exec sleep 1000")
        self.await_output("ready")
        self.assertGreater(json.loads(self.succeed("debug", "--stats", "--json", "box"))["handoffs"], 10)
