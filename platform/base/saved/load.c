/* Makes an image's objects: first each after all that it needs, then the later steps in that same order. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "platform/base/saved/engine.h"
#include "platform/base/saved/format.h"

#define FAILURE_SIZE 900

/* The linker gathers these. */
extern const struct saved_type *const types_begin[] __asm__("__start_saved_types");
extern const struct saved_type *const types_end[] __asm__("__stop_saved_types");

struct object {
	const struct saved_type *type;
	const struct record *record;
	void *address;
	/* While it waits for what it needs. */
	const struct record *next_field;
	struct object *needed_by;
	struct object *created_next;
	bool created;
};

static struct {
	void (*fail)(const char *message);
	const struct record *all;
	struct object *objects; /* one with no record follows the last */
	size_t count;
	struct object *created_first, **created_last;
} loader;

const struct record *record_in_hand;

void load_fail(const char *format, ...)
{
	char message[FAILURE_SIZE];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	loader.fail(message);
	abort();
}

void load_damaged(const char *what)
{
	if (record_in_hand)
		load_fail("the image is damaged (in a %s: %s)", record_name(record_in_hand), what ?: "a value");
	load_fail("the image is damaged (%s)", what ?: "a value");
}

void load_must(int64_t result)
{
	if (result == -ENOMEM)
		load_fail("the sandbox does not fit in its memory limit");
	if (result < 0)
		load_damaged(strerrordesc_np((int)-result));
}

void *load_allocated(void *memory)
{
	if (!memory)
		load_fail("the sandbox does not fit in its memory limit");
	return memory;
}

static struct object *object_named_by(const struct record *field)
{
	if ((field->kind != ITEM_NEEDED && field->kind != ITEM_LINK) || field->number - 1 >= loader.count)
		load_damaged(record_name(field));
	return &loader.objects[field->number - 1];
}

void *load_optional(const struct record *record, const char *name, const char *family)
{
	const struct record *field = load_field(record, name);
	if (!field)
		return NULL;
	const struct object *object = object_named_by(field);
	const struct saved_type *type = object->type;
	if (!object->created || (strcmp(type->name, family) != 0 && strcmp(type->family ?: "", family) != 0))
		load_damaged(record_name(field));
	return object->address;
}

void *load_object(const struct record *record, const char *name, const char *family)
{
	void *object = load_optional(record, name, family);
	if (!object)
		load_damaged(name);
	return object;
}

frame_t load_pages(const struct record *group, uint64_t end, struct page_run *run)
{
	uint64_t earliest = run->at + run->count;
	run->at = load_uint(group, "at", end);
	run->from = (uint32_t)load_uint(group, "from", UINT32_MAX);
	run->count = (uint32_t)load_uint(group, "count", min(end - run->at, (uint64_t)UINT32_MAX));
	LOAD_CHECK(run->at >= earliest && run->count > 0);
	if ((uint64_t)first_image_frame + run->from + run->count > memfile_frame_limit())
		load_damaged("its pages are cut short");
	return first_image_frame + run->from;
}

static const struct saved_type *type_named(const char *name)
{
	for (const struct saved_type *const *type = types_begin; type < types_end; type++)
		if (strcmp((*type)->name, name) == 0)
			return *type;
	load_fail("it holds a '%s', which this Kordon does not know; upgrade Kordon", name);
}

static void list_objects(void)
{
	const struct record *first = loader.all + 1, *end = record_after(loader.all);
	for (const struct record *record = first; record < end; record = record_after(record))
		loader.count++;
	loader.objects = load_allocated(calloc(loader.count + 1, sizeof(*loader.objects)));
	const struct saved_type **types = load_allocated(calloc(NAMES_MAX, sizeof(const struct saved_type *)));
	struct object *object = loader.objects;
	for (const struct record *record = first; record < end; record = record_after(record)) {
		types[record->name] = types[record->name] ?: type_named(record_name(record));
		*object++ = (struct object){ .type = types[record->name], .record = record };
	}
	free(types);
}

/* The next one that it needs and that does not exist yet. */
static struct object *next_need(struct object *object)
{
	for (; object->next_field < record_after(object->record); object->next_field++)
		if (object->next_field->kind == ITEM_NEEDED && !object_named_by(object->next_field)->created)
			return object_named_by(object->next_field);
	return NULL;
}

static void create_with_needs(struct object *object)
{
	object->next_field = object->record + 1;
	while (object) {
		record_in_hand = object->record;
		struct object *need = next_need(object);
		if (need) {
			if (need->next_field)
				load_damaged("objects need one another");
			need->next_field = need->record + 1;
			need->needed_by = object;
			object = need;
			continue;
		}
		object->address = object->type->create(object->record);
		object->created = true;
		*loader.created_last = object;
		loader.created_last = &object->created_next;
		object = object->needed_by;
	}
}

#define for_each_created(object)                                 \
	for (const struct object *object = loader.created_first; \
	     (object) && (record_in_hand = (object)->record, true); (object) = (object)->created_next)

const struct record *load_open(const void *bytes, size_t length, void (*fail)(const char *message))
{
	loader.fail = fail;
	loader.all = records_parse(bytes, length);
	return loader.all + 1;
}

void load_all(const struct saved_type *root)
{
	list_objects();
	LOAD_CHECK(loader.objects[0].type == root);
	for (const struct record *field = loader.all + 1; field < record_after(loader.all + 1); field++)
		LOAD_CHECK(field->kind != ITEM_NEEDED);
	loader.created_last = &loader.created_first;
	for (struct object *object = loader.objects; object->record; object++)
		if (!object->created)
			create_with_needs(object);
	for_each_created(object)
		if (object->type->link)
			object->type->link(object->record, object->address);
	for_each_created(object)
		if (object->type->finish)
			object->type->finish(object->record, object->address);
	for_each_created(object)
		if (object->type->release)
			object->type->release(object->address);
	record_in_hand = NULL;
	free(TAKE(loader.objects));
	loader.count = 0;
	loader.created_first = NULL;
	records_free();
}
