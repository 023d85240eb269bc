/* Reads a record, and describes the container or sandbox that it stands for. */
#include <limits.h>
#include <time.h>

#include "cli/oci/state.h"
#include "cli/reports.h"

const char *state_text(const struct state *state, const char *key)
{
	return field_string(field_of(state->record, key), "");
}

int state_pid(const struct state *state)
{
	return (int)field_unsigned(field_of(state->record, "pid"), INT_MAX);
}

bool state_is_named(const struct state *state)
{
	return field_of(state->record, "plan").value != NULL;
}

bool state_has_policy(const struct state *state)
{
	return field_of(state->record, "policy").value != NULL;
}

struct policy state_policy(const struct state *state)
{
	return state_has_policy(state) ? policy_from_json(field_of(state->record, "policy"), "/")
				       : (struct policy){ 0 };
}

bool policy_is_empty(const struct policy *policy)
{
	return json_object_equal(policy_to_json(policy), policy_to_json(&(struct policy){ 0 }));
}

void state_set_policy(struct state *state, const struct policy *policy)
{
	if (state_is_named(state) || state_has_policy(state) || !policy_is_empty(policy))
		json_object_object_add(state->record.value, "policy", policy_to_json(policy));
}

void state_note_ending(struct state *state, const struct ending *ending)
{
	if (!state_has_policy(state))
		return;
	struct json_object *report = ending_to_json(ending);
	json_object_object_del(report, "version");
	json_object_object_del(report, "changed");
	json_object_object_add(state->record.value, "ending", report);
	if (!state_try_save(state))
		say("cannot note in %s how it ended: %m", state->path);
}

const char *time_stamp(int64_t time)
{
	struct tm parts;
	char seconds[sizeof("2000-01-01T00:00:00")];
	strftime(seconds, sizeof(seconds), "%FT%T", gmtime_r(&(time_t){ time / SECOND }, &parts));
	return format_string("%s.%09dZ", seconds, (int)(time % SECOND));
}

const char *status_name(enum container_status status)
{
	static const char *const names[STATUS_COUNT] = { "stopped", "creating", "created", "running", "paused" };
	return names[status];
}

static void describe_ending(const struct state *state, struct json_object *object)
{
	struct field ending = field_of(state->record, "ending");
	struct strings keys = field_keys(ending);
	for (uint32_t i = 0; i < keys.count; i++)
		put_field(object, keys.items[i], field_of(ending, keys.items[i]));
	if (ending.value)
		return;
	put_number(object, "exit_code", (uint64_t)exit_code_of(SIGKILL));
	put_text(object, "reason", end_reason_name(REASON_ERROR));
	put_text(object, "detail", "its keeper was killed, or the host was restarted");
}

static void describe_controls(const struct state *state, struct json_object *object)
{
	put_field(object, "labels", field_of(state->record, "labels"));
	put_field(object, "command", field_of(field_of(state->record, "plan"), "command"));
	put_field(object, "policy", field_of(state->record, "policy"));
	if (state->now.status == STATUS_STOPPED) {
		describe_ending(state, object);
		return;
	}
	put_field(object, "ports", field_of(state->record, "ports"));
	if (state->now.deadline)
		put_text(object, "deadline", time_stamp(state->now.deadline));
	if (state->now.idle_deadline)
		put_text(object, "idle_deadline", time_stamp(state->now.idle_deadline));
}

struct json_object *state_describe(const struct state *state)
{
	struct json_object *object = json_object_new_object();
	put_text(object, "ociVersion", OCI_VERSION);
	put_text(object, "id", state->id);
	put_number(object, "pid", state->now.status == STATUS_STOPPED ? 0 : (uint64_t)state_pid(state));
	put_text(object, "status", status_name(state->now.status));
	put_text(object, "bundle", state_text(state, state_is_named(state) ? "folder" : "bundle"));
	put_text(object, "rootfs", state_text(state, "rootfs"));
	put_text(object, "created", state_text(state, "created"));
	if (field_keys(field_of(state->record, "annotations")).count > 0)
		put_field(object, "annotations", field_of(state->record, "annotations"));
	put_text(object, "owner", "");
	if (state_has_policy(state))
		describe_controls(state, object);
	return object;
}
