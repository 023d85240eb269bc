/* One libFuzzer program for the parsers, with a target for each. docs/fuzzing.md says how to run it. */
#pragma once

#include <stdio.h>

#include "cli/util.h"
#include "fs/vfs.h"

/* Seeds fill in only what matters. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
/* Long texts in lists are split over lines. */
#pragma clang diagnostic ignored "-Wstring-concatenation"

struct target {
	const char *name;
	/* Both run with the kernel lock held, and with a scratch folder for a root. die() ends only the one call,
	 * and the descriptors that it leaves are closed. */
	void (*run)(struct cursor input);
	void (*make_seeds)(void);
	struct target *next;
};

void target_register(struct target *target);

/* For the functions fuzz_NAME and seed_NAME. */
#define FUZZ_TARGET(name)                                                          \
	__attribute__((constructor)) static void register_##name(void)             \
	{                                                                          \
		static struct target target = { #name, fuzz_##name, seed_##name }; \
		target_register(&target);                                          \
	}

/* A seed is what has been put since the last one ended. */
void seed_put(const void *bytes, size_t length);
void seed_end(void);
/* For next_piece(). */
void seed_piece(const void *bytes, size_t length);
/* Each of them, up to a NULL, is a whole seed. */
void seed_texts(const char *const *texts);
/* The value is static, so that its padding is the same in every run. */
#define SEED_VALUE(type, ...)                               \
	do {                                                \
		static const type value_ = { __VA_ARGS__ }; \
		seed_put(&value_, sizeof(value_));          \
	} while (0)
#define SEED_LITERAL(text) seed_put(text, sizeof(text) - 1)
/* A string of JSON, without a backslash before each quote. */
#define JSON(...) #__VA_ARGS__

/* Takes a 16-bit length and that many bytes, or as many as are left. */
MUST_USE bool next_piece(struct cursor *input, struct cursor *piece);
/* 0 at the end. */
uint8_t take_byte(struct cursor *input);
/* Newly allocated, and of exactly their size, so that ASan sees a read past the end. The second adds a zero byte. */
void *copy_of(struct cursor bytes);
char *text_of(struct cursor bytes);
static inline struct cursor bytes_of(const char *text)
{
	return (struct cursor){ (const uint8_t *)text, strlen(text) };
}

/* A file in memory, open at its start. */
int file_of(struct cursor bytes);
/* Makes or replaces a file in the scratch folder. */
void put_file(const char *path, struct cursor bytes);
/* The paths of these two end with a NULL. The second runs an input that must leave those files as they are. */
void put_folders(const char *const *paths);
void check_untouched(const char *const *paths, void (*act)(struct cursor input), struct cursor input);
/* Returns after a die() too. */
void run_until_death(void (*act)(struct cursor input), struct cursor input);

/* An empty tmp file system as a guest's root. */
struct fs_context *guest_tree_new(void);

/* walls.c */

/* Leaves the host's network for good, and makes the scratch folder. False if the host does not allow it. */
MUST_USE bool walls_raise(void);
/* Between these two, the scratch folder is the root and starts empty. A crash leaves it too. */
void walls_enter(void);
void walls_leave(void);
