/* Gives names their addresses. When the table is full the name that was used longest ago is forgotten, and its
 * address is not given out again until all the others have been. */
#include "net/egress/names.h"

#include "net/egress/protocol.h"
#include "platform/base/alloc.h"

#define MOST_NAMES 4096

struct name {
	struct list node;
	uint16_t number;
	char text[];
};

static struct list names; /* the last to be used comes first */
static uint32_t name_count;
static uint16_t last_number;

static struct ip_address address_of(const struct name *name)
{
	return name ? egress_address(EGRESS_NAMES + name->number) : ip_any(AF_INET);
}

static struct name *use(struct name *name)
{
	list_remove(&name->node);
	list_prepend(&names, &name->node);
	return name;
}

static struct name *with_number(uint16_t number)
{
	list_for_each(&names, struct name, name, node)
		if (name->number == number)
			return use(name);
	return NULL;
}

static struct name *add(const char *text, uint16_t number)
{
	size_t size = strlen(text) + 1;
	struct name *name = kalloc(sizeof(*name) + size);
	if (!name)
		return NULL;
	name->number = number;
	memcpy(name->text, text, size);
	if (name_count++ == MOST_NAMES) {
		AUTO_FREE struct name *oldest = list_last(&names, struct name, node);
		list_remove(&oldest->node);
		name_count--;
	}
	return use(name);
}

struct ip_address name_find(const char *text)
{
	list_for_each(&names, struct name, name, node)
		if (strcmp(name->text, text) == 0)
			return address_of(use(name));
	return address_of(NULL);
}

struct ip_address name_claim(const char *text)
{
	struct ip_address address = name_find(text);
	if (!ip_is_any(address))
		return address;
	while (with_number(++last_number))
		;
	return address_of(add(text, last_number));
}

const char *name_at(struct ip_address address)
{
	uint32_t number = ntohl(ip_to_v4(address)) - EGRESS_NAMES;
	const struct name *name = ip_is_v4(address) && number <= UINT16_MAX ? with_number((uint16_t)number) : NULL;
	return name ? name->text : NULL;
}

static void save(UNUSED void *object)
{
	save_uint("last-number", last_number);
	list_for_each(&names, struct name, name, node) {
		save_begin("name");
		save_string("text", name->text);
		save_uint("number", name->number);
		save_end();
	}
}

static void *create(const struct record *record)
{
	last_number = (uint16_t)load_uint(record, "last-number", UINT16_MAX);
	LOAD_CHECK(load_count(record, "name") <= MOST_NAMES);
	load_each(record, "name", field) {
		const char *text = load_string(field, "text", EGRESS_NAME_SIZE - 1);
		LOAD_CHECK(text);
		load_allocated(add(text, (uint16_t)load_uint(field, "number", UINT16_MAX)));
	}
	return &names;
}

SAVED_TYPE(saved_egress_names, .name = "egress-names", .save = save, .create = create);
