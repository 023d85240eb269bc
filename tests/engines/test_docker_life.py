"""Under Docker: starting, watching, changing and ending containers."""

import json
import time

from dockerd import DockerTest, docker
from tests.rigs.inside import IMAGE, MEMORY_HOG, WAITER, attempt, wait_until

OFFLINE = "--network=none"  # a bridge's port is most of the time that a container takes to start


class Run(DockerTest):
    def test_the_container_runs_on_the_chosen_runtime(self):
        self.assert_on_the_runtime(self.shell("cat /proc/version"))

    def test_streams_and_exit_status_reach_the_caller(self):
        done = attempt(*self.run_command(OFFLINE, "-i"), IMAGE, "sh", "-c", "tr a-z A-Z; echo oops >&2; exit 3",
                       input="text\n")
        self.assertEqual((done.returncode, done.stdout, done.stderr), (3, "TEXT\n", "oops\n"))

    def test_the_command_is_process_1_with_its_settings(self):
        self.assertEqual(self.shell("echo $$ $(hostname) $PWD $A $HOME $(ulimit -n)", OFFLINE, "--hostname=box", "-w",
                                    "/www", "-e", "A=b", "--ulimit=nofile=123"), "1 box /www b /root 123\n")

    def test_a_terminal_echoes_resizes_and_interrupts(self):
        self.check_interactive_shell(*self.run_command(OFFLINE, "-it"), IMAGE, "sh")

    def test_a_command_that_cannot_be_run_gives_126(self):
        self.assertEqual(attempt(*self.run_command(OFFLINE), IMAGE, "/etc/passwd").returncode, 126)

    def test_a_missing_command_gives_127(self):
        done = attempt(*self.run_command(OFFLINE), IMAGE, "no-such-command")
        self.assertEqual(done.returncode, 127, done.stderr)
        self.assertIn("no-such-command", done.stderr)

    def test_init_is_process_1_and_passes_signals_on(self):
        self.start(OFFLINE, "--init", script="echo ready; exec sleep 1000")
        self.assertEqual(self.execute("cat /proc/1/comm"), "docker-init\n")
        docker("stop", self.name)
        self.assertEqual(self.state()["ExitCode"], 143)

    def test_a_user_has_its_groups_and_no_privileges(self):
        self.assertEqual(self.shell("id -u; id -G; grep CapEff /proc/self/status; touch /x 2>&1 || :", OFFLINE,
                                    "--user=ann"),
                         "1000\n1000 50\nCapEff:\t0000000000000000\ntouch: /x: Permission denied\n")

    def test_a_seccomp_profile_applies(self):
        profile = self.scratch / "profile.json"
        profile.write_text(json.dumps({"defaultAction": "SCMP_ACT_ALLOW",
                                       "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]}))
        self.assertIn("Operation not permitted",
                      self.shell("mkdir /tmp/x 2>&1 || :", OFFLINE, f"--security-opt=seccomp={profile}"))


class Exec(DockerTest):
    def setUp(self):
        super().setUp()
        self.start(OFFLINE)

    def test_it_shares_files_and_processes_and_has_its_own_settings(self):
        self.execute("echo shared >/tmp/note")
        self.assertEqual(self.execute("cat /tmp/note /proc/1/comm; echo $(id -u) $PWD $A", "-u", "ann", "-w", "/www",
                                      "-e", "A=b"), "shared\nsh\n1000 /www b\n")
        self.assert_on_the_runtime(self.execute("cat /proc/version"))

    def test_streams_and_exit_status_reach_the_caller(self):
        done = attempt("docker", "exec", "-i", self.name, "sh", "-c", "cat; echo oops >&2; exit 5", input="text\n")
        self.assertEqual((done.returncode, done.stdout, done.stderr), (5, "text\n", "oops\n"))
        self.assertEqual(attempt("docker", "exec", self.name, "sh", "-c", "kill -9 $$").returncode, 137)
        self.assertIn(attempt("docker", "exec", self.name, "no-such-command").returncode, (126, 127))
        self.assertTrue(self.state()["Running"])

    def test_a_terminal_echoes_resizes_and_interrupts(self):
        self.check_interactive_shell("docker", "exec", "-it", self.name, "sh")


class Control(DockerTest):
    def test_stop_sends_sigterm_and_the_container_can_start_again(self):
        self.start(OFFLINE)
        docker("stop", self.name)
        self.assertEqual((self.state()["ExitCode"], docker("logs", self.name)), (7, "ready\nstopping\n"))
        docker("start", self.name)
        self.assertEqual(self.execute("echo again"), "again\n")

    def test_stop_kills_a_process_1_that_has_no_handler(self):
        self.start(OFFLINE, script="echo ready; exec sleep 1000")
        docker("stop", "--time=1", self.name)
        self.assertEqual(self.state()["ExitCode"], 137)

    def test_kill_sends_the_chosen_signal_or_sigkill(self):
        self.start(OFFLINE, script=f"trap 'echo got it' USR1; {WAITER}")
        docker("kill", "--signal=USR1", self.name)
        wait_until(lambda: "got it" in docker("logs", self.name), "the signal arrives")
        docker("kill", self.name)
        self.assertEqual(docker("wait", self.name), "137\n")

    def test_a_paused_container_stands_still(self):
        ticks = self.scratch / "ticks"
        self.start(OFFLINE, "-v", f"{self.scratch}:/mnt",
                   script=": >/mnt/ticks; echo ready; while :; do echo >>/mnt/ticks; usleep 20000; done")
        docker("pause", self.name)
        self.assertEqual(self.state()["Status"], "paused")
        before = ticks.stat().st_size
        time.sleep(0.5)
        self.assertEqual(ticks.stat().st_size, before)
        docker("unpause", self.name)
        wait_until(lambda: ticks.stat().st_size > before, "it goes on")

    def test_logs_keep_the_two_streams_apart(self):
        self.start(OFFLINE, script=f"echo warning >&2; {WAITER}")
        done = attempt("docker", "logs", self.name)
        self.assertEqual((done.stdout, done.stderr), ("ready\n", "warning\n"))

    def test_top_lists_host_processes_of_the_container(self):
        self.start(OFFLINE)
        self.assertIn(str(self.state()["Pid"]), docker("top", self.name, "-o", "pid").split())

    def test_health_checks_follow_the_container(self):
        self.start(OFFLINE, "--health-cmd=cat /tmp/well", "--health-interval=200ms", "--health-retries=1")
        wait_until(lambda: self.state()["Health"]["Status"] == "unhealthy", "it is unhealthy")
        self.execute("echo fine >/tmp/well")
        wait_until(lambda: self.state()["Health"]["Status"] == "healthy", "it is healthy")
        self.assertEqual(self.state()["Health"]["Log"][-1]["Output"], "fine\n")


class Limits(DockerTest):
    def test_stats_show_the_memory_in_use(self):
        self.start(OFFLINE, "--memory=256m", script=f"dd if=/dev/zero of=/dev/shm/x bs=1M count=48; {WAITER}")
        stats = json.loads(docker("stats", "--no-stream", "--format={{json .}}", self.name))
        self.assertTrue(48 <= float(stats["MemUsage"].partition("MiB")[0]) < 128, stats)
        self.assertGreater(int(stats["PIDs"]), 0)

    def test_the_process_that_passes_the_memory_limit_dies_until_update_raises_it(self):
        self.start(OFFLINE, "--memory=64m", "--memory-swap=64m")
        self.assertEqual(attempt("docker", "exec", self.name, *MEMORY_HOG).returncode, 137)
        docker("update", "--memory=512m", "--memory-swap=512m", self.name)
        docker("exec", self.name, *MEMORY_HOG)

    def test_the_pids_limit_counts_only_the_containers_processes(self):
        script = "for i in $(seq 20); do sleep 1000 & echo $i; done"
        done = attempt(*self.run_command(OFFLINE, "--pids-limit=8"), IMAGE, "sh", "-c", script)
        self.assertEqual(done.stdout.split()[-1:], ["7"], done.stderr)
        self.assertIn("can't fork", done.stderr)


class InsideAContainer(DockerTest):
    def test_kordon_do_runs_under_dockers_default_profile_with_no_privilege(self):
        self.assertIn("kordon", docker("run", "--rm", "--pull=never", "--runtime=runc", OFFLINE, "--user=ann",
                                       "--cap-drop=ALL", "-v", "/usr/local:/usr/local:ro", IMAGE,
                                       "/usr/local/bin/kordon", "do", "cat", "/proc/version").lower())
