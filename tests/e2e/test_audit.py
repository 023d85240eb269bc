"""--audit: what the log records, and what keeps the guest away from it."""

import json
import os
import re
import resource
import signal
import subprocess
import sys

from audit_log import read_records, select
from support import KordonTest, wait_until, write

FAILED = 125


class AuditTest(KordonTest):
    def setUp(self):
        super().setUp()
        self.log = self.scratch / "audit.jsonl"

    def audited(self, script, *flags, **options):
        return self.kordon("do", "--audit", self.log, *flags, "sh", "-c", script, **options)

    def records(self):
        verified = self.kordon("audit", "verify", self.log)
        self.assertEqual((verified.returncode, verified.stderr), (0, ""))
        return read_records(self.log)

    def changes(self):
        return [(change, path) for change, paths in select(self.records(), "files", "change", "paths")
                for path in paths]

    def start_waiting(self, script="true"):
        """A run that has begun, and goes on with the script once it is given a line."""
        process = self.start("do", "--audit", self.log, "sh", "-c", f"echo ready; read _; {script}")
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process


class Contents(AuditTest):
    def test_a_run_has_its_start_its_programs_and_its_end(self):
        script = "cd /usr; /bin/echo 'a b' ''; sh -c 'kill -9 $$'; exit 3"
        self.audited(script, "-u", "7:8", "-w", "/tmp", "-e", "PRIVATE=not-for-the-log")
        records = self.records()
        self.assertEqual((records[0]["event"], records[0]["argv"]), ("start", ["sh", "-c", script]))
        self.assertEqual(select(records, "exec", "argv", "cwd", "uid", "gid"), [
            (["sh", "-c", script], "/tmp", 7, 8), (["/bin/echo", "a b", ""], "/usr", 7, 8),
            (["sh", "-c", "kill -9 $$"], "/usr", 7, 8)])
        shell, echo, killed = select(records, "exec", "pid")
        self.assertEqual(select(records, "exec", "parent", "path")[1], (shell, os.path.realpath("/bin/echo")))
        self.assertEqual(select(records, "exit", "pid", "status", "signal"),
                         [(echo, 0, None), (killed, None, 9), (shell, 3, None)])
        self.assertEqual(select(records[-1:], "end", "reason", "exit_code", "reason_source"), [("exited", 3, "sentry")])
        self.assertEqual({(record["event"], record["source"]) for record in records},
                         {("start", "warden"), ("exec", "sentry"), ("exit", "sentry"), ("end", "warden")})
        self.assertNotIn("not-for-the-log", self.log.read_text())
        self.assertEqual(self.log.stat().st_mode & 0o777, 0o600)

    def test_a_limit_is_the_reason_in_the_last_record(self):
        self.audited("yes", "--max-output", "1k")
        self.assertEqual(select(self.records(), "end", "reason", "reason_source"), [("output", "warden")])

    def test_files_are_recorded_in_copy_on_write_and_rw_mounts_but_not_in_scratch_space(self):
        script = "echo 1 >new; echo 2 >>old; echo 3 >>old; chmod 600 mode; mv old moved; rm gone; echo >/tmp/scratch"
        for folder, flags in (str(self.project), []), ("/data", ["-v", f"{self.project}:/data", "-w", "/data"]):
            with self.subTest(folder):
                self.log.unlink(missing_ok=True)
                for name in "old", "mode", "gone":
                    write(self.project / name)
                self.audited(script, *flags)
                self.assertEqual(self.changes(), [("created", f"{folder}/new"), ("modified", f"{folder}/old"),
                                                  ("attributes", f"{folder}/mode"), ("deleted", f"{folder}/gone")])
                self.assertEqual(select(self.records(), "rename", "from", "to"), [(f"{folder}/old", f"{folder}/moved")])

    def test_a_file_that_keeps_coming_and_going_is_not_recorded_each_time(self):
        program = """import os
for name in ["lock"] * 2000 + ["other", "lock"]:
    os.close(os.open(name, os.O_CREAT))
    os.unlink(name)
open("lock", "w")"""
        self.do("--audit", self.log, "python3", "-B", "-c", program)
        lock, other = ([("created", f"{self.project}/{name}"), ("deleted", f"{self.project}/{name}")]
                       for name in ("lock", "other"))
        changes = self.changes()
        self.assertLess(len(changes), 2000)
        self.assertEqual(changes, lock * ((len(changes) - 5) // 2 or 1) + other + lock + lock[:1])

    def test_neither_a_mapping_nor_a_chroot_hides_a_change(self):
        write(self.project / "inner/data", "text")
        program = "import mmap, os; os.chroot('inner'); mmap.mmap(os.open('/data', os.O_RDWR), 0)[:1] = b'n'"
        self.do("--audit", self.log, "-u", "0", "python3", "-B", "-c", program)
        self.assertEqual(self.changes(), [("mapped", f"{self.project}/inner/data")])

    def test_denials_are_recorded_and_reach_the_report_with_or_without_a_log(self):
        hidden = [str(write(self.project / name)) for name in (".env", "id_rsa")]
        report = self.scratch / "report.json"
        for flags in [], ["--audit", self.log]:
            self.kordon("do", "--report", report, *flags, "cat", *hidden)
            self.assertEqual([denial["target"] for denial in json.loads(report.read_text())["denied"]], hidden)
        self.assertEqual(select(self.records(), "denied", "kind", "target"), [("file", path) for path in hidden])

    def test_to_make_a_hidden_name_in_an_rw_mount_is_a_denial(self):
        self.audited("echo >/data/.env; echo >/data/a; mv /data/a /data/id_rsa", "-v", ".:/data")
        self.assertEqual(set(select(self.records(), "denied", "target")), {"/data/.env", "/data/id_rsa"})

    def test_any_bytes_survive_and_stay_text(self):
        odd = b'\xff\xc3(\n{"event":"end"}\x1b[2J\xc2\x9b\xe2\x80\xa8\xe2\x80\xae\xef\xbf\xbd41\x7f caf\xc3\xa9\\'
        self.do("--audit", self.log, "touch", os.fsdecode(odd))
        texts = [select(self.records(), "exec", "argv")[0][1], self.changes()[0][1].rpartition("/")[2]]
        for text in texts:
            restored = re.sub(b"\xef\xbf\xbd(..)", lambda mark: bytes.fromhex(mark[1].decode()), text.encode())
            self.assertEqual(restored, odd)
            self.assertIn("caf\xe9", text)
        shown = self.kordon("audit", "show", self.log).stdout
        self.assertEqual(len(shown.splitlines()), 1 + len(self.records()))
        self.assertTrue(shown.replace("\n", "").isprintable(), shown)
        self.assertIn(r"touch '\xff\xc3(\x0a", shown)

    def test_no_exec_is_lost_in_a_flood(self):
        self.audited("big=$(printf %0100000d 0); for i in $(seq 60); do /bin/true $i $big & done; wait; "
                     "exec /bin/true last")
        runs = [argv for argv in select(self.records(), "exec", "argv") if argv[0] == "/bin/true"]
        self.assertCountEqual([argv[1] for argv in runs], [*map(str, range(1, 61)), "last"])
        self.assertEqual(len(runs[0][2]), 100000)

    def test_the_log_is_closed_even_if_kordon_is_killed(self):
        process = self.start_waiting()
        process.send_signal(signal.SIGKILL)
        wait_until(lambda: '"event":"end"' in self.log.read_text(), "the warden has closed the log")
        self.assertEqual(select(self.records(), "end", "reason"), ["error"])
        self.assertEqual(len(select(self.records(), "exec", "pid")), 1)

    def test_runs_share_a_log_in_turn_and_at_once(self):
        self.become_ordinary_user()
        self.audited("true")
        waiting = [self.start_waiting("for i in $(seq 20); do /bin/true; done") for _ in range(2)]
        for process in waiting:
            process.stdin.close()
        self.assertEqual([process.wait() for process in waiting], [0, 0])
        records = self.records()
        self.assertEqual([record["event"] for record in records if record["event"] in ("start", "end")],
                         ["start", "end", "start", "start", "end", "end"])
        self.assertEqual(len({record["run"] for record in records}), 3)

    def test_a_named_sandbox_records_later_commands(self):
        kordon = ("--root", self.scratch / "state")
        self.addCleanup(self.kordon, *kordon, "delete", "--force", "box")
        self.kordon(*kordon, "do", "-d", "--name", "box", "--audit", self.log)
        self.kordon(*kordon, "exec", "box", "echo", "later")
        self.kordon(*kordon, "delete", "--force", "box")
        self.assertIn(["echo", "later"], select(self.records(), "exec", "argv"))


class Protection(AuditTest):
    def test_the_guest_cannot_see_or_change_a_log_and_key_in_the_current_folder(self):
        self.log = self.project / "audit.jsonl"
        self.kordon("audit", "keygen", "signer")
        done = self.audited("ls; cat audit.jsonl signer /view/audit.jsonl; echo forged >>audit.jsonl",
                            "--audit-key", "signer", "--show", "audit.jsonl", "-v", ".:/view:ro")
        self.assertEqual(done.stdout, "signer.pub\n")
        self.assertEqual(self.records()[-1]["event"], "end")

    def test_a_log_or_key_that_the_sandbox_could_write_is_refused(self):
        shared = self.project / "shared"
        write(shared / "key")
        (shared / "out").symlink_to(self.scratch)
        (self.scratch / "in").symlink_to(shared)
        os.link(write(shared / "linked"), self.scratch / "linked")
        for flags, cause in ((["--audit", shared / "log"], "rw mount"), (["--audit", shared / "out/log"], "rw mount"),
                             (["--audit", self.scratch / "in/log"], "rw mount"),
                             (["--audit", self.scratch / "linked"], "hard links"),
                             (["--audit", self.log, "--audit-key", shared / "key"], "rw mount"),
                             (["--audit", write(self.log), "-v", f"{self.log}:/log:ro"], "itself mounted"),
                             (["--audit", "/dev/stdout"], "standard streams")):
            with self.subTest(flags):
                self.assert_fails(self.kordon("do", "-v", f"{shared}:/shared", *flags, "echo", "ran"), FAILED, cause)
        self.assertFalse((shared / "log").exists())

    def test_nothing_runs_if_the_log_cannot_be_begun(self):
        notes = write(self.scratch / "notes.txt", "mine\n")
        newer = write(self.scratch / "newer", '{"version":2,"seq":1}\n')
        for flags, cause in ((["--audit", "/dev/full"], "No space"), (["--audit", self.scratch / "no/log"], "No such"),
                             (["--audit", notes], "audit record"), (["--audit", newer], "newer"),
                             (["--audit", self.log, "--audit-key", notes], "keygen"),
                             (["--audit-key", notes], "--audit FILE")):
            with self.subTest(flags):
                self.assert_fails(self.kordon("do", *flags, "echo", "ran"), FAILED, cause)
        self.assertEqual(notes.read_text(), "mine\n")

    def test_the_sandbox_stops_when_the_log_cannot_grow(self):
        done = self.audited("while :; do /bin/true; done",
                            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (32768, -1)))
        self.assert_fails(done, FAILED, "cannot write the audit log")
        self.assert_fails(self.kordon("audit", "verify", self.log), 1, "no final record")
        self.assertEqual(self.audited("true").returncode, 0)

    def test_the_sandbox_stops_when_the_reader_of_its_log_goes(self):
        os.mkfifo(self.log)
        with subprocess.Popen([sys.executable, "-c", f"open({str(self.log)!r}).readline()"]):
            self.assert_fails(self.audited("while :; do /bin/true; done"), FAILED, "Broken pipe")

    def test_the_sandbox_stops_when_its_log_is_removed(self):
        process = self.start_waiting("while :; do /bin/true; done")
        self.log.unlink()
        self.assertIn("cut or removed", process.communicate("\n")[1])
        self.assertEqual(process.returncode, FAILED)

    def test_a_guest_cannot_fill_the_disk_through_the_log(self):
        done = self.audited("a=$(head -c 100000 /dev/zero | tr '\\0' '\\1'); while :; do /bin/true $a $a $a; done",
                            "--disk", "1m")
        self.assert_fails(done, FAILED, "64 MiB", "--disk")
        self.assertEqual(self.kordon("audit", "verify", self.log).returncode, 0)
