/* Reads host folders. */
#include "fs/host/listing.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>

#include "fs/host/descriptors.h"
#include "platform/base/alloc.h"
#include "platform/base/hash.h"
#include "platform/base/host.h"

#define READ_BYTES (32 * KIB)
#define FIRST_CAPACITY 8
#define FILTER_BYTES_PER_NAME 4

int host_listing_add(struct host_listing *listing, const char *name, uint64_t ino, uint8_t type)
{
	if (listing->names.length > INT32_MAX)
		return -ENOMEM;
	if (listing->count == listing->capacity) {
		uint32_t capacity = listing->capacity ? listing->capacity * 2 : FIRST_CAPACITY;
		size_t each = sizeof(struct listed_entry);
		struct listed_entry *grown = krealloc(listing->entries, listing->count * each, capacity * each);
		if (!grown)
			return -ENOMEM;
		listing->entries = grown;
		listing->capacity = capacity;
	}
	listing->entries[listing->count++] = (struct listed_entry){ ino, (uint32_t)listing->names.length, type };
	text_add(&listing->names, name, strlen(name) + 1);
	return listing->names.failed ? -ENOMEM : 0;
}

static bool is_listed(const struct host_view *view, const struct host_entry *folder, const struct dirent64 *entry)
{
	const char *name = entry->d_name;
	if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return false;
	return !host_hides(view, folder, name, entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN);
}

static int read_entries(const struct host_view *view, const struct host_entry *folder, int fd,
			struct host_listing *listing)
{
	/* The kernel lock guards it. The room past READ_BYTES makes a whole dirent64 of the last record. */
	static _Alignas(struct dirent64) char buffer[READ_BYTES + sizeof(struct dirent64)];
	int64_t length;
	while ((length = host_call(getdents64, fd, buffer, READ_BYTES)) > 0) {
		for (const char *at = buffer; at < buffer + length;) {
			const struct dirent64 *entry = (const void *)at;
			int err = is_listed(view, folder, entry)
					  ? host_listing_add(listing, entry->d_name, entry->d_ino, entry->d_type)
					  : 0;
			if (err < 0)
				return err;
			at += entry->d_reclen;
		}
	}
	return (int)length;
}

static int read_folder(const struct host_view *view, struct host_entry *folder, struct host_listing *listing)
{
	int fd = host_folder_fd(view, folder);
	if (fd < 0)
		return fd;
	if (!folder->fd_lists) {
		AUTO_CLOSE int readable = (int)host_call(openat, fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		return readable < 0 ? readable : read_entries(view, folder, readable, listing);
	}
	int64_t err = folder->fd_has_listed ? host_call(lseek, fd, 0, SEEK_SET) : 0;
	folder->fd_has_listed = true;
	return err < 0 ? (int)err : read_entries(view, folder, fd, listing);
}

int host_list(const struct host_view *view, struct host_entry *folder, struct host_listing **out)
{
	AUTO(host_listing) *listing = kalloc(sizeof(*listing));
	if (!listing)
		return -ENOMEM;
	int err = folder->barren ? 0 : read_folder(view, folder, listing);
	if (err < 0)
		return err;
	*out = TAKE(listing);
	return 0;
}

void host_listing_free(struct host_listing *listing)
{
	if (!listing)
		return;
	kfree(listing->entries);
	kfree(listing->filter);
	text_free(&listing->names);
	kfree(listing);
}

bool host_listing_has(const struct host_listing *listing, const char *name)
{
	for (uint32_t i = 0; i < listing->count; i++)
		if (strcmp(host_listing_name(listing, i), name) == 0)
			return true;
	return false;
}

static uint64_t filter_bit(const struct host_listing *listing, const char *name)
{
	return hash_bytes(name, strlen(name), 0) % ((uint64_t)listing->count * FILTER_BYTES_PER_NAME * CHAR_BIT);
}

static void build_filter(struct host_listing *listing)
{
	listing->filter = kalloc_array(listing->count, FILTER_BYTES_PER_NAME);
	for (uint32_t i = 0; listing->filter && i < listing->count; i++) {
		uint64_t bit = filter_bit(listing, host_listing_name(listing, i));
		listing->filter[bit / CHAR_BIT] |= 1 << bit % CHAR_BIT;
	}
}

bool host_listing_may_have(struct host_listing *listing, const char *name)
{
	if (!listing->count)
		return false;
	if (!listing->filter)
		build_filter(listing);
	uint64_t bit = filter_bit(listing, name);
	return !listing->filter || listing->filter[bit / CHAR_BIT] >> bit % CHAR_BIT & 1;
}
