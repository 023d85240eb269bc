/* Chained hash tables, and a multiplicative hash with secret constants. */
#include "platform/base/hash.h"

#include <string.h>

#include "platform/base/alloc.h"
#include "platform/base/random.h"

#define UNBUCKETED_MAX 4
#define FIRST_BUCKETS 16

static uint64_t secrets[3];

static uint64_t fold(uint64_t a, uint64_t b)
{
	unsigned __int128 product = (unsigned __int128)a * b;
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_pair(uint64_t a, uint64_t b)
{
	if (unlikely(!secrets[2])) {
		random_bytes(secrets, sizeof(secrets));
		secrets[2] |= 1;
	}
	return fold(fold(a ^ secrets[0], b ^ secrets[1]), secrets[2]);
}

uint64_t hash_bytes(const void *bytes, size_t length, uint64_t salt)
{
	const uint8_t *at = bytes;
	uint64_t hash = hash_pair(salt, length), word;
	for (; length >= sizeof(word); length -= sizeof(word), at += sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		hash = hash_pair(hash, word);
	}
	for (word = 0; length; length--)
		word = word << 8 | *at++;
	return hash_pair(hash, word);
}

static struct hash_node **bucket(struct hash_table *table, uint64_t hash)
{
	return table->buckets ? &table->buckets[hash & table->mask] : &table->only;
}

static void push(struct hash_table *table, struct hash_node *node)
{
	struct hash_node **head = bucket(table, node->hash);
	node->next = *head;
	*head = node;
}

static void grow(struct hash_table *table)
{
	size_t count = table->buckets ? (table->mask + 1) * 4 : FIRST_BUCKETS;
	struct hash_table bigger = { .mask = count - 1, .count = table->count };
	bigger.buckets = kalloc_array(count, sizeof(void *));
	if (!bigger.buckets)
		return;
	for (size_t i = 0; i <= table->mask; i++) {
		for (struct hash_node *node = *bucket(table, i), *next; node; node = next) {
			next = node->next;
			push(&bigger, node);
		}
	}
	kfree(table->buckets);
	*table = bigger;
}

void hash_insert(struct hash_table *table, struct hash_node *node, uint64_t hash)
{
	if (table->count++ >= max(table->mask, (size_t)UNBUCKETED_MAX))
		grow(table);
	node->hash = hash;
	push(table, node);
}

void hash_remove(struct hash_table *table, struct hash_node *node)
{
	struct hash_node **link = bucket(table, node->hash);
	while (*link != node) {
		ASSERT(*link);
		link = &(*link)->next;
	}
	*link = node->next;
	node->next = NULL;
	table->count--;
}

struct hash_node *hash_find(const struct hash_table *table, uint64_t hash, const struct hash_node *after)
{
	struct hash_node *node = table->buckets ? table->buckets[hash & table->mask] : table->only;
	if (after)
		node = after->next;
	while (node && node->hash != hash)
		node = node->next;
	return node;
}

void hash_destroy(struct hash_table *table)
{
	kfree(table->buckets);
	*table = (struct hash_table){ 0 };
}
