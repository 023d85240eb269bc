"""gdb, strace, LeakSanitizer, bubblewrap and unshare, run by an ordinary user inside the sandbox."""

from support import KordonTest, write

PROGRAM = """
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

double scale(double x) { return x * 1.5; }
int total(int n) { return n ? n + total(n - 1) : 0; }
void *idle(void *unused) { for (;;) pause(); }

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    int sum = total(4);
    if (argc > 1)
        *(volatile int *)8 = sum;
    return sum;
}
"""
GDB = "gdb -q -nx -batch"


class Debuggers(KordonTest):
    def setUp(self):
        super().setUp()
        write(self.project / "program.c", PROGRAM)
        self.become_ordinary_user()

    def after_build(self, script):
        return self.shell(f"exec 2>&1; gcc -g -o program program.c; {script}")

    def test_gdb_breaks_steps_calls_and_changes_a_variable(self):
        commands = ("break total if n == 2", "run", "backtrace", "info threads", "delete", "finish",
                    "print scale(3)", "tbreak 15", "continue", "set var sum = 77", "next", "print sum", "kill")
        output = self.after_build(f"{GDB} " + " ".join(f"-ex '{command}'" for command in commands) + " ./program")
        for expected in (r"#2 .* total \(n=4\)", r"\n +2 +Thread", r"Value returned is \$1 = 3", r"\$2 = 4\.5",
                         r"\$3 = 77"):
            self.assertRegex(output, expected)

    def test_gdb_attaches_and_leaves_the_program_running(self):
        output = self.shell(f"exec 2>&1; mkfifo pipe; cat <>pipe >copy & exec 3>pipe; {GDB} -p $! -ex backtrace;"
                            "echo alive >&3; until [ -s copy ]; do sleep 0.01; done; cat copy")
        self.assertRegex(output, r"(?s)#0 .*read.*detached.*alive")

    def test_gdb_reads_a_core(self):
        output = self.after_build("ulimit -c unlimited || exit 0; ./program crash || true;"
                                  f"{GDB} -ex 'print sum' -ex 'info threads' program core")
        if "ulimit" in output:
            self.skipTest("the hard limit forbids cores")
        for expected in ("core dumped", "signal SIGSEGV", r"in main \(argc=2", r"\$1 = 10", r"\n +2 +"):
            self.assertRegex(output, expected)

    def test_strace_follows_children(self):
        for mode in ("", "--seccomp-bpf"):
            with self.subTest(mode):
                output = self.shell(f"strace -f {mode} -e trace=execve,write,getpid sh -c '/bin/echo hello; true' 2>&1")
                for expected in (r'execve\("/bin/echo"', r'write\(1, "hello\\n", 6', r"getpid\(\)", "exited with 0"):
                    self.assertRegex(output, expected)

    def test_leak_sanitizer_finds_a_leak(self):
        write(self.project / "leak.c", "#include <stdlib.h>\nint main(void) { return !malloc(99); }\n")
        self.assertIn("99 byte(s) leaked", self.shell("gcc -fsanitize=leak leak.c; ! ./a.out 2>&1"))


class Namespaces(KordonTest):
    def setUp(self):
        super().setUp()
        write(self.home / ".ssh/id_ed25519", "secret")
        self.become_ordinary_user()

    def test_bubblewrap_builds_its_own_world(self):
        output = self.do("bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp",
                         "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup",
                         "--uid", "7", "--hostname", "inner", "--chdir", "/", "sh", "-ec",
                         "id -u; uname -n; echo /proc/[0-9]*; touch /tmp/file; ! touch /var/tmp/file 2>/dev/null")
        self.assertEqual(output, "7\ninner\n/proc/1 /proc/2\n")

    def test_unshare_gives_a_root_that_uncovers_nothing(self):
        script = ("id -u; echo $$; mkdir view; mount --rbind / view; ! test -e view$HOME/.ssh/id_ed25519 || echo seen;"
                  "! umount -l /dev 2>/dev/null || echo unmounted; ! touch view/etc/passwd 2>/dev/null")
        self.assertEqual(self.do("unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-ec", script),
                         "0\n1\n")
