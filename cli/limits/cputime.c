/* CPU time as the host counts it. Every stub is a child of the sentry's first thread, and the host adds a child's
 * time to its parent's account when it is reaped, so nothing that a guest does or claims can hide any. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "cli/limits/parts.h"
#include "platform/base/host.h"

#define PROC_PATH_SIZE sizeof("/proc/2147483647/task/2147483647/children")
#define STAT_SIZE 1024
#define MOST_ATTEMPTS 3

/* Of /proc/PID/stat, counted from the name. */
enum {
	STAT_PARENT = 2,
	STAT_REAPED_USER = 14,
	STAT_REAPED_SYSTEM,
	STAT_FIELDS,
};

nanos cputime_of_process(int pid)
{
	clockid_t clock;
	struct timespec used;
	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
		return 0;
	return used.tv_sec * SECOND + used.tv_nsec;
}

static bool read_stat(int pid, int64_t fields[STAT_FIELDS])
{
	char path[PROC_PATH_SIZE], text[STAT_SIZE] = "";
	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	const char *at = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;
	for (int i = 1; i < STAT_FIELDS && at && (at = strchr(at + 1, ' ')); i++)
		fields[i] = strtoll(at, NULL, 10);
	return at != NULL;
}

static nanos of_reaped_children(int pid)
{
	int64_t fields[STAT_FIELDS] = { 0 };
	if (!read_stat(pid, fields))
		return -1;
	return (fields[STAT_REAPED_USER] + fields[STAT_REAPED_SYSTEM]) * (SECOND / sysconf(_SC_CLK_TCK));
}

/* For a kernel without CONFIG_PROC_CHILDREN. */
static nanos of_children_by_search(int parent)
{
	DIR *proc = opendir("/proc");
	if (!proc)
		return -1;
	nanos total = 0;
	for (const struct dirent *entry; (entry = readdir(proc));) {
		int pid = (int)strtol(entry->d_name, NULL, 10);
		int64_t fields[STAT_FIELDS] = { 0 };
		if (pid > 0 && read_stat(pid, fields) && fields[STAT_PARENT] == parent)
			total += cputime_of_process(pid);
	}
	closedir(proc);
	return total;
}

static nanos of_living_children(int parent)
{
	char path[PROC_PATH_SIZE], *word = NULL;
	snprintf(path, sizeof(path), "/proc/%d/task/%d/children", parent, parent);
	FILE *list = fopen(path, "re");
	if (!list)
		return of_children_by_search(parent);
	nanos total = 0;
	for (size_t capacity = 0; getdelim(&word, &capacity, ' ', list) > 0;)
		total += cputime_of_process((int)strtol(word, NULL, 10));
	free(word);
	fclose(list);
	return total;
}

/* A child that is reaped meanwhile is missed for now, and never counted twice. */
nanos cputime_of_family(int pid)
{
	nanos most = -1, reaped = of_reaped_children(pid);
	for (int attempt = 0; attempt < MOST_ATTEMPTS && reaped >= 0; attempt++) {
		nanos before = reaped, living = of_living_children(pid);
		if (living < 0)
			break;
		most = max(most, before + living + cputime_of_process(pid));
		reaped = of_reaped_children(pid);
		if (reaped == before)
			break;
	}
	return most;
}
