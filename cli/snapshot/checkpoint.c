/* `checkpoint`, and the other two ways in which a snapshot is taken. Until one is safely stored the sandbox is only
 * frozen, and it runs on if this process fails or dies. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/image/image.h"
#include "cli/oci/commands.h"
#include "cli/review/journal.h"
#include "cli/snapshot/capture.h"
#include "cli/snapshot/snapshot.h"
#include "platform/base/host.h"

static struct {
	const char *path, *compression;
	bool leaves_running;
} options = { .path = DEFAULT_IMAGE_PATH, .compression = "none" };

static const struct flag flags[] = {
	{ "image-path", 0, FLAG_VALUE, "DIR", "the snapshot's folder; default: ./checkpoint", .value = &options.path },
	{ "leave-running", 0, FLAG_SWITCH, NULL, "let it go on afterwards", .on = &options.leaves_running },
	{ "compression", 0, FLAG_VALUE, "KIND", "none or zstd, which is smaller and slower to restore",
	  .value = &options.compression },
	{ .name = "parent-path" },
	{ .name = "pre-dump" },
	{ .name = "lazy-pages" },
	{ .name = "page-server" },
	{ .name = "status-fd" },
	{ 0 },
};

const struct flag *with_criu_flags(const struct flag *own)
{
	static const char *const switches[] = { "tcp-established", "tcp-skip-in-flight", "ext-unix-sk", "shell-job",
						"file-locks",	   "link-remap",	 "auto-dedup" };
	static const char *const others[] = { "work-path", "empty-ns", "manage-cgroups-mode" };
	static const char help[] = "accepted as by runc; changes nothing";
	static bool on;
	static const char *value;
	struct flag *table = NULL;
	size_t rows = 0;
	for (; own->name; own++)
		APPEND(table, rows) = *own;
	for (size_t i = 0; i < ARRAY_SIZE(switches); i++)
		APPEND(table, rows) = (struct flag){ switches[i], 0, FLAG_SWITCH, NULL, help, .on = &on };
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		APPEND(table, rows) = (struct flag){ others[i], 0, FLAG_VALUE, "VALUE", help, .value = &value };
	APPEND(table, rows) = (struct flag){ 0 };
	return table;
}

struct json_object *manifest_for(const char *name, struct field record)
{
	static const char *const of_named[] = { "folder", "labels", "removesItself", "runsCommand", "policy", "plan" };
	static const char *const of_container[] = { "bundle", "overlay" };
	bool is_named = field_of(record, "plan").value != NULL;
	struct json_object *manifest = json_object_new_object();
	put_number(manifest, "format", SNAPSHOT_FORMAT);
	put_text(manifest, "kind", is_named ? "sandbox" : "container");
	put_text(manifest, "name", name ?: "");
	put_text(manifest, "created", time_stamp(wall_clock()));
	put_text(manifest, "madeBy", "kordon " PACKAGE_VERSION);
	for (size_t i = 0; i < (is_named ? ARRAY_SIZE(of_named) : ARRAY_SIZE(of_container)); i++) {
		const char *key = is_named ? of_named[i] : of_container[i];
		put_field(manifest, key, field_of(record, key));
	}
	return manifest;
}

/* What `apply` has written so far is then no conflict for a sandbox that is restored. */
static struct json_object *manifest_of(const struct state *state)
{
	struct json_object *manifest = manifest_for(state->id, state->record);
	const char *applied = journal_to_text(state->folder);
	if (applied)
		put_text(manifest, "applied", applied);
	return manifest;
}

/* A paused sentry has to run to answer, but its guests are frozen meanwhile. The caller releases `capture`. */
static const char *capture_state(struct state *state, struct sink sinks[SNAPSHOT_PARTS], struct capture *capture)
{
	bool is_paused = state->now.status == STATUS_PAUSED;
	*capture = capture_ask(state->monitor);
	if (is_paused)
		state_ask(state, REQUEST_RESUME);
	const char *failure = capture_take(capture, sinks, capture_bound(state_policy(state).limits.memory));
	if (is_paused)
		state_ask(state, REQUEST_PAUSE);
	return failure;
}

static void pin_root(struct field record, const char *path)
{
	const char *root = field_string(field_of(record, "rootfs"), "");
	image_pin(root[0] ? root : NULL, format_string("%s/" MANIFEST, path));
}

static void end_sandbox(struct state *state)
{
	host_close(openat(state->folder, STATE_CHECKPOINTED, O_WRONLY | O_CREAT | O_CLOEXEC, STATE_FILE_MODE));
	AUTO_CLOSE int keeper = container_open_monitor(state);
	state_ask(state, REQUEST_KILL);
	if (keeper >= 0)
		poll(&(struct pollfd){ .fd = keeper, .events = POLLIN }, 1, -1);
}

int checkpoint_command(UNUSED int argc, char **argv)
{
	const struct syntax syntax = { "ID", "Saves a running container or named sandbox in a folder, and ends it.",
				       with_criu_flags(flags), 1, 1 };
	const char *id = oci_begin(argv, &syntax).items[0];
	if (!is_listed(options.compression, "none zstd"))
		die("unknown --compression '%s'; use none or zstd", options.compression);
	struct state state = oci_open_alive(id);
	signal(SIGXFSZ, SIG_IGN);

	struct snapshot_draft draft;
	struct capture capture = { -1, { -1, -1 } };
	const char *failure = snapshot_begin(&draft, options.path, is_listed(options.compression, "zstd"))
				      ?: capture_state(&state, draft.sinks, &capture);
	if (failure || options.leaves_running)
		capture_release(&capture);
	failure = failure ?: snapshot_commit(&draft, manifest_of(&state));
	snapshot_end(&draft);
	if (failure)
		die("cannot save %s in %s, so both are as they were: %s", id, options.path, failure);
	pin_root(state.record, options.path);
	if (!options.leaves_running)
		end_sandbox(&state);
	return EXIT_SUCCESS;
}

struct snapshot snapshot_in_memory(struct state *state)
{
	struct sink sinks[SNAPSHOT_PARTS] = { sink_in_memory(), sink_in_memory() };
	struct capture capture;
	const char *failure = capture_state(state, sinks, &capture);
	capture_release(&capture);
	if (failure)
		die("cannot copy %s: %s", state->id, failure);
	return (struct snapshot){
		.manifest = { manifest_of(state), state->path, "", 0 },
		.files = { sink_seal(&sinks[PART_STATE]), sink_seal(&sinks[PART_PAGES]) },
		.is_own = true,
	};
}

const char *snapshot_for_violation(int control, const char *name, struct field record, uint64_t memory_limit)
{
	const char *home = state_home();
	if (!home)
		return "there is no home to keep a snapshot in";
	const char *path = format_string("%s/violations/%s-%s", home, name ?: "sandbox", time_stamp(wall_clock()));
	struct capture capture = capture_ask(control);
	struct snapshot_draft draft;
	const char *failure = snapshot_begin(&draft, path, false)
				      ?: capture_take(&capture, draft.sinks, capture_bound(memory_limit))
				      ?: snapshot_commit(&draft, manifest_for(name, record));
	snapshot_end(&draft);
	if (failure) {
		capture_release(&capture);
		return format_string("cannot keep a snapshot in %s: %s", path, failure);
	}
	pin_root(record, path);
	return format_string("a snapshot is in %s", path);
}
