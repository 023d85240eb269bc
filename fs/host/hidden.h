/* Decides which host entries the guest may see, by the rules of hidden_add(). */
#pragma once

#include "platform/base/base.h"

/* A guest path, as a chain of names that ends at "/", which has no parent. */
struct trail {
	const struct trail *parent;
	const char *name;
	uint32_t rule; /* the last rule that matches it or a folder above it, from 1; 0 for none */
};

enum visibility {
	VISIBLE,
	HIDDEN,
	VISIBLE_IF_FOLDER, /* hidden, but a later rule brings back something below it */
};

/* `name` is borrowed by the result. */
struct trail trail_step(const struct trail *folder, const char *name);
enum visibility trail_visibility(const struct trail *trail);
/* The path, or as much of its end as fits. */
const char *trail_path(const struct trail *trail, char *buffer, size_t capacity);
/* Both are for hidden_refusals(). */
void trail_note_refusal(const struct trail *trail);
void hidden_set_refusals(uint64_t count, const char *first);

/* Whether the same entries below a folder are hidden at both of these paths. */
bool trails_hide_alike(const struct trail *a, const struct trail *b);

/* Whether a host file system that folds case or has short names might take `name` for another,
 * which a rule speaks of. */
bool hidden_may_alias(const char *name);
