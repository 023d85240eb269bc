/* Stores a boot message, and reads it back. */
#include "cli/named/plan.h"

static const char *const node_kinds[NODE_KINDS] = {
	[NODE_COW] = "cow",   [NODE_READ_ONLY] = "ro",	[NODE_SHARED] = "rw",	  [NODE_TMP] = "tmp",
	[NODE_PROC] = "proc", [NODE_SYS] = "sys",	[NODE_DEV] = "dev",	  [NODE_DEVICE] = "device",
	[NODE_MASK] = "mask", [NODE_FREEZE] = "freeze", [NODE_FOLDER] = "folder", [NODE_LINK] = "link",
	[NODE_FILE] = "file",
};

/* A member of a struct that is a bool or an unsigned number. A table ends with a row that has no key. */
struct member {
	const char *key;
	size_t offset, size;
};

#define MEMBER(key, type, name)                                                       \
	{                                                                             \
		key, offsetof(struct type, name), sizeof(((struct type *)NULL)->name) \
	}

static const struct member node_members[] = {
	MEMBER("mode", node_settings, mode),
	MEMBER("uid", node_settings, uid),
	MEMBER("gid", node_settings, gid),
	MEMBER("isFile", node_settings, is_file),
	MEMBER("isProject", node_settings, is_project),
	MEMBER("isShallow", node_settings, is_shallow),
	MEMBER("isCover", node_settings, is_cover),
	MEMBER("hasFlags", node_settings, has_flags),
	MEMBER("flags", node_settings, flags),
	MEMBER("size", node_settings, size),
	MEMBER("device", node_settings, device),
	{ 0 },
};

static const struct member process_members[] = {
	MEMBER("uid", boot_settings, uid),
	MEMBER("gid", boot_settings, gid),
	MEMBER("umask", boot_settings, umask),
	MEMBER("effectiveCaps", boot_settings, capabilities.effective),
	MEMBER("permittedCaps", boot_settings, capabilities.permitted),
	MEMBER("boundingCaps", boot_settings, capabilities.bounding),
	MEMBER("createWorkdir", boot_settings, create_workdir),
	{ 0 },
};

/* Those that are zero are left out. */
static void put_members(struct json_object *object, const struct member *members, const void *from)
{
	for (const struct member *member = members; member->key; member++) {
		uint64_t value = 0;
		memcpy(&value, (const char *)from + member->offset, member->size);
		if (value && member->size == sizeof(bool))
			put_bool(object, member->key, true);
		else if (value)
			put_number(object, member->key, value);
	}
}

static void get_members(struct field object, const struct member *members, void *to)
{
	for (const struct member *member = members; member->key; member++) {
		struct field field = field_of(object, member->key);
		uint64_t highest = member->size == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
		uint64_t value = member->size == sizeof(bool) ? field_bool(field) : field_unsigned(field, highest);
		memcpy((char *)to + member->offset, &value, member->size);
	}
}

static struct json_object *node_to_json(const struct boot_node *node)
{
	struct json_object *object = json_object_new_object();
	put_text(object, "kind", node_kinds[node->is.kind]);
	put_text(object, "path", node->path);
	if (node->source && node->source[0])
		put_text(object, "source", node->source);
	put_members(object, node_members, &node->is);
	return object;
}

static struct boot_node node_from_json(struct field json)
{
	struct boot_node node = {
		.is.kind = (uint32_t)field_choice(field_of(json, "kind"), node_kinds, NODE_KINDS),
		.path = field_absolute_path(field_of(json, "path")),
		.source = field_string(field_of(json, "source"), ""),
	};
	get_members(json, node_members, &node.is);
	return node;
}

struct json_object *plan_to_json(const struct boot_message *message)
{
	struct json_object *plan = json_object_new_object();
	struct json_object *groups = json_object_new_array(), *nodes = json_object_new_array();
	for (uint32_t i = 0; i < message->group_count; i++)
		json_object_array_add(groups, json_object_new_uint64(message->groups[i]));
	for (uint32_t i = 0; i < message->node_count; i++)
		json_object_array_add(nodes, node_to_json(&message->nodes[i]));
	put_strings(plan, "command", message->argv);
	put_strings(plan, "environment", message->envp);
	put_text(plan, "workdir", message->workdir);
	put_members(plan, process_members, &message->settings);
	json_object_object_add(plan, "groups", groups);
	put_text(plan, "hostname", message->hostname);
	put_bool(plan, "hostNetwork", message->settings.host_network);
	json_object_object_add(plan, "nodes", nodes);
	put_strings(plan, "rules", message->rules);
	return plan;
}

struct boot_message plan_process_from_json(struct field json)
{
	struct boot_message message = {
		.workdir = field_absolute_path(field_of(json, "workdir")),
		.envp = field_strings(field_of(json, "environment")),
	};
	get_members(json, process_members, &message.settings);
	for_each_item(group, field_of(json, "groups"))
		APPEND(message.groups, message.group_count) = field_id(group);
	return message;
}

struct boot_message plan_from_json(struct field json)
{
	struct boot_message message = plan_process_from_json(json);
	message.argv = field_strings(field_of(json, "command"));
	message.hostname = field_string(field_of(json, "hostname"), "");
	message.settings.host_network = field_bool(field_of(json, "hostNetwork"));
	message.rules = field_strings(field_of(json, "rules"));
	for_each_item(node, field_of(json, "nodes"))
		APPEND(message.nodes, message.node_count) = node_from_json(node);
	if (message.node_count == 0)
		field_fault(field_of(json, "nodes"), "must hold the root");
	return message;
}
