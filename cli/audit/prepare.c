/* Opens the audit log and its key, and keeps both from the guest. A hidden name would not stop a sentry that has been
 * taken over, so a place that the sandbox can write to is refused. */
#include "cli/audit/prepare.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/paths.h"
#include "cli/warden/orders.h"
#include "platform/base/host.h"

#define LOG_MODE 0600
#define LEAST_LIMIT (64 * MIB)

static bool same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* What follows the tree's source in the resolved `path`, or NULL. A bind mount gives one folder several paths. */
static const char *place_in(const struct boot_node *tree, const char *path)
{
	struct stat source, status;
	if (!node_is_tree(tree) || stat(tree->source, &source) < 0)
		return NULL;
	for (const char *above = path;; above = path_parent(above)) {
		if (stat(above, &status) == 0 && same_file(&status, &source))
			return path_below(path, above);
		if (strcmp(above, "/") == 0)
			return NULL;
	}
}

static void refuse_in_writable_mount(const struct boot_message *message, const char *flag, const char *name,
				     const char *path)
{
	for (const struct boot_node *node = message->nodes; node < message->nodes + message->node_count; node++)
		if (node->is.kind == NODE_SHARED && place_in(node, path))
			die("%s %s lies in the rw mount of %s, where the guest could change it; keep it outside", flag,
			    name, node->source);
}

/* Each folder on the way counts, since an earlier guest may have left a symlink in one. */
static void refuse_writable_way(const struct boot_message *message, const char *flag, const char *name)
{
	for (const char *step = name; strcmp(step, "/") != 0; step = path_parent(step)) {
		const char *path = realpath(step, NULL);
		if (path)
			refuse_in_writable_mount(message, flag, name, path);
	}
}

static void hide(struct boot_message *message, const char *flag, const char *name)
{
	const char *path = realpath(name, NULL);
	for (const struct boot_node *node = message->nodes; path && node < message->nodes + message->node_count;
	     node++) {
		const char *rest = place_in(node, path);
		if (rest && !*rest)
			die("%s %s is itself mounted at %s, where the guest could read it; drop that mount", flag, name,
			    node->path);
		if (rest)
			strings_add(&message->rules, format_string("%c%s", RULE_HIDE, path_from(node->path, rest)));
	}
}

static void refuse_other_ways_in(const struct boot_message *message, const char *flag, const char *name, int fd)
{
	struct stat status, stream;
	must(fstat(fd, &status), "examine a file");
	if (status.st_nlink > 1 && S_ISREG(status.st_mode) && boot_shares_a_tree(message))
		die("%s %s has other hard links, which could lie in an rw mount; remove them", flag, name);
	for (int i = 0; i < STREAM_COUNT; i++)
		if (fstat(i, &stream) == 0 && same_file(&status, &stream) && (!S_ISCHR(status.st_mode) || isatty(fd)))
			die("%s %s is also one of the guest's standard streams; name another file", flag, name);
}

static int open_guarded(struct boot_message *message, const char *flag, const char *name, int mode)
{
	if (boot_shares_a_tree(message))
		refuse_writable_way(message, flag, name);
	int fd = open(name, mode | O_NOCTTY | O_CLOEXEC, LOG_MODE);
	if (fd < 0)
		die("cannot open %s %s: %m", flag, name);
	if (boot_shares_a_tree(message))
		refuse_writable_way(message, flag, name);
	refuse_other_ways_in(message, flag, name, fd);
	hide(message, flag, name);
	return fd;
}

/* To hold a pipe open for reading too would keep its writes from failing when the real reader has gone. */
static int log_mode(const char *name)
{
	struct stat status;
	return stat(name, &status) == 0 && !S_ISREG(status.st_mode) ? O_WRONLY : O_RDWR | O_APPEND | O_CREAT;
}

/* The environment is left out: it may hold credentials that are no --secret. */
static void describe_start(const struct policy *policy, const struct boot_message *message, struct json_object *start)
{
	put_text(start, "kordon", PACKAGE_VERSION);
	put_strings(start, "argv", message->argv);
	put_text(start, "cwd", message->workdir ?: "/");
	put_number(start, "host_uid", geteuid());
	if (policy->image || policy->rootfs)
		put_text(start, "root", policy->image ?: policy->rootfs);
	put_strings(start, "volumes", policy->volumes);
	put_strings(start, "allow", policy->egress.allow);
	put_strings(start, "deny", policy->egress.deny);
	put_strings(start, "secrets", policy->egress.secrets);
	const struct boot_settings *settings = &message->settings;
	put_text(start, "network", settings->is_shut_in ? "warden" : "unrecorded");
}

void audit_prepare(const struct policy *policy, struct boot_message *message, struct json_object *plan,
		   struct descriptors *for_warden)
{
	struct json_object *audit = put_object(plan, "audit");
	if (policy->audit_key) {
		for_warden->of[PLAN_FD_AUDIT_KEY] = open_guarded(message, "--audit-key", policy->audit_key, O_RDONLY);
		put_text(audit, "key", policy->audit_key);
	}
	for_warden->of[PLAN_FD_AUDIT_LOG] = open_guarded(message, "--audit", policy->audit, log_mode(policy->audit));
	put_text(audit, "file", policy->audit);
	put_number(audit, "limit", max(message->settings.disk_limit, LEAST_LIMIT));
	describe_start(policy, message, put_object(audit, "start"));
}

int audit_command(UNUSED int argc, char **argv)
{
	errno = -(int)host_call(execveat, open_helper("kordon-audit"), "", argv, environ, AT_EMPTY_PATH);
	die("cannot run kordon-audit: %m");
}
