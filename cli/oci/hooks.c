/* Checks and runs hooks. */
#include "cli/oci/hooks.h"

#include <limits.h>
#include <spawn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/launch.h"
#include "cli/logger.h"
#include "cli/reports.h"
#include "platform/base/host.h"

#define MILLISECONDS 1000
#define SHOWN_OUTPUT 512

struct hook {
	const char *path;
	struct strings argv, envp;
	int patience_ms;
};

static struct hook hook_of(struct field field)
{
	struct field timeout = field_of(field, "timeout");
	struct hook hook = {
		field_absolute_path(field_of(field, "path")),
		field_strings(field_of(field, "args")),
		field_strings(field_of(field, "env")),
		timeout.value ? (int)field_signed(timeout, 1, INT_MAX / MILLISECONDS) * MILLISECONDS : -1,
	};
	if (hook.argv.count == 0)
		strings_add(&hook.argv, hook.path);
	return hook;
}

void hooks_check(struct field hooks)
{
	static const char *const stages[] = { "prestart", "createRuntime", "poststart", "poststop" };
	/* These expect to run in the container's mount namespace, which exists only inside the sentry. */
	field_refuse(field_of(hooks, "createContainer"));
	field_refuse(field_of(hooks, "startContainer"));
	for (size_t i = 0; i < ARRAY_SIZE(stages); i++)
		for_each_item(hook, field_of(hooks, stages[i]))
			hook_of(hook);
}

/* Returns a pid or -errno. */
static int spawn(const struct hook *hook, int input, int output)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	pid_t pid;
	int error = posix_spawn(&pid, hook->path, &actions, NULL, (char *const *)hook->argv.items,
				hook->envp.count ? (char *const *)hook->envp.items : environ);
	posix_spawn_file_actions_destroy(&actions);
	return error ? -error : pid;
}

static const char *run_hook(const struct hook *hook, const char *state)
{
	AUTO_CLOSE int input = must(memfd_create("state", MFD_CLOEXEC), "run a hook");
	AUTO_CLOSE int output = must(memfd_create("output", MFD_CLOEXEC), "run a hook");
	must(pwrite(input, state, strlen(state), 0), "run a hook");
	int pid = spawn(hook, input, output);
	if (pid < 0)
		return format_string("cannot be run (%s)", strerrorname_np(-pid));

	AUTO_CLOSE int pidfd = (int)host_call(pidfd_open, pid, 0);
	int ended = poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, hook->patience_ms);
	if (ended <= 0)
		kill(pid, SIGKILL);
	int status = reap_child(pid);
	if (ended <= 0)
		return ended == 0 ? "ran past its timeout" : "was interrupted";
	char text[SHOWN_OUTPUT];
	int length = must(pread(output, text, sizeof(text), 0), "read a hook's output");
	length -= length > 0 && text[length - 1] == '\n';
	return status ? format_string("failed with status %d: %.*s", exit_code_of(status), length, text) : NULL;
}

const char *hooks_run(const struct state *state, const char *stage)
{
	for_each_item(field, field_of(field_of(state->record, "hooks"), stage)) {
		struct hook hook = hook_of(field);
		const char *fault = run_hook(&hook, json_text(state_describe(state), false));
		if (fault)
			return format_string("%s (%s) %s", field.name, hook.path, fault);
	}
	return NULL;
}

void hooks_try(const struct state *state, const char *stage)
{
	const char *fault = hooks_run(state, stage);
	if (fault)
		logger_printf("warning", "%s", fault);
}
