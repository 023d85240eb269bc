/* The life of namespaces, and lookup in the id maps of user namespaces. */
#include "platform/base/namespace.h"

#include "platform/base/alloc.h"

static uint64_t next_number = FIRST_NAMESPACE_NUMBER + NAMESPACE_KINDS;

void *namespace_new(size_t size, enum namespace_kind kind, struct user_namespace *owner)
{
	struct namespace_base *base = kalloc(size);
	if (!base)
		return NULL;
	ref_init(&base->ref);
	base->kind = kind;
	base->number = next_number++;
	base->owner = namespace_ref(owner);
	return base;
}

void namespace_renumber(struct namespace_base *base, uint64_t number)
{
	base->number = number;
	next_number = max(next_number, number + 1);
}

void *namespace_ref(void *any)
{
	struct namespace_base *base = any;
	if (base)
		ref_get(&base->ref);
	return any;
}

void namespace_unref(void *any)
{
	for (struct namespace_base *base = any; base && ref_put(&base->ref);) {
		struct user_namespace *owner = base->owner;
		if (base->release)
			base->release(base);
		kfree(base);
		base = owner ? &owner->base : NULL;
	}
}

uint32_t id_map_to_stored(const struct id_map *map, uint32_t inner, uint32_t count)
{
	for (const struct id_range *range = map->ranges; range < map->ranges + map->count; range++)
		if (inner >= range->inner && (uint64_t)inner - range->inner + count <= range->count)
			return range->stored + (inner - range->inner);
	return UNMAPPED_ID;
}

uint32_t id_map_to_inner(const struct id_map *map, uint32_t stored)
{
	for (const struct id_range *range = map->ranges; range < map->ranges + map->count; range++)
		if (stored >= range->stored && stored - range->stored < range->count)
			return range->inner + (stored - range->stored);
	return UNMAPPED_ID;
}
