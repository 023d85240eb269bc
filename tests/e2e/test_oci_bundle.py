"""What each part of a config.json does."""

import errno
import json
import os
import subprocess
from pathlib import Path

from bundles import BundleTest, bind, cgroups_of, needs_root, needs_runc, tmpfs
from support import ORDINARY_ID, SYSTEM_PATH, descendants, wait_until, write

MIB = 1 << 20
CRI = "io.kubernetes.cri."


class Process(BundleTest):
    @needs_runc
    def test_a_process_sees_what_it_sees_under_runc(self):
        self.process.update(user={"uid": 1000, "gid": 7, "additionalGids": [9, 8], "umask": 0o27}, cwd="/made/here",
                            noNewPrivileges=True, oomScoreAdj=500,
                            rlimits=[{"type": "RLIMIT_NOFILE", "soft": 100, "hard": 200}])
        self.process["capabilities"].update(inheritable=["CAP_KILL"], ambient=["CAP_KILL"])
        self.linux["devices"] = [{"path": "/dev/more/null", "type": "c", "major": 1, "minor": 3, "fileMode": 0o640,
                                  "uid": 1000, "gid": 2}]
        self.mounts.append(tmpfs("/small", "size=1m", "mode=1750", "uid=1000", "noexec"))
        ours = self.run_script("id -u; id -G; umask; pwd; ulimit -Sn; ulimit -Hn; uname -n; echo $$ $HOME; "
                               "grep -E '^(Cap|NoNew)' /proc/self/status; cat /proc/self/oom_score_adj; "
                               "stat -c '%A %u %g %t %T' /dev/more/null; df --output=size /small; ls /proc/self/fd")
        self.assertEqual(ours, self.runc("run", self.unique).stdout)

    @needs_root
    def test_a_setuid_program_gains_its_owner_unless_that_is_forbidden(self):
        program = self.rootfs / "id"
        program.write_bytes(Path("/usr/bin/id").read_bytes())
        program.chmod(0o4755)
        self.process["user"]["uid"] = 1000
        self.assertEqual(self.run_script("/id -u"), "0\n")
        self.process["noNewPrivileges"] = True
        self.assertEqual(self.run_script("/id -u"), "1000\n")

    def test_seccomp_holds_for_the_command_and_for_exec_and_follows_a_changed_profile(self):
        for name, error in (("first", errno.EXDEV), ("cached", errno.EXDEV), ("changed", errno.ENOSPC)):
            self.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
                {"names": ["mkdir", "unheard_of"], "action": "SCMP_ACT_ERRNO", "errnoRet": error,
                 "args": [{"index": 1, "value": 0o777, "op": "SCMP_CMP_EQ"}]}]}
            self.launch(f"mkdir /tmp/a 2>/tmp/error || echo {name}-tried; sleep 1000", name)
            self.await_output(f"{name}-tried")
            seen = self.inside("mkdir -m 700 /tmp/b; cat /tmp/error; mkdir /tmp/c 2>&1 || true", name)
            self.assertEqual(seen.count(os.strerror(error)), 2, seen)

    def test_sysctls_are_set(self):
        self.linux["sysctl"] = {"kernel.domainname": "example", "net.ipv4.ip_unprivileged_port_start": "80"}
        self.assertEqual(self.run_script("cd /proc/sys; cat kernel/domainname net/ipv4/ip_unprivileged_port_start"),
                         "example\n80\n")


class Mounts(BundleTest):
    def test_writes_reach_the_root_and_volumes_unless_they_are_overlaid(self):
        file = write(self.scratch / "file", "old")
        self.mounts.append(bind(file, "/etc/file"))
        self.save("echo new >/etc/file; echo new >/made")
        for overlay, expected in (("all", ("old", False)), ("root", ("new\n", False)), ("none", ("new\n", True))):
            self.succeed("--overlay", overlay, "run", "box")
            self.assertEqual((file.read_text(), (self.rootfs / "made").exists()), expected)

    def test_what_is_read_only_or_masked_stays_so_for_a_guest_that_may_mount(self):
        self.config["root"]["readonly"] = True
        self.process["capabilities"] = dict.fromkeys(("bounding", "effective", "permitted"), ["CAP_SYS_ADMIN"])
        for name in ("secret", "vault/key", "fixed/file"):
            write(self.scratch / "volume" / name, "text")
        self.mounts.append(bind(self.scratch / "volume", "/new/place"))
        self.linux.update(maskedPaths=["/new/place/secret", "/new/place/vault", "/absent"],
                          readonlyPaths=["/new/place/fixed", "/absent"])
        seen = self.run_script("set +e; exec 2>/dev/null; cd /new/place; umount secret vault fixed; "
                               "mount -o remount,rw /; mount -o remount,rw fixed; cat secret fixed/file; ls vault; "
                               "for place in / fixed/ /usr/ ./; do touch ${place}x && echo $place; done")
        self.assertEqual(seen, "text./\n")

    def test_a_symlink_in_the_image_cannot_lead_a_mount_out_of_it(self):
        outside = self.scratch / "outside"
        outside.mkdir()
        (self.rootfs / "link").symlink_to(outside)
        write(outside / "hosts-file")
        self.mounts += [tmpfs("/link", "tmpcopyup"), tmpfs("/link/made")]
        self.assertEqual(self.run_script("ls /link/"), "made\n")
        self.assertEqual(os.listdir(outside), ["hosts-file"])


class Resources(BundleTest):
    def test_the_guilty_process_pays_and_the_container_lives(self):
        self.linux["resources"] = {"memory": {"limit": 64 * MIB}, "pids": {"limit": 4}}
        self.launch()
        self.assertRegex(self.inside("head -1 /proc/meminfo"), r"MemTotal: +65536 kB")
        self.assertEqual(self.kordon("exec", "box", "/usr/bin/python3", "-c", "b'x' * 10**8").returncode, 137)
        forks = "import os, time\nfor n in range(9):\n os.fork() or (time.sleep(1000), os._exit(0))\n print(n)"
        self.detached("exec", "--detach", "box", "/usr/bin/python3", "-uc", forks)
        self.await_output("BlockingIOError")
        self.assertIn("0\n1\nTraceback", self.output.read_text())
        self.assertEqual(self.state()["status"], "running")

    def test_update_changes_the_limits_that_events_shows(self):
        self.launch()
        self.succeed("update", "--resources=-", "box", input=json.dumps({"pids": {"limit": 30}}))
        self.succeed("update", "--memory", "96m", "box")
        data = json.loads(self.succeed("events", "--stats", "box"))["data"]
        self.assertEqual((data["pids"], data["memory"]["usage"]["limit"]), ({"current": 1, "limit": 30}, 96 * MIB))

    @needs_root
    def test_the_whole_sandbox_is_in_a_cgroup_that_delete_removes(self):
        self.linux.update(cgroupsPath=self.unique, resources={"cpu": {"quota": 90000, "period": 100000}})
        pid = self.launch()
        cgroups = cgroups_of(pid)
        for other in json.loads(self.succeed("ps", "-f", "json", "box")):
            self.assertEqual(cgroups_of(other), cgroups)
        self.assertEqual(self.inside("nproc"), "1\n")
        self.succeed("update", "--cpu-quota", "150000", "box")
        files = [cgroup / name for cgroup in cgroups for name in ("cpu.max", "cpu.cfs_quota_us")]
        self.assertEqual([file.read_text().split()[0] for file in files if file.exists()], ["150000"])
        self.delete_all()
        self.assertEqual(list(filter(os.path.exists, cgroups)), [])

    def test_systemd_is_asked_for_a_scope_and_its_refusal_is_shown(self):
        write(self.scratch / "mock/busctl", f'#!/bin/sh\necho "$*" >{self.output}; echo No bus >&2; exit 1', 0o755)
        self.env["PATH"] = f"{self.scratch}/mock:{SYSTEM_PATH}"
        self.linux.update(cgroupsPath="a.slice:docker:id", resources={"pids": {"limit": -1}})
        self.save()
        self.assert_fails(self.kordon("--systemd-cgroup", "create", "box"), 1, "No bus")
        self.assertRegex(self.output.read_text(), r"StartTransientUnit \S+ docker-id.scope replace 10 "
                         r"TasksMax t 18446744073709551615 Slice s a.slice PIDs au 1 \d+ .* 0\n")
        self.assertEqual(list(self.state_root.iterdir()), [])


class Users(BundleTest):
    def map_ids(self, uid, gid, size):
        self.linux["namespaces"].append({"type": "user"})
        self.linux.update(uidMappings=[{"containerID": 0, "hostID": uid, "size": size}],
                          gidMappings=[{"containerID": 0, "hostID": gid, "size": size}])

    @needs_root
    def test_files_belong_to_the_mapped_ids(self):
        self.map_ids(ORDINARY_ID, ORDINARY_ID, 10)
        for path in (self.rootfs, *self.rootfs.rglob("*")):
            os.chown(path, ORDINARY_ID, ORDINARY_ID, follow_symlinks=False)
        self.assertEqual(self.run_script("touch /made; chown 3 /made; stat -c %u /etc /made"), "0\n3\n")
        self.assertEqual((self.rootfs / "made").stat().st_uid, ORDINARY_ID + 3)

    def test_an_ordinary_user_runs_the_bundle_of_spec_rootless(self):
        self.become_ordinary_user()
        self.succeed("spec", "--rootless")
        self.assert_fails(self.kordon("spec"), 1, "exists")
        self.config = json.loads((self.project / "config.json").read_text())
        self.process = self.config["process"]
        self.process["terminal"] = False
        self.config["root"]["path"] = str(self.rootfs)
        self.config["mounts"] += [mount for mount in self.mounts if mount["type"] == "bind"]
        self.assertEqual(self.run_script("id -u; stat -c %u /etc"), "0\n0\n")

    def test_a_container_runs_on_a_host_without_namespaces(self):
        self.take_away("namespaces")
        self.run_script("echo by the broker >/made")
        self.assertEqual((self.rootfs / "made").read_text(), "by the broker\n")


class Pods(BundleTest):
    def setUp(self):
        super().setUp()
        self.config["annotations"] = {CRI + "container-type": "sandbox"}
        self.pod = self.launch(name="pod")
        self.config["annotations"] = {CRI + "container-type": "container", CRI + "sandbox-id": "pod"}

    def sentry(self):
        return descendants(self.pod)[0]

    def test_members_share_localhost_and_have_their_own_pids_mounts_and_exit_codes(self):
        serve = "import socket; s = socket.create_server(('', 8000)); print('ready'); s.accept()[0].send(b'hello')"
        server = self.launch(f'touch /tmp/mine; /usr/bin/python3 -uc "{serve}"; exit 3', "server")
        self.await_output("ready")
        client = self.launch("exec sleep 1000", "client")
        wait_until(lambda: self.inside("cat /proc/1/comm", "client") == "sleep\n", "it sleeps")
        self.assertEqual(self.inside("cat /proc/[0-9]*/comm; ls /tmp", "client"), "sleep\nsh\n")
        self.assertEqual(self.inside("bash -c 'cat </dev/tcp/127.0.0.1/8000'", "client"), "hello")
        self.assertEqual(self.exit_code(server), 3)
        self.succeed("kill", "client", "9")
        self.assertEqual((self.exit_code(client), self.state("pod")["status"]), (137, "running"))

    def test_a_members_folders_are_inside_the_walls_only_until_it_is_deleted(self):
        mounts = Path(f"/proc/{self.sentry()}/mountinfo")
        before = mounts.read_text()
        self.mounts.append(bind(write(self.scratch / "file"), "/file"))
        self.run_script("echo written >/file")
        self.assertEqual(((self.scratch / "file").read_text(), mounts.read_text()), ("written\n", before))

    def test_a_member_over_its_own_memory_limit_dies_alone(self):
        self.linux["resources"] = {"memory": {"limit": 32 * MIB}}
        self.process["args"] = ["/usr/bin/python3", "-c", "b'x' * 10**8"]
        self.assertEqual((self.exit_code(self.launch()), self.state("pod")["status"]), (137, "running"))

    def test_members_and_execs_that_have_gone_leave_nothing_in_the_sentry(self):
        def come_and_go(rounds):
            for _ in range(rounds):
                self.run_script("ls /usr/bin >/tmp/list; sleep 1000 & true")
                self.inside("true", "pod")

        def usage():
            """Without the pidfds and listeners of the stubs, whose pool has a bound of its own."""
            listing = subprocess.run(["ls", "-l", f"/proc/{self.sentry()}/fd"], capture_output=True, text=True).stdout
            return sum("pidfd" not in line and "seccomp" not in line for line in listing.splitlines())

        come_and_go(3)
        before = usage()
        come_and_go(12)
        wait_until(lambda: usage() < before + 12, "the sentry has closed what they opened")

    def test_a_member_needs_a_running_sandbox(self):
        self.delete_all()
        self.assert_refused("sandbox pod is not running")


class BadInput(BundleTest):
    def test_the_field_and_the_fault_are_named(self):
        for place, key, value, words in (
            (self.process, "args", [], "process.args must name a command"),
            (self.process, "args", ["a", 5], "process.args[1] must be a string, not 5"),
            (self.process, "cwd", "here", "process.cwd must be an absolute path"),
            (self.process, "env", ["A=\0"], "process.env[0] holds a zero byte"),
            (self.process, "user", {"uid": -1}, "process.user.uid must be from 0 to"),
            (self.process, "rlimits", [{"type": "RLIMIT_FUN"}], "process.rlimits[0].type 'RLIMIT_FUN'"),
            (self.config, "root", None, "root is missing"),
            (self.config, "root", {"path": "nowhere"}, "root.path 'nowhere'"),
            (self.config, "mounts", [{"destination": "/a", "type": "nfs"}], "mounts[0].type 'nfs' is not supported"),
            (self.config, "mounts", [bind("/usr", "/a", "idmap")], "mounts[0].options[1] 'idmap' is not supported"),
            (self.config, "mounts", [bind("/nowhere", "/a")], "mounts[0].source '/nowhere'"),
            (self.config, "mounts", [tmpfs("/etc/passwd")], "cannot mount on /etc/passwd"),
            (self.config, "hooks", {"startContainer": [{"path": "/a"}]}, "hooks.startContainer is not supported"),
            (self.linux, "namespaces", [{"type": "pid"}] * 2, "linux.namespaces[1] repeats"),
            (self.linux, "namespaces", [{"type": "network", "path": "/proc/self/ns/ipc"}], "names no network"),
            (self.linux, "seccomp", {"defaultAction": "SCMP_ACT_NOTIFY"}, "linux.seccomp.defaultAction"),
            (self.linux, "sysctl", {"kernel.fun": "1"}, "kernel.fun"),
            (self.linux, "resources", {"memory": {"limit": 1}}, "linux.resources.memory.limit must be at least"),
        ):
            with self.subTest(words):
                before, place[key] = place.get(key), value
                try:
                    self.assert_refused(words)
                finally:
                    place[key] = before

    def test_broken_json_gives_its_line(self):
        write(self.project / "config.json", '{\n"a": 1,\n"b" 2}')
        self.assert_fails(self.kordon("create", "box"), 1, "config.json: line 3")

    def test_unknown_fields_are_ignored(self):
        self.config["future"] = self.process["future"] = self.linux["future"] = {"a": [1]}
        self.assertEqual(self.run_script("echo ran"), "ran\n")

    def test_every_capability_that_features_lists_is_granted(self):
        names = json.loads(self.succeed("features"))["linux"]["capabilities"]
        self.process["capabilities"] = {"bounding": names}
        self.assertEqual(self.run_script("grep CapBnd /proc/self/status"), "CapBnd:\t000001ffffffffff\n")
