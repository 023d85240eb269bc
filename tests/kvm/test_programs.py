"""Real programs and the commands, on the KVM platform."""

import os
import re

from on_kvm import KvmBundleTest, KvmTest, support


class Programs(KvmTest):
    def test_bash(self):
        script = 'trap "echo caught" USR1; kill -USR1 $$; for i in {1..3}; do echo $i; done | sort -r | tr -d "\\n"'
        self.assertEqual(self.do("bash", "-c", script), "caught\n321")

    def test_python_with_threads_and_a_child(self):
        script = ("import os, threading\n"
                  "sums = []\n"
                  "threads = [threading.Thread(target=lambda: sums.append(sum(range(9999)) / 3)) for _ in range(4)]\n"
                  "[thread.start() for thread in threads], [thread.join() for thread in threads]\n"
                  "print(sum(sums), os.system('exit 3') >> 8)\n")
        self.assertEqual(self.do("python3", "-c", script), "66646668.0 3\n")

    def test_gcc(self):
        support.write(self.project / "a.c", '#include <stdio.h>\nint main(void) { printf("%g\\n", 7 / 2.0); }\n')
        self.assertEqual(self.shell("gcc -O2 a.c && ./a.out"), "3.5\n")

    def test_a_file_that_the_host_truncates_is_a_bus_error(self):
        data = support.write(self.project / "data", "x" * 8192)
        script = ("import mmap\nfile = open('data')\npages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)\n"
                  "print(pages[4096], flush=True)\ninput()\npages[4096]\n")
        guest = self.start("do", "sh", "-c", 'python3 -c "$0"; echo $?', script)
        self.assertEqual(guest.stdout.readline(), "120\n")
        os.truncate(data, 0)
        self.assertEqual(guest.communicate("\n", support.PATIENCE)[0], "135\n")

    def test_at_the_memory_limit_the_largest_process_is_killed(self):
        done = self.kordon("do", "--memory", "32m", "sh", "-c", "head -c 99m /dev/zero | tail -c 99m; echo $?")
        self.assertEqual((done.returncode, done.stdout), (0, "137\n"))
        self.assertIn("out of memory", done.stderr)


class Exits(KvmTest):
    def exits_for(self, *command):
        done = self.kordon("--debug", "do", *command)
        self.assertEqual(done.returncode, 0, done.stderr)
        return int(re.search(r"KVM: (\d+) exits", done.stderr)[1])

    def test_calls_about_the_caller_make_none(self):
        self.assertLess(self.exits_for("perl", "-MPOSIX", "-e", "POSIX::getuid for 1..20000"), 5000)


class Commands(KvmBundleTest):
    def test_a_container_is_created_entered_and_killed(self):
        pid = self.launch("echo started; exec sleep 1000")
        self.await_output("started")
        self.assertEqual(self.inside("cat /proc/1/comm; uname -n").split()[1], "box")
        self.assertTrue(self.holds_a_machine(pid))
        self.succeed("kill", "box", "KILL")
        self.assertIn(self.exit_code(pid), (137, -9))

    def test_the_doctor_measures_both_and_auto_follows(self):
        self.platform = "auto"
        self.assertRegex(self.succeed("doctor"), r"kvm +yes\n +chosen platform +trap: .*not been measured")
        report = self.succeed("doctor", "--bench")
        self.assertRegex(report, r"system call +[\d.]+ +[\d.]+\n")
        mark = self.scratch / "kordon-kvm-is-faster"
        self.assertEqual(mark.exists(), "KVM was faster" in report)
        mark.touch()
        self.assertRegex(self.succeed("doctor"), "chosen platform +kvm: ")
        self.assertIn("exits to the sentry", self.kordon("--debug", "do", "true").stderr)
