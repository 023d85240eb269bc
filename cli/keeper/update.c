/* Changes the policy of a running sandbox. `kordon update` has checked the values. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/keeper/parts.h"
#include "cli/limits.h"
#include "cli/oci/files.h"
#include "cli/warden/client.h"

static struct strings revised(struct strings before, struct strings added, struct strings dropped)
{
	struct strings after = { 0 };
	for (uint32_t i = 0; i < before.count; i++)
		if (!strings_hold(dropped, before.items[i]) && !strings_hold(added, before.items[i]))
			strings_add(&after, before.items[i]);
	for (uint32_t i = 0; i < added.count; i++)
		strings_add(&after, format_string("%s", added.items[i]));
	return after;
}

/* A rule that was in the other list moves. */
static const char *change_rules(struct field changes)
{
	struct egress_policy *now = &keeper.plan.policy.egress, next = *now;
	struct strings allow = field_strings(field_of(changes, "allow"));
	struct strings deny = field_strings(field_of(changes, "deny"));
	if (field_bool(field_of(changes, "reset-rules")))
		next.allow = next.deny = (struct strings){ 0 };
	else if (allow.count + deny.count == 0)
		return NULL;
	next.allow = revised(next.allow, allow, deny);
	next.deny = revised(next.deny, deny, allow);
	const char *failure = warden_change_rules(&next, keeper.sandbox.control);
	if (!failure)
		*now = next;
	return failure;
}

static bool take_time(struct field changes, const char *key, nanos *time)
{
	struct field field = field_of(changes, key);
	if (field.value)
		*time = (nanos)field_unsigned(field, INT64_MAX);
	return field.value != NULL;
}

static void change_times(struct field changes, struct limit_policy *limits)
{
	if (take_time(changes, "timeout", &limits->timeout)) {
		limits_set_timeout(limits->timeout);
		keeper_note_deadline();
	}
	if (take_time(changes, "cpu-time", &limits->cpu_time))
		limits_set_cpu_time(limits->cpu_time);
	take_time(changes, "idle-timeout", &limits->idle_timeout);
	keeper.last_activity = host_monotonic();
}

static void change_budget(struct field changes, struct limit_policy *limits)
{
	struct boot_settings *settings = &keeper.plan.message->settings;
	struct control_command command = {
		.kind = COMMAND_LIMIT,
		.max_tasks = field_id(field_of(changes, "pids")),
		.memory_limit = field_unsigned(field_of(changes, "memory"), INT64_MAX),
	};
	command_send(keeper.sandbox.control, command, NULL);
	limits->pids = command.max_tasks ?: limits->pids;
	limits->memory = command.memory_limit ?: limits->memory;
	/* It bounds what the sentry may send, and what the guest has written stays when the limit falls. */
	settings->memory_limit = max(settings->memory_limit, limits->memory);
	struct control_command disk = { .kind = COMMAND_LIMIT_DISK,
					.disk_limit = field_unsigned(field_of(changes, "disk"), INT64_MAX) };
	if (disk.disk_limit)
		command_send(keeper.sandbox.control, disk, NULL);
	limits->disk = disk.disk_limit ?: limits->disk;
	settings->disk_limit = max(settings->disk_limit, limits->disk);
}

const char *update_policy(int file)
{
	size_t length;
	char *text = lseek(file, 0, SEEK_SET) < 0 ? NULL : read_to_end(file, &length);
	if (!text)
		return "the changes could not be read";
	if (!keeper.sandbox.pid)
		return "a pod's container has no policy of its own; update the pod's sandbox";
	struct field changes = field_parse(text, length, "the changes");
	free(text);
	const char *failure = change_rules(changes);
	if (failure)
		return failure;
	change_times(changes, &keeper.plan.policy.limits);
	change_budget(changes, &keeper.plan.policy.limits);
	warden_record("update", changes.value);
	state_set_policy(keeper.plan.state, &keeper.plan.policy);
	return state_try_save(keeper.plan.state) ? NULL : "the changes apply, but the state folder cannot be written";
}
