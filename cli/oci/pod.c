/* Adds members to a running sandbox. A short-lived helper enters the sentry's mount namespace to mount
 * their trees in its empty root, each as read-only as the bundle says. */
#include "cli/oci/pod.h"

#include <limits.h>
#include <linux/mount.h>
#include <sched.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/launch.h"
#include "cli/oci/files.h"
#include "sentry/boot/trees.h"

#define CRI "io.kubernetes.cri."
#define CRIO "io.kubernetes.cri-o."
#define DETACH 2 /* MNT_DETACH, whose header clashes with linux/mount.h */
/* Each container's trees are numbered from a multiple of this. */
#define TREES_PER_MEMBER 4096

struct graft {
	int copy;
	uint32_t index;
	const char *part; /* below the tree, or "" */
	bool is_file;
};

static const char *annotation(const struct bundle *bundle, const char *key)
{
	return field_string(field_of(field_of(bundle->config, "annotations"), key), NULL);
}

static bool has_role(const struct bundle *bundle, const char *role)
{
	return strcmp(annotation(bundle, CRI "container-type") ?: annotation(bundle, CRIO "ContainerType") ?: "", role) == 0;
}

bool pod_is_sandbox(const struct bundle *bundle)
{
	return has_role(bundle, "sandbox");
}

const char *pod_sandbox_id(const struct bundle *bundle)
{
	return has_role(bundle, "container")
		       ? annotation(bundle, CRI "sandbox-id") ?: annotation(bundle, CRIO "SandboxID")
		       : NULL;
}

static void take_annotation(const struct bundle *bundle, const char *name, struct json_object *group, const char *key)
{
	uint64_t number;
	if (parse_number(annotation(bundle, name) ?: "", INT64_MAX, &number) && number > 0)
		put_number(group, key, number);
}

struct field pod_resources(const struct bundle *bundle)
{
	struct field resources = field_of(bundle->platform, "resources");
	if (!pod_is_sandbox(bundle))
		return resources;
	struct field whole = { json_object_new_object(), resources.file, "annotations", 0 };
	put_field(whole.value, "pids", field_of(resources, "pids"));
	take_annotation(bundle, CRI "sandbox-memory", put_object(whole.value, "memory"), "limit");
	take_annotation(bundle, CRI "sandbox-cpu-quota", put_object(whole.value, "cpu"), "quota");
	take_annotation(bundle, CRI "sandbox-cpu-period", put_object(whole.value, "cpu"), "period");
	return whole;
}

/* An engine's default profile keeps a container from the host's kernel, which no guest reaches. */
static bool is_default_profile(const char *name)
{
	return !*name || is_listed(name, "unconfined cri-containerd.apparmor.d") || starts_with(name, "crio-default") ||
	       starts_with(name, "containers-default");
}

void pod_check_member(const struct bundle *bundle)
{
	struct field profile = field_of(bundle->process, "apparmorProfile");
	if (!is_default_profile(field_string(profile, "")))
		field_fault(profile, "cannot hold for one container of a pod; set it on the pod's sandbox");
	if (field_keys(field_of(bundle->platform, "sysctl")).count > 0)
		field_fault(field_of(bundle->platform, "sysctl"),
			    "cannot hold for one container of a pod; set it on the pod");
}

/* Returns a writable view of the sentry's root, which stays read-only for the sentry, or -errno. */
static int enter_walls(int sentry)
{
	int err = (int)host_call(setns, sentry, CLONE_NEWNS);
	if (err == -EPERM)
		err = (int)host_call(setns, sentry, CLONE_NEWUSER | CLONE_NEWNS);
	struct mount_attr writable = { .attr_clr = MOUNT_ATTR_RDONLY };
	int root = err ?: (int)host_call(open_tree, AT_FDCWD, "/", OPEN_TREE_CLONE);
	return root < 0 ? root : (int)host_call(mount_setattr, root, "", AT_EMPTY_PATH, &writable, sizeof(writable)) ?: root;
}

static struct graft *copy_trees(const struct boot_message *message, uint32_t *count)
{
	struct graft *grafts = NULL;
	for (uint32_t i = 0; i < message->node_count; i++) {
		const struct boot_node *node = &message->nodes[i];
		if (!node_is_tree(node))
			continue;
		APPEND(grafts, *count) = (struct graft){ walls_copy_tree(node, NULL), i, "", node->is.is_file };
		for (const struct boot_node *other = message->nodes; other < message->nodes + message->node_count;
		     other++)
			if (covered_part(node, other))
				APPEND(grafts, *count) = (struct graft){ walls_copy_tree(other, NULL), i,
									 covered_part(node, other), false };
	}
	return grafts;
}

static int place(const struct graft *graft, int root, uint32_t first)
{
	struct tree_name name = tree_name(first + graft->index);
	int err = min(graft->copy, 0);
	if (err == 0 && !*graft->part && graft->index > 0)
		err = walls_make_mount_point(root, name.text, graft->is_file);
	const char *path = *graft->part ? format_string("%s/%s", name.text, graft->part) : name.text;
	return err ?: (int)host_call(move_mount, graft->copy, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH);
}

/* The folder for the member's root claims its range of numbers, whose start is written to `answer`. */
static int add_trees(int sentry, const struct boot_message *message, int answer)
{
	uint32_t count = 0, first = 0;
	const struct graft *grafts = copy_trees(message, &count);
	int root = enter_walls(sentry), err = root < 0 ? root : -EEXIST;
	while (err == -EEXIST)
		err = walls_make_mount_point(root, tree_name(first += TREES_PER_MEMBER).text, false);
	if (err == 0 && !write_all(answer, &first, sizeof(first)))
		return -EPIPE;
	for (uint32_t i = 0; i < count && err == 0; i++)
		err = place(&grafts[i], root, first);
	return err;
}

/* The pid is the sentry's if its monitor still answers once the pidfd is open. -1 if it does not. */
static int open_sentry(struct state *sandbox)
{
	state_ask(sandbox, REQUEST_STATUS);
	int sentry = (int)host_call(pidfd_open, sandbox->now.sentry_pid, 0);
	state_ask(sandbox, REQUEST_STATUS);
	if (sandbox->now.status != STATUS_STOPPED)
		return sentry;
	host_close(sentry);
	return -1;
}

static void graft_member(struct state *member, int sentry, struct boot_message *message)
{
	int answer[2];
	must(pipe2(answer, O_CLOEXEC), "create a pipe");
	int helper = must(fork(), "mount the container's folders in its pod");
	if (helper == 0)
		_exit(-add_trees(sentry, message, answer[1]));
	close(answer[1]);
	if (read(answer[0], &message->settings.first_tree, sizeof(message->settings.first_tree)) > 0) {
		put_number(member->record.value, "firstTree", message->settings.first_tree);
		put_number(member->record.value, "trees", message->node_count);
		state_save(member);
	}
	close(answer[0]);
	int status = reap_child(helper);
	if (status != 0)
		die("cannot mount the container's folders in its pod (%s)", strerrorname_np(WEXITSTATUS(status)));
}

void pod_check_policy(const struct bundle *bundle)
{
	struct state sandbox;
	if (policy_is_empty(&bundle->policy) || !state_find(pod_sandbox_id(bundle), false, &sandbox))
		return;
	host_close(sandbox.monitor);
	struct policy pods = policy_from_annotations(field_of(sandbox.record, "annotations"));
	if (!json_object_equal(policy_to_json(&bundle->policy), policy_to_json(&pods)))
		die("a pod's container cannot have a policy of its own; put the annotations on the pod");
}

int pod_join(struct state *member, struct boot_message *message, int console)
{
	const char *id = state_text(member, "sandbox");
	struct state sandbox;
	AUTO_CLOSE int sentry = state_find(id, false, &sandbox) ? open_sentry(&sandbox) : -1;
	if (sentry < 0)
		die("the pod's sandbox %s is not running", id);
	if (!sandbox.now.takes_members)
		die("container %s takes no members: it is no pod's sandbox, or this host allows no mount namespace",
		    id);
	if (message->node_count > TREES_PER_MEMBER)
		die("a pod's container can have at most %d mounts", TREES_PER_MEMBER);
	put_field(member->record.value, "sandboxCreated", field_of(sandbox.record, "created"));
	graft_member(member, sentry, message);
	AUTO_CLOSE int monitor = sandbox.monitor;
	struct descriptors given = descriptors_of(BOOT_FD_CONSOLE, console);
	return sandbox_spawn(monitor, message, &given);
}

/* The first goes last, since it holds the claim on the range. */
static void remove_trees(int sentry, uint32_t first, uint32_t count)
{
	int root = enter_walls(sentry);
	while (root >= 0 && count-- > 0) {
		struct tree_name name = tree_name(first + count);
		if (host_call(umount2, name.text, DETACH) == -ENOENT)
			continue;
		if (host_call(unlinkat, root, name.text, 0) < 0)
			host_call(unlinkat, root, name.text, AT_REMOVEDIR);
	}
}

void pod_leave(const struct state *member)
{
	uint32_t first = field_id(field_of(member->record, "firstTree")),
		 count = field_id(field_of(member->record, "trees"));
	struct state sandbox;
	if (!first || !state_find(state_text(member, "sandbox"), false, &sandbox) ||
	    strcmp(state_text(&sandbox, "created"), state_text(member, "sandboxCreated")) != 0)
		return;
	AUTO_CLOSE int sentry = open_sentry(&sandbox);
	int helper = sentry < 0 ? -1 : fork();
	if (helper == 0) {
		remove_trees(sentry, first, count);
		_exit(0);
	}
	if (helper > 0)
		reap_child(helper);
}
