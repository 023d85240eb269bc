"""Sandboxes with a name: how they start, live, end and start again."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from bundles import BundleTest
from sandboxes import SandboxTest
from support import PATIENCE, descendants, process_state, wait_until, write

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


class Life(SandboxTest):
    def test_a_detached_sandbox_lives_until_it_is_deleted(self):
        self.become_ordinary_user()
        self.detach("--label", "team=red")
        state = self.state()
        self.assertEqual((state["status"], state["labels"], state["bundle"]),
                         ("running", {"team": "red"}, str(self.project)))
        self.assertEqual(self.names(), ["box"])
        processes = [state["pid"], *descendants(state["pid"])]
        self.assertEqual(sorted(json.loads(self.succeed("ps", "--format", "json", "box"))), sorted(processes))
        self.assert_fails(self.kordon("delete", "box"), 1, "--force")
        self.succeed("delete", "--force", "box")
        self.assertEqual((self.names(), list(self.sandboxes.iterdir())), ([], []))
        wait_until(lambda: not any(map(process_state, processes)), "its processes are gone")

    def test_a_name_is_made_up_and_printed(self):
        name = self.do("-d").strip()
        self.assertEqual(self.inside("echo here", name=name), "here\n")

    def test_bad_names_and_flags_are_refused(self):
        self.detach()
        for flags, word in (("--name box", "already exists"), ("--name ../up", "letters"), ("--name=", "letters"),
                            ("--name other --label =x", "KEY=VALUE"), ("--label a=b", "--name"),
                            ("--idle-timeout 1m", "--name"), ("--name=-x", "flag")):
            with self.subTest(flags):
                self.assert_fails(self.kordon("do", *flags.split(), "true"), 125, word)
        self.assertEqual(self.names(), ["box"])

    def test_a_sandbox_that_does_not_start_leaves_its_name_free(self):
        for flags in (["-d"], []):
            self.assert_fails(self.kordon("do", *flags, "--name", "box", "no-such"), 127, "no-such")
            self.assert_fails(self.kordon("do", *flags, "--name", "box", "-w", "/etc/passwd", "true"), 125, "-w")
            self.assert_fails(self.kordon("do", *flags, "--name", "box", "--diff", "/no/such", "true"), 125, "--diff")
        self.assertEqual(list(self.sandboxes.iterdir()), [])

    def test_it_holds_none_of_the_callers_descriptors(self):
        ours, theirs = os.pipe()
        with os.fdopen(ours) as reader:
            self.do("-d", "--name", "box", "--audit", self.scratch / "audit", pass_fds=[theirs])
            os.close(theirs)
            self.assertEqual(reader.read(), "")

    def test_it_ends_with_its_command_whose_output_can_be_read(self):
        self.detach("sh", "-c", "echo out; echo err >&2; cat; until [ -e go ]; do sleep 0.01; done; echo end; exit 3")
        follower = self.start("logs", "-f", "box")
        self.assertEqual([follower.stdout.readline() for _ in range(2)], ["out\n", "err\n"])
        self.kordon("exec", "box", "touch", "go")
        self.assertEqual(self.wait(), (3, "exited"))
        self.assertEqual(follower.communicate(timeout=PATIENCE), ("end\n", ""))
        self.assertEqual(self.succeed("logs", "box"), "out\nerr\nend\n")
        self.assert_fails(self.kordon("exec", "box", "true"), 125, "kordon start box")

    def test_only_the_latest_output_is_stored(self):
        self.detach("sh", "-c", "head -c 20000000 /dev/zero; echo last")
        self.wait()
        output = self.succeed("logs", "box")
        self.assertTrue(output.endswith("last\n"))
        self.assertTrue(3 << 20 < len(output) <= 8 << 20, len(output))

    def test_max_output_ends_a_detached_command(self):
        self.detach("--max-output", "1k", "yes")
        self.assertEqual(self.wait(), (137, "output"))
        self.assertEqual(len(self.succeed("logs", "box")), 1024)

    def test_kill_reaches_the_command_or_stands_in_for_one(self):
        self.detach("sh", "-c", "trap 'exit 7' USR1; echo ready; sleep 1000 & wait")
        wait_until(lambda: self.succeed("logs", "box"), "it is ready")
        self.succeed("kill", "box", "USR1")
        self.assertEqual(self.wait(), (7, "exited"))
        self.detach(name="bare")
        self.succeed("kill", "bare")
        self.assertEqual(self.wait("bare"), (143, "signal"))

    def test_pause_resume_and_figures(self):
        self.detach("--memory", "64m")
        self.succeed("pause", "box")
        self.assertEqual(self.state()["status"], "paused")
        self.assert_fails(self.kordon("exec", "box", "true"), 125, "kordon resume box")
        self.succeed("resume", "box")
        self.assertEqual(json.loads(self.succeed("events", "--stats", "box"))["data"]["memory"]["usage"]["limit"],
                         64 << 20)

    def test_a_suspended_keeper_does_not_hang_the_list(self):
        self.detach()
        pid = self.state()["pid"]
        os.kill(pid, signal.SIGSTOP)
        self.addCleanup(os.kill, pid, signal.SIGCONT)
        self.assertEqual((self.names(), self.state()["status"]), (["box"], "paused"))

    def test_rm_leaves_nothing(self):
        self.assertEqual(self.shell("echo x >file", "--name", "box", "--rm"), "")
        self.detach("--rm", "--timeout", "0.1")
        wait_until(lambda: not list(self.sandboxes.iterdir()), "it has removed itself")

    def test_a_sandbox_whose_folder_is_removed_ends(self):
        self.detach()
        pid = self.state()["pid"]
        shutil.rmtree(self.sandboxes, ignore_errors=True)
        wait_until(lambda: not process_state(pid), "the keeper is gone")

    def test_no_guest_sees_the_state_of_another(self):
        self.detach("-e", "TOKEN=private")
        self.assertEqual(self.shell("grep -rl private /h || true", "-v", f"{self.home}:/h:ro"), "")
        self.addCleanup(self.kordon, "--root", "state", "delete", "--force", "near")
        self.do("--root", "state", "-d", "--name", "near", "-e", "TOKEN=private")
        self.assertEqual(self.succeed("--root", "state", "exec", "near", "ls"), "")


class Lifetimes(SandboxTest):
    def test_the_total_lifetime_ends_it_and_its_execs(self):
        self.detach("--timeout", "1h")
        self.assertIn("deadline", self.state())
        sleeper = self.start("exec", "box", "sh", "-c", "echo ready; sleep 1000")
        sleeper.stdout.readline()
        self.succeed("update", "--timeout", "0.1", "box")
        self.assertEqual(self.wait(), (124, "timeout"))
        self.assertIn("timed out", sleeper.communicate(timeout=PATIENCE)[1])
        self.assertEqual(sleeper.returncode, 137)

    def test_the_idle_lifetime_waits_for_execs(self):
        self.detach("--idle-timeout", "1h")
        self.assertIn("idle_deadline", self.state())
        worker = self.start("exec", "box", "sh", "-c", "echo ready; read go; sleep 0.4; echo done")
        worker.stdout.readline()
        self.succeed("update", "--idle-timeout", "0.1", "box")
        self.assertNotIn("idle_deadline", self.state())
        self.assertEqual(worker.communicate("\n", timeout=PATIENCE), ("done\n", ""))
        self.assertEqual(self.wait(), (124, "timeout"))
        self.assertIn("idle", self.state()["detail"])

    def test_update_changes_limits_and_rules(self):
        self.detach("--timeout", "1h", "--dns", "127.0.0.1:1")
        self.succeed("update", "--timeout", "0", "--pids", "3", "--memory", "64m", "--disk", "1m", "box")
        self.assertNotIn("deadline", self.state())
        self.assertIn("65536 kB", self.inside("grep MemTotal /proc/meminfo"))
        self.assertIn("No space", self.kordon("exec", "box", "sh", "-c", "head -c 2000000 /dev/zero >big").stderr)
        self.assertIn("fork", self.kordon("exec", "box", "sh", "-c", "true | sleep 1 | sleep 1 | sleep 1").stderr)
        for flags, allowed, denied in (("--allow a.test --allow b.test", ["a.test", "b.test"], None),
                                       ("--deny a.test", ["b.test"], ["a.test"]),
                                       ("--reset-rules --allow c.test", ["c.test"], None)):
            self.succeed("update", *flags.split(), "box")
            policy = self.state()["policy"]
            self.assertEqual((policy["allow"], policy.get("deny"), policy["pids"]), (allowed, denied, 3))
        for flags, word in (("--timeout soon", "soon"), ("--allow a:b:c/", "a:b:c/"), ("--cpu-share 5", "cgroup"),
                            ("--memory 5m", "8m")):
            self.assert_fails(self.kordon("update", *flags.split(), "box"), 1, word)


class Results(SandboxTest):
    def test_every_way_of_ending_leaves_the_same_results(self):
        endings = {
            "kill": (lambda name: self.succeed("kill", name), 143, "signal"),
            "limit": (lambda name: self.succeed("update", "--timeout", "0.01", name), 124, "timeout"),
            "delete": (lambda name: self.succeed("delete", "--force", name), 137, "signal"),
            "paused": (lambda name: (self.succeed("pause", name), self.succeed("kill", name, "KILL")), 137, "signal"),
            "term": (lambda name: os.kill(self.state(name)["pid"], signal.SIGTERM), 143, "signal"),
            "hup": (lambda name: os.kill(self.state(name)["pid"], signal.SIGHUP), 129, "signal"),
        }
        for name, (end, code, reason) in endings.items():
            with self.subTest(name):
                report, patch, audit = (self.scratch / f"{name}.{kind}" for kind in ("json", "patch", "log"))
                self.detach("--report", report, "--diff", patch, "--audit", audit, "sleep", "1000", name=name)
                pid = self.state(name)["pid"]
                self.inside("echo new >file", name=name)
                end(name)
                wait_until(lambda: not process_state(pid), "the keeper is gone")
                told = json.loads(report.read_text())
                self.assertEqual((told["exit_code"], told["reason"], told["changed"]), (code, reason, ["file"]))
                self.assertIn("+new\n", patch.read_text())
                self.assertEqual(self.kordon("audit", "verify", audit).returncode, 0)

    def test_a_keeper_that_is_told_to_go_does_not_wait_for_ever(self):
        self.detach("sh", "-c", "trap '' TERM; echo ready; sleep 1000")
        wait_until(lambda: self.succeed("logs", "box"), "it is ready")
        os.kill(self.state()["pid"], signal.SIGTERM)
        self.assertEqual(self.wait(), (143, "signal"))


class Keeping(SandboxTest):
    def test_it_starts_again_on_its_changes(self):
        write(self.project / "old")
        self.become_ordinary_user()
        self.shell("echo run >>~/runs; rm -f old", "--name", "box", "-e", "A=1")
        self.assertEqual((self.state()["reason"], (self.project / "old").exists()), ("exited", True))
        self.succeed("start", "box", cwd="/")
        self.wait()
        self.succeed("start", "--no-command", "box")
        self.assertEqual(self.inside("cat ~/runs; ls; echo $A; pwd"), f"run\nrun\n1\n{self.project}\n")
        self.assert_fails(self.kordon("start", "box"), 1, "already running")

    def test_changes_outlast_a_crash_once_it_has_gone_quiet(self):
        self.detach()
        self.inside("echo kept >file")
        wait_until((self.sandboxes / "box/changes").exists, "the changes are saved")
        self.crash()
        shutil.rmtree(self.runtime)
        self.runtime.mkdir()
        self.assertEqual(self.wait(), (137, "error"))
        self.succeed("start", "box")
        self.assertEqual(self.inside("cat file"), "kept\n")

    def test_a_stale_pid_is_never_signalled(self):
        self.detach()
        self.crash()
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
            record = self.sandboxes / "box/kordon.json"
            record.write_text(json.dumps({**json.loads(record.read_text()), "pid": bystander.pid}))
            self.assertEqual((self.state()["status"], self.state()["pid"]), ("stopped", 0))
            self.succeed("delete", "--force", "box")
        self.assertEqual(bystander.returncode, 0)

    def test_a_record_that_a_crash_emptied_frees_its_name(self):
        self.detach()
        self.crash()
        write(self.sandboxes / "box/kordon.json")
        self.assertEqual(self.names(), [])
        self.detach()

    def test_a_record_of_format_1_starts(self):
        text = (FIXTURES / "sandbox-state-1.json").read_text().replace("/srv/project", str(self.project))
        write(self.sandboxes / "box/kordon.json", text)
        self.assertEqual((self.state()["reason"], self.state()["labels"]), ("exited", {"a": "b"}))
        self.succeed("start", "--no-command", "box")
        self.assertEqual(self.inside("echo $A; pwd"), "1\n/work\n")
        self.stop()
        write(self.sandboxes / "box/kordon.json", text.replace('"format":1', '"format":2'))
        self.assert_fails(self.kordon("start", "box"), 1, "another version")


class Containers(BundleTest):
    def test_annotations_give_a_container_its_policy(self):
        report = self.scratch / "report.json"
        self.config["annotations"] = {"dev.kordon.timeout": "0.2", "dev.kordon.report": str(report),
                                      "dev.kordon.memory": "32m"}
        self.save("grep MemTotal /proc/meminfo; sleep 1000")
        done = self.kordon("--trust-annotations", "run", "--keep", "box")
        self.assertEqual((done.returncode, done.stdout.split()[1]), (124, "32768"))
        self.assertIn("timed out", done.stderr)
        self.assertEqual((json.loads(report.read_text())["reason"], self.state()["reason"]), ("timeout", "timeout"))

    def test_names_are_one_space(self):
        self.launch()
        self.assert_fails(self.kordon("do", "-d", "--name", "box"), 125, "already exists")
        self.assert_fails(self.kordon("logs", "box"), 1, "engine")
