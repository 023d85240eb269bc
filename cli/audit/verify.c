/* Reads a log line by line, and finds the first place where it is not as wardens wrote it. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "cli/audit/reader.h"

/* One that has started and not yet ended. Runs that shared the file overlap. */
struct open_run {
	char *id, *key;
	uint64_t first_line;
};

const char *member_text(struct json_object *object, const char *key)
{
	struct json_object *member = NULL;
	json_object_object_get_ex(object, key, &member);
	return json_object_get_string(member) ?: "";
}

static struct json_object *parse_object(const char *text, size_t length)
{
	struct json_object *value = length < INT_MAX && !memchr(text, '\0', length) ? json_tokener_parse(text) : NULL;
	if (json_object_is_type(value, json_type_object))
		return value;
	json_object_put(value);
	return NULL;
}

bool reader_next(struct log_reader *reader)
{
	reader->file = reader->file ?: fopen(reader->name, "re");
	ssize_t length = reader->file ? getline(&reader->text, &reader->capacity, reader->file) : -1;
	if (length < 0 && !(reader->file && feof(reader->file)))
		die("cannot read the audit log %s: %m", reader->name);
	json_object_put(TAKE(reader->record));
	if (length < 0)
		return false;
	reader->number++;
	reader->torn = reader->text[length - 1] != '\n';
	length -= !reader->torn;
	reader->state = line_read((struct cursor){ (const uint8_t *)reader->text, (size_t)length }, &reader->line);
	if (reader->state == LINE_NEWER)
		die("%s, line %" PRIu64 ": the record's version is newer than %d; upgrade Kordon to read it",
		    reader->name, reader->number, AUDIT_VERSION);
	reader->record = parse_object(reader->text, (size_t)length);
	return true;
}

static const char *check_form(const struct log_reader *reader)
{
	if (reader->torn)
		return "the file ends in the middle of a record: its tail was cut";
	if (reader->state == LINE_FOREIGN || !reader->record)
		return "this is not an audit record: the line was edited or inserted";
	return reader->state == LINE_EDITED ? "the record does not match its hash: it was edited" : NULL;
}

static const char *check_chain(const struct verifier *verifier, const struct line *line)
{
	struct link last = verifier->last.seq ? verifier->last : link_origin();
	if (line->link.seq != last.seq + 1)
		return format_string("record %" PRIu64 " stands where record %" PRIu64 " belongs: %s", line->link.seq,
				     last.seq + 1,
				     line->link.seq > last.seq ? "there is a gap, or records were reordered"
							       : "it was repeated or moved");
	if (strcmp(line->prev, last.hash) != 0)
		return "the record does not follow from the one before: one of the two was replaced";
	return NULL;
}

static const char *start_run(struct verifier *verifier, const struct log_reader *reader)
{
	const char *key = member_text(reader->record, "key"), *wanted = verifier->expected.key;
	if (wanted && strcmp(key, wanted) != 0)
		return *key ? "this run is signed with another key" : "this run is not signed";
	APPEND(verifier->open, verifier->open_count) = (struct open_run){
		format_string("%s", member_text(reader->record, "run")),
		format_string("%s", key),
		reader->number,
	};
	verifier->runs++;
	return NULL;
}

static const char *end_run(struct verifier *verifier, struct open_run *run, const struct line *line)
{
	if (*run->key && !line_is_signed_by(line, run->key))
		return "the signature is missing or wrong: the log was rewritten";
	verifier->signed_runs += *run->key != '\0';
	free(run->id);
	free(run->key);
	memmove(run, run + 1, (size_t)(verifier->open + --verifier->open_count - run) * sizeof(*run));
	return NULL;
}

static const char *check_run(struct verifier *verifier, const struct log_reader *reader)
{
	const char *event = member_text(reader->record, "event"), *id = member_text(reader->record, "run");
	struct open_run *run = NULL;
	for (uint32_t i = verifier->open_count; !run && i-- > 0;)
		run = strcmp(verifier->open[i].id, id) == 0 ? &verifier->open[i] : NULL;
	bool starts = strcmp(event, "start") == 0, ends = strcmp(event, "end") == 0;
	if (starts == (run != NULL))
		return starts ? "this run has started before" : "the record belongs to no run that is under way";
	if (reader->line.signature[0] && !(run && ends && *run->key))
		return "a signature was added to the record";
	return !run ? start_run(verifier, reader) : ends ? end_run(verifier, run, &reader->line) : NULL;
}

static void find_fault(struct verifier *verifier, const struct log_reader *reader, const char *fault)
{
	if (fault)
		verifier->fault = format_string("%s, line %" PRIu64 ": %s", reader->name, reader->number, fault);
}

void verify_line(struct verifier *verifier, const struct log_reader *reader)
{
	if (verifier->fault)
		return;
	find_fault(verifier, reader,
		   check_form(reader) ?: check_chain(verifier, &reader->line) ?: check_run(verifier, reader));
	if (verifier->fault)
		return;
	verifier->last = reader->line.link;
	verifier->saw_head |= verifier->expected.head && strcmp(verifier->expected.head, verifier->last.hash) == 0;
}

void verify_end(struct verifier *verifier, const struct log_reader *reader)
{
	if (verifier->fault)
		return;
	if (reader->number == 0)
		verifier->fault = format_string("%s is empty: all its records were cut", reader->name);
	else if (verifier->open_count > 0)
		find_fault(verifier, reader,
			   format_string("the run from line %" PRIu64 " has no final record: its tail was cut, or it "
					 "still runs, or its warden could not finish",
					 verifier->open[0].first_line));
	else if (verifier->expected.head && !verifier->saw_head)
		find_fault(verifier, reader, "no record has the hash that --head gives: the log was cut or rewritten");
}
