/* Saves the sandbox's state as a graph of objects, and makes it again. docs/snapshots.md has the encoding.
 *
 * An object is one record of named fields. Those names, which are literals, are the stored format: never rename one or
 * change its meaning. A field that is missing reads as zero, so new ones can be added.
 *
 * Saving runs with every task stopped between two calls and the kernel lock held throughout. It changes nothing.
 * Loading happens once, in a new sentry, before any task runs. The image is hostile: check every value on which
 * memory safety, an assertion or a loop's end depends. A failed check ends the sentry, so nothing needs undoing. */
#pragma once

#include "platform/base/memfile.h"

struct record;

struct saved_type {
	const char *name;
	/* What other objects know it as, such as "file" for a pipe's end. Its own name if this is NULL. */
	const char *family;
	void (*save)(void *object);
	/* The steps of loading. Each has run for every object before the next begins, and all but the first are
	 * optional. `create` may load only what was saved with save_needed(), and those have been created. */
	void *(*create)(const struct record *record);
	void (*link)(const struct record *record, void *object);
	/* For what needs the others whole: starts timers, polls files, checks that objects agree. */
	void (*finish)(const struct record *record, void *object);
	/* Drops the reference that `create` returned. */
	void (*release)(void *object);
};

/* SAVED_TYPE(saved_pipe, .name = "pipe", ...) defines `const struct saved_type saved_pipe` and lets it be loaded. */
#define SAVED_TYPE(variable, ...)                           \
	const struct saved_type variable = { __VA_ARGS__ }; \
	static const struct saved_type *const variable##_entry __attribute__((section("saved_types"), used)) = &variable

/* Saving. Each of these adds a field to the record or group that is open. A name may repeat, to make a list. */

void save_uint(const char *name, uint64_t value);
void save_int(const char *name, int64_t value);
void save_bytes(const char *name, const void *bytes, size_t length);
void save_string(const char *name, const char *string); /* nothing for NULL */
/* Fields in between form a group. Groups nest up to SAVED_DEPTH_MAX. */
void save_begin(const char *name);
void save_end(void);
#define SAVED_DEPTH_MAX 8

/* Refers to an object, which is saved later, and once. NULL adds nothing. An object is known by its address and
 * its type. What is needed may not lead round in a circle; links may. */
void save_needed(const char *name, const struct saved_type *type, const void *object);
void save_link(const char *name, const struct saved_type *type, const void *object);

/* Fails the checkpoint; the sandbox goes on. Say what it holds, as in "a socket of the host's network is open". */
PRINTF(1, 2) void save_refuse(const char *format, ...);

/* Loading. `record` is a record, a group or a single field. With a NULL `name`, a field's own value is meant. */

/* The first field of that name, or NULL; and the next one after `field`. A NULL record has no fields. */
const struct record *load_field(const struct record *record, const char *name);
const struct record *load_next(const struct record *record, const struct record *field);
#define load_each(owner, name, field) \
	for (const struct record *field = load_field(owner, name); field; (field) = load_next(owner, field))
size_t load_count(const struct record *record, const char *name);

uint64_t load_uint(const struct record *record, const char *name, uint64_t highest);
int64_t load_int(const struct record *record, const char *name, int64_t lowest, int64_t highest);
/* Both point into the image, and last until loading ends. NULL if the field is missing. */
const void *load_bytes(const struct record *record, const char *name, size_t longest, size_t *length);
const char *load_string(const struct record *record, const char *name, size_t longest);
/* Copies a field that must have just that many bytes. */
void load_exactly(const struct record *record, const char *name, void *to, size_t length);

/* Borrowed. It must be of that family, or of the type with that name. Only the second may give NULL. */
void *load_object(const struct record *record, const char *name, const char *family);
void *load_optional(const struct record *record, const char *name, const char *family);

/* Ends the sentry with "cannot restore: MESSAGE". */
_Noreturn PRINTF(1, 2) void load_fail(const char *format, ...);
/* These end it as a damaged image does; or for a negative errno or a NULL from an allocation. */
#define LOAD_CHECK(condition) ((condition) ? (void)0 : load_damaged(#condition))
_Noreturn void load_damaged(const char *what);
void load_must(int64_t result);
__attribute__((returns_nonnull)) void *load_allocated(void *memory);

/* Plain members, listed once for both directions. A table ends with a row that has no name. */

struct saved_member {
	const char *name;
	uint32_t offset, size;
	enum {
		MEMBER_UNSIGNED,
		MEMBER_SIGNED,
		MEMBER_BYTES,
		MEMBER_TEXT,
	} kind;
	uint64_t highest; /* if not 0, the value lies from 0 to this */
};

#define MEMBER_OF(type, member) (((type *)0)->member)
/* An integer, enum or bool that is no bit-field. */
#define SAVED_NUMBER(name, type, member) \
	SAVED_BOUNDED(name, type, member, _Generic(MEMBER_OF(type, member), bool : 1, default : 0))
#define SAVED_BOUNDED(name, type, member, highest)                             \
	{                                                                      \
		name, offsetof(type, member), sizeof(MEMBER_OF(type, member)), \
			_Generic(MEMBER_OF(type, member), int8_t               \
				 : MEMBER_SIGNED, int16_t                      \
				 : MEMBER_SIGNED, int32_t                      \
				 : MEMBER_SIGNED, int64_t                      \
				 : MEMBER_SIGNED, default                      \
				 : MEMBER_UNSIGNED),                           \
			highest                                                \
	}
/* Only for what has a layout that others fix: an address, a structure of the guest's ABI. */
#define SAVED_BYTES(name, type, member)                                                        \
	{                                                                                      \
		name, offsetof(type, member), sizeof(MEMBER_OF(type, member)), MEMBER_BYTES, 0 \
	}
/* An array of char that holds a terminated string. */
#define SAVED_TEXT(name, type, member)                                                        \
	{                                                                                     \
		name, offsetof(type, member), sizeof(MEMBER_OF(type, member)), MEMBER_TEXT, 0 \
	}

void save_members(const struct saved_member *members, const void *object);
void load_members(const struct record *record, const struct saved_member *members, void *object);

/* Times on the sandbox's monotonic clock are saved as they are: it goes on from where it stood. */
#define SAVED_TIME_MAX ((int64_t)1 << 60) /* for a time that is past, so that sums of a few cannot overflow */
struct timer;
void save_timer(const char *name, const struct timer *timer);
/* Starts it if it was started. It cannot fire before loading has ended. */
void load_timer(const struct record *record, const char *name, struct timer *timer);

/* Objects of the base. To save one, name its type; to load one, its name.
 *   saved_cred "cred", saved_pageset "pageset", saved_user_namespace "user-namespace"
 * A pageset's pages go to the image's memory file and come back lazily. It comes back with no quota: its owner
 * calls pageset_set_quota(). */
extern const struct saved_type saved_cred, saved_pageset, saved_user_namespace;

/* The common part of any kind of namespace. The second makes one, as namespace_new() does. */
struct namespace_base;
void save_namespace_base(const struct namespace_base *base);
void *load_namespace_base(const struct record *record, size_t size, int kind);
