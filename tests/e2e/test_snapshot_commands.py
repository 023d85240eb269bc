"""`checkpoint`, `restore` and `fork`, and the folder that a snapshot is kept in."""

import hashlib
import json
import os
import re
import resource
import shutil
import signal
import socket
import stat
from pathlib import Path

from bundles import BundleTest
from sandboxes import SandboxTest
from support import PATIENCE, descendants, wait_until, write

# Counts the questions that it has been asked, in its memory alone.
COUNTER = "mkfifo /tmp/in /tmp/out; echo ready; n=0; while read x </tmp/in; do n=$((n + 1)); echo $n >/tmp/out; done"
ASK = "until [ -p /tmp/out ]; do sleep 0.01; done; echo >/tmp/in; cat /tmp/out"
NO_RESOLVER = ("--dns", "127.0.0.1:1")


class SnapshotTest(SandboxTest):
    def setUp(self):
        super().setUp()
        self.image = self.scratch / "image"

    def start_counter(self, *flags):
        self.detach(*flags, "sh", "-c", COUNTER)
        self.assertEqual(self.count(), 1)

    def count(self, name="box"):
        return int(self.inside(ASK, name=name))

    def checkpoint(self, *flags, name="box"):
        self.succeed("checkpoint", "--image-path", self.image, *flags, name)

    def try_restore(self, *flags, name="new", **options):
        return self.kordon("restore", "--image-path", self.image, "-d", *flags, name, **options)

    def restore(self, *flags, name="new", **options):
        done = self.try_restore(*flags, name=name, **options)
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, "", ""))

    def part(self, name):
        return next(self.image.glob(f"{name}-*"))

    def rewrite_manifest(self, change):
        """As anybody could, who lacks the user's key."""
        path = self.image / "snapshot.json"
        manifest = json.loads(path.read_text())
        seal = manifest.pop("seal")
        del manifest["checksum"]
        change(manifest)
        body = json.dumps(manifest, indent=2).removesuffix("\n}")
        digest = hashlib.sha256(body.encode()).hexdigest()
        path.write_text(f'{body},\n  "checksum": "{digest}",\n  "seal": "{seal}"\n}}\n')


class Restoring(SnapshotTest):
    def test_it_needs_no_flags_of_the_first_run(self):
        shared = self.scratch / "shared"
        shared.mkdir()
        self.become_ordinary_user()
        self.start_counter("-v", f"{shared}:/shared", "-e", "A=1", "--label", "a=b", "--memory", "64m")
        self.inside("echo changed >file")
        self.checkpoint()
        self.assertIn("checkpoint", self.state()["detail"])
        self.assertEqual({stat.S_IMODE(file.stat().st_mode) for file in self.image.iterdir()}, {0o600})
        for name in ("box", "new"):
            self.restore(name=name, cwd="/")
            self.assertEqual(self.count(name), 2)
            self.assertEqual(self.inside(f"cat file; echo $A; touch /shared/{name}", name=name), "changed\n1\n")
            state = self.state(name)
            self.assertEqual((state["labels"], state["bundle"]), ({"a": "b"}, str(self.project)))
        self.assertEqual(sorted(os.listdir(shared)), ["box", "new"])
        self.stop("new")
        self.succeed("start", "--no-command", "new")
        self.assertEqual(self.inside("cat file", name="new"), "changed\n")

    def test_flags_name_another_source_but_add_no_mount(self):
        for name in ("first", "second"):
            write(self.scratch / name / name)
        self.detach("-v", f"{self.scratch}/first:/data")
        self.checkpoint()
        self.restore("-v", f"{self.scratch}/second:/data")
        self.assertEqual(self.inside("ls /data", name="new"), "second\n")
        self.restore("--hide", self.scratch / "first/first", name="hiding")
        self.assertEqual(self.inside("ls /data", name="hiding"), "")
        for flags, word in ((["-v", ".:/other"], "/other"), (["-v", ".:/data:ro"], "mode"), (["-e", "A=1"], "exec")):
            self.assert_fails(self.try_restore(*flags, name="third"), 1, word)

    def test_leave_running_and_compression(self):
        self.start_counter()
        self.checkpoint("--leave-running")
        plain = self.part("pages").stat().st_size
        self.restore(name="early")
        self.assertEqual(self.count(), 2)
        self.checkpoint("--leave-running", "--compression", "zstd")
        self.assertLess(self.part("pages").stat().st_size, plain / 2)
        self.assertEqual(len(os.listdir(self.image)), 3)
        self.restore()
        self.assertEqual((self.count("early"), self.count("new"), self.count()), (2, 3, 3))

    def test_a_paused_sandbox_stays_paused(self):
        self.start_counter()
        self.succeed("pause", "box")
        self.checkpoint("--leave-running")
        self.assertEqual(self.state()["status"], "paused")
        self.restore()
        self.assertEqual(self.count("new"), 2)

    def test_in_the_foreground_the_streams_attach_anew(self):
        first = self.start("do", "--name", "box", "sh", "-c", "read a; echo got; read b; echo $a $b; exit 3")
        print("one", file=first.stdin, flush=True)
        first.stdout.readline()
        self.checkpoint()
        done = self.kordon("restore", "--image-path", self.image, "box", input="two\n")
        self.assertEqual((done.returncode, done.stdout, done.stderr), (3, "one two\n", ""))

    def test_a_sandbox_without_a_command_keeps_its_background_processes(self):
        self.detach()
        self.succeed("exec", "-d", "box", "sh", "-c", COUNTER)
        self.assertEqual(self.count(), 1)
        self.checkpoint()
        self.succeed("restore", "--image-path", self.image, "box")
        self.assertEqual(self.count(), 2)

    def test_it_takes_no_name_that_holds_other_work(self):
        self.shell("echo work >file", "--name", "other")
        self.start_counter()
        self.checkpoint("--leave-running")
        self.assert_fails(self.try_restore(name="box"), 1, "running")
        self.assert_fails(self.try_restore(name="other"), 1, "already exists")

    def test_a_failed_restore_leaves_the_sandbox_that_it_would_replace(self):
        program = Path(shutil.copy("/bin/sleep", self.project))
        self.detach("./sleep", "1000")
        self.inside("echo work >file")
        self.checkpoint()
        before = self.state()
        with program.open("ab") as file:
            file.write(b"changed")
        self.assert_fails(self.try_restore(name="box"), 125, "sleep", "changed")
        self.assertEqual(self.state(), before)
        self.succeed("start", "--no-command", "box")
        self.assertEqual(self.inside("cat file"), "work\n")

    def test_a_secret_is_in_no_file_and_is_needed_again(self):
        self.env["TOKEN"] = "a-value-that-must-not-be-stored"
        self.start_counter(*NO_RESOLVER, "--secret", "TOKEN@good.test", "-e", "COPY=" + self.env["TOKEN"])
        placeholder = self.inside("echo $TOKEN $COPY")
        self.checkpoint()
        for path in filter(Path.is_file, self.scratch.rglob("*")):
            self.assertNotIn(self.env["TOKEN"].encode(), path.read_bytes(), path)
        self.restore()
        self.assertEqual(self.inside("echo $TOKEN $COPY", name="new"), placeholder)
        del self.env["TOKEN"]
        self.assert_fails(self.try_restore(name="third"), 125, "TOKEN")


class BadInput(SnapshotTest):
    def test_a_damaged_snapshot_is_refused_with_the_cause(self):
        def flip(path):
            data = bytearray(path.read_bytes())
            data[len(data) // 2] ^= 1
            path.write_bytes(data)

        def cut(path):
            os.truncate(path, path.stat().st_size // 2)

        def link(path):
            path.unlink()
            path.symlink_to(whole / path.name)

        self.start_counter()
        self.checkpoint()
        whole = self.image.rename(self.scratch / "whole")
        for file in whole.iterdir():
            for damage, word in ((flip, "corrupt"), (cut, "truncated"), (Path.unlink, "missing"), (link, "symbolic")):
                with self.subTest(file=file.name, damage=damage.__name__):
                    shutil.copytree(whole, self.image)
                    damage(self.image / file.name)
                    done = self.try_restore()
                    shutil.rmtree(self.image)
                    self.assert_fails(done, 1, file.name, word)
        self.assert_fails(self.try_restore(), 1, self.image)
        self.assertEqual(self.names(), ["box"])

    def test_a_change_in_place_is_found_after_a_check_has_passed(self):
        self.start_counter()
        self.checkpoint()
        self.restore()
        self.succeed("delete", "--force", "new")
        before = self.part("pages").stat()
        with self.part("pages").open("r+b") as pages:
            pages.write(b"other bytes")
        os.utime(self.part("pages"), ns=(before.st_atime_ns, before.st_mtime_ns))
        self.assert_fails(self.try_restore(), 1, "corrupt")

    def test_a_manifest_that_is_newer_or_lies_is_refused(self):
        self.detach()
        self.checkpoint("--compression", "zstd")
        original = (self.image / "snapshot.json").read_text()
        for change, word in ((lambda manifest: manifest.update(format=2), "upgrade"),
                             (lambda manifest: manifest["state"].update(file="../x"), "own folder"),
                             (lambda manifest: manifest["state"].update(size=10), "more than"),
                             (lambda manifest: manifest["state"].update(size=1 << 60), "memory")):
            with self.subTest(word):
                write(self.image / "snapshot.json", original)
                self.rewrite_manifest(change)
                self.assert_fails(self.try_restore(), 1, word)

    def test_a_full_disk_leaves_the_sandbox_and_the_earlier_snapshot(self):
        self.start_counter()
        self.checkpoint("--leave-running")
        files = sorted(os.listdir(self.image))
        self.assertEqual(self.count(), 2)
        done = self.kordon("checkpoint", "--image-path", self.image, "box",
                           preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
        self.assert_fails(done, 1, "too large")
        self.assertEqual(sorted(os.listdir(self.image)), files)
        self.restore()
        self.assertEqual((self.count(), self.count("new")), (3, 2))

    def test_so_does_a_kill(self):
        self.start_counter()
        self.checkpoint("--leave-running")
        sentry = descendants(self.state()["pid"])[0]
        os.kill(sentry, signal.SIGSTOP)
        doomed = self.start("checkpoint", "--image-path", self.image, "box")
        wait_until(lambda: len(os.listdir(self.image)) == 5, "it has begun")
        doomed.kill()
        doomed.wait(PATIENCE)
        os.kill(sentry, signal.SIGCONT)
        self.restore()
        self.assertEqual((self.count(), self.count("new")), (2, 2))
        self.checkpoint()
        self.assertEqual(len(os.listdir(self.image)), 3)


class FromElsewhere(SnapshotTest):
    def disown(self):
        shutil.rmtree(self.home / ".local/state/kordon/snapshots")

    def test_what_a_sandbox_gets_by_default_needs_no_say(self):
        self.start_counter("-e", "A=1", "--timeout", "1h")
        self.checkpoint()
        self.disown()
        self.restore()
        self.assertEqual((self.count("new"), self.inside("echo $A", name="new")), (2, "1\n"))

    def test_all_else_is_listed_and_needs_its_flag_or_trust(self):
        write(self.project / ".env")
        self.project.joinpath("data").mkdir()
        flags = ["--allow", "good.test", *NO_RESOLVER, "--report", f"{self.scratch}/report", "-v",
                 f"{self.project}/data:/data:rw", "--show", f"{self.project}/.env"]
        self.start_counter(*flags)
        self.checkpoint()
        self.disown()
        pairs = [" ".join(pair) for pair in zip(flags[::2], flags[1::2])]
        self.assert_fails(self.try_restore(), 1, "--trust", *pairs)
        self.assert_fails(self.try_restore(*flags[2:]), 1, "--allow good.test")
        self.restore(*flags)
        self.restore("--trust", name="trusted")
        self.restore("--network", "none", *flags[4:], name="offline")
        self.assertNotIn("allow", self.state("offline")["policy"])

    def test_an_edited_manifest_is_from_elsewhere(self):
        def expose_home(manifest):
            manifest["plan"]["nodes"].append({"kind": "ro", "path": "/loot", "source": str(self.home)})
            manifest["plan"]["hostNetwork"] = True
            manifest["policy"].update({"memory": "4t", "env-file": ["/no/such"]})

        self.detach()
        self.checkpoint()
        self.rewrite_manifest(expose_home)
        self.assert_fails(self.try_restore(), 1, f"-v {self.home}:/loot:ro", "--network host", "--memory")

    def test_it_cannot_drop_the_hidden_list_or_swap_a_source(self):
        def reach_further(manifest):
            manifest["plan"]["rules"] = []
            next(node for node in manifest["plan"]["nodes"] if node.get("isProject"))["source"] = str(self.home)

        write(self.project / ".env")
        write(self.project / "plain")
        self.detach()
        self.checkpoint()
        self.rewrite_manifest(reach_further)
        self.restore()
        self.assertEqual(self.inside("ls -A", name="new"), "plain\n")


class Forks(SnapshotTest):
    def test_copies_run_on_apart(self):
        self.start_counter("--label", "a=b", "--report", self.scratch / "report")
        self.succeed("fork", "--label", "c=d", "box", "one", "two")
        self.inside("echo mine >file", name="one")
        self.assertEqual([self.count(name) for name in ("one", "one", "two", "box")], [2, 3, 2, 2])
        self.assertEqual([self.inside("ls", name=name) for name in ("one", "two", "box")], ["file\n", "", ""])
        self.assertEqual((self.state("two")["labels"], "report" in self.state("two")["policy"]),
                         ({"a": "b", "c": "d"}, False))
        self.succeed("delete", "--force", "box")
        self.succeed("fork", "one", "three")
        self.assertEqual(self.count("three"), 4)

    def test_a_taken_name_makes_no_copy(self):
        self.detach()
        for names, word in ((["one", "box"], "already exists"), (["one", "one"], "twice"), (["one", "a/b"], "letters")):
            self.assert_fails(self.kordon("fork", "box", *names), 1, word)
        self.assertEqual(self.names(), ["box"])

    def test_a_copy_that_fails_takes_the_others_away(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.detach(*NO_RESOLVER)
        self.assert_fails(self.kordon("fork", "-p", f"{port}:80", "box", "one", "two"), 1, port)
        self.assertEqual(self.names(), ["box"])

    def test_published_ports_come_back_and_copies_get_their_own(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.detach(*NO_RESOLVER, "-p", f"{port}:80")
        forked = self.kordon("fork", "box", "copy")
        self.assertEqual((forked.returncode, forked.stderr), (0, ""))
        self.checkpoint()
        self.restore()
        self.assertEqual(self.succeed("port", "new"), f"127.0.0.1:{port}:80/tcp\n")
        self.assertRegex(self.succeed("port", "copy"), rf"^127\.0\.0\.1:(?!{port}:)\d+:80/tcp$")


class Violations(SnapshotTest):
    def test_kill_ends_it_even_if_the_command_is_quick(self):
        write(self.project / ".env")
        for script in ("cat .env 2>/dev/null; sleep 1000", "[ -e .env ]; exit 0"):
            done = self.kordon("do", "--on-violation", "kill", "--report", "../report", "sh", "-c", script)
            self.assert_fails(done, 137, ".env")
            self.assertEqual(json.loads((self.home / "report").read_text())["reason"], "violation")

    def test_snapshot_keeps_the_evidence(self):
        write(self.project / ".env")
        done = self.kordon("do", "--on-violation", "snapshot", "sh", "-c",
                           "echo tool >/tmp/dropped; cat .env 2>/dev/null; sleep 1000")
        self.assert_fails(done, 137, "snapshot is in")
        self.image = re.search(r"is in (\S+)", done.stderr)[1]
        self.restore("--on-violation", "log")
        self.assertEqual(self.inside("cat /tmp/dropped", name="new"), "tool\n")


class Containers(BundleTest):
    def setUp(self):
        super().setUp()
        self.image = self.scratch / "image"

    def test_it_comes_back_with_runcs_flags(self):
        pid = self.launch(COUNTER)
        self.assertEqual(self.inside(ASK), "1\n")
        self.succeed("pause", "box")
        self.succeed("checkpoint", "--image-path", self.image, "--work-path", self.scratch, "--tcp-established",
                     "--file-locks", "--empty-ns", "network", "box")
        self.exit_code(pid)
        for name in ("box", "other"):
            pid = self.detached("restore", "--image-path", self.image, "--detach", "--no-subreaper", "--bundle",
                                self.project, name)
            self.assertEqual((self.state(name)["status"], self.state(name)["pid"]), ("running", pid))
            self.assertEqual(self.inside(ASK, name), "2\n")
        self.assert_fails(self.kordon("restore", "--image-path", self.image, "--allow", "a.test", "third"), 1, "bundle")

    def test_a_fork_needs_a_root_that_is_copy_on_write(self):
        self.launch(COUNTER, "shared")
        self.assert_fails(self.kordon("fork", "shared", "copy"), 1, "--overlay root")
        self.detached("run", "--overlay", "root", "-d", "box")
        self.assertEqual(self.inside(ASK), "1\n")
        self.succeed("fork", "box", "copy")
        self.assertEqual([self.inside(ASK, name) for name in ("copy", "copy", "box")], ["2\n", "3\n", "2\n"])
