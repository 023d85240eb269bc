/* Saves and loads the members that a table lists, and timers. */
#include <limits.h>
#include <string.h>

#include "platform/base/events.h"
#include "platform/base/saved.h"

static unsigned spare_bits(const struct saved_member *member)
{
	return (unsigned)(sizeof(uint64_t) - member->size) * CHAR_BIT;
}

static void save_member(const struct saved_member *member, const char *place)
{
	uint64_t value = 0;
	if (member->kind == MEMBER_BYTES) {
		save_bytes(member->name, place, member->size);
		return;
	}
	if (member->kind == MEMBER_TEXT) {
		save_bytes(member->name, place, strnlen(place, member->size - 1));
		return;
	}
	memcpy(&value, place, member->size);
	if (value && member->kind == MEMBER_SIGNED)
		save_int(member->name, (int64_t)(value << spare_bits(member)) >> spare_bits(member));
	else if (value)
		save_uint(member->name, value);
}

void save_members(const struct saved_member *members, const void *object)
{
	for (const struct saved_member *member = members; member->name; member++)
		save_member(member, (const char *)object + member->offset);
}

static uint64_t load_number(const struct record *record, const struct saved_member *member)
{
	if (member->highest || member->kind == MEMBER_UNSIGNED)
		return load_uint(record, member->name, member->highest ?: UINT64_MAX >> spare_bits(member));
	int64_t highest = INT64_MAX >> spare_bits(member);
	return (uint64_t)load_int(record, member->name, -highest - 1, highest);
}

void load_members(const struct record *record, const struct saved_member *members, void *object)
{
	for (const struct saved_member *member = members; member->name; member++) {
		char *place = (char *)object + member->offset;
		size_t length = member->size;
		uint64_t number;
		const void *value = &number;
		if (member->kind == MEMBER_BYTES || member->kind == MEMBER_TEXT)
			value = load_bytes(record, member->name, length - (member->kind == MEMBER_TEXT), &length);
		else
			number = load_number(record, member);
		memset(place, 0, member->size);
		if (value)
			memcpy(place, value, length);
	}
}

void save_timer(const char *name, const struct timer *timer)
{
	if (timer_started(timer))
		save_uint(name, timer->node.key);
}

void load_timer(const struct record *record, const char *name, struct timer *timer)
{
	if (load_field(record, name))
		timer_start(timer, (nanos)load_uint(record, name, FOREVER));
}
