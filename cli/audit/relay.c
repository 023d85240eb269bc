/* Turns the sentry's notes into records. While notes keep coming the pipe is visited by the clock and not watched,
 * so a guest's call costs a write and wakes nobody. */
#include <poll.h>
#include <sys/wait.h>

#include "cli/audit/notes.h"
#include "cli/audit/record.h"
#include "cli/warden/warden.h"

#define VISIT_INTERVAL (50 * MILLISECOND)
/* With this much in one visit the sentry may have been waiting for room, so the next is not put off. */
#define FLOOD_BYTES (48 * KIB)
#define PATHS_IN_RECORD 100
#define LAST_WORDS_MS 100
#define LAST_WORDS_ROUNDS 100

static struct note_reader reader;
static struct event *visit, *arrival;

/* The last record, while more paths may join it. */
static struct {
	struct json_object *record, *paths;
	struct note first;
} batch;

static void end_batch(void)
{
	if (batch.record)
		chain_add(TAKE(batch.record));
}

static struct json_object *record_of(const struct note *note, const char *event)
{
	end_batch();
	struct json_object *record = record_new(FROM_SENTRY, event, note->time);
	put_number(record, "pid", (uint32_t)note->pid);
	return record;
}

static void add_path(const struct note *note, const char *path)
{
	static const char *const changes[NOTE_KINDS] = {
		[NOTE_CREATED] = "created",	  [NOTE_MODIFIED] = "modified", [NOTE_MAPPED] = "mapped",
		[NOTE_ATTRIBUTES] = "attributes", [NOTE_DELETED] = "deleted",
	};
	if (!batch.record || batch.first.kind != note->kind || batch.first.pid != note->pid ||
	    json_object_array_length(batch.paths) == PATHS_IN_RECORD) {
		batch.record = record_of(note, "files");
		batch.paths = json_object_new_array();
		batch.first = *note;
		put_text(batch.record, "change", changes[note->kind]);
		json_object_object_add(batch.record, "paths", batch.paths);
	}
	json_object_array_add(batch.paths, json_object_new_string(path));
}

static void add_exec(const struct note *note, const struct strings *strings)
{
	struct json_object *record = record_of(note, "exec");
	put_number(record, "parent", (uint32_t)note->value);
	put_number(record, "uid", note->uid);
	put_number(record, "gid", note->gid);
	put_text(record, "path", strings->items[0]);
	put_text(record, "cwd", strings->items[1]);
	put_strings(record, "argv", (struct strings){ strings->items + 2, strings->count - 2 });
	chain_add(record);
}

static void add_exit(const struct note *note)
{
	struct json_object *record = record_of(note, "exit");
	if (WIFEXITED(note->value))
		put_number(record, "status", WEXITSTATUS(note->value));
	else
		put_number(record, "signal", WTERMSIG(note->value));
	chain_add(record);
}

static void add_rename(const struct note *note, const struct strings *paths)
{
	struct json_object *record = record_of(note, "rename");
	put_text(record, "from", paths->items[0]);
	put_text(record, "to", paths->items[1]);
	chain_add(record);
}

static void add_denial(const struct note *note, const struct denial *denial)
{
	struct json_object *record = record_of(note, "denied");
	record_put_denial(record, denial);
	chain_add(record);
	news_deny(denial->kind, denial->target, denial->why);
}

static void take_note(const struct note *note, const struct strings *strings, UNUSED void *context)
{
	struct denial denial;
	if (note_as_denial(note, strings, &denial))
		add_denial(note, &denial);
	else if (note->kind == NOTE_EXEC)
		add_exec(note, strings);
	else if (note->kind == NOTE_EXIT)
		add_exit(note);
	else if (note->kind == NOTE_RENAMED)
		add_rename(note, strings);
	else
		add_path(note, strings->items[0]);
}

static size_t take_notes(void)
{
	size_t count = notes_read(&reader, take_note, NULL);
	end_batch();
	records_flush();
	if (count && reader.broken)
		news_stop("the sentry sent a damaged note, so the audit log cannot follow it; do not trust this run");
	return count;
}

static void on_notes(UNUSED int fd, UNUSED short events, UNUSED void *argument)
{
	size_t count = take_notes();
	struct timeval interval = timeval_of(VISIT_INTERVAL);
	if (reader.ended)
		return;
	if (count == 0 || count >= FLOOD_BYTES)
		event_add(arrival, NULL);
	else
		event_add(visit, &interval);
}

void relay_start(int fd)
{
	reader.fd = fd;
	visit = warden_event(-1, 0, on_notes, NULL);
	arrival = warden_event(fd, EV_READ, on_notes, NULL);
	event_add(arrival, NULL);
}

void relay_catch_up(void)
{
	take_notes();
}

void relay_await_end(void)
{
	struct pollfd more = { .fd = reader.fd, .events = POLLIN };
	for (int round = 0; round < LAST_WORDS_ROUNDS && !reader.ended && poll(&more, 1, LAST_WORDS_MS) > 0; round++)
		take_notes();
}
