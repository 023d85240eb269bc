/* Reads passwd and group files. An image's files are not trusted: they are looked up inside the image,
 * and must be regular and of a modest size. */
#include "cli/users.h"

#include <grp.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/flags.h"
#include "platform/base/host.h"

#define HIGHEST_ID (UINT32_MAX - 1)

struct databases {
	database_opener *open;
	const void *place;
};

static bool is_database(int fd)
{
	struct stat status;
	return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	       (uint64_t)status.st_size <= LARGEST_DATABASE;
}

int open_in_root(int root, const char *name, uint64_t flags)
{
	struct open_how how = { .flags = flags | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	return (int)host_call(openat2, root, name, &how, sizeof(how));
}

/* NULL if there is none. It is examined before it is opened, since to open a device is to use it. */
static FILE *open_database(const void *root, const char *name)
{
	AUTO_CLOSE int folder = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int place = open_in_root(folder, name, O_PATH);
	int fd = is_database(place) ? open_in_root(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY) : -1;
	return fd >= 0 ? fdopen(fd, "r") : NULL;
}

/* By name, or by user->uid if that is NULL. */
static bool read_account(struct databases from, const char *name, struct user *user)
{
	FILE *file = from.open(from.place, "/etc/passwd");
	if (!file)
		return false;
	const struct passwd *entry;
	while ((entry = fgetpwent(file)) && (name ? strcmp(entry->pw_name, name) != 0 : entry->pw_uid != user->uid))
		;
	if (entry) {
		user->uid = entry->pw_uid;
		user->gid = entry->pw_gid;
		user->name = format_string("%s", entry->pw_name);
		user->home = entry->pw_dir && entry->pw_dir[0] == '/' ? format_string("%s", entry->pw_dir) : NULL;
	}
	fclose(file);
	return entry != NULL;
}

static uint32_t find_group(struct databases from, const char *name)
{
	uint64_t number;
	if (parse_number(name, HIGHEST_ID, &number))
		return (uint32_t)number;
	FILE *file = from.open(from.place, "/etc/group");
	const struct group *entry = NULL;
	while (file && (entry = fgetgrent(file)) && strcmp(entry->gr_name, name) != 0)
		;
	if (!entry)
		die("there is no group '%s' in the sandbox's /etc/group; give its number", name);
	fclose(file);
	return entry->gr_gid;
}

static void add_memberships(struct databases from, struct user *user)
{
	FILE *file = from.open(from.place, "/etc/group");
	if (!file)
		return;
	for (const struct group *entry; (entry = fgetgrent(file));)
		for (char **member = entry->gr_mem; *member; member++)
			if (strcmp(*member, user->name) == 0 && entry->gr_gid != user->gid)
				APPEND(user->groups, user->group_count) = entry->gr_gid;
	fclose(file);
}

static int compare_ids(const void *a, const void *b)
{
	uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
	return (first > second) - (first < second);
}

void sort_ids(uint32_t *ids, uint32_t count)
{
	if (count > 0)
		qsort(ids, count, sizeof(*ids), compare_ids);
}

const char *user_home(const char *root, uint32_t uid)
{
	struct user user = { .uid = uid };
	read_account((struct databases){ open_database, root }, NULL, &user);
	return user.home;
}

struct user user_find(const char *root, const char *spec)
{
	return user_find_with(open_database, root, spec);
}

struct user user_find_with(database_opener *opener, const void *place, const char *spec)
{
	struct databases from = { opener, place };
	char *group = format_string("%s", spec);
	const char *name = strsep(&group, ":");
	struct user user = { 0 };
	uint64_t number;
	if (parse_number(name, HIGHEST_ID, &number)) {
		user.uid = (uint32_t)number;
		read_account(from, NULL, &user);
	} else if (!read_account(from, name, &user) && strcmp(name, "root") != 0) {
		die("there is no user '%s' in the sandbox's /etc/passwd; give its number", name);
	}
	if (user.uid == 0 && !user.name) {
		user.name = "root";
		user.home = "/root";
	}
	if (group)
		user.gid = find_group(from, group);
	else if (user.name)
		add_memberships(from, &user);
	APPEND(user.groups, user.group_count) = user.gid;
	sort_ids(user.groups, user.group_count);
	return user;
}

struct user user_of_caller(void)
{
	struct user user = { .uid = geteuid() };
	const char *name = getenv("USER"), *home = getenv("HOME");
	bool has_home = home && home[0] == '/';
	if (!name || !has_home)
		read_account((struct databases){ open_database, "/" }, NULL, &user);
	user.gid = getegid();
	user.name = name ?: user.name;
	user.home = has_home ? home : user.home;

	int count = must(getgroups(0, NULL), "list your groups");
	user.groups = resize_array(NULL, (size_t)count + 1, sizeof(*user.groups));
	user.group_count = (uint32_t)must(getgroups(count, user.groups), "list your groups");
	sort_ids(user.groups, user.group_count);
	return user;
}
