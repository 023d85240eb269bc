/* User namespaces: starting one, and the files of /proc/PID that set its id maps.
 * A map names only ids that its writer could act as already, so root inside gains nothing outside. */
#include <stdlib.h>
#include <string.h>

#include "platform/base/alloc.h"
#include "sentry/ns/ns.h"
#include "sentry/saved.h"
#include "sentry/task/life.h"

#define BLANKS " \t\r"

struct setting_file {
	struct user_namespace *users;
	struct cred *opener;
	enum user_setting setting;
};

struct cred *cred_new_inside(const struct cred *from, struct user_namespace *users)
{
	struct cred wanted = *from;
	wanted.users = users;
	wanted.effective = wanted.permitted = wanted.bounding = CAPS_ALL;
	wanted.inheritable = wanted.ambient = 0;
	wanted.securebits = 0;
	return cred_new(&wanted, from->groups, from->group_count);
}

int user_namespace_create(const struct task *task, struct cred **out)
{
	const struct cred *cred = task->caller.cred;
	struct user_namespace *parent = cred->users;
	if (parent && parent->depth == MAX_NAMESPACE_DEPTH)
		return -ENOSPC;
	/* With the right to chroot, it could leave the folder that it was confined to. */
	if (fs_context_is_chrooted(task->fs) || id_to_inner(parent, ID_USER, cred->euid) == UNMAPPED_ID ||
	    id_to_inner(parent, ID_GROUP, cred->egid) == UNMAPPED_ID)
		return -EPERM;
	struct user_namespace *users = namespace_new(sizeof(*users), NAMESPACE_USER, parent);
	if (!users)
		return -ENOMEM;
	users->depth = parent ? parent->depth + 1 : 1;
	users->creator = cred->euid;
	users->setgroups_denied = parent && parent->setgroups_denied;
	*out = cred_new_inside(cred, users);
	namespace_unref(users);
	return *out ? 0 : -ENOMEM;
}

static void show_map(const struct setting_file *self, struct text *out)
{
	static const struct id_map whole = { .count = 1, .ranges = { { .count = UINT32_MAX } } };
	const struct user_namespace *users = self->users, *outer = self->opener->users;
	const struct id_map *map = users ? &users->maps[self->setting] : &whole;
	if (users && outer == users)
		outer = users->base.owner;
	for (const struct id_range *range = map->ranges; range < map->ranges + map->count; range++)
		text_printf(out, "%10u %10u %10u\n", range->inner,
			    id_to_inner(outer, (enum id_kind)self->setting, range->stored), range->count);
}

static int64_t setting_read(struct file *file, struct iter *to, int64_t *offset)
{
	const struct setting_file *self = file->data;
	AUTO_TEXT text = { 0 };
	if (self->setting == SETTING_SETGROUPS)
		text_puts(&text, self->users && self->users->setgroups_denied ? "deny\n" : "allow\n");
	else
		show_map(self, &text);
	if (text.failed)
		return -ENOMEM;
	if ((uint64_t)*offset >= text.length)
		return 0;
	int64_t done = iter_put(to, text.bytes + *offset, text.length - (size_t)*offset);
	*offset += max(done, 0);
	return done;
}

static bool parse_id(char **text, uint32_t *out)
{
	char *start = *text + strspn(*text, BLANKS);
	if (*start < '0' || *start > '9')
		return false;
	unsigned long value = strtoul(start, text, 10);
	*out = (uint32_t)value;
	return value <= UINT32_MAX;
}

static bool parse_range(char *line, struct id_range *range)
{
	return parse_id(&line, &range->inner) && parse_id(&line, &range->stored) && parse_id(&line, &range->count) &&
	       !line[strspn(line, BLANKS)] && range->count > 0 &&
	       max(range->inner, range->stored) <= UINT32_MAX - range->count;
}

static bool overlaps(const struct id_map *map, const struct id_range *added)
{
	for (const struct id_range *range = map->ranges; range < map->ranges + map->count; range++)
		if ((added->inner < range->inner + range->count && range->inner < added->inner + added->count) ||
		    (added->stored < range->stored + range->count && range->stored < added->stored + added->count))
			return true;
	return false;
}

/* The `stored` ids that this gives are still the parent namespace's. */
static bool parse_map(char *text, struct id_map *map)
{
	while (text && *text) {
		struct id_range range;
		if (map->count == MAX_ID_RANGES || !parse_range(strsep(&text, "\n"), &range) || overlaps(map, &range))
			return false;
		map->ranges[map->count++] = range;
	}
	return map->count > 0;
}

static bool resolve_in_parent(struct id_map *map, const struct id_map *parent)
{
	for (struct id_range *range = map->ranges; range < map->ranges + map->count; range++) {
		range->stored = id_map_to_stored(parent, range->stored, range->count);
		if (range->stored == UNMAPPED_ID)
			return false;
	}
	return true;
}

/* Opener and writer must both qualify, or a privileged program could be tricked into either part. */
static bool may_map(const struct setting_file *self, const struct id_map *map)
{
	const struct user_namespace *users = self->users, *parent = users->base.owner;
	const struct cred *opener = self->opener;
	bool groups = self->setting == SETTING_GID_MAP;
	/* A group can deny access, so one who could drop groups might gain some. */
	if (map->count == 1 && map->ranges[0].count == 1 && opener->euid == users->creator &&
	    map->ranges[0].stored == (groups ? opener->egid : opener->euid) && (!groups || users->setgroups_denied))
		return true;
	int needed = groups ? CAP_SETGID : CAP_SETUID;
	return cred_capable_in(opener, parent, needed) && cred_capable_in(current->cred, parent, needed);
}

static int store_map(const struct setting_file *self, char *text)
{
	struct user_namespace *users = self->users;
	if (!users || users->maps[self->setting].count || !cred_capable_in(self->opener, users, CAP_SYS_ADMIN))
		return -EPERM;
	const struct user_namespace *parent = users->base.owner;
	if (self->opener->users != users && self->opener->users != parent)
		return -EPERM;
	struct id_map map = { 0 };
	if (!parse_map(text, &map))
		return -EINVAL;
	if ((parent && !resolve_in_parent(&map, &parent->maps[self->setting])) || !may_map(self, &map))
		return -EPERM;
	users->maps[self->setting] = map;
	for (struct task *task = task_after(0); task; task = task_after(task->tid))
		if (task->context && task->caller.cred->users == users)
			task_update_answers(task);
	return 0;
}

static int store_setgroups(struct user_namespace *users, char *text)
{
	const char *word = strsep(&text, BLANKS "\n");
	if (text && text[strspn(text, BLANKS "\n")])
		return -EINVAL;
	if (strcmp(word, "allow") == 0)
		return users && users->setgroups_denied ? -EPERM : 0;
	if (strcmp(word, "deny") != 0)
		return -EINVAL;
	if (!users || users->maps[ID_GROUP].count)
		return -EPERM;
	users->setgroups_denied = true;
	return 0;
}

static int64_t setting_write(struct file *file, struct iter *from, int64_t *offset, UNUSED bool append)
{
	const struct setting_file *self = file->data;
	char text[PAGE_BYTES];
	size_t length = from->left;
	if (*offset != 0 || length >= sizeof(text))
		return -EINVAL;
	int err = iter_get_all(from, text, length);
	if (err < 0)
		return err;
	text[length] = '\0';
	err = self->setting == SETTING_SETGROUPS ? store_setgroups(self->users, text) : store_map(self, text);
	if (err < 0)
		return err;
	*offset = (int64_t)length;
	return *offset;
}

static void setting_release(struct file *file)
{
	struct setting_file *self = file->data;
	namespace_unref(self->users);
	cred_unref(self->opener);
	kfree(self);
}

static const struct file_ops setting_ops;

static void setting_save(void *file)
{
	const struct setting_file *self = ((const struct file *)file)->data;
	save_file_common(file);
	save_needed("users", &saved_user_namespace, self->users);
	save_needed("opener", &saved_cred, self->opener);
	save_uint("setting", self->setting);
}

static void *setting_load(const struct record *record)
{
	struct setting_file *self = load_allocated(kalloc(sizeof(*self)));
	*self = (struct setting_file){ namespace_ref(load_optional(record, "users", "user-namespace")),
				       cred_ref(load_object(record, "opener", "cred")),
				       load_uint(record, "setting", SETTING_SETGROUPS) };
	return load_file_common(record, &setting_ops, self);
}

SAVED_FILE_TYPE(saved_setting, "user-setting", .save = setting_save, .create = setting_load);

static const struct file_ops setting_ops = {
	.saved = &saved_setting,
	.read = setting_read,
	.write = setting_write,
	.seek = file_seek_by_size,
	.release = setting_release,
};

int user_setting_open(struct file *file, struct user_namespace *users, enum user_setting setting)
{
	if (setting == SETTING_SETGROUPS && (file->mode & FILE_WRITABLE) &&
	    !cred_capable_in(current->cred, users, CAP_SYS_ADMIN))
		return -EACCES;
	struct setting_file *self = kalloc(sizeof(*self));
	if (!self)
		return -ENOMEM;
	*self = (struct setting_file){ namespace_ref(users), cred_ref(current->cred), setting };
	file->ops = &setting_ops;
	file->data = self;
	return 0;
}
