/* Joins and makes user and network namespaces. */
#include "cli/oci/namespaces.h"

#include <grp.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/launch.h"
#include "cli/oci/files.h"
#include "platform/base/host.h"

enum {
	CGROUP,
	IPC,
	MOUNT,
	NETWORK,
	PID,
	TIME,
	USER,
	UTS,
	KINDS
};
static const char *const names[KINDS] = { "cgroup", "ipc", "mount", "network", "pid", "time", "user", "uts" };
static const int clone_flags[KINDS] = { CLONE_NEWCGROUP, CLONE_NEWIPC,	CLONE_NEWNS,   CLONE_NEWNET,
					CLONE_NEWPID,	 CLONE_NEWTIME, CLONE_NEWUSER, CLONE_NEWUTS };

struct wanted {
	bool listed[KINDS];
	struct field paths[KINDS];
};

struct strings known_namespaces(void)
{
	return strings_of(names, KINDS);
}

static struct wanted wanted_by(struct field platform)
{
	struct wanted wanted = { 0 };
	for_each_item(entry, field_of(platform, "namespaces")) {
		size_t kind = field_choice(field_of(entry, "type"), names, KINDS);
		if (wanted.listed[kind])
			field_fault(entry, "repeats the %s namespace", names[kind]);
		wanted.listed[kind] = true;
		if (*field_string(field_of(entry, "path"), ""))
			wanted.paths[kind] = field_of(entry, "path");
	}
	return wanted;
}

bool namespaces_share_pids(struct field platform)
{
	return wanted_by(platform).paths[PID].value != NULL;
}

static const char *id_map(struct field list)
{
	const char *text = "";
	for_each_item(range, list)
		text = format_string("%s%u %u %u\n", text, field_id(field_of(range, "containerID")),
				     field_id(field_of(range, "hostID")),
				     (uint32_t)field_unsigned(field_of(range, "size"), UINT32_MAX));
	return text;
}

static int open_namespace(struct field path)
{
	return open(field_absolute_path(path), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static void check_path(struct field path, size_t kind)
{
	AUTO_CLOSE int fd = open_namespace(path);
	if (fd < 0)
		field_fault(path, "names no namespace that can be reached");
	if (ioctl(fd, NS_GET_NSTYPE) != clone_flags[kind])
		field_fault(path, "names no %s namespace", names[kind]);
}

void namespaces_check(struct field platform)
{
	struct wanted wanted = wanted_by(platform);
	field_refuse(wanted.paths[MOUNT]);
	for (size_t kind = 0; kind < KINDS; kind++)
		if (wanted.paths[kind].value)
			check_path(wanted.paths[kind], kind);
	struct field uids = field_of(platform, "uidMappings"), gids = field_of(platform, "gidMappings");
	bool has_uids = *id_map(uids), has_gids = *id_map(gids);
	if (!wanted.listed[USER] && (has_uids || has_gids))
		field_fault(has_uids ? uids : gids, "needs a user namespace in linux.namespaces");
	if (wanted.listed[USER] && !wanted.paths[USER].value && !(has_uids && has_gids))
		field_fault(has_uids ? gids : uids, "is needed for a new user namespace");
}

/* False if this process is in it already. */
static bool join(struct field path, const char *own, int type)
{
	struct stat theirs, ours;
	AUTO_CLOSE int fd = open_namespace(path);
	if (fd >= 0 && fstat(fd, &theirs) == 0 && stat(own, &ours) == 0 && theirs.st_ino == ours.st_ino &&
	    theirs.st_dev == ours.st_dev)
		return false;
	if (fd < 0 || setns(fd, type) < 0)
		field_fault(path, "cannot be joined: %m");
	return true;
}

/* Only a process that stays outside may map ids other than its own. Returns 0 or an errno. */
static int write_maps(int pid, const char *uids, const char *gids)
{
	if (geteuid() != 0)
		write_setting(format_string("/proc/%d/setgroups", pid), "deny");
	return write_setting(format_string("/proc/%d/uid_map", pid), uids) &&
			       write_setting(format_string("/proc/%d/gid_map", pid), gids)
		       ? 0
		       : errno;
}

static void make_user_namespace(struct field platform)
{
	struct field uids = field_of(platform, "uidMappings");
	int ready[2];
	must(pipe2(ready, O_CLOEXEC), "create a pipe");
	int mapper = must(fork(), "map the container's ids");
	if (mapper == 0) {
		char byte;
		close(ready[1]);
		_exit(read(ready[0], &byte, 1) < 0
			      ? errno
			      : write_maps(getppid(), id_map(uids), id_map(field_of(platform, "gidMappings"))));
	}
	must(unshare(CLONE_NEWUSER), "create a user namespace");
	close(ready[0]);
	close(ready[1]);
	int status = reap_child(mapper);
	if (status != 0)
		field_fault(uids, "or gidMappings was refused by the host: %s", strerror(WEXITSTATUS(status)));
}

static void become_its_root(void)
{
	UNUSED int denied = setgroups(0, NULL);
	if (setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
		die("cannot become root of the container's user namespace, which must map id 0: %m");
	/* The change made /proc/PID root's own, and engines find the namespaces there. */
	prctl(PR_SET_DUMPABLE, 1);
}

enum network_place namespaces_move_in(struct field platform)
{
	struct wanted wanted = wanted_by(platform);
	enum network_place place = NETWORK_OF_HOST;
	if (wanted.paths[NETWORK].value && join(wanted.paths[NETWORK], "/proc/self/ns/net", CLONE_NEWNET))
		place = NETWORK_OF_CONTAINER;
	if (wanted.paths[USER].value)
		join(wanted.paths[USER], "/proc/self/ns/user", CLONE_NEWUSER);
	else if (wanted.listed[USER])
		make_user_namespace(platform);
	if (wanted.listed[USER])
		become_its_root();

	if (!wanted.listed[NETWORK] || wanted.paths[NETWORK].value)
		return place;
	if (unshare(CLONE_NEWNET) == 0)
		return NETWORK_OF_CONTAINER;
	if (errno != EPERM)
		die("cannot create a network namespace: %m");
	return NETWORK_NOWHERE;
}
