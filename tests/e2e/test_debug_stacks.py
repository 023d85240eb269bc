"""`kordon debug --stacks`, on the threads of stacks.c."""

import json
import random
import re
import shutil
import socket
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any

from bundles import BundleTest
from sandboxes import SandboxTest
from support import BUILD, PATIENCE, wait_until, write

SOURCE = Path(__file__).with_name("stacks.c")
TOP = Path(__file__).resolve().parents[2]
PROGRAMS = tempfile.TemporaryDirectory(prefix="kordon-stacks-")
unittest.addModuleCleanup(PROGRAMS.cleanup)
WAITING = ["read", "await_input", "handle", "descend", "descend", "main"]

Thread = dict[str, Any]


def compiled(*flags: str, compiler: str = "gcc", source: Path = SOURCE) -> Path:
    program = Path(PROGRAMS.name) / "".join((source.stem, compiler, *flags)).replace("/", "")
    if not program.exists():
        subprocess.run([compiler, "-O1", "-pthread", "-o", program, source, *flags], check=True)
    return program


def functions(thread: Thread) -> list[str]:
    return [frame.get("function", "?") for frame in thread["frames"]]


class StacksTest(SandboxTest):
    def threads(self, name: str = "box") -> list[Thread]:
        return json.loads(self.succeed("debug", "--stacks", "--json", name))

    def thread(self, name: str = "stacks", state: str = "sleeping", function: str = "", box: str = "box") -> Thread:
        """Waits for such a thread."""
        found: list[Thread] = []
        wait_until(lambda: found.extend(one for one in self.threads(box) if (one["name"], one["state"]) == (name, state)
                                        and function in ("", *functions(one))) or found, f"{name} is {state}")
        return found[0]

    def launch(self, mode: str, *flags: str, compiler: str = "gcc") -> None:
        shutil.copy(compiled(*flags, compiler=compiler), self.project / "stacks")
        self.detach("./stacks", mode)


class Stacks(StacksTest):
    def test_a_sleeping_and_a_computing_thread_for_an_ordinary_user(self) -> None:
        self.become_ordinary_user()
        self.launch("threads")
        sleeper, computer = self.thread(), self.thread("computer", "running", "compute")
        self.assertEqual([(one["pid"], one["tid"], one["ppid"]) for one in self.threads()], [(2, 2, 1), (2, 3, 1)])
        self.assertRegex(sleeper["call"], r"^read\(3, 0x7f\w+, 1\)$")
        self.assertEqual((functions(sleeper)[:6], functions(sleeper)[-1]), (WAITING, "_start"))
        self.assertEqual(functions(computer)[:2], ["compute", "computer"])
        self.assertNotIn("incomplete", {*computer, *sleeper})
        self.assertNotIn("call", computer)

        frame = sleeper["frames"][1]
        self.assertEqual(frame["file"], str(self.project / "stacks"))
        named = subprocess.check_output(["addr2line", "-fe", frame["file"], frame["file_address"]], text=True)
        self.assertEqual(named.split()[0], "await_input")
        text = self.succeed("debug", "--stacks", "box")
        self.assertIn(f"pid 2, tid 2, parent 1: stacks, sleeping in {sleeper['call']}\n", text)
        self.assertIn(f"#1   {frame['address']}  await_input+{frame['function_offset']}  ({frame['file']} ", text)

    def test_a_stripped_program_has_its_frames_and_its_exported_names(self) -> None:
        self.launch("", "-s", "-rdynamic")
        self.assertEqual(functions(self.thread())[:6], WAITING)

    def test_a_static_program_needs_no_eh_frame_hdr(self) -> None:
        self.launch("", "-static", "-Wl,--no-eh-frame-hdr")
        self.assertEqual(functions(self.thread())[:6], WAITING)

    def test_frame_pointers_stand_in_for_unwind_information(self) -> None:
        self.launch("", "-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables")
        self.assertEqual(functions(self.thread())[:6], WAITING)

    @unittest.skipUnless(shutil.which("musl-gcc"), "no musl-gcc")
    def test_callers_are_guessed_where_the_c_library_has_neither(self) -> None:
        self.launch("", "-static", compiler="musl-gcc")
        thread = self.thread()
        self.assertIn(" ".join(WAITING[1:]), " ".join(functions(thread)))
        guesses = {frame.get("function"): "guessed" in frame for frame in thread["frames"]}
        self.assertEqual((guesses["await_input"], guesses["main"]), (True, False))

    def test_a_program_that_was_written_inside_and_deleted(self) -> None:
        shutil.copy(compiled(), self.project / "original")
        self.detach("sh", "-c", "cat original >/tmp/stacks; chmod +x /tmp/stacks; /tmp/stacks")
        self.thread()
        self.inside("rm /tmp/stacks")
        thread = self.thread()
        self.assertEqual((functions(thread)[:6], thread["frames"][1]["file"]), (WAITING, "/tmp/stacks (deleted)"))

    def test_a_signal_handlers_frames_lead_to_the_place_that_it_interrupted(self) -> None:
        self.launch("signal")
        frames = self.thread()["frames"]
        interrupted = next(depth for depth, frame in enumerate(frames) if frame.get("interrupted"))
        self.assertEqual([frame["function"] for frame in frames[interrupted:][:2]], ["fault_at_once", "main"])

    def test_a_thread_in_the_vdso(self) -> None:
        self.launch("clock")
        seen: list[Thread] = []
        wait_until(lambda: seen.append(self.thread("watcher", "running", "clock_watcher"))
                   or seen[-1]["frames"][0]["file"] == "[vdso]", "it is caught there")
        self.assertIn("clock_gettime", functions(seen[-1]))

    def test_patched_call_sites_show_their_original_addresses(self) -> None:
        self.launch("hot")
        self.thread("caller", "running", "caller")
        if "[trampolines]" not in self.inside("cat /proc/2/maps"):
            self.skipTest("this platform patches nothing")
        frame = self.thread()["frames"][0]
        # In the C library's text, addresses and positions in the file agree.
        self.assertEqual(Path(frame["file"]).read_bytes()[int(frame["file_address"], 16) - 2:][:2], b"\x0f\x05")
        for _ in range(20):
            caller = self.thread("caller", "running")
            self.assertIn("caller", functions(caller))
            self.assertLessEqual({one.get("file") for one in caller["frames"]},
                                 {frame["file"], str(self.project / "stacks")})

    def test_stopped_traced_and_dead_processes(self) -> None:
        shutil.copy(compiled(), self.project / "stacks")
        self.detach("sh", "-c", "./stacks & /bin/true & exec sleep 1000")
        self.assertEqual(self.thread("true", "zombie")["frames"], [])
        pid = self.thread()["pid"]
        self.inside(f"kill -STOP {pid}")
        self.assertEqual(functions(self.thread(state="stopped"))[:6], WAITING)
        self.succeed("exec", "-d", "box", "/usr/bin/python3", "-c",
                     f"import ctypes, time; ctypes.CDLL(None).ptrace(16, {pid}, 0, 0); time.sleep(1000)")
        self.assertEqual(functions(self.thread(state="traced"))[:6], WAITING)

    def test_the_guest_notices_nothing(self) -> None:
        self.launch("undisturbed")
        self.thread(), self.thread("computer", "running", "compute")
        footprint = "cat /proc/2/maps; grep -E 'RssAnon|VmStk' /proc/2/status; grep ^voluntary /proc/2/task/2/status"
        before = self.inside(footprint)
        for _ in range(10):
            self.assertRegex(self.threads()[0]["call"], r"^epoll_wait\(5, .*, 1, -1\)$")
        self.assertEqual((self.succeed("logs", "box"), self.inside(footprint)), ("ready\n", before))
        cpu_time = "cut -d ' ' -f 14 /proc/2/task/3/stat"
        start = int(self.inside(cpu_time))
        wait_until(lambda: int(self.inside(cpu_time)) > start + 1, "the other thread computes on")

    def test_processes_may_come_and_go_meanwhile(self) -> None:
        self.detach("sh", "-c", "until [ -e stop ]; do echo a | cat | grep -q a || exit 1; done")
        for _ in range(20):
            self.assertEqual(self.threads()[0]["name"], "sh")
        self.kordon("exec", "box", "touch", "stop")
        self.assertEqual(self.wait(), (0, "exited"))

    def test_looking_does_not_keep_a_sandbox_from_being_idle(self) -> None:
        self.detach("--idle-timeout", "0.5", "sleep", "1000")
        wait_until(lambda: self.kordon("debug", "--stacks", "box").returncode and
                   self.kordon("debug", "--stats", "box").returncode, "it ends")
        self.assertEqual(self.wait(), (124, "timeout"))

    def test_a_sandbox_with_no_command_has_no_threads(self) -> None:
        self.detach()
        self.assertEqual((self.threads(), self.succeed("debug", "--stacks", "box")), ([], ""))
        self.assert_fails(self.kordon("debug", "--stacks", "--stats", "box"), 1, "either")


class Snapshots(StacksTest):
    def test_a_restored_sandbox_has_the_same_stack(self) -> None:
        self.launch("threads")
        before = self.thread()
        self.thread("computer", "running", "compute")
        self.succeed("checkpoint", "--image-path", self.scratch / "image", "box")
        self.succeed("restore", "--image-path", self.scratch / "image", "-d", "new")
        self.assertEqual(self.thread(box="new"), before)
        self.thread("computer", "running", "compute", box="new")

    def test_the_evidence_of_a_violation_can_be_held_still(self) -> None:
        write(self.project / ".env")
        done = self.kordon("do", "--on-violation", "snapshot", "sh", "-c",
                           "read -r secret 2>/dev/null <.env; while :; do echo more >>/tmp/loot; done")
        image = re.search(r"is in (\S+)", done.stderr)[1]
        self.succeed("restore", "--image-path", image, "--on-violation", "log", "--hold", "-d", "box")
        before = self.thread("sh", "held"), self.inside("cat /tmp/loot 2>&1 | wc -c")
        self.assertIn("__libc_start_main", functions(before[0]))
        self.inside("sleep 0.1")
        self.assertEqual((self.thread("sh", "held"), self.inside("cat /tmp/loot 2>&1 | wc -c")), before)
        self.stop()


class BadInput(StacksTest):
    def test_depth_is_bounded(self) -> None:
        self.launch("deep")
        thread = self.thread()
        self.assertEqual((len(thread["frames"]), thread["incomplete"]), (256, "further frames are left out"))

    def test_unwind_information_that_loops_is_given_up(self) -> None:
        self.launch("endless")
        thread = self.thread()
        self.assertEqual(functions(thread), ["endless_rule"])
        self.assertIn("incomplete", thread)

    def test_names_are_printed_as_text(self) -> None:
        name = "a\x1b[2J\nb"
        (self.project / name).write_bytes(compiled().read_bytes().replace(b"await_input", b"\x1b]0;\xff\x07\r\nxyz"))
        (self.project / name).chmod(0o755)
        self.detach(f"./{name}")
        frame = self.thread(r"a\x1b[2J\x0ab")["frames"][1]
        self.assertEqual(frame["function"], r"\x1b]0;\xff\x07\x0d\x0axyz")
        self.assertRegex(self.succeed("debug", "--stacks", "box"), r"\Apid [ -~]*\n(  #[ -~]*\n)+\Z")

    def test_damaged_sections_and_symbols_hide_no_frame(self) -> None:
        original, chance, count = compiled().read_bytes(), random.Random(1), 24
        symbols = original.index(b"GCC: (")
        for i in range(count):
            damaged = bytearray(original)
            for _ in range(4 * i):
                damaged[chance.randrange(symbols, len(damaged))] = chance.choice((0, 0x7f, 0xff))
            if i % 4 == 0:
                struct.pack_into("<Q", damaged, 40, (0, 1, len(damaged) - 8, 2**64 - 8)[i // 4 % 4])  # e_shoff
            write(self.project / f"p{i}", mode=0o755).write_bytes(damaged)
        self.detach("sh", "-c", "for program in ./p*; do $program & done; wait")
        wait_until(lambda: sum(one.get("call", "").startswith("read(3, 0x7f") and one["state"] == "sleeping" and
                               one["frames"][0]["function"] == "read" for one in self.threads()) == count, "all wait")
        self.assertEqual({len(one["frames"]) for one in self.threads()[1:]}, {len(self.thread("p0")["frames"])})


# In place of the helper: the real one, but at first only for one finding.
QUITTER = """
#include <stdio.h>
#include <stdlib.h>
#include "cli/debug/findings.h"
int main(int argc, char **argv)
{
    char command[PATH_MAX];
    sprintf(command, "%s %s | /usr/bin/head -c %zu", REAL, argv[1], sizeof(struct finding) * (atoi(argv[1]) ? 99 : 1));
    return system(command);
}
"""
# In its place too: has thread 3 held, and does no more.
STALLER = """
#include <unistd.h>
#include "sentry/inspect/protocol.h"
int main(void)
{
    struct inspect_request request = { INSPECT_THREAD, .addr = 2 };
    return write(0, &request, sizeof(request)) < 0 || read(0, &request, 1) < 0 || write(2, "held\\n", 5) < 0 || pause();
}
"""
# Loaded into the helper: at its first read, it tells which of some calls work.
PROBE = """
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
ssize_t read(int fd, void *to, size_t length)
{
    char text[99];
    sprintf(text, "%d %d %d %zd", open("file", O_RDONLY), socket(AF_UNIX, SOCK_STREAM, 0), fork(), write(2, "!", 1));
    _exit(write(1, text, strlen(text)) < 0);
}
"""


class Helper(StacksTest):
    def test_another_goes_on_with_the_next_thread_if_one_fails(self) -> None:
        self.launch("threads")
        self.thread(), self.thread("computer", "running", "compute")
        self.program = self.install("kordon") / "kordon"
        source = write(self.scratch / "quitter.c", f'#define REAL "{BUILD}/kordon-unwind"{QUITTER}')
        shutil.copy(compiled("-D_GNU_SOURCE", f"-I{TOP}", source=source), self.program.with_name("kordon-unwind"))
        first, second = self.threads()
        self.assertEqual((first["tid"], first["incomplete"]), (2, "the unwinder failed"))
        self.assertEqual(functions(second)[:2], ["compute", "computer"])

    def test_a_held_thread_goes_on_if_the_helper_stalls(self) -> None:
        self.launch("threads")
        self.thread("computer", "running", "compute")
        self.program = self.install("kordon") / "kordon"
        source = write(self.scratch / "staller.c", STALLER)
        shutil.copy(compiled("-D_GNU_SOURCE", f"-I{TOP}", source=source), self.program.with_name("kordon-unwind"))
        self.assertEqual(self.start("debug", "--stacks", "box").stderr.readline(), "held\n")
        self.assertEqual(self.inside("cut -d ' ' -f 3 /proc/2/task/3/stat"), "S\n")
        start = time.monotonic()
        self.inside("until grep -q '^State:.R' /proc/2/task/3/status; do sleep 0.2; done")
        self.assertLess(time.monotonic() - start, 14, "only the helper's end let it go")

    def test_it_has_no_files_sockets_children_or_terminal(self) -> None:
        write(self.project / "file")
        probe = compiled("-shared", "-fPIC", source=write(self.scratch / "probe.c", PROBE))
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with ours, theirs:
            done = subprocess.run([BUILD / "kordon-unwind", "0"], stdin=theirs, capture_output=True, text=True,
                                  cwd=self.project, env={"LD_PRELOAD": str(probe)}, timeout=PATIENCE, check=True)
        self.assertEqual((done.stdout, done.stderr), ("-1 -1 -1 -1", ""))

    def test_it_does_not_run_alone(self) -> None:
        self.program = BUILD / "kordon-unwind"
        self.assert_fails(self.kordon(), 125, "does not run alone")


class Container(BundleTest):
    def test_threads_have_the_containers_numbers_and_paths(self) -> None:
        shutil.copy(compiled(), self.rootfs / "stacks")
        self.process["args"] = ["/stacks"]
        self.launch()
        seen: list[Thread] = []
        wait_until(lambda: seen.extend(json.loads(self.succeed("debug", "--stacks", "--json", "box")))
                   or seen[-1]["state"] == "sleeping", "it waits")
        thread = seen[-1]
        self.assertEqual((thread["pid"], thread["tid"], thread["ppid"], functions(thread)[:6]), (1, 1, 0, WAITING))
        self.assertEqual(thread["frames"][1]["file"], "/stacks")
