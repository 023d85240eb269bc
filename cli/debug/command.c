/* `kordon debug`. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "cli/debug/debug.h"
#include "cli/oci/commands.h"
#include "cli/reports.h"
#include "platform/base/host.h"

#define PATIENCE_MS 15000

static const struct figure {
	const char *name, *label;
	size_t offset;
} figures[] = {
#define X(name, label) { #name, label, offsetof(struct stats_figures, name) },
	STATS(X)
#undef X
};

int debug_connect(const struct state *state, enum command_kind kind)
{
	int ends[2];
	must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "create a socket");
	struct descriptors fds = descriptors_none();
	fds.of[BOOT_FD_CONTROL] = ends[1];
	command_send(state->monitor, (struct control_command){ .kind = kind }, &fds);
	descriptors_close(&fds);
	return ends[0];
}

static void print_figure(const struct figure *figure, uint64_t value)
{
	if (strstr(figure->name, "_ns"))
		printf("%-34s%14.3f ms\n", figure->label, (double)value / MILLISECOND);
	else
		printf("%-34s%14lu\n", figure->label, value);
}

static void show_stats(const struct state *state, bool as_json)
{
	struct control_report report;
	AUTO_CLOSE int socket = debug_connect(state, COMMAND_STATS);
	if (poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, PATIENCE_MS) <= 0)
		die("%s does not answer; try again, or end it with kordon kill %s KILL", state->id, state->id);
	if (!report_receive(socket, &report) || report.kind != REPORT_STATS)
		die("%s gives no figures: it has just ended, or runs under an older Kordon", state->id);
	struct json_object *all = json_object_new_object();
	for (const struct figure *figure = figures; figure < figures + ARRAY_SIZE(figures); figure++) {
		uint64_t value;
		memcpy(&value, (const char *)&report.stats + figure->offset, sizeof(value));
		if (as_json)
			put_number(all, figure->name, value);
		else
			print_figure(figure, value);
	}
	if (as_json)
		puts(json_text(all, false));
	json_object_put(all);
}

int debug_command(UNUSED int argc, char **argv)
{
	static bool wants_stacks, wants_stats, as_json;
	static const struct flag flags[] = {
		{ "stacks", 0, FLAG_SWITCH, NULL, "each guest thread, with its call and its stack",
		  .on = &wants_stacks },
		{ "stats", 0, FLAG_SWITCH, NULL, "the counts of what makes a sandbox slow", .on = &wants_stats },
		{ "json", 0, FLAG_SWITCH, NULL, "print JSON", .on = &as_json },
		{ 0 },
	};
	static const struct syntax syntax = { "NAME", "Shows what a running sandbox or container is doing.", flags, 1,
					      1 };
	const char *name = oci_begin(argv, &syntax).items[0];
	if (wants_stacks == wants_stats)
		die("say what to show, with either --stacks or --stats");
	struct state state = oci_open_alive(name);
	if (state.now.status == STATUS_PAUSED)
		die("%s is paused, and so cannot answer; run kordon resume %s first", name, name);
	(wants_stacks ? debug_show_stacks : show_stats)(&state, as_json);
	return EXIT_SUCCESS;
}
