/* The file of --report, which is written however Kordon ends, short of SIGKILL. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/ending.h"
#include "cli/outfile.h"
#include "cli/reports.h"

/* Once the sandbox runs these are blocked, and passed on to it. */
static const int fatal_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };

static struct outfile file;
static volatile sig_atomic_t is_due;
/* Made beforehand, since a handler may not allocate. */
static const char *texts_for_signals[NSIG];

static const char *text_of(const struct ending *ending)
{
	return format_string("%s\n", json_text(ending_to_json(ending), true));
}

static bool write_text(const char *text)
{
	is_due = false;
	int fd = outfile_begin(&file);
	return fd >= 0 && outfile_finish(&file, write_all(fd, text, strlen(text)));
}

bool ending_write_report(const struct ending *ending)
{
	if (!is_due || write_text(text_of(ending)))
		return true;
	say("cannot write --report %s: %s; keep it out of the folders that the sandbox may change", file.path,
	    errno == ESTALE ? "its folder was moved while the command ran" : strerror(errno));
	return false;
}

static void report_death(void)
{
	if (cause_of_death())
		ending_write_report(&(struct ending){ REASON_ERROR, EXIT_KORDON_FAILED, .detail = cause_of_death() });
}

static void report_signal(int signo)
{
	if (is_due)
		write_text(texts_for_signals[signo]);
	raise(signo);
}

static void catch_signal(int signo)
{
	struct sigaction before;
	if (sigaction(signo, NULL, &before) < 0 || before.sa_handler != SIG_DFL)
		return;
	texts_for_signals[signo] = text_of(&(struct ending){ REASON_SIGNAL, .exit_code = exit_code_of(signo) });
	sigaction(signo, &(struct sigaction){ .sa_handler = report_signal, .sa_flags = SA_RESETHAND }, NULL);
}

void ending_open_report(const char *path)
{
	if (!path || (file.path && strcmp(path, file.path) == 0))
		return;
	is_due = false;
	file = outfile_open("--report", path);
	/* An earlier run's report must not pass for this one's. */
	if (file.folder >= 0 && unlinkat(file.folder, file.name, 0) < 0 && errno != ENOENT)
		die("cannot replace --report %s: %m", path);
	is_due = true;
	atexit(report_death);
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
		catch_signal(fatal_signals[i]);
}
