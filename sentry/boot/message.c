/* Parses the boot message. cli/encode.c writes it. */
#include "sentry/boot/message.h"

#include "platform/base/alloc.h"

/* Reads a count and makes room for that many items, and one more. Each takes at least a byte. */
static void *parse_count(struct cursor *bytes, uint32_t *count, size_t item_size)
{
	if (!cursor_read(bytes, count, sizeof(*count)) || *count > bytes->left)
		return NULL;
	return kalloc_array((size_t)*count + 1, item_size);
}

static bool parse_strings(struct cursor *bytes, struct strings *list)
{
	list->items = parse_count(bytes, &list->count, sizeof(*list->items));
	if (!list->items)
		return false;
	for (uint32_t i = 0; i < list->count; i++)
		if (!cursor_string(bytes, &list->items[i]))
			return false;
	return true;
}

static bool parse_groups(struct cursor *bytes, struct boot_message *message)
{
	message->groups = parse_count(bytes, &message->group_count, sizeof(uint32_t));
	return message->groups && cursor_read(bytes, message->groups, message->group_count * sizeof(uint32_t));
}

static bool parse_filter(struct cursor *bytes, struct boot_message *message)
{
	message->filter = parse_count(bytes, &message->filter_length, sizeof(uint64_t));
	return message->filter && cursor_read(bytes, message->filter, message->filter_length * sizeof(uint64_t));
}

static bool parse_node(struct cursor *bytes, struct boot_node *node)
{
	return cursor_read(bytes, &node->is, sizeof(node->is)) && node->is.kind < NODE_KINDS &&
	       cursor_string(bytes, &node->path) && node->path[0] == '/' && cursor_string(bytes, &node->source);
}

static bool parse_nodes(struct cursor *bytes, struct boot_message *message)
{
	message->nodes = parse_count(bytes, &message->node_count, sizeof(*message->nodes));
	if (!message->nodes)
		return false;
	for (uint32_t i = 0; i < message->node_count; i++)
		if (!parse_node(bytes, &message->nodes[i]))
			return false;
	return message->node_count == 0 || message->nodes[0].is.kind <= NODE_TMP;
}

static bool rules_are_valid(const struct strings *rules)
{
	for (uint32_t i = 0; i < rules->count; i++)
		if (rules->items[i][0] != RULE_HIDE && rules->items[i][0] != RULE_SHOW)
			return false;
	return true;
}

static bool parse_body(struct cursor *bytes, struct boot_message *message)
{
	return cursor_read(bytes, &message->settings, sizeof(message->settings)) &&
	       message->settings.platform < PLATFORM_KINDS && cursor_string(bytes, &message->hostname) &&
	       cursor_string(bytes, &message->workdir) && cursor_string(bytes, &message->strace_calls) &&
	       parse_strings(bytes, &message->argv) && parse_strings(bytes, &message->envp) &&
	       parse_strings(bytes, &message->rules) && rules_are_valid(&message->rules) &&
	       parse_strings(bytes, &message->sysctls) && message->sysctls.count % 2 == 0 &&
	       parse_groups(bytes, message) && parse_nodes(bytes, message) && parse_filter(bytes, message) &&
	       (message->argv.count > 0 || message->node_count > 0);
}

int boot_message_parse(struct cursor bytes, struct boot_message *message)
{
	struct boot_header header;
	*message = (struct boot_message){ 0 };
	if (!cursor_read(&bytes, &header, sizeof(header)) || header.magic != BOOT_MAGIC)
		return -EBADMSG;
	if (header.version != BOOT_VERSION)
		return -EPROTO;
	return header.length == bytes.left && parse_body(&bytes, message) && bytes.left == 0 ? 0 : -EBADMSG;
}

void boot_message_free(struct boot_message *message)
{
	kfree(message->argv.items);
	kfree(message->envp.items);
	kfree(message->rules.items);
	kfree(message->sysctls.items);
	kfree(message->filter);
	kfree(message->groups);
	kfree(message->nodes);
}
