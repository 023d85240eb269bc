/* The containers, charging, frames and pagesets. */
#include <stdlib.h>

#include "platform/base/alloc.h"
#include "platform/base/cursor.h"
#include "platform/base/hash.h"
#include "platform/base/pageset.h"
#include "platform/base/text.h"
#include "tests/unit/unit.h"

#define ITEMS 500
#define STEPS 20000

UNIT_TEST(taking_more_than_is_left_fails_and_keeps_the_cursor)
{
	static const uint8_t bytes[4] = { 1, 2, 3, 4 };
	struct cursor c = { bytes, sizeof(bytes) }, head;
	const char *string;
	ck_assert(!cursor_take(&c, 5, &head));
	ck_assert(!cursor_string(&c, &string));
	ck_assert_uint_eq(c.left, 4);
}

UNIT_TEST(a_tree_stays_ordered_and_balanced)
{
	static struct tree_node nodes[ITEMS];
	struct tree tree = { 0 };
	unsigned seed = 1, count = 0;
	for (int step = 0; step < STEPS; step++) {
		struct tree_node *node = &nodes[rand_r(&seed) % ITEMS];
		count += tree_linked(node) ? -1 : 1;
		if (tree_linked(node))
			tree_remove(&tree, node);
		else
			tree_insert(&tree, node, (uint64_t)step / 3);
	}
	ck_assert_int_le(tree.root->height, 12);
	for (struct tree_node *node = tree_at_least(&tree, 0), *last = NULL; node;
	     last = node, node = tree_next(node)) {
		ck_assert_ptr_eq(tree_prev(node), last);
		ck_assert(!last || last->key <= node->key);
		ck_assert_uint_eq(tree_at_most(&tree, node->key)->key, node->key);
		count--;
	}
	ck_assert_uint_eq(count, 0);
}

UNIT_TEST(a_hash_table_finds_everything_even_without_memory_to_grow)
{
	static struct hash_node nodes[ITEMS];
	struct hash_table table = { 0 };
	for (uint64_t i = 0; i < ITEMS; i++) {
		if (i == ITEMS / 4)
			charge_set_limit(charge_used());
		hash_insert(&table, &nodes[i], hash_bytes(&i, sizeof(i), 0));
	}
	for (uint64_t i = 0; i < ITEMS; i++) {
		ck_assert_ptr_eq(hash_find(&table, hash_bytes(&i, sizeof(i), 0), NULL), &nodes[i]);
		hash_remove(&table, &nodes[i]);
	}
	ck_assert_uint_eq(table.count, 0);
	hash_destroy(&table);
}

UNIT_TEST(allocation_fails_at_the_limit_and_says_so_once)
{
	uint64_t before = charge_used();
	charge_set_limit(before + 10 * KIB);
	AUTO_TEXT text = { 0 };
	for (int i = 0; i < STEPS; i++)
		text_printf(&text, "%d", i);
	ck_assert(text.failed && text.length == strlen(text.bytes));
	ck_assert_ptr_null(kalloc_array(SIZE_MAX / 2, 4));
	ck_assert(charge_was_refused() && !charge_was_refused());
	text_free(&text);
	ck_assert_uint_eq(charge_used(), before);
}

UNIT_TEST(frames_are_zeroed_never_shared_and_join_up_again)
{
	static struct {
		frame_t first;
		uint32_t count;
	} runs[ITEMS];
	uint64_t before = charge_used();
	unsigned seed = 2;
	for (int step = 0; step < STEPS + ITEMS; step++) {
		int i = step < STEPS ? rand_r(&seed) % ITEMS : step - STEPS;
		for (uint32_t page = 0; page < runs[i].count; page++)
			ck_assert(*(int *)frame_bytes(runs[i].first + page) == i + 1);
		frames_unref(runs[i].first, runs[i].count);
		runs[i].count = step < STEPS ? 1 + rand_r(&seed) % 8 : 0;
		runs[i].first = runs[i].count ? frames_new(&runs[i].count, true) : 0;
		for (uint32_t page = 0; page < runs[i].count; page++) {
			ck_assert(*(int *)frame_bytes(runs[i].first + page) == 0);
			*(int *)frame_bytes(runs[i].first + page) = i + 1;
		}
	}
	ck_assert_uint_eq(charge_used(), before);
	ck_assert_uint_eq(frames_new_exact(ITEMS), 1);
}

UNIT_TEST(frames_stop_at_the_limit)
{
	charge_set_limit(charge_used() + 10 * PAGE_BYTES);
	uint32_t count = 100;
	ck_assert_uint_ne(frames_new(&count, false), 0);
	ck_assert_uint_eq(count, 10);
	ck_assert_uint_eq(frames_new(&count, false), 0);
}

UNIT_TEST(a_pageset_behaves_as_an_array_of_bytes)
{
	enum {
		SIZE = 100 * 4096
	};
	static uint8_t model[2 * SIZE], buffer[2 * SIZE];
	struct page_quota quota = { .limit = 200 };
	struct pageset *set = pageset_new(&quota);
	unsigned seed = 3;
	for (int step = 0; step < ITEMS; step++) {
		uint64_t offset = (uint64_t)rand_r(&seed) % SIZE, length = (uint64_t)rand_r(&seed) % (SIZE / 8);
		struct iter iter = iter_of_buffer(memset(buffer, step | 1, length), length);
		if (step % 4 == 0) {
			pageset_resize(set, offset);
			memset(model + offset, 0, sizeof(model) - offset);
		} else if (step % 4 == 1) {
			pageset_punch(set, offset, length);
			memset(model + offset, 0, length);
		} else {
			ck_assert_int_eq(pageset_write(set, offset, &iter), length);
			memcpy(model + offset, buffer, length);
		}
		iter = iter_of_buffer(buffer, sizeof(buffer));
		ck_assert_int_eq(pageset_read(set, 0, &iter), set->size);
		ck_assert(memcmp(buffer, model, set->size) == 0);
	}
	ck_assert_int_eq(pageset_allocate(set, 0, 1000 * PAGE_BYTES), -ENOSPC);
	pageset_unref(set);
	ck_assert_uint_eq(quota.used, 0);
}
