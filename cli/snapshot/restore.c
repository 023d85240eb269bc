/* `restore`. A named sandbox is described by its snapshot, and a container by its bundle, as under runc. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/globals.h"
#include "cli/named/named.h"
#include "cli/named/record.h"
#include "cli/oci/commands.h"
#include "cli/oci/create.h"
#include "cli/review/journal.h"
#include "cli/snapshot/snapshot.h"
#include "cli/supervise.h"
#include "platform/base/host.h"

static struct {
	const char *path;
	struct run_options run;
	struct naming naming;
	bool trusts, holds, ignored;
} options = { .path = DEFAULT_IMAGE_PATH };

static const struct flag flags[] = {
	{ "image-path", 0, FLAG_VALUE, "DIR", "the snapshot's folder; default: ./checkpoint", .value = &options.path },
	{ "detach", 'd', FLAG_SWITCH, NULL, "return once it runs", .on = &options.run.streams.detach },
	{ "trust", 0, FLAG_SWITCH, NULL, "give one from elsewhere all that it asks for", .on = &options.trusts },
	{ "hold", 0, FLAG_SWITCH, NULL, "never let its processes run, to examine them", .on = &options.holds },
	NAMING_FLAGS(options.naming),
	{ "bundle", 'b', FLAG_VALUE, "DIR", "a container's config.json is here", .value = &options.run.bundle },
	STREAM_FLAGS(options.run.streams),
	{ "no-pivot", 0, FLAG_SWITCH, NULL, "accepted as by runc; changes nothing", .on = &options.ignored },
	{ "no-subreaper", 0, FLAG_SWITCH, NULL, "the same", .on = &options.ignored },
	{ "lazy-pages", 0, FLAG_SWITCH, NULL, "the same", .on = &options.ignored },
	{ .name = "lsm-profile" },
	{ .name = "lsm-mount-context" },
	{ 0 },
};

bool snapshot_is_of_container(const struct snapshot *snapshot)
{
	static const char *const kinds[] = { "sandbox", "container" };
	return field_choice(field_of(snapshot->manifest, "kind"), kinds, ARRAY_SIZE(kinds)) > 0;
}

/* A stopped sandbox gives way to a snapshot of itself, or to any if a snapshot holds all that it had. It is locked
 * if so. */
static bool gives_way(const char *name, const struct snapshot *snapshot, struct state *state)
{
	if (snapshot->is_copy || !state_find(name, true, state))
		return false;
	state_ask(state, REQUEST_STATUS);
	if (state->now.status != STATUS_STOPPED)
		die("%s already exists, and is %s; delete it, or choose another name", name,
		    status_name(state->now.status));
	bool is_its_own = snapshot->is_own && strcmp(field_string(field_of(snapshot->manifest, "name"), ""), name) == 0;
	if (state_is_named(state) == snapshot_is_of_container(snapshot) ||
	    (!is_its_own && faccessat(state->folder, STATE_CHECKPOINTED, F_OK, 0) < 0))
		die("%s already exists; delete it, or choose another name", name);
	host_close(state->monitor);
	return true;
}

static struct naming naming_for(const struct snapshot *snapshot, const struct naming *given)
{
	struct field labels = field_of(snapshot->manifest, "labels");
	struct strings keys = field_keys(labels);
	struct naming naming = { .removes_itself = given->removes_itself ||
						   field_bool(field_of(snapshot->manifest, "removesItself")) };
	for (uint32_t i = 0; i < keys.count; i++)
		strings_add(&naming.labels,
			    format_string("%s=%s", keys.items[i], field_string(field_of(labels, keys.items[i]), "")));
	for (uint32_t i = 0; i < given->labels.count; i++)
		strings_add(&naming.labels, given->labels.items[i]);
	return naming;
}

static const char *folder_of(const struct boot_message *message, const struct snapshot *snapshot)
{
	for (uint32_t i = 0; i < message->node_count; i++)
		if (node_is_tree(&message->nodes[i]) && message->nodes[i].is.is_project)
			return message->nodes[i].source;
	return snapshot->is_own ? field_absolute_path(field_of(snapshot->manifest, "folder")) : current_folder();
}

int restore_named(const char *name, const struct snapshot *snapshot, struct grants *grants, const struct naming *given,
		  bool detaches)
{
	struct boot_message *message = &grants->message;
	struct naming naming = naming_for(snapshot, given);
	naming.folder = folder_of(message, snapshot);
	struct state state = { .lock = -1 };
	struct keeper_plan plan = { grants->policy, message, &state, .snapshot = snapshot };
	plan.is_fresh = !gives_way(name, snapshot, &state);
	if (plan.is_fresh) {
		host_close(state.lock);
		state = named_claim(name, &naming, message);
		/* Notes from elsewhere could have `apply` overwrite the host's changes. */
		if (snapshot->is_own)
			journal_from_text(state.folder, field_string(field_of(snapshot->manifest, "applied"), ""));
	} else {
		plan.earlier_record = named_replace(&state, &naming, message);
	}
	if (!field_bool(field_of(snapshot->manifest, "runsCommand")))
		message->argv = (struct strings){ 0 };
	named_take_global_flags(message);
	/* With no command there is nothing to wait for. */
	plan.is_detached = detaches || !message->argv.count;
	return plan.is_detached ? named_detach(&plan) : supervise(&plan);
}

void restore_take_overlay(const struct snapshot *snapshot)
{
	const char *overlay = field_string(field_of(snapshot->manifest, "overlay"), "");
	if (is_listed(globals.overlay, "none") && is_listed(overlay, "root all"))
		globals.overlay = overlay;
}

static int restore_container(const char *id, const struct snapshot *snapshot, struct streams streams)
{
	struct state earlier = { .lock = -1 };
	struct run_options run = options.run;
	if (!run.bundle)
		run.bundle = snapshot->is_own && access("config.json", F_OK) < 0
				     ? field_absolute_path(field_of(snapshot->manifest, "bundle"))
				     : ".";
	if (gives_way(id, snapshot, &earlier))
		container_destroy(&earlier);
	host_close(earlier.lock);
	restore_take_overlay(snapshot);
	run.snapshot = snapshot;
	return container_run(id, &run, streams);
}

int restore_command(UNUSED int argc, char **argv)
{
	const struct syntax syntax = {
		"ID",
		"Resumes a snapshot under this name. A named sandbox needs no flags from its first run; those that\n"
		"you give replace what it had. A container gets all from its bundle.",
		policy_flags(with_criu_flags(flags)), 1, 1
	};
	const char *id = oci_operands(argv, &syntax).items[0];
	const struct stream_flags *given = &options.run.streams;
	if (given->preserve_fds)
		die("a restored process gets only the standard streams; leave out --preserve-fds");
	struct streams streams = streams_inherit(given);
	oci_open_log();
	struct policy policy = policy_from_flags();
	struct snapshot snapshot = snapshot_open(options.path);
	snapshot.is_held = options.holds;
	if (snapshot_is_of_container(&snapshot)) {
		if (!policy_is_empty(&policy) || options.naming.labels.count || options.naming.removes_itself)
			die("%s is a container's snapshot, so its bundle says what it gets; leave out the flags of "
			    "kordon do",
			    options.path);
		return restore_container(id, &snapshot, streams);
	}
	if (options.run.bundle || given->console_socket || given->pid_file || given->pidfd_socket)
		die("%s is a named sandbox's snapshot; leave out --bundle and the other flags for containers",
		    options.path);
	struct grants grants = grants_for(&snapshot, &policy, options.trusts);
	return restore_named(id, &snapshot, &grants, &options.naming, given->detach);
}
