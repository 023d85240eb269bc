/* Draws the progress bar, on one line that it writes again and again. */
#include "cli/image/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define BAR "===================="
#define USUAL_COLUMNS 80
#define WIPE_REST "\033[K"

static bool is_shown;

void progress_show(unsigned long percent, const char *activity, const char *subject)
{
	struct winsize size;
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 || is_listed(getenv("TERM"), "dumb"))
		return;
	percent = min(percent, 100UL);
	int width = (int)strlen(BAR);
	char *raw = format_string("[%-*.*s] %3lu%% %s: %s", width, (int)percent * width / 100, BAR, percent, activity,
				  subject);
	char *line = printable(raw, strlen(raw));
	/* A line that wraps could not be written over. */
	fprintf(stderr, "\r%.*s" WIPE_REST, (size.ws_col ?: USUAL_COLUMNS) - 1, line);
	is_shown = true;
	free(line);
	free(raw);
}

void progress_end(void)
{
	if (is_shown)
		fputs("\r" WIPE_REST, stderr);
	is_shown = false;
}

char *describe_size(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	double amount = (double)bytes;
	size_t unit = 0;
	for (; amount >= KIB && unit + 1 < ARRAY_SIZE(units); unit++)
		amount /= KIB;
	return format_string("%.*f %s", unit > 0, amount, units[unit]);
}
