/* The tools that show the changes, and that save the sandbox and go back. A rollback must not give the guest more
 * than it had, so it keeps the deadline and the processor time that is left, and is refused if the policy has changed.
 */
#include <stdio.h>
#include <time.h>

#include "cli/mcp/mcp.h"
#include "cli/policy/policy.h"

#define SNAPSHOTS_MAX 16
#define NAME_MAX_BYTES 100

static struct snapshot {
	char *name, *folder;
	struct json_object *policy; /* without its times */
} snapshots[SNAPSHOTS_MAX];
static size_t snapshot_count;
static struct snapshot *latest;
static int64_t cpu_time_at_start; /* what a restored sandbox counts from */

static void diff_call(struct json_object *arguments, struct result *result)
{
	bool summary = json_object_get_boolean(member(arguments, "stat"));
	AUTO_RUN run = { summary ? WORDS("diff", "--stat", "--", mcp_sandbox.name)
				 : WORDS("diff", "--", mcp_sandbox.name),
			 .output.limit = RESULT_TEXT_MAX, .errors.limit = RESULT_TEXT_MAX };
	if (!tool_run(&run, result)) {
		result_fail(result, "%s", driver_failure(&run));
		return;
	}
	size_t length;
	AUTO_MEMORY char *patch = capture_text(&run.output, &length);
	if (length)
		result_text(result, patch, length);
	else
		result_say(result, "[no changes]");
	if (run.errors.length)
		result_text(result, run.errors.bytes, run.errors.length);
}

const struct tool diff_tool = {
	"diff",
	"Shows how the project's folder in the sandbox differs from the user's own, as a patch. Only the user can "
	"apply it.",
	.only_reads = true,
	.call = diff_call,
	.parameters = { { "stat", PARAMETER_SWITCH, false, "A line for each file, in place of the patch." } },
};

static struct json_object *policy_without_times(struct json_object *state)
{
	struct json_object *policy = NULL;
	if (json_object_deep_copy(member(state, "policy"), &policy, NULL) < 0)
		return NULL;
	json_object_object_del(policy, "timeout");
	json_object_object_del(policy, "cpu-time");
	return policy;
}

static struct snapshot *snapshot_named(const char *name)
{
	for (size_t i = 0; i < snapshot_count; i++)
		if (strcmp(snapshots[i].name, name) == 0)
			return &snapshots[i];
	return NULL;
}

static void fail_with_names(struct result *result, const char *why)
{
	char names[SNAPSHOTS_MAX * (NAME_MAX_BYTES + sizeof(", "))] = "none", *end = names;
	for (size_t i = 0; i < snapshot_count; i++)
		end = stpcpy(stpcpy(end, i ? ", " : ""), snapshots[i].name);
	result_fail(result, "%s. The snapshots are: %s", why, names);
}

static char *unused_name(void)
{
	for (size_t number = snapshot_count + 1;; number++) {
		char *name = format_string("snapshot-%zu", number);
		if (!snapshot_named(name))
			return name;
		free(name);
	}
}

static void snapshot_call(struct json_object *arguments, struct result *result)
{
	const char *given = text_member(arguments, "name", "");
	AUTO_MEMORY char *name = *given ? format_string("%s", given) : unused_name();
	AUTO_JSON *state = sandbox_state();
	struct snapshot *snapshot = snapshot_named(name);
	if (strlen(name) > NAME_MAX_BYTES)
		result_fail(result, "a name may have at most %d bytes", NAME_MAX_BYTES);
	else if (!snapshot && snapshot_count == SNAPSHOTS_MAX)
		fail_with_names(result, "There is no room for another snapshot; give the name of one to replace");
	if (result->is_error || !sandbox_check_running(result, state))
		return;
	AUTO_MEMORY char *folder = format_string("%s/%zu", mcp_sandbox.snapshots,
						 snapshot ? (size_t)(snapshot - snapshots) : snapshot_count);
	AUTO_RUN run = { .words = WORDS("checkpoint", "--leave-running", "--image-path", folder, "--",
					mcp_sandbox.name) };
	if (!driver_run(&run)) {
		result_fail(result, "%s", driver_failure(&run));
		return;
	}
	latest = snapshot ?: &snapshots[snapshot_count++];
	free(latest->name);
	free(latest->folder);
	json_object_put(latest->policy);
	*latest = (struct snapshot){ TAKE(name), TAKE(folder), policy_without_times(state) };
	result_say(result, "Saved as %s.", latest->name);
}

const struct tool snapshot_tool = {
	"snapshot",
	"Saves the whole sandbox: files, processes and Python's variables. rollback goes back to it.",
	.call = snapshot_call,
	.parameters = { { "name", PARAMETER_STRING, false, "What to call it. One of that name is replaced." } },
};

static int64_t cpu_time_now(void)
{
	AUTO_RUN run = { .words = WORDS("events", "--stats", "--", mcp_sandbox.name) };
	AUTO_JSON *event = driver_run(&run) ? json_tokener_parse(run.output.bytes) : NULL;
	return json_object_get_int64(member(member(member(member(event, "data"), "cpu"), "usage"), "total"));
}

/* 0 would lift the limit. */
static char *time_flag(const char *name, bool is_limited, nanos left)
{
	return format_string("--%s=%.3f", name, is_limited ? (double)max(left, MILLISECOND) / SECOND : 0);
}

static char *timeout_left(struct json_object *state)
{
	struct tm parts = { 0 };
	const char *fraction = strptime(text_member(state, "deadline", ""), "%Y-%m-%dT%H:%M:%S", &parts);
	nanos deadline = fraction ? timegm(&parts) * SECOND + (nanos)(strtod(fraction, NULL) * SECOND) : 0;
	return time_flag("timeout", member(state, "deadline"), deadline - wall_clock());
}

static char *cpu_time_left(struct json_object *state)
{
	nanos limit =
		policy_from_json((struct field){ member(state, "policy"), "the policy", "", 0 }, "/").limits.cpu_time;
	return time_flag("cpu-time", limit, limit - max(limit ? cpu_time_now() - cpu_time_at_start : 0, (int64_t)0));
}

static void go_back(const struct snapshot *snapshot, struct json_object *state, struct result *result)
{
	const char *name = mcp_sandbox.name;
	AUTO_MEMORY char *cpu_time = cpu_time_left(state);
	AUTO_RUN kill = { .words = WORDS("kill", "--", name, "KILL") };
	AUTO_RUN wait = { .words = WORDS("wait", "--", name) };
	if (!driver_run(&kill) || !driver_run(&wait)) {
		result_fail(result, "%s", driver_failure(kill.exit_code ? &kill : &wait));
		return;
	}
	sandbox_forget_denials();
	AUTO_MEMORY char *timeout = timeout_left(state);
	AUTO_RUN restore = { .words = WORDS("restore", "--detach", timeout, cpu_time, "--image-path", snapshot->folder,
					    "--", name) };
	if (!driver_run(&restore)) {
		result_fail(result, "%s", driver_failure(&restore));
		return;
	}
	cpu_time_at_start = cpu_time_now();
	result_say(result, "Rolled back to %s.", snapshot->name);
}

static void rollback_call(struct json_object *arguments, struct result *result)
{
	const char *name = text_member(arguments, "name", "");
	const struct snapshot *snapshot = *name ? snapshot_named(name) : latest;
	AUTO_JSON *state = sandbox_state();
	if (!snapshot) {
		fail_with_names(result, "There is no such snapshot");
		return;
	}
	if (!sandbox_check_running(result, state))
		return;
	AUTO_JSON *policy = policy_without_times(state);
	if (json_object_equal(policy, snapshot->policy))
		go_back(snapshot, state, result);
	else
		result_fail(result,
			    "The user has changed the policy since %s was saved, and a rollback would undo that.",
			    snapshot->name);
}

const struct tool rollback_tool = {
	"rollback",
	"Puts the sandbox back as it was at a snapshot. All that was done in it since then is lost.",
	.call = rollback_call,
	.parameters = { { "name", PARAMETER_STRING, false, "The snapshot. The default is the latest." } },
};
