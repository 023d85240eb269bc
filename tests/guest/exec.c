/* execve and execveat: arguments, scripts, and what a process keeps and loses. */
#include <elf.h>
#include <fcntl.h>
#include <fenv.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "tests/guest/children.h"

#define LONGEST_STRING 131072
#define LIST(...) ((char *[]){ __VA_ARGS__, NULL })
#define HELPER_ARGS(...) LIST("test", "--helper", __VA_ARGS__)

static void write_script(const char *path, const char *contents)
{
	write_file(path, contents);
	OK(chmod(path, 0755));
}

static void copy_test_program(const char *path, mode_t mode)
{
	int from = OK(open(test_program, O_RDONLY)), to = OK(open(path, O_WRONLY | O_CREAT, 0700));
	while (OK(sendfile(to, from, NULL, 1 << 30)) > 0)
		continue;
	OK(fchmod(to, mode));
	close(from);
	close(to);
}

static char *output_of(int dirfd, const char *path, char **argv, char **envp, int flags)
{
	IN_CHILD({
		OK(dup2(OK(open("output", O_WRONLY | O_CREAT | O_TRUNC, 0644)), STDOUT_FILENO));
		OK(syscall(SYS_execveat, dirfd, path, argv, envp, flags));
	});
	return read_file("output");
}

static char *script_output(const char *contents)
{
	write_script("script", contents);
	return output_of(AT_FDCWD, "./script", LIST("ignored", "last"), NULL, 0);
}

HELPER(print_strings)
{
	for (int i = 1; i < argc; i++)
		printf("[%s]", argv[i]);
	for (char **entry = environ; *entry; entry++)
		printf("{%s}", *entry);
	return 0;
}

TEST(arguments_and_environment_arrive_unchanged)
{
	char **argv = HELPER_ARGS("print_strings", "", "two words");
	CHECK_STR(output_of(AT_FDCWD, test_program, argv, LIST("A=1", "odd"), 0), "[][two words]{A=1}{odd}");
	CHECK_STR(output_of(AT_FDCWD, test_program, argv, NULL, 0), "[][two words]");
}

TEST(what_cannot_be_executed_gives_the_reason)
{
	write_file("plain", "#!/bin/sh\n");
	write_script("text", "echo no marker\n");
	write_script("empty", "");
	OK(symlink("loop", "loop"));
	OK(mkfifo("fifo", 0755));
	char **argv = LIST("name");
	CHECK_ERRNO(execve("missing", argv, NULL), ENOENT);
	CHECK_ERRNO(execve("", argv, NULL), ENOENT);
	CHECK_ERRNO(execve("plain/below", argv, NULL), ENOTDIR);
	CHECK_ERRNO(execve("plain", argv, NULL), EACCES);
	CHECK_ERRNO(execve(".", argv, NULL), EACCES);
	CHECK_ERRNO(execve("fifo", argv, NULL), EACCES);
	CHECK_ERRNO(execve("loop", argv, NULL), ELOOP);
	CHECK_ERRNO(execve("text", argv, NULL), ENOEXEC);
	CHECK_ERRNO(execve("empty", argv, NULL), ENOEXEC);
}

TEST(wild_pointers_give_efault)
{
	CHECK_ERRNO(syscall(SYS_execve, 8, LIST("name"), NULL), EFAULT);
	CHECK_ERRNO(syscall(SYS_execve, test_program, 8, NULL), EFAULT);
	CHECK_ERRNO(syscall(SYS_execve, test_program, LIST("name", (char *)8), NULL), EFAULT);
	CHECK_ERRNO(syscall(SYS_execve, test_program, LIST("name"), LIST((char *)-1)), EFAULT);
}

TEST(one_string_may_be_128_kib_and_no_more)
{
	static char string[LONGEST_STRING + 1];
	memset(string, 'x', LONGEST_STRING);
	char **argv = HELPER_ARGS("print_strings", string);
	CHECK_ERRNO(execve(test_program, argv, NULL), E2BIG);
	string[LONGEST_STRING - 1] = '\0';
	CHECK_EQ(strlen(output_of(AT_FDCWD, test_program, argv, NULL, 0)), strlen(string) + strlen("[]"));
}

TEST(all_strings_may_take_a_quarter_of_the_stack_limit)
{
	static char string[100000];
	memset(string, 'x', sizeof(string) - 1);
	OK(setrlimit(RLIMIT_STACK, &(struct rlimit){ 1 << 20, 1 << 20 }));
	CHECK_ERRNO(execve(test_program, HELPER_ARGS("print_strings", string, string), LIST(string)), E2BIG);
	CHECK(strlen(output_of(AT_FDCWD, test_program, HELPER_ARGS("print_strings", string), LIST(string), 0)) >
	      200000);
}

TEST(a_script_gets_its_interpreters_argument_as_one_word)
{
	CHECK_STR(script_output("#!/bin/echo\n"), "./script last\n");
	CHECK_STR(script_output("#! \t/bin/echo  a  b \t\nmore"), "a  b ./script last\n");
	CHECK_STR(script_output("#!/bin/echo"), "./script last\n");
}

TEST(a_long_script_line_loses_its_argument_but_never_its_name)
{
	char line[400] = "#!/bin/echo ";
	size_t start = strlen(line);
	memset(line + start, 'a', 300);
	CHECK_EQ(strspn(script_output(line), "a"), 255 - start);
	memset(line + 2, '/', 300);
	write_script("script", line);
	CHECK_ERRNO(execve("script", LIST("name"), NULL), ENOEXEC);
}

TEST(a_script_needs_an_interpreter_that_exists)
{
	write_script("blank", "#!  \n");
	write_script("lost", "#!/no/such/program\n");
	CHECK_ERRNO(execve("blank", LIST("name"), NULL), ENOEXEC);
	CHECK_ERRNO(execve("lost", LIST("name"), NULL), ENOENT);
}

TEST(scripts_nest_five_deep)
{
	write_script("1", "#!/bin/echo\n");
	for (int level = '2'; level <= '6'; level++)
		write_script((char[]){ (char)level, 0 }, (char[]){ '#', '!', (char)(level - 1), '\n', 0 });
	CHECK_STR(output_of(AT_FDCWD, "5", LIST("name"), NULL, 0), "1 2 3 4 5\n");
	CHECK_ERRNO(execve("6", LIST("name"), NULL), ELOOP);
}

TEST(execveat_takes_a_folder_or_the_file_itself)
{
	char **argv = HELPER_ARGS("print_strings", "ran");
	OK(mkdir("folder", 0755));
	OK(symlink(test_program, "folder/link"));
	int folder = OK(open("folder", O_PATH)), file = OK(open(test_program, O_PATH | O_CLOEXEC));
	CHECK_STR(output_of(folder, "link", argv, NULL, 0), "[ran]");
	CHECK_STR(output_of(file, "", argv, NULL, AT_EMPTY_PATH), "[ran]");
	CHECK_ERRNO(syscall(SYS_execveat, file, "", argv, NULL, 0), ENOENT);
	CHECK_ERRNO(syscall(SYS_execveat, folder, "link", argv, NULL, AT_SYMLINK_NOFOLLOW), ELOOP);
	CHECK_ERRNO(syscall(SYS_execveat, folder, "link", argv, NULL, 1), EINVAL);
	CHECK_ERRNO(syscall(SYS_execveat, 999, "link", argv, NULL, 0), EBADF);
}

TEST(a_script_run_by_descriptor_is_named_by_it)
{
	write_script("script", "#!/bin/echo\n");
	OK(dup2(OK(open("script", O_RDONLY)), 20));
	CHECK_STR(output_of(20, "", LIST("name"), NULL, AT_EMPTY_PATH), "/dev/fd/20\n");
	OK(fcntl(20, F_SETFD, FD_CLOEXEC));
	CHECK_ERRNO(syscall(SYS_execveat, 20, "", LIST("name"), NULL, AT_EMPTY_PATH), ENOENT);
}

TEST(a_file_is_not_written_and_executed_at_once)
{
	copy_test_program("copy", 0755);
	int writer = OK(open("copy", O_WRONLY));
	CHECK_ERRNO(execve("copy", LIST("name"), NULL), ETXTBSY);
	close(writer);

	struct gate running = gate_new();
	pid_t child = SPAWN({
		OK(dup2(running.write_end, STDOUT_FILENO));
		OK(execve("copy", HELPER_ARGS("announce_and_pause"), NULL));
	});
	gate_wait(running);
	CHECK_ERRNO(open("copy", O_WRONLY), ETXTBSY);
	OK(kill(child, SIGKILL));
	CHECK_EQ(wait_for(child), 128 + SIGKILL);
	OK(open("copy", O_WRONLY));
}

HELPER(check_fresh_state)
{
	char name[16];
	sigset_t blocked;
	OK(fcntl(20, F_GETFD));
	CHECK_ERRNO(fcntl(21, F_GETFD), EBADF);
	CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
	CHECK(signal(SIGUSR2, SIG_DFL) == SIG_IGN);
	OK(sigprocmask(SIG_BLOCK, NULL, &blocked));
	CHECK(sigismember(&blocked, SIGTERM));
	CHECK_EQ(fegetround(), FE_TONEAREST);
	OK(prctl(PR_GET_NAME, name));
	CHECK_STR(name, "a-name-that-is-");
	return 0;
}

TEST(exec_resets_what_belongs_to_the_old_program)
{
	OK(symlink(test_program, "a-name-that-is-too-long"));
	OK(dup2(STDERR_FILENO, 20));
	OK(dup3(STDERR_FILENO, 21, O_CLOEXEC));
	signal(SIGUSR1, _exit);
	signal(SIGUSR2, SIG_IGN);
	sigset_t blocked;
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGTERM);
	OK(sigprocmask(SIG_BLOCK, &blocked, NULL));
	fesetround(FE_UPWARD);
	OK(execve("./a-name-that-is-too-long", HELPER_ARGS("check_fresh_state"), NULL));
}

HELPER(check_auxiliary_vector)
{
	extern const ElfW(Ehdr) __ehdr_start; /* NOLINT: the linker's name for it */
	const char *image = (const char *)&__ehdr_start;
	CHECK_EQ(getauxval(AT_PHDR), image + __ehdr_start.e_phoff);
	CHECK_EQ(getauxval(AT_PHNUM), __ehdr_start.e_phnum);
	CHECK_EQ(getauxval(AT_PAGESZ), 4096);
	CHECK_EQ(getauxval(AT_CLKTCK), 100);
	CHECK_EQ(getauxval(AT_EUID), geteuid());
	CHECK_EQ(getauxval(AT_SECURE), 0);
	CHECK(getauxval(AT_MINSIGSTKSZ) >= 1024);
	CHECK_STR((char *)getauxval(AT_EXECFN), "./link");
	CHECK_STR((char *)getauxval(AT_PLATFORM), "x86_64");
	CHECK_EQ(memcmp((char *)getauxval(AT_SYSINFO_EHDR), ELFMAG, SELFMAG), 0);
	CHECK_EQ(memcmp((char *)getauxval(AT_BASE), ELFMAG, SELFMAG), 0);
	const uint64_t *random = (uint64_t *)getauxval(AT_RANDOM);
	return printf("%lx%lx", random[0], random[1]) < 0;
}

TEST(the_auxiliary_vector_describes_the_program_and_has_fresh_random_bytes)
{
	OK(symlink(test_program, "link"));
	char **argv = HELPER_ARGS("check_auxiliary_vector");
	CHECK(strcmp(output_of(AT_FDCWD, "./link", argv, NULL, 0), output_of(AT_FDCWD, "./link", argv, NULL, 0)) != 0);
}

HELPER(check_is_sole_leader)
{
	CHECK_EQ(gettid(), getpid());
	CHECK_EQ(unshare(CLONE_THREAD), 0);
	return 42;
}

static void *exec_from_thread(void *unused)
{
	OK(execve(test_program, HELPER_ARGS("check_is_sole_leader"), NULL));
	return unused;
}

TEST(a_thread_that_executes_ends_the_others_and_takes_the_pid)
{
	pid_t child = SPAWN({
		start_thread(spin_forever, NULL);
		start_thread(exec_from_thread, NULL);
		pause();
	});
	CHECK_EQ(wait_for(child), 42);
}

TEST(of_threads_that_execute_at_once_one_wins)
{
	for (int round = 0; round < 10; round++) {
		pid_t child = SPAWN({
			start_thread(exec_from_thread, NULL);
			start_thread(exec_from_thread, NULL);
			exec_from_thread(NULL);
		});
		CHECK_EQ(wait_for(child), 42);
	}
}

static void *do_nothing(void *unused)
{
	return unused;
}

static void *spawn_forever(void *unused)
{
	for (;;) {
		pthread_join(start_thread(do_nothing, NULL), NULL);
		wait_for(SPAWN(exec_from_thread(NULL)));
	}
	return unused;
}

TEST(a_job_can_be_killed_at_any_point_of_fork_and_exec)
{
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	for (int round = 0; round < 30; round++) {
		pid_t job = SPAWN({
			OK(setpgid(0, 0));
			start_thread(spawn_forever, NULL);
			spawn_forever(NULL);
		});
		OK(setpgid(job, job));
		usleep(round * 300);
		OK(kill(-job, SIGKILL));
		CHECK_EQ(wait_for(job), 128 + SIGKILL);
		while (wait(NULL) > 0)
			continue;
		CHECK_ERRNO(kill(-job, 0), ESRCH);
	}
}

TEST(posix_spawn_runs_a_program_or_reports_why_not)
{
	pid_t child;
	CHECK_EQ(posix_spawn(&child, "missing", NULL, NULL, LIST("name"), NULL), ENOENT);
	CHECK_EQ(posix_spawn(&child, test_program, NULL, NULL, HELPER_ARGS("check_is_sole_leader"), NULL), 0);
	CHECK_EQ(wait_for(child), 42);
}

HELPER(print_privileges)
{
	uid_t real, effective, saved;
	OK(getresuid(&real, &effective, &saved));
	CHECK_EQ(saved, effective);
	printf("root=%d secure=%lu dumpable=%d", effective == 0, getauxval(AT_SECURE), prctl(PR_GET_DUMPABLE) == 1);
	return 0;
}

TEST(a_setuid_program_gains_its_owners_id_unless_that_is_forbidden)
{
	struct statvfs mount;
	require_root();
	OK(statvfs(".", &mount));
	if ((mount.f_flag & ST_NOSUID) || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0))
		test_skip("setuid bits do not count here");
	/* Only the user that the test becomes can reach the copy. */
	OK(chown(".", ORDINARY_ID, ORDINARY_ID));
	OK(chmod(".", 0700));
	copy_test_program("copy", 04755);
	struct stat copy;
	OK(stat("copy", &copy));
	if (!(copy.st_mode & S_ISUID))
		test_skip("a shared mount never sets setuid bits");
	become_ordinary_user();
	char **argv = HELPER_ARGS("print_privileges");
	CHECK_STR(output_of(AT_FDCWD, "./copy", argv, NULL, 0), "root=1 secure=1 dumpable=0");
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK_STR(output_of(AT_FDCWD, "./copy", argv, NULL, 0), "root=0 secure=0 dumpable=1");
}
