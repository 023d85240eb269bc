/* Core dumps. */
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/guest/children.h"

static volatile long evidence;

static bool aborts_with_core(rlim_t limit)
{
	if (strcmp(read_file("/proc/sys/kernel/core_pattern"), "core\n") != 0)
		test_skip("cores go elsewhere");
	if (setrlimit(RLIMIT_CORE, &(struct rlimit){ limit, limit }) != 0)
		test_skip("cores are forbidden");
	int status;
	OK(waitpid(SPAWN(start_thread(pause_forever, NULL); evidence = 1234; abort()), &status, 0));
	CHECK_EQ(WTERMSIG(status), SIGABRT);
	return WCOREDUMP(status);
}

TEST(a_core_holds_the_memory_of_the_process)
{
	CHECK(aborts_with_core(RLIM_INFINITY));
	int fd = OK(open("core", O_RDONLY));
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	CHECK_EQ(read(fd, &header, sizeof(header)), sizeof(header));
	CHECK_EQ(header.e_type, ET_CORE);
	do
		CHECK_EQ(read(fd, &segment, sizeof(segment)), sizeof(segment));
	while (segment.p_type != PT_LOAD || (uint64_t)&evidence - segment.p_vaddr >= segment.p_filesz);
	long saved;
	CHECK_EQ(pread(fd, &saved, sizeof(saved), (off_t)(segment.p_offset + (uint64_t)&evidence - segment.p_vaddr)),
		 sizeof(saved));
	CHECK_EQ(saved, 1234);
}

TEST(a_core_leaves_out_what_the_process_asks_it_to)
{
	const size_t size = 128 << 20; /* far more than the rest of the process */
	char *secrets = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memset(secrets, 1, size);
	OK(madvise(secrets, size, MADV_DONTDUMP));
	CHECK(aborts_with_core(RLIM_INFINITY));
	struct stat status;
	OK(stat("core", &status));
	CHECK((size_t)status.st_size < size);
}

TEST(the_limit_cuts_a_core_short_or_prevents_it)
{
	const off_t limit = 16384;
	struct stat status;
	aborts_with_core(limit);
	OK(stat("core", &status));
	CHECK(status.st_size <= limit);
	OK(unlink("core"));
	CHECK(!aborts_with_core(0));
	CHECK_ERRNO(access("core", F_OK), ENOENT);
}

TEST(a_process_that_guards_its_memory_leaves_no_core)
{
	OK(prctl(PR_SET_DUMPABLE, 0));
	CHECK(!aborts_with_core(RLIM_INFINITY));
	CHECK_ERRNO(access("core", F_OK), ENOENT);
}
