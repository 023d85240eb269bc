"""The OCI commands, used as an engine uses them."""

import json
import os
import select
import signal
import socket
import subprocess
import termios
from pathlib import Path

from bundles import BundleTest, cgroups_of, needs_root, needs_runc
from support import PATIENCE, descendants, process_state, wait_until, write

TRAPS = "trap 'echo got; exit 9' TERM; echo ready; while :; do sleep 1 & wait; done"


class Lifecycle(BundleTest):
    def test_the_command_waits_for_start_and_its_monitor_exits_with_its_code(self):
        pid = self.create("echo ran $$ $PPID; exit 7")
        self.assertEqual((self.state()["status"], self.state()["pid"], self.output.read_text()), ("created", pid, ""))
        self.succeed("start", "box")
        self.assertEqual((self.exit_code(pid), self.output.read_text()), (7, "ran 1 0\n"))
        self.assertEqual((self.state()["status"], self.state()["pid"]), ("stopped", 0))
        self.assertEqual(json.loads(self.succeed("wait", "box")), {"id": "box", "exitStatus": 7})
        self.assert_fails(self.kordon("kill", "box"), 1, "container not running")
        self.assert_fails(self.kordon("start", "box"), 1, "has stopped")
        self.succeed("delete", "box")
        self.assert_fails(self.kordon("delete", "box"), 1, "does not exist")
        self.succeed("delete", "--force", "box")
        self.assertEqual(list(self.state_root.iterdir()), [])

    def test_run_passes_on_streams_and_the_exit_code_and_deletes(self):
        self.save("cat; echo err >&2; exit 3")
        done = self.kordon("run", "box", input="in")
        self.assertEqual((done.returncode, done.stdout, done.stderr), (3, "in", "err\n"))
        self.assertEqual(self.succeed("list", "--format=json"), "null\n")

    def test_signals_arrive_by_kill_and_through_the_monitor(self):
        for send in (lambda _: self.succeed("kill", "box", "sigterm"), lambda pid: os.kill(pid, signal.SIGTERM)):
            write(self.output)
            pid = self.launch(TRAPS)
            self.await_output("ready")
            send(pid)
            self.assertEqual(self.exit_code(pid), 9)
            self.succeed("delete", "box")

    def test_pid_1_has_no_default_actions_and_adopts_orphans(self):
        pid = self.launch()
        self.succeed("kill", "box", "15")
        orphan = self.inside("kill -9 1; sleep 100 >/dev/null 2>&1 & echo $!").strip()
        self.assertIn("PPid:\t1\n", self.inside(f"cat /proc/{orphan}/status"))
        self.assert_fails(self.kordon("delete", "box"), 1, "not stopped: running")
        self.succeed("kill", "box", "KILL")
        self.assertEqual(self.exit_code(pid), 137)

    def test_a_fault_kills_pid_1(self):
        self.process["args"] = ["/usr/bin/python3", "-c", "import ctypes; ctypes.string_at(0)"]
        self.assertEqual(self.exit_code(self.launch()), 128 + signal.SIGSEGV)

    def test_pause_stops_every_host_process_of_the_sandbox(self):
        pid = self.launch()
        self.succeed("pause", "box")
        wait_until(lambda: {process_state(child) for child in descendants(pid)} == {"T"}, "all have stopped")
        self.assertEqual(self.state()["status"], "paused")
        self.assert_fails(self.kordon("exec", "box", "true"), 255, "paused")
        self.succeed("resume", "box")
        self.assertEqual((self.state()["status"], self.inside("echo on")), ("running", "on\n"))

    def test_ps_gives_host_pids_and_killing_the_monitor_ends_them_all(self):
        pid = self.launch()
        listed = json.loads(self.succeed("ps", "--format", "json", "box"))
        self.assertLessEqual({pid, descendants(pid)[0]}, set(listed))
        self.assertIn("kordon-sentry", self.succeed("ps", "box"))
        self.assertRegex(self.succeed("ps", "box", "-eo", "comm,pid"), rf"\ACOMMAND +PID\n(.*\n)*kordon +{pid}\n")
        os.kill(pid, signal.SIGKILL)
        self.exit_code(pid)
        wait_until(lambda: not any(map(process_state, listed)), "the sandbox has gone")
        self.assertEqual(self.state()["status"], "stopped")

    def test_of_racing_creates_one_wins(self):
        self.save()
        racers = [self.start("create", "box", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(6)]
        self.assertEqual(sorted(racer.wait(PATIENCE) for racer in racers), [0, 1, 1, 1, 1, 1])
        self.assertEqual(self.state()["status"], "created")

    def test_errors_reach_the_log_in_the_words_that_engines_match(self):
        log = self.scratch / "log.json"
        for command, words in (("nothing", "executable file not found"), ("/nothing", "no such file or directory"),
                               ("/etc", "permission denied")):
            self.process["args"] = [command]
            self.assert_refused(words)
            self.kordon("--log", log, "--log-format", "json", "create", "box")
            last = json.loads(log.read_text().splitlines()[-1])
            self.assertEqual(last["level"], "error")
            self.assertIn(words, last["msg"])

    def test_state_of_format_1_still_opens(self):
        fixture = Path(__file__).resolve().parents[1] / "fixtures/container-state-1.json"
        folder = write(self.state_root / "old/kordon.json", fixture.read_text()).parent
        (folder / "exit").write_bytes(bytes([3]))
        state = self.state("old")
        self.assertEqual((state["status"], state["bundle"], state["annotations"]),
                         ("stopped", "/srv/bundle", {"a": "b"}))
        self.assertEqual(json.loads(self.succeed("wait", "old"))["exitStatus"], 3)
        self.succeed("delete", "old")
        self.assertFalse(folder.exists())

    def test_other_runtimes_state_is_left_alone(self):
        theirs = write(self.state_root / "theirs/state.json", "{}")
        self.assertEqual(self.succeed("list", "-q"), "")
        self.succeed("delete", "--force", "theirs")
        self.assertTrue(theirs.exists())
        self.assert_fails(self.kordon("state", "../theirs"), 1, "invalid container ID")

    @needs_runc
    def test_state_and_list_have_runcs_shape(self):
        self.config["annotations"] = {"a": "b"}
        self.save("true")
        self.runc("run", "--keep", self.unique)
        self.addCleanup(self.runc, "delete", "--force", self.unique)
        self.succeed("run", "--keep", self.unique)
        varying = {"created": None, "ociVersion": None}
        theirs = json.loads(self.runc("state", self.unique).stdout)
        self.assertEqual({**self.state(self.unique), **varying}, {**theirs, **varying})
        self.assertEqual(self.succeed("list").split()[:10], self.runc("list").stdout.split()[:10])


class Exec(BundleTest):
    def test_it_shares_the_container_and_takes_flags(self):
        self.launch("echo shared >/tmp/file; echo ready; sleep 1000")
        self.await_output("ready")
        done = self.kordon("exec", "-u", "1000:5", "-e", "A=b", "--cwd", "/tmp", "box",
                           "sh", "-c", "cat file; id -u; id -g; echo $A $HOME $PPID; exit 4")
        self.assertEqual((done.returncode, done.stdout), (4, "shared\n1000\n5\nb /home/guest 0\n"))
        self.assert_fails(self.kordon("exec", "box", "nothing"), 255, "executable file not found")
        self.assert_fails(self.kordon("exec", "--cwd", "/nowhere", "box", "true"), 255, "/nowhere")

    def proxy(self):
        self.launch()
        file = write(self.scratch / "process.json", json.dumps({**self.process, "args": ["sh", "-c", TRAPS]}))
        proxy = self.detached("exec", "--detach", "--process", file, "box")
        self.await_output("ready")
        return proxy

    def test_its_proxy_passes_on_signals_and_the_exit_code(self):
        proxy = self.proxy()
        os.kill(proxy, signal.SIGTERM)
        self.assertEqual(self.exit_code(proxy), 9)

    def test_it_dies_with_its_proxy(self):
        proxy = self.proxy()
        os.kill(proxy, signal.SIGKILL)
        self.exit_code(proxy)
        wait_until(lambda: "trap" not in self.inside("cat /proc/[0-9]*/cmdline || true"), "the process has gone")

    def test_it_dies_with_the_container(self):
        proxy = self.proxy()
        self.succeed("kill", "box", "9")
        self.assertEqual(self.exit_code(proxy), 137)

    def test_more_descriptors_can_be_passed_on(self):
        self.launch()
        file = write(self.scratch / "third", "passed")
        self.launcher = ["sh", "-c", f'exec "$@" 3<{file}', "sh"]
        self.assertEqual(self.succeed("exec", "--preserve-fds", "1", "box", "sh", "-c", "cat <&3"), "passed")


class Console(BundleTest):
    def converse(self, *arguments):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.scratch / "console"))
            listener.listen()
            pid = self.detached(arguments[0], "--console-socket", self.scratch / "console", *arguments[1:])
            with listener.accept()[0] as connection:
                master = socket.recv_fds(connection, 4096, 1)[1][0]
        self.talk_through(master)
        self.assertEqual(self.exit_code(pid), 5)

    def talk_through(self, master):
        self.addCleanup(os.close, master)
        seen = b""

        def expect(text):
            nonlocal seen
            while text not in seen:
                self.assertTrue(select.select([master], [], [], PATIENCE)[0], seen)
                seen += os.read(master, 4096)

        expect(b"ready")
        termios.tcsetwinsize(master, (31, 97))
        expect(b"31 97")
        os.write(master, b"typed\n")
        expect(b"<typed>\r\n")
        self.assertEqual(seen.count(b"typed"), 2)

    SCRIPT = "trap 'stty size' WINCH; echo ready; until read line; do :; done; echo \"<$line>\"; exit 5"

    def test_a_container_has_a_terminal_that_echoes_once_and_resizes(self):
        self.process["terminal"] = True
        self.save(self.SCRIPT)
        self.assert_refused("--console-socket")
        self.converse("run", "--detach", "box")

    def test_run_in_the_foreground_relays_the_users_terminal(self):
        self.process["terminal"] = True
        self.save(self.SCRIPT)
        master, slave = os.openpty()
        self.launcher = ["setsid", "--ctty", "--wait"]
        run = self.start("run", "box", stdin=slave, stdout=slave, stderr=slave)
        self.launcher = []
        os.close(slave)
        self.talk_through(master)
        self.assertEqual(run.wait(PATIENCE), 5)

    def test_an_exec_has_a_terminal_of_its_own(self):
        self.launch()
        self.converse("exec", "--detach", "--tty", "box", "sh", "-c", self.SCRIPT)


class Hooks(BundleTest):
    def hook(self, stage, script, **more):
        self.config.setdefault("hooks", {}).setdefault(stage, []).append(
            {"path": "/bin/sh", "args": [stage, "-c", script], "env": ["PATH=/usr/bin:/bin", "WORD=set"], **more})

    def test_they_run_in_order_with_the_state(self):
        log = self.scratch / "hooks"
        for stage in ("poststop", "poststart", "createRuntime", "prestart"):
            self.hook(stage, f'echo "$0 $WORD $(cat)" >>{log}')
        pid = self.launch()
        self.delete_all()
        calls = [line.split(" ", 2) for line in log.read_text().splitlines()]
        self.assertEqual([(name, word, json.loads(state)["status"], json.loads(state)["pid"])
                          for name, word, state in calls],
                         [("prestart", "set", "creating", pid), ("createRuntime", "set", "creating", pid),
                          ("poststart", "set", "running", pid), ("poststop", "set", "stopped", 0)])

    def test_one_that_fails_undoes_create(self):
        self.hook("prestart", "echo no veth; exit 2")
        self.assert_refused("hooks.prestart[0]", "status 2: no veth")

    def test_one_that_hangs_undoes_create(self):
        self.hook("createRuntime", "exec sleep 1000", timeout=1)
        self.assert_refused("timeout")

    @needs_root
    def test_a_killed_create_leaves_no_process_cgroup_or_state(self):
        self.linux["cgroupsPath"] = self.unique
        self.hook("prestart", f"cat >{self.output}; echo ready >>{self.output}; exec sleep 1000")
        write(self.output)
        self.save()
        create = self.start("create", "box")
        self.await_output("ready")
        cgroups = cgroups_of(json.loads(self.output.read_text().removesuffix("ready\n"))["pid"])
        processes = descendants(create.pid)
        self.assertTrue(cgroups and all(cgroup.exists() for cgroup in cgroups))
        create.kill()
        wait_until(lambda: not any(map(process_state, processes)), "its processes have gone")
        self.assertEqual([*self.state_root.iterdir(), *filter(os.path.exists, cgroups)], [])
