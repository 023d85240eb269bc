/* The saved forms of the base's own objects. */
#include <limits.h>
#include <string.h>

#include "platform/base/cred.h"
#include "platform/base/pageset.h"
#include "platform/base/saved/engine.h"

void save_namespace_base(const struct namespace_base *base)
{
	save_uint("number", base->number);
	save_needed("owner", &saved_user_namespace, base->owner);
}

void *load_namespace_base(const struct record *record, size_t size, int kind)
{
	struct namespace_base *base =
		load_allocated(namespace_new(size, kind, load_optional(record, "owner", "user-namespace")));
	namespace_renumber(base, load_uint(record, "number", INT64_MAX));
	return base;
}

static const struct saved_member range_members[] = {
	SAVED_NUMBER("inner", struct id_range, inner),
	SAVED_NUMBER("stored", struct id_range, stored),
	SAVED_NUMBER("count", struct id_range, count),
	{ 0 },
};

static const char *const map_names[] = { [ID_USER] = "users", [ID_GROUP] = "groups" };

static void save_users(void *object)
{
	const struct user_namespace *users = object;
	save_namespace_base(&users->base);
	save_uint("creator", users->creator);
	save_uint("setgroups-denied", users->setgroups_denied);
	for (size_t kind = 0; kind < ARRAY_SIZE(map_names); kind++) {
		for (uint32_t i = 0; i < users->maps[kind].count; i++) {
			save_begin(map_names[kind]);
			save_members(range_members, &users->maps[kind].ranges[i]);
			save_end();
		}
	}
}

static void *create_users(const struct record *record)
{
	struct user_namespace *users = load_namespace_base(record, sizeof(*users), NAMESPACE_USER);
	users->depth = users->base.owner ? users->base.owner->depth + 1 : 1;
	LOAD_CHECK(users->depth <= MAX_NAMESPACE_DEPTH + 1);
	users->creator = (uint32_t)load_uint(record, "creator", UINT32_MAX);
	users->setgroups_denied = load_uint(record, "setgroups-denied", true);
	for (size_t kind = 0; kind < ARRAY_SIZE(map_names); kind++) {
		struct id_map *map = &users->maps[kind];
		load_each(record, map_names[kind], range) {
			LOAD_CHECK(map->count < MAX_ID_RANGES);
			load_members(range, range_members, &map->ranges[map->count++]);
		}
	}
	return users;
}

SAVED_TYPE(saved_user_namespace, .name = "user-namespace", .save = save_users, .create = create_users,
	   .release = namespace_unref);

static const struct saved_member cred_members[] = {
	SAVED_NUMBER("uid", struct cred, uid),
	SAVED_NUMBER("euid", struct cred, euid),
	SAVED_NUMBER("suid", struct cred, suid),
	SAVED_NUMBER("fsuid", struct cred, fsuid),
	SAVED_NUMBER("gid", struct cred, gid),
	SAVED_NUMBER("egid", struct cred, egid),
	SAVED_NUMBER("sgid", struct cred, sgid),
	SAVED_NUMBER("fsgid", struct cred, fsgid),
	SAVED_NUMBER("effective", struct cred, effective),
	SAVED_NUMBER("permitted", struct cred, permitted),
	SAVED_NUMBER("inheritable", struct cred, inheritable),
	SAVED_NUMBER("bounding", struct cred, bounding),
	SAVED_NUMBER("ambient", struct cred, ambient),
	SAVED_NUMBER("securebits", struct cred, securebits),
	{ 0 },
};

static void save_cred(void *object)
{
	const struct cred *cred = object;
	save_members(cred_members, cred);
	save_needed("users", &saved_user_namespace, cred->users);
	save_bytes("groups", cred->groups, cred->group_count * sizeof(*cred->groups));
}

static void *create_cred(const struct record *record)
{
	size_t length;
	const void *groups = load_bytes(record, "groups", NGROUPS_MAX * sizeof(uint32_t), &length);
	struct cred *cred = load_allocated(cred_new(NULL, groups, (uint32_t)(length / sizeof(uint32_t))));
	load_members(record, cred_members, cred);
	cred->users = namespace_ref(load_optional(record, "users", "user-namespace"));
	return cred;
}

static void release_cred(void *cred)
{
	cred_unref(cred);
}

SAVED_TYPE(saved_cred, .name = "cred", .save = save_cred, .create = create_cred, .release = release_cred);

static void save_pageset(void *object)
{
	const struct pageset *set = object;
	struct page_run run = { 0 };
	save_uint("size", set->size);
	for (uint64_t page = 0; pageset_find_frame(set, &page); page++)
		save_page(&run, page, pageset_frame(set, page));
	save_pages_end(&run);
}

static void *create_pageset(const struct record *record)
{
	struct pageset *set = load_allocated(pageset_new(NULL));
	struct page_run run = { 0 };
	set->size = load_uint(record, "size", INT64_MAX);
	load_each(record, "pages", group) {
		frame_t first = load_pages(group, page_up(INT64_MAX) >> PAGE_BITS, &run);
		load_must(pageset_add_image_pages(set, run.at, first, run.count));
	}
	return set;
}

static void release_pageset(void *set)
{
	pageset_unref(set);
}

SAVED_TYPE(saved_pageset, .name = "pageset", .save = save_pageset, .create = create_pageset,
	   .release = release_pageset);
