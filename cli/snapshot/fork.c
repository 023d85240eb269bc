/* `fork`: one snapshot, in memory, and a restore of it for each new name. The copies map the same pages, and share them
 * until they write. Either all of them come to run, or none. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/launch.h"
#include "cli/oci/commands.h"
#include "cli/oci/create.h"
#include "cli/snapshot/snapshot.h"
#include "platform/base/host.h"

static struct naming naming;
static const struct flag flags[] = { NAMING_FLAGS(naming), { 0 } };

static void check_names(struct strings names)
{
	for (uint32_t i = 0; i < names.count; i++) {
		struct state state;
		if (state_find(names.items[i], false, &state))
			die("%s already exists; delete it, or choose another name", names.items[i]);
		if (strings_hold((struct strings){ names.items, i }, names.items[i]))
			die("%s is given twice; each copy needs a name of its own", names.items[i]);
		host_close(state.folder);
	}
}

/* From [ADDRESS:]HOSTPORT:PORT. */
static const char *on_any_host_port(const char *published)
{
	const char *guests = strrchr(published, ':') ?: published;
	const char *hosts = memrchr(published, ':', (size_t)(guests - published));
	return format_string("%.*s0%s%s", hosts ? (int)(hosts + 1 - published) : 0, published,
			     *guests == ':' ? "" : ":", guests);
}

void policy_for_copy(struct policy *policy)
{
	struct strings published = { 0 };
	for (uint32_t i = 0; i < policy->egress.published.count; i++)
		strings_add(&published, on_any_host_port(policy->egress.published.items[i]));
	policy->egress.published = published;
	policy->report = policy->diff = NULL;
}

static int copy_named(const char *name, const struct snapshot *snapshot, const struct policy *given)
{
	struct grants grants = grants_for(snapshot, given, true);
	struct policy *policy = &grants.policy;
	policy_for_copy(policy);
	if (given->egress.published.count)
		policy->egress.published = given->egress.published;
	return restore_named(name, snapshot, &grants, &naming, true);
}

static int copy_container(const char *id, const struct snapshot *snapshot)
{
	struct run_options options = { .bundle = field_absolute_path(field_of(snapshot->manifest, "bundle")),
				       .streams.detach = true,
				       .snapshot = snapshot };
	restore_take_overlay(snapshot);
	return container_run(id, &options, (struct streams){ .count = STREAM_COUNT, .console = -1 });
}

/* In a process of its own, since any failure ends that. */
static bool make_copy(const char *name, const struct snapshot *snapshot, const struct policy *given)
{
	int pid = fork();
	if (pid == 0)
		exit(snapshot_is_of_container(snapshot) ? copy_container(name, snapshot)
							: copy_named(name, snapshot, given));
	if (pid < 0)
		say("cannot start %s: %m", name);
	return pid > 0 && reap_child(pid) == 0;
}

static void remove_copies(const char *const *names, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		struct state state;
		if (state_find(names[i], true, &state))
			container_destroy(&state);
		host_close(state.folder);
		host_close(state.lock);
		host_close(state.monitor);
	}
}

int fork_command(UNUSED int argc, char **argv)
{
	const struct syntax syntax = {
		"NAME NEW...",
		"Makes running copies of a named sandbox or a container. The flags that you give replace what it has.",
		policy_flags(flags), 2, ANY_NUMBER
	};
	struct strings operands = oci_begin(argv, &syntax), names = { operands.items + 1, operands.count - 1 };
	struct policy given = policy_from_flags();
	if (given.report || given.diff)
		die("copies cannot share one --report or --diff; use kordon state and kordon diff");
	struct state original = oci_open_alive(operands.items[0]);
	if (!state_is_named(&original) && (!policy_is_empty(&given) || naming.labels.count || naming.removes_itself))
		die("a container's copies get what its bundle says; leave out the flags of kordon do");
	check_names(names);
	struct snapshot snapshot = snapshot_in_memory(&original);
	snapshot.is_copy = true;
	close(original.monitor);
	for (uint32_t i = 0; i < names.count; i++) {
		if (!make_copy(names.items[i], &snapshot, &given)) {
			remove_copies(names.items, i);
			return EXIT_FAILURE;
		}
	}
	return EXIT_SUCCESS;
}
