/* The encoding of saved state, which docs/snapshots.md describes. */
#pragma once

#include "platform/base/saved.h"

#define STATE_MAGIC "KORDSTAT"
#define STATE_MAGIC_BYTES 8
#define STATE_VERSION 1

/* An item starts with a varint: the index of its name, above these. */
enum item_kind {
	ITEM_UINT,
	ITEM_INT,
	ITEM_BYTES,
	ITEM_NEEDED,
	ITEM_LINK,
	ITEM_BEGIN,
	ITEM_END,
	ITEM_NAME,
};
#define ITEM_KIND_BITS 3
#define NAMES_MAX 4096

#define VARINT_BITS 7
#define VARINT_MORE 0x80
#define VARINT_MAX_BYTES 10

/* One item of an image that has been read. The items of a group follow it. */
struct record {
	uint16_t name;
	uint8_t kind;
	uint32_t span; /* of a group: the items in it at every depth. Of bytes: how many */
	union {
		uint64_t number;
		const uint8_t *bytes; /* a zero byte follows them */
	};
};

static inline const struct record *record_after(const struct record *record)
{
	return record + 1 + (record->kind == ITEM_BEGIN ? record->span : 0);
}

/* parse.c */

/* Returns a group that holds every record. */
const struct record *records_parse(const void *bytes, size_t length);
void records_free(void);
const char *record_name(const struct record *record);
/* The field that the public functions mean by `name`, if it is there. It must be of that kind. */
const struct record *record_field(const struct record *record, const char *name, enum item_kind kind);
/* For messages: the record that is being loaded, or NULL. */
extern const struct record *record_in_hand;

/* output.c: buffered writes that block with the kernel lock held. A failure is kept for save_refuse(). */

void output_begin(int state_fd, int pages_fd);
void output_bytes(const void *bytes, size_t length);
void output_varint(uint64_t value);
/* Returns the frame's place among the image's pages, and adds it if it is new there. */
uint32_t output_page(frame_t frame);
void output_end(void);
bool save_has_failed(void);

/* The engine's tables grow with what the sandbox holds and last for one save or load. They are not charged, so that
 * a sandbox at its limit can be saved. NULL without memory. */
MUST_USE void *scratch_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);
