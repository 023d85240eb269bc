/* Writes and reads the record of a named sandbox. */
#include "cli/named/record.h"

#include <sys/random.h>

#include "cli/budget.h"
#include "cli/image/image.h"
#include "cli/named/plan.h"

static const char *made_up_name(void)
{
	uint16_t random[3];
	must(getrandom(random, sizeof(random), 0), "make up a name");
	return format_string("sandbox-%04x%04x%04x", random[0], random[1], random[2]);
}

static struct json_object *labels_to_json(struct strings labels)
{
	struct json_object *object = json_object_new_object();
	for (uint32_t i = 0; i < labels.count; i++) {
		char *value = format_string("%s", labels.items[i]), *key = strsep(&value, "=");
		if (!key[0] || !is_utf8(labels.items[i], strlen(labels.items[i])))
			die("--label %s is not KEY=VALUE in UTF-8", labels.items[i]);
		put_text(object, key, value ?: "");
	}
	return object;
}

struct json_object *named_describe(const struct naming *naming, const struct boot_message *message)
{
	struct json_object *record = json_object_new_object();
	put_text(record, "folder", naming->folder ?: current_folder());
	put_text(record, "rootfs", node_is_tree(&message->nodes[0]) ? message->nodes[0].source : "");
	json_object_object_add(record, "labels", labels_to_json(naming->labels));
	put_bool(record, "removesItself", naming->removes_itself);
	put_bool(record, "runsCommand", message->argv.count > 0);
	json_object_object_add(record, "plan", plan_to_json(message));
	return record;
}

/* Returns the record that it had. */
static struct json_object *take_description(struct state *state, struct json_object *description)
{
	struct field earlier = state->record;
	put_field(description, "format", field_of(earlier, "format"));
	put_field(description, "created", field_of(earlier, "created"));
	state->record.value = description;
	image_pin(named_root(state), state->path);
	return earlier.value;
}

struct state named_claim(const char *name, const struct naming *naming, const struct boot_message *message)
{
	if (name && name[0] == '-')
		die("the name %s would be taken for a flag; flags come before names", name);
	struct json_object *description = named_describe(naming, message);
	struct state state = state_claim(name ?: made_up_name(), true);
	json_object_put(take_description(&state, description));
	return state;
}

struct json_object *named_replace(struct state *state, const struct naming *naming, const struct boot_message *message)
{
	return take_description(state, named_describe(naming, message));
}

void named_note_start(struct state *state, const struct boot_message *message)
{
	put_bool(state->record.value, "runsCommand", message->argv.count > 0);
	json_object_object_del(state->record.value, "ending");
}

bool named_removes_itself(const struct state *state)
{
	return field_bool(field_of(state->record, "removesItself"));
}

const char *named_root(const struct state *state)
{
	const char *root = state_text(state, "rootfs");
	return root[0] ? root : NULL;
}

struct boot_message named_plan(const struct state *state)
{
	struct boot_message message = plan_from_json(field_of(state->record, "plan"));
	struct policy policy = state_policy(state);
	budget_apply(&policy.limits, &message.settings);
	return message;
}

struct boot_message named_process(const struct state *state)
{
	struct boot_message message = plan_process_from_json(field_of(state->record, "plan"));
	message.settings.create_workdir = false;
	budget_default_rlimits(message.settings.limits);
	return message;
}
