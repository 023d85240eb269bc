/* What /proc and /sys say about the whole system. */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "tests/guest/test.h"

static const char *line_of(const char *path)
{
	return strtok(read_file(path), "\n");
}

static long number_after(const char *path, const char *label)
{
	const char *found = strstr(read_file(path), label);
	CHECK(found);
	return atol(found + strlen(label));
}

static int count_of(const char *text, const char *part)
{
	int count = 0;
	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

TEST(the_file_systems_have_their_magic_numbers)
{
	struct statfs status;
	OK(statfs("/proc", &status));
	CHECK_EQ(status.f_type, PROC_SUPER_MAGIC);
	OK(statfs("/sys", &status));
	CHECK_EQ(status.f_type, SYSFS_MAGIC);
	CHECK(strstr(read_file("/proc/filesystems"), "nodev\ttmpfs\n"));
	CHECK(open("/proc/new", O_WRONLY | O_CREAT, 0600) < 0);
}

TEST(the_names_agree_with_uname)
{
	struct utsname names;
	OK(uname(&names));
	CHECK_STR(line_of("/proc/sys/kernel/hostname"), names.nodename);
	CHECK_STR(line_of("/proc/sys/kernel/osrelease"), names.release);
	CHECK_STR(line_of("/proc/sys/kernel/version"), names.version);
	CHECK(strstr(read_file("/proc/version"), names.release));
}

TEST(meminfo_agrees_with_sysinfo)
{
	struct sysinfo info;
	OK(sysinfo(&info));
	long total = number_after("/proc/meminfo", "MemTotal:");
	CHECK_EQ(total, info.totalram * info.mem_unit / 1024);
	CHECK(number_after("/proc/meminfo", "MemAvailable:") < total);
}

TEST(every_file_counts_the_same_processors)
{
	int count = get_nprocs();
	char path[80];
	CHECK_EQ(count_of(read_file("/proc/cpuinfo"), "processor\t:"), count);
	CHECK_EQ(count_of(read_file("/proc/stat"), "\ncpu"), count);
	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/topology/core_id", count - 1);
	OK(access(path, R_OK));
	CHECK_ERRNO(access("/sys/devices/system/cpu/cpu99999", F_OK), ENOENT);
}

TEST(cpuinfo_agrees_with_cpuid)
{
	const char *info = read_file("/proc/cpuinfo");
	CHECK(strstr(info, " sse2") && strstr(info, " lm "));
	CHECK_EQ(strstr(info, " sse4_2") != NULL, __builtin_cpu_supports("sse4.2") != 0);
	CHECK_EQ(strstr(info, " avx2") != NULL, __builtin_cpu_supports("avx2") != 0);
	CHECK_EQ(strstr(info, " avx512f") != NULL, __builtin_cpu_supports("avx512f") != 0);
}

TEST(the_boot_time_and_the_uptime_add_up_to_now)
{
	long sum = number_after("/proc/stat", "btime") + atol(read_file("/proc/uptime"));
	CHECK(labs(time(NULL) - sum) < 20);
}

TEST(stat_and_loadavg_count_processes)
{
	long before = number_after("/proc/stat", "processes");
	pid_t child = OK(fork());
	if (child == 0)
		_exit(0);
	wait_for(child);
	CHECK(number_after("/proc/stat", "processes") > before);
	double loads[3];
	CHECK_EQ(getloadavg(loads, 3), 3);
	CHECK(number_after("/proc/loadavg", "/") >= 2);
}

TEST(a_read_from_the_start_gets_fresh_contents)
{
	char first[64] = "", second[64] = "";
	int fd = OK(open("/proc/sys/kernel/random/uuid", O_RDONLY));
	CHECK_EQ(read(fd, first, sizeof(first)), 37);
	CHECK_EQ(read(fd, second, sizeof(second)), 0);
	CHECK_EQ(lseek(fd, 0, SEEK_SET), 0);
	CHECK_EQ(read(fd, second, sizeof(second)), 37);
	CHECK(strcmp(first, second) != 0 && first[14] == '4');
	CHECK_STR(read_file("/proc/sys/kernel/random/boot_id"), read_file("/proc/sys/kernel/random/boot_id"));
}

TEST(a_file_can_be_read_a_byte_at_a_time)
{
	const char *whole = read_file("/proc/version");
	int fd = OK(open("/proc/version", O_RDONLY));
	for (char byte; OK(read(fd, &byte, 1)); whole++)
		CHECK_EQ(byte, *whole);
	CHECK_EQ(*whole, 0);
}
