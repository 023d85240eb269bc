/* Intrusive circular lists. A zeroed head is an empty list and a zeroed node is on none. */
#pragma once

#include "platform/base/base.h"

struct list {
	struct list *next, *prev;
};

static inline bool list_empty(const struct list *head)
{
	return !head->next || head->next == head;
}

static inline bool list_linked(const struct list *node)
{
	return node->next != NULL;
}

static inline void list_insert_after(struct list *position, struct list *node)
{
	if (!position->next)
		position->next = position->prev = position;
	node->prev = position;
	node->next = position->next;
	position->next->prev = node;
	position->next = node;
}

static inline void list_prepend(struct list *head, struct list *node)
{
	list_insert_after(head, node);
}

static inline void list_append(struct list *head, struct list *node)
{
	list_insert_after(head->prev ? head->prev : head, node);
}

/* Does nothing to a node that is on no list. */
static inline void list_remove(struct list *node)
{
	if (!node->next)
		return;
	node->prev->next = node->next;
	node->next->prev = node->prev;
	node->next = node->prev = NULL;
}

static inline void *list_owner(const struct list *head, struct list *node, size_t offset)
{
	return !node || node == head ? NULL : (char *)node - offset;
}

/* Each gives NULL past the end. */
#define list_first(head, type, member) ((type *)list_owner(head, (head)->next, offsetof(type, member)))
#define list_last(head, type, member) ((type *)list_owner(head, (head)->prev, offsetof(type, member)))
#define list_next(head, item, member) \
	((__typeof__(item))list_owner(head, (item)->member.next, offsetof(__typeof__(*(item)), member)))

/* Declares `item`. The body may remove or free `item`, but no other element. */
#define list_for_each(head, type, item, member)                                 \
	for (type *item = list_first(head, type, member), *item##_after = NULL; \
	     (item) && (item##_after = list_next(head, item, member), true); (item) = item##_after)
