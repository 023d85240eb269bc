/* The commands that only look: `state`, `port`, `list`, `ps` and `events`. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/launch.h"
#include "cli/oci/commands.h"
#include "cli/oci/files.h"
#include "cli/oci/resources.h"
#include "cli/reports.h"
#include "cli/users.h"
#include "platform/base/host.h"

#define LEAST_COLUMN_WIDTH 12
#define COLUMN_GAP 3
#define USAGE_PATIENCE_MS 5000

static const char *format = "table";
#define FORMAT_FLAG                                                                    \
	{                                                                              \
		"format", 'f', FLAG_VALUE, "FORMAT", "table or json", .value = &format \
	}

static bool wants_json(void)
{
	if (!is_listed(format, "table json"))
		die("unknown --format '%s'; use table or json", format);
	return strcmp(format, "json") == 0;
}

static void add_denials(struct state *state, struct json_object *description)
{
	struct descriptors fds = descriptors_none();
	int file = fds.of[BOOT_FD_MESSAGE] = must(memfd_create("kordon-denials", MFD_CLOEXEC), "ask for the denials");
	state_request(state, REQUEST_DENIALS, &fds);
	const char *text = lseek(file, 0, SEEK_SET) == 0 ? read_to_end(file, NULL) : NULL;
	if (text && *text)
		json_object_object_add(description, "denied", json_tokener_parse(text));
}

int state_command(UNUSED int argc, char **argv)
{
	static const struct syntax syntax = { "ID", "Prints a container's state as JSON.", NULL, 1, 1 };
	struct state state = state_open(oci_begin(argv, &syntax).items[0]);
	struct json_object *description = state_describe(&state);
	/* A keeper that has stopped, or is suspended, has given no reply. */
	if (state_has_policy(&state) && state.now.version)
		add_denials(&state, description);
	puts(json_text(description, true));
	return EXIT_SUCCESS;
}

int port_command(UNUSED int argc, char **argv)
{
	static const struct syntax syntax = { "NAME",
					      "Prints the published ports, each as ADDRESS:HOSTPORT:PORT/PROTOCOL.",
					      NULL, 1, 1 };
	struct state state = oci_open_alive(oci_begin(argv, &syntax).items[0]);
	for_each_item(port, field_of(state.record, "ports"))
		puts(field_string(port, ""));
	return EXIT_SUCCESS;
}

static int is_folder(const struct dirent *entry)
{
	return (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && state_id_is_valid(entry->d_name);
}

static void describe_all_in(const char *root, struct json_object *all)
{
	struct dirent **entries = NULL;
	int count = scandir(root, &entries, is_folder, alphasort);
	if (count < 0 && errno != ENOENT)
		die("cannot list %s: %m", root);
	for (int i = 0; i < count; i++) {
		struct state state;
		struct stat status;
		if (state_find(entries[i]->d_name, false, &state) && fstat(state.folder, &status) == 0) {
			state_refresh(&state);
			struct json_object *one = state_describe(&state);
			put_text(one, "owner",
				 user_find("/", format_string("%u", status.st_uid)).name
					 ?: format_string("#%u", status.st_uid));
			json_object_array_add(all, one);
			json_object_put(state.record.value);
		}
		host_close(state.folder);
		host_close(state.monitor);
	}
}

static struct json_object *describe_all(void)
{
	struct json_object *all = json_object_new_array();
	struct strings roots = state_roots();
	for (uint32_t i = 0; i < roots.count; i++)
		describe_all_in(roots.items[i], all);
	return all;
}

/* Row 0 is the heading. */
static const char *cell(struct json_object *all, size_t row, const char *const column[2])
{
	if (row == 0)
		return column[0];
	const char *text =
		json_object_get_string(json_object_object_get(json_object_array_get_idx(all, row - 1), column[1]));
	return printable(text, strlen(text));
}

static void print_table(struct json_object *all)
{
	static const char *const columns[][2] = { { "ID", "id" },	    { "PID", "pid" },
						  { "STATUS", "status" },   { "BUNDLE", "bundle" },
						  { "CREATED", "created" }, { "OWNER", "owner" } };
	const size_t rows = json_object_array_length(all) + 1, last = ARRAY_SIZE(columns) - 1;
	int widths[ARRAY_SIZE(columns)] = { 0 };
	for (size_t row = 0; row < rows; row++)
		for (size_t i = 0; i < last; i++)
			widths[i] = max(max(widths[i], LEAST_COLUMN_WIDTH),
					(int)strlen(cell(all, row, columns[i])) + COLUMN_GAP);
	for (size_t row = 0; row < rows; row++)
		for (size_t i = 0; i <= last; i++)
			printf("%-*s%s", widths[i], cell(all, row, columns[i]), i == last ? "\n" : "");
}

int list_command(UNUSED int argc, char **argv)
{
	static bool quiet;
	static const struct flag flags[] = { FORMAT_FLAG,
					     { "quiet", 'q', FLAG_SWITCH, NULL, "only the ids", .on = &quiet },
					     { 0 } };
	static const struct syntax syntax = { "", "Lists the containers and named sandboxes.", flags, 0, 0 };
	oci_begin(argv, &syntax);
	struct field all = { describe_all(), "", "", 0 };
	if (quiet) {
		for_each_item(one, all)
			puts(field_string(field_of(one, "id"), ""));
	} else if (wants_json()) {
		puts(field_count(all) ? json_text(all.value, false) : "null");
	} else {
		print_table(all.value);
	}
	return EXIT_SUCCESS;
}

/* The monitor, and the sentry's process group, which holds its stubs. */
static struct json_object *host_pids(const struct state *state)
{
	struct json_object *pids = json_object_new_array();
	DIR *all = state->now.status == STATUS_STOPPED ? NULL : opendir("/proc");
	for (const struct dirent *entry; all && (entry = readdir(all));) {
		uint64_t pid;
		if (parse_number(entry->d_name, INT32_MAX, &pid) &&
		    ((int)pid == state_pid(state) ||
		     (state->now.sentry_pid && getpgid((int)pid) == state->now.sentry_pid)))
			json_object_array_add(pids, json_object_new_uint64(pid));
	}
	if (all)
		closedir(all);
	return pids;
}

/* `words` are ps's own, but for the first. */
static char *output_of_ps(struct strings words)
{
	int ends[2];
	if (words.count == 1)
		strings_add(&words, "-ef");
	words.items[0] = "ps";
	must(pipe2(ends, O_CLOEXEC), "create a pipe");
	int pid = must(fork(), "run ps");
	if (pid == 0) {
		dup2(ends[1], STDOUT_FILENO);
		execvp("ps", (char *const *)words.items);
		_exit(EXIT_FAILURE);
	}
	close(ends[1]);
	char *text = read_to_end(ends[0], NULL);
	if (reap_child(pid) != 0 || !text)
		die("ps is missing, or it failed; --format json needs none");
	return text;
}

/* Empty past the last one. */
static char *word_at(const char *line, size_t index)
{
	for (line += strspn(line, " "); index > 0; index--) {
		line += strcspn(line, " ");
		line += strspn(line, " ");
	}
	return format_string("%.*s", (int)strcspn(line, " "), line);
}

/* Each of `pids` has a comma on either side. */
static void print_rows_of(const char *pids, char *table)
{
	const char *heading = strsep(&table, "\n");
	size_t column = 0;
	for (; strcmp(word_at(heading, column), "PID") != 0; column++)
		if (!*word_at(heading, column))
			die("the output of ps has no PID column; add pid to its options");
	puts(heading);
	for (const char *row; (row = strsep(&table, "\n")) && *row;)
		if (strstr(pids, format_string(",%s,", word_at(row, column))))
			puts(row);
}

int ps_command(UNUSED int argc, char **argv)
{
	static const struct flag flags[] = { FORMAT_FLAG, { 0 } };
	static const struct syntax syntax = { "ID [PS-OPTION...]", "Lists the host processes that a container runs in.",
					      flags, 1, ANY_NUMBER };
	struct strings operands = oci_begin(argv, &syntax);
	struct state state = state_open(operands.items[0]);
	const char *pids = json_text(host_pids(&state), false);
	if (wants_json())
		puts(pids);
	else
		print_rows_of(format_string(",%.*s,", (int)strlen(pids) - 2, pids + 1), output_of_ps(operands));
	return EXIT_SUCCESS;
}

/* False if the sentry gives none, as while it is paused. */
static bool measure(const struct state *state, struct report_usage *usage)
{
	int ends[2];
	must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends), "create a socket");
	AUTO_CLOSE int ours = ends[0];
	struct descriptors fds = descriptors_none();
	fds.of[BOOT_FD_CONTROL] = ends[1];
	command_send(state->monitor, (struct control_command){ .kind = COMMAND_MEASURE }, &fds);
	descriptors_close(&fds);
	struct control_report report;
	poll(&(struct pollfd){ .fd = ours, .events = POLLIN }, 1, USAGE_PATIENCE_MS);
	if (!report_receive(ours, &report) || report.kind != REPORT_USAGE)
		return false;
	*usage = report.usage;
	return true;
}

static void print_stats(const struct state *state, const struct report_usage *usage)
{
	struct json_object *event = json_object_new_object();
	put_text(event, "type", "stats");
	put_text(event, "id", state->id);
	struct json_object *data = put_object(event, "data"), *cpu = put_object(put_object(data, "cpu"), "usage");
	put_number(cpu, "total", usage->cpu_time);
	put_number(cpu, "kernel", 0);
	put_number(cpu, "user", usage->cpu_time);
	struct json_object *memory = put_object(put_object(data, "memory"), "usage"), *pids = put_object(data, "pids");
	put_number(memory, "limit", usage->memory_limit);
	put_number(memory, "usage", usage->memory);
	put_number(memory, "max", usage->peak_memory);
	put_number(pids, "current", usage->tasks);
	if (usage->task_limit != NO_TASK_LIMIT)
		put_number(pids, "limit", usage->task_limit);
	puts(json_text(event, false));
	fflush(stdout);
	json_object_put(event);
}

int events_command(UNUSED int argc, char **argv)
{
	static const char *interval = "5s";
	static bool once;
	static const struct flag flags[] = {
		{ "interval", 0, FLAG_VALUE, "TIME", "between two lines; default: 5s", .value = &interval },
		{ "stats", 0, FLAG_SWITCH, NULL, "print one line and exit", .on = &once },
		{ 0 },
	};
	static const struct syntax syntax = { "ID", "Prints what a container uses, as JSON Lines, until it stops.",
					      flags, 1, 1 };
	const char *id = oci_begin(argv, &syntax).items[0];
	nanos pause;
	if (!parse_duration(interval, &pause) || pause <= 0)
		die("--interval %s is not a time above 0; write one like 5s", interval);
	struct state state = oci_open_alive(id);
	struct timespec patience = { pause / SECOND, pause % SECOND };
	do {
		struct report_usage usage;
		state_ask(&state, REQUEST_STATUS);
		if (state.now.status != STATUS_PAUSED && measure(&state, &usage))
			print_stats(&state, &usage);
		else if (once)
			die("container %s gives no figures: it is %s", id, status_name(state.now.status));
	} while (!once && ppoll(&(struct pollfd){ .fd = state.monitor }, 1, &patience, NULL) == 0);
	return EXIT_SUCCESS;
}
