/* Gathers how a sandbox went, and puts it into JSON and into words. */
#include "cli/ending.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/reports.h"
#include "cli/view.h"
#include "cli/warden/rules.h"
#include "sentry/call_info.h"

#define REPORT_FORMAT 1
#define MOST_DENIALS 1000

const char *end_reason_name(enum end_reason reason)
{
	static const char *const names[] = {
		[REASON_NONE] = "running",    [REASON_EXITED] = "exited",	[REASON_SIGNAL] = "signal",
		[REASON_TIMEOUT] = "timeout", [REASON_CPU_TIME] = "cpu-time",	[REASON_MEMORY] = "memory",
		[REASON_OUTPUT] = "output",   [REASON_VIOLATION] = "violation", [REASON_ERROR] = "error",
	};
	return names[reason];
}

const char *denial_kind_name(enum denial_kind kind)
{
	static const char *const kinds[] = {
		[DENIED_LOOKUP] = "lookup",
		[DENIED_CONNECTION] = "connection",
		[DENIED_REQUEST] = "request",
		[DENIED_FILE] = "file",
	};
	return kinds[kind];
}

void ending_add_denial(struct ending *ending, const struct denial *denial)
{
	uint64_t count = denial->count ?: 1;
	for (struct denial *known = ending->denied; known < ending->denied + ending->denied_count; known++) {
		if (known->kind == denial->kind && strcmp(known->target, denial->target) == 0) {
			known->count += count;
			return;
		}
	}
	if (ending->denied_count < MOST_DENIALS)
		APPEND(ending->denied, ending->denied_count) =
			(struct denial){ denial->kind, format_string("%s", denial->target),
					 format_string("%s", denial->why ?: ""), count };
}

static struct strings names_of_calls(const uint64_t *bits)
{
	struct strings names = { 0 };
	for (unsigned number = 0; number < REPORT_CALL_LIMIT; number++)
		if (bits[number / 64] >> number % 64 & 1 && call_info(number))
			strings_add(&names, call_info(number)->name);
	return names;
}

/* A shell passes on its child's death as an exit status. */
static enum end_reason reason_of(int status, const struct report_events *events)
{
	if (WIFSIGNALED(status))
		return events->command_was_victim ? REASON_MEMORY : REASON_SIGNAL;
	return events->memory_kills && WEXITSTATUS(status) == exit_code_of(SIGKILL) ? REASON_MEMORY : REASON_EXITED;
}

static struct strings paths_in(const char *list, size_t size)
{
	struct strings paths = { 0 };
	for (size_t at = 0, length; at < size && (length = strnlen(list + at, size - at)) > 0; at += length + 1)
		strings_add(&paths, format_string("%.*s", (int)length, list + at));
	return paths;
}

void ending_take_report(struct ending *ending, const struct control_report *report)
{
	ending->peak_memory = max(ending->peak_memory, report->usage.peak_memory);
	ending->memory_kills = report->events.memory_kills;
	ending->unsupported = names_of_calls(report->events.unsupported);
	ending->changed_files = report->changed;
	ending->hidden = paths_in(report->events.hidden, sizeof(report->events.hidden));
	if (report->hidden.count && !ending->hidden.count)
		strings_add(&ending->hidden, format_string("%s", report->hidden.first));
	if (report->kind == REPORT_ENDED && ending->reason == REASON_NONE) {
		ending->reason = reason_of(report->value, &report->events);
		ending->exit_code = exit_code_of(report->value);
	}
}

/* JSON has no way to hold what is not UTF-8, so such a text is escaped. */
static struct json_object *new_text(const char *text)
{
	char *safe = is_utf8(text, strlen(text)) ? NULL : printable(text, strlen(text));
	struct json_object *value = json_object_new_string(safe ?: text);
	free(safe);
	return value;
}

static struct json_object *new_texts(struct strings texts)
{
	struct json_object *array = json_object_new_array();
	for (uint32_t i = 0; i < texts.count; i++)
		json_object_array_add(array, new_text(texts.items[i]));
	return array;
}

static struct json_object *new_denial(const struct denial *denial)
{
	struct json_object *object = json_object_new_object();
	put_text(object, "kind", denial_kind_name(denial->kind));
	json_object_object_add(object, "target", new_text(denial->target));
	json_object_object_add(object, "why", new_text(denial->why));
	put_number(object, "count", denial->count);
	return object;
}

/* Of the files, or of all else. */
static struct report_tally tally_denials(const struct ending *ending, bool of_files)
{
	struct report_tally tally = { 0 };
	for (const struct denial *denial = ending->denied; denial < ending->denied + ending->denied_count; denial++)
		if ((denial->kind == DENIED_FILE) == of_files && tally.count++ == 0)
			strncat(tally.first, denial->target, sizeof(tally.first) - 1);
	return tally;
}

struct json_object *ending_to_json(const struct ending *ending)
{
	struct json_object *report = json_object_new_object(), *denied = json_object_new_array();
	for (uint32_t i = 0; i < ending->denied_count; i++)
		json_object_array_add(denied, new_denial(&ending->denied[i]));
	/* With an audit log the warden has told of the same ones. */
	for (uint32_t i = 0; i < ending->hidden.count && !tally_denials(ending, true).count; i++)
		json_object_array_add(
			denied, new_denial(&(struct denial){ DENIED_FILE, ending->hidden.items[i], "hidden", 1 }));
	put_number(report, "version", REPORT_FORMAT);
	put_number(report, "exit_code", (uint64_t)ending->exit_code);
	put_text(report, "reason", end_reason_name(ending->reason));
	if (ending->detail)
		json_object_object_add(report, "detail", new_text(ending->detail));
	put_number(report, "wall_ms", (uint64_t)ending->wall_time / MILLISECOND);
	put_number(report, "cpu_ms", (uint64_t)ending->cpu_time / MILLISECOND);
	put_number(report, "peak_memory", ending->peak_memory);
	put_number(report, "memory_kills", ending->memory_kills);
	json_object_object_add(report, "denied", denied);
	json_object_object_add(report, "changed", new_texts(ending->changed));
	json_object_object_add(report, "unsupported", new_texts(ending->unsupported));
	return report;
}

static void add_clause(const char **line, const char *verb, struct report_tally tally, const char *cure)
{
	if (!tally.count)
		return;
	const char *more = tally.count > 1 ? format_string(" and %" PRIu64 " more", tally.count - 1) : "";
	*line = format_string("%s%s%s %s%s (%s)", *line, **line ? "; " : "", verb, tally.first, more, cure);
}

static struct report_tally tally_of(struct strings paths)
{
	struct report_tally tally = { paths.count, "" };
	strncat(tally.first, paths.count ? paths.items[0] : "", sizeof(tally.first) - 1);
	return tally;
}

/* Any other cause says itself what would help. */
static const char *cure_for_network(const struct ending *ending)
{
	for (const struct denial *denial = ending->denied; denial < ending->denied + ending->denied_count; denial++)
		if (denial->kind != DENIED_FILE)
			return strcmp(denial->why, no_rule_allows) == 0
				       ? format_string("--allow %s allows it", denial->target)
				       : denial->why;
	return NULL;
}

static void say_closing_line(const struct ending *ending, bool changes_are_kept)
{
	struct report_tally changed = ending->changed.count ? tally_of(ending->changed) : ending->changed_files;
	struct report_tally hidden = tally_denials(ending, true);
	const char *line = "";
	if (!changes_are_kept)
		add_clause(&line, "discarded the changes to", changed,
			   format_string("-v .:%s, --diff FILE or --name NAME keeps them",
					 ending->has_own_root ? PROJECT_IN_ROOTFS : "\"$PWD\""));
	add_clause(&line, "hid", hidden.count ? hidden : tally_of(ending->hidden), "--show PATH allows one");
	add_clause(&line, "denied", tally_denials(ending, false), cure_for_network(ending));
	if (*line)
		say("%s", line);
}

void ending_say(const struct ending *ending, bool changes_are_kept)
{
	if (ending->detail)
		say("%s", ending->detail);
	if (isatty(STDERR_FILENO))
		say_closing_line(ending, changes_are_kept);
}
