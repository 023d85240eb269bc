/* An intrusive hash table. A zeroed table is empty. Insertion cannot fail: when there is no memory
 * to grow, the chains get longer. The hash is keyed, so a guest cannot aim at one chain. */
#pragma once

#include "platform/base/base.h"

struct hash_node {
	struct hash_node *next;
	uint64_t hash;
};

struct hash_table {
	struct hash_node **buckets; /* NULL while `only` serves as the one bucket */
	struct hash_node *only;
	size_t mask, count;
};

uint64_t hash_bytes(const void *bytes, size_t length, uint64_t salt);
uint64_t hash_pair(uint64_t a, uint64_t b);

void hash_insert(struct hash_table *table, struct hash_node *node, uint64_t hash);
void hash_remove(struct hash_table *table, struct hash_node *node);

/* The first node with this hash after `after`, or from the start if that is NULL. */
struct hash_node *hash_find(const struct hash_table *table, uint64_t hash, const struct hash_node *after);

/* Frees the buckets; the nodes are the caller's. */
void hash_destroy(struct hash_table *table);
