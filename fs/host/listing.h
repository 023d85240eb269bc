/* The visible entries of a host folder at one moment, without "." and "..". */
#pragma once

#include "fs/host/entry.h"

struct listed_entry {
	uint64_t ino; /* the host's */
	uint32_t name_offset;
	uint8_t type; /* DT_* */
};

struct host_listing {
	uint32_t count, capacity;
	struct listed_entry *entries;
	struct text names;
	uint8_t *filter; /* a Bloom filter of the names, once one was asked for */
};

MUST_USE int host_list(const struct host_view *view, struct host_entry *folder, struct host_listing **out);
MUST_USE int host_listing_add(struct host_listing *listing, const char *name, uint64_t ino, uint8_t type);
void host_listing_free(struct host_listing *listing);
DEFINE_AUTO(host_listing, host_listing_free)

static inline const char *host_listing_name(const struct host_listing *listing, uint32_t index)
{
	return listing->names.bytes + listing->entries[index].name_offset;
}

/* Exact, in linear time. */
bool host_listing_has(const struct host_listing *listing, const char *name);
/* In constant time; now and then true for a name that it lacks. */
bool host_listing_may_have(struct host_listing *listing, const char *name);
