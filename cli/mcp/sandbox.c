/* The server's one sandbox: its start and end, and what has befallen it. */
#include <ftw.h>
#include <sha2.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli/globals.h"
#include "cli/launch.h"
#include "cli/mcp/mcp.h"
#include "cli/named/record.h"
#include "cli/paths.h"
#include "platform/base/host.h"

#define FLAGS_LABEL "kordon.mcp.flags"
#define DENIALS_SHOWN 10
#define TARGET_SHOWN 300
#define OPEN_FOLDERS 8

struct mcp_sandbox mcp_sandbox;

static struct {
	int pid, leash;
} janitor;
static struct json_object *denials_told; /* counts, by kind and target */

struct json_object *sandbox_state(void)
{
	AUTO_RUN run = { .words = WORDS("state", "--", mcp_sandbox.name) };
	return driver_run(&run) ? json_tokener_parse(run.output.bytes) : NULL;
}

static bool has_status(struct json_object *state, const char *status)
{
	return strcmp(text_member(state, "status", ""), status) == 0;
}

static void must_run(const char *const *words)
{
	AUTO_RUN run = { .words = words };
	if (!driver_run(&run))
		die("%s", driver_failure(&run));
}

/* A label that stands for the flags and the folder. The policy's file is read in a child, because reading it would
 * make this process answer for --report. */
static char *digest_of_flags(void)
{
	char digest[SHA256_DIGEST_STRING_LENGTH];
	int ends[2];
	must(pipe2(ends, O_CLOEXEC), "create a pipe");
	int child = must(fork(), "read the policy");
	if (child == 0) {
		struct policy policy = policy_from_flags();
		const char *text = format_string("%s %s %s", globals.network ?: "", current_folder(),
						 json_text(policy_to_json(&policy), false));
		_exit(!write_all(ends[1], SHA256Data((const uint8_t *)text, strlen(text), digest), sizeof(digest)));
	}
	close(ends[1]);
	if (reap_child(child) != 0 || read(ends[0], digest, sizeof(digest)) != sizeof(digest))
		exit(EXIT_KORDON_FAILED);
	close(ends[0]);
	return format_string("%.*s", (int)sizeof(digest) - 1, digest);
}

static void go_on_with(struct json_object *state)
{
	const char *name = mcp_sandbox.name;
	if (!has_status(state, "stopped"))
		die("the sandbox %s is in use; give another --name, or end it with kordon kill %s KILL", name, name);
	if (strcmp(text_member(member(state, "labels"), FLAGS_LABEL, ""), digest_of_flags()) != 0)
		die("the sandbox %s was made with other flags or in another folder; give another --name, or "
		    "apply its changes and delete it",
		    name);
	must_run(WORDS("start", "--no-command", "--", name));
}

static void create(char **flags)
{
	const char *const first[] = { "do", "--detach", "--name", mcp_sandbox.name,
				      format_string("--label=" FLAGS_LABEL "=%s", digest_of_flags()) };
	struct strings words = strings_of(first, ARRAY_SIZE(first));
	for (; *flags; flags++)
		strings_add(&words, *flags);
	must_run(words.items);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED, struct FTW *walk UNUSED)
{
	remove(path);
	return 0;
}

static _Noreturn void clean_up_after_server(int leash, bool keeps)
{
	setsid();
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	open("/dev/null", O_RDONLY);
	open("/dev/null", O_WRONLY);
	for (char byte; host_call(read, leash, &byte, 1) == -EINTR;)
		;
	const char *name = mcp_sandbox.name;
	driver_run(&(struct driver_run){ .words = keeps ? WORDS("kill", "--", name, "KILL")
							: WORDS("delete", "--force", "--", name) });
	if (keeps)
		driver_run(&(struct driver_run){ .words = WORDS("wait", "--", name) });
	nftw(mcp_sandbox.snapshots, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
	_exit(EXIT_SUCCESS);
}

/* A process of its own ends the sandbox, so that it happens however the server ends. */
static void start_janitor(bool keeps)
{
	int leash[2];
	must(pipe2(leash, O_CLOEXEC), "create a pipe");
	janitor.pid = must(fork(), "start a process");
	close(leash[janitor.pid == 0]);
	if (janitor.pid == 0)
		clean_up_after_server(leash[0], keeps);
	janitor.leash = leash[1];
}

static void learn_user(void)
{
	struct state state = state_open(mcp_sandbox.name);
	struct boot_message process = named_process(&state);
	const struct boot_settings *settings = &process.settings;
	mcp_sandbox.user = (struct files_user){ { settings->uid, settings->gid, settings->umask, settings->uid == 0 },
						process.groups,
						process.group_count,
						process.workdir };
	/* Guests cannot see there, and no sandbox can have such a name. */
	mcp_sandbox.snapshots = format_string("%s/%s@snapshots", path_parent(state.path), mcp_sandbox.name);
	host_close(state.monitor);
	host_close(state.folder);
}

void sandbox_open(char **flags, const char *name)
{
	uint32_t number;
	must(getrandom(&number, sizeof(number), 0), "make up a name");
	mcp_sandbox.name = name ?: format_string("mcp-%08x", number);
	AUTO_JSON *state = name ? sandbox_state() : NULL;
	if (state)
		go_on_with(state);
	else
		create(flags);
	learn_user();
	start_janitor(name != NULL);
	sandbox_forget_denials();
}

void sandbox_close(void)
{
	close(janitor.leash);
	reap_child(janitor.pid);
}

bool sandbox_check_running(struct result *result, struct json_object *state)
{
	if (!has_status(state, "running"))
		result_fail(result, "The sandbox is not running.");
	return has_status(state, "running");
}

void sandbox_forget_denials(void)
{
	json_object_put(denials_told);
	denials_told = json_object_new_object();
}

static void add_denials(struct result *result, struct json_object *denied)
{
	size_t count = json_object_is_type(denied, json_type_array) ? json_object_array_length(denied) : 0, fresh = 0;
	for (size_t i = 0; i < count; i++) {
		struct json_object *denial = json_object_array_get_idx(denied, i);
		const char *kind = text_member(denial, "kind", ""), *target = text_member(denial, "target", "");
		AUTO_MEMORY char *key = format_string("%s %s", kind, target);
		uint64_t times = json_object_get_uint64(member(denial, "count"));
		if (times <= json_object_get_uint64(member(denials_told, key)))
			continue;
		put_number(denials_told, key, times);
		AUTO_MEMORY char *shown = printable(target, min(strlen(target), (size_t)TARGET_SHOWN));
		if (fresh++ < DENIALS_SHOWN)
			result_say(result, "[denied by policy: the %s %s: %s. Only the user can allow it.]", kind,
				   shown, text_member(denial, "why", ""));
	}
	if (fresh > DENIALS_SHOWN)
		result_say(result, "[denied by policy: %zu more]", fresh - DENIALS_SHOWN);
}

void sandbox_add_news(struct result *result)
{
	AUTO_JSON *state = sandbox_state();
	add_denials(result, member(state, "denied"));
	if (!state || has_status(state, "stopped"))
		result_say(result, "[the sandbox has ended (%s), and only the user can start another]",
			   text_member(state, "detail", text_member(state, "reason", "it was deleted")));
}
