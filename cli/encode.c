/* Encodes the boot message. Errors stay in the stream until the end. */
#include "cli/encode.h"

static void put_string(FILE *file, const char *string)
{
	fputs(string ?: "", file);
	fputc('\0', file);
}

static void put_count(FILE *file, uint32_t count)
{
	fwrite(&count, sizeof(count), 1, file);
}

static void put_strings(FILE *file, const struct strings *list)
{
	put_count(file, list->count);
	for (uint32_t i = 0; i < list->count; i++)
		put_string(file, list->items[i]);
}

static void put_body(FILE *file, const struct boot_message *message)
{
	fwrite(&message->settings, sizeof(message->settings), 1, file);
	put_string(file, message->hostname);
	put_string(file, message->workdir);
	put_string(file, message->strace_calls);
	put_strings(file, &message->argv);
	put_strings(file, &message->envp);
	put_strings(file, &message->rules);
	put_strings(file, &message->sysctls);
	put_count(file, message->group_count);
	for (uint32_t i = 0; i < message->group_count; i++)
		put_count(file, message->groups[i]);
	put_count(file, message->node_count);
	for (uint32_t i = 0; i < message->node_count; i++) {
		const struct boot_node *node = &message->nodes[i];
		fwrite(&node->is, sizeof(node->is), 1, file);
		put_string(file, node->path);
		put_string(file, node->source);
	}
	put_count(file, message->filter_length);
	if (message->filter_length)
		fwrite(message->filter, sizeof(*message->filter), message->filter_length, file);
}

bool boot_message_write(const struct boot_message *message, FILE *file)
{
	struct boot_header header = { BOOT_MAGIC, BOOT_VERSION, 0 };
	fwrite(&header, sizeof(header), 1, file);
	put_body(file, message);
	header.length = (uint64_t)ftell(file) - sizeof(header);
	if (fseek(file, 0, SEEK_SET) != 0)
		return false;
	fwrite(&header, sizeof(header), 1, file);
	return fflush(file) == 0 && !ferror(file);
}
