/* kordon-image: starts a step, and reports on it. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/image/folders.h"
#include "cli/image/helper/helper.h"
#include "cli/image/progress.h"
#include "cli/oci/files.h"

/* The largest window that zstd may ask for is 128 MiB, and xz's dictionary is bounded only by this. */
#define MOST_MEMORY (2 * GIB)

enum {
	ARGUMENT_STEP = 1,
	ARGUMENT_STORE,
	ARGUMENT_NAME,
	ARGUMENT_LIMIT,
	ARGUMENT_COUNT
};

static struct {
	const char *activity;
	uint64_t total;
	int percent;
} report;

void report_start(const char *activity, uint64_t total)
{
	report.activity = format_string("%s %s", activity, describe_size(total));
	report.total = total ?: 1;
	report.percent = -1;
	report_progress(0);
}

void report_progress(uint64_t done)
{
	int percent = (int)(100 * (double)min(done, report.total) / (double)report.total);
	if (percent != report.percent)
		dprintf(STDOUT_FILENO, PROGRESS_MARK "%d %s\n", percent, report.activity);
	report.percent = percent;
}

void die_writing(const char *what)
{
	if (errno == ENOSPC || errno == EDQUOT)
		die("the disk of the image store is full; free some with kordon images prune, or set XDG_DATA_HOME");
	die("cannot write %.200s: %m", what);
}

void write_file(const char *name, const void *bytes, size_t length)
{
	if (!replace_file(AT_FDCWD, name, bytes, length, STORE_FILE_MODE))
		die_writing(name);
}

bool is_stored(const struct job *job, const char *id)
{
	return faccessat(job->store.fd, store_image_folder(id), F_OK, 0) == 0;
}

static void limit_memory(void)
{
	struct rlimit limit;
	must(getrlimit(RLIMIT_DATA, &limit), "read the memory limit");
	limit.rlim_cur = min(limit.rlim_cur, MOST_MEMORY);
	must(setrlimit(RLIMIT_DATA, &limit), "limit memory");
}

int main(int argc, char **argv)
{
	struct job job;
	if (argc != ARGUMENT_COUNT || !is_listed(argv[ARGUMENT_STEP], "fetch unpack") ||
	    !parse_number(argv[ARGUMENT_LIMIT], UINT64_MAX, &job.limit))
		die("kordon-image is run by kordon; use kordon pull");
	closefrom(STREAM_COUNT);
	umask(S_IWGRP | S_IWOTH);
	signal(SIGXFSZ, SIG_IGN);
	job.store.path = argv[ARGUMENT_STORE];
	job.store.fd = must(open_folder(AT_FDCWD, job.store.path), "open the image store");
	const char *name = argv[ARGUMENT_NAME];
	job.ref = ref_parse(name[0] == '/' ? name : format_string("docker://%s", name));
	if (is_listed(argv[ARGUMENT_STEP], "fetch")) {
		fetch(&job);
	} else {
		limit_memory();
		unpack(&job);
	}
	return EXIT_SUCCESS;
}
