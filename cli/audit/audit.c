/* The records of a run's start and end, and of what the warden sees for itself. */
#include "cli/audit/audit.h"

#include <inttypes.h>
#include <sys/random.h>
#include <time.h>

#include "cli/audit/record.h"
#include "cli/warden/orders.h"
#include "cli/warden/warden.h"

static struct {
	const char *name; /* NULL while there is no log */
	char id[sizeof("0123456789abcdef")];
	EVP_PKEY *key;
	nanos last_time;
	uint64_t limit, connections;
} run;

static nanos real_time(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

static void put_time(struct json_object *record, nanos time)
{
	char text[sizeof("2000-01-01T00:00:00.000000Z")];
	struct tm parts;
	size_t length = strftime(text, sizeof(text), "%FT%T", gmtime_r(&(time_t){ time / SECOND }, &parts));
	snprintf(text + length, sizeof(text) - length, ".%06uZ", (unsigned)(time % SECOND / MICROSECOND));
	put_text(record, "time", text);
}

struct json_object *record_new(const char *source, const char *event, nanos time)
{
	struct json_object *record = json_object_new_object();
	nanos earliest = max(time, run.last_time);
	run.last_time = min(earliest, real_time());
	put_time(record, run.last_time);
	put_text(record, "run", run.id);
	put_text(record, "source", source);
	put_text(record, "event", event);
	return record;
}

void record_put_denial(struct json_object *record, const struct denial *denial)
{
	put_text(record, "kind", denial_kind_name(denial->kind));
	put_text(record, "target", denial->target);
	put_text(record, "why", denial->why);
}

void records_flush(void)
{
	if (chain_flush() <= run.limit)
		return;
	news_stop(format_string("the sandbox added over %" PRIu64
				" MiB to the audit log %s; a larger --disk allows more",
				run.limit / MIB, run.name));
	run.limit = UINT64_MAX;
}

/* NULL if there is no log. */
static struct json_object *begin(const char *event)
{
	if (!run.name)
		return NULL;
	relay_catch_up();
	return record_new(FROM_WARDEN, event, FOREVER);
}

static void commit(struct json_object *record)
{
	chain_add(record);
	records_flush();
}

/* What the keeper gives cannot replace the members that a record has, or that its line will have. */
static void put_members(struct json_object *record, struct field object)
{
	if (!json_object_is_type(object.value, json_type_object))
		return;
	json_object_object_foreach(object.value, key, value)
	{
		if (!is_listed(key, COMMON_MEMBERS))
			json_object_object_add(record, key, json_object_get(value));
	}
}

static int take(struct descriptors *fds, int slot)
{
	int fd = fds->of[slot];
	fds->of[slot] = -1;
	return fd;
}

void audit_start(struct field plan, struct descriptors *fds)
{
	struct field audit = field_of(plan, "audit");
	uint64_t id;
	if (!audit.value)
		return;
	must(getrandom(&id, sizeof(id), 0), "get random bytes");
	snprintf(run.id, sizeof(run.id), "%016" PRIx64, id);
	run.name = field_string(field_of(audit, "file"), "");
	run.limit = field_unsigned(field_of(audit, "limit"), UINT64_MAX);
	chain_open(take(fds, PLAN_FD_AUDIT_LOG), run.name);
	relay_start(take(fds, PLAN_FD_NOTES));

	struct json_object *record = record_new(FROM_WARDEN, "start", FOREVER);
	put_members(record, field_of(audit, "start"));
	if (fds->of[PLAN_FD_AUDIT_KEY] >= 0) {
		char public_key[KEY_DIGITS + 1];
		run.key = key_read(take(fds, PLAN_FD_AUDIT_KEY), field_string(field_of(audit, "key"), ""), true);
		key_to_hex(run.key, public_key);
		put_text(record, "key", public_key);
	}
	commit(record);
}

void audit_order(struct field order)
{
	struct json_object *record = begin(field_string(field_of(order, "event"), ""));
	if (!record)
		return;
	put_members(record, field_of(order, "fields"));
	commit(record);
}

void audit_finish(struct field ending)
{
	static const char *const kept[] = { "exit_code", "detail", "wall_ms", "cpu_ms" };
	if (run.name && !ending.value)
		relay_await_end();
	struct json_object *record = begin("end");
	if (!record)
		return;
	const char *reason = field_string(field_of(ending, "reason"), end_reason_name(REASON_ERROR));
	put_text(record, "reason", reason);
	put_text(record, "reason_source", is_listed(reason, "exited signal memory") ? FROM_SENTRY : FROM_WARDEN);
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		put_field(record, kept[i], field_of(ending, kept[i]));
	if (!ending.value) {
		put_number(record, "exit_code", EXIT_KORDON_FAILED);
		put_text(record, "detail", "kordon failed or was killed, and the sandbox ended with it");
	}
	chain_close(record, run.key);
	run.name = NULL;
}

void audit_lookup(const char *name, struct strings addresses)
{
	struct json_object *record = begin("lookup");
	if (!record)
		return;
	put_text(record, "name", name);
	put_strings(record, "addresses", addresses);
	commit(record);
}

static struct json_object *begin_connection(const char *event, uint64_t number,
					    const struct audited_connection *connection)
{
	struct json_object *record = begin(event);
	if (!record)
		return NULL;
	put_number(record, "connection", number);
	put_text(record, "direction", connection->inbound ? "in" : "out");
	put_text(record, "protocol", connection->protocol);
	if (connection->host)
		put_text(record, "host", connection->host);
	put_text(record, "address", connection->address);
	put_number(record, "port", connection->port);
	return record;
}

uint64_t audit_connect(const struct audited_connection *connection)
{
	struct json_object *record = begin_connection("connect", ++run.connections, connection);
	if (record)
		commit(record);
	return run.connections;
}

void audit_disconnect(uint64_t number, const struct audited_connection *connection, uint64_t sent, uint64_t received,
		      const char *error)
{
	struct json_object *record = begin_connection("disconnect", number, connection);
	if (!record)
		return;
	put_number(record, "sent", sent);
	put_number(record, "received", received);
	if (error)
		put_text(record, "error", error);
	commit(record);
}

void audit_secret_use(struct strings names, const char *host, uint16_t port, const char *method, const char *path)
{
	struct json_object *record = begin("secret");
	if (!record)
		return;
	put_strings(record, "secrets", names);
	put_text(record, "host", host);
	put_number(record, "port", port);
	put_text(record, "method", method);
	put_text(record, "path", path);
	commit(record);
}

void audit_denial(const struct denial *denial)
{
	struct json_object *record = begin("denied");
	if (!record)
		return;
	record_put_denial(record, denial);
	commit(record);
}
