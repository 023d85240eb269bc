/* Parses a changes file, and checks all that its readers rely on. */
#include "cli/review/layers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/paths.h"
#include "fs/filesystems.h"

static const char damaged[] = "the sandbox's changes are damaged";

const char *changes_check_header(int fd)
{
	struct changes_header header;
	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.magic, CHANGES_MAGIC, sizeof(header.magic)) != 0)
		return damaged;
	if (header.version != CHANGES_VERSION)
		return format_string("the sandbox's changes have format %" PRIu64 ", which needs a newer Kordon",
				     header.version);
	return NULL;
}

static bool parse_mount(struct changes *changes, struct cursor body)
{
	struct layer layer = { 0 };
	if (!cursor_read(&body, &layer.is, sizeof(layer.is)) || !cursor_string(&body, &layer.guest_path) ||
	    !cursor_string(&body, &layer.host_path) || layer.guest_path[0] != '/')
		return false;
	strings_add(&changes->mount_points, layer.guest_path);
	if (layer.is.is_overlay)
		APPEND(changes->layers, changes->layer_count) = layer;
	return !layer.is.is_overlay || (layer.host_path[0] == '/' && (!layer.is.is_file || layer.host_path[1]));
}

static bool parse_preamble(struct changes *changes, struct cursor *records)
{
	static bool has_rules;
	struct cursor body;
	while (record_take_if(records, RECORD_MOUNT, &body))
		if (!parse_mount(changes, body))
			return false;
	for (const char *rule; record_take_if(records, RECORD_RULE, &body);)
		if (!cursor_string(&body, &rule) || !*rule ||
		    (!has_rules && hidden_add(rule + 1, *rule == RULE_HIDE) < 0))
			return false;
	has_rules = true;
	for (struct layer *layer = changes->layers; layer < changes->layers + changes->layer_count; layer++) {
		if (layer->is.is_file)
			host_folder_init(&layer->host, path_parent(layer->host_path), path_parent(layer->guest_path));
		else
			host_folder_init(&layer->host, layer->host_path, layer->guest_path);
		layer->host.root.key = layer->is.number;
	}
	return record_take_if(records, RECORD_BODY, &body);
}

static void set_origin(struct kept_node *node, struct place *place)
{
	node->origin = place;
	if (node->is.flags & NODE_LEFT_ORIGIN)
		return;
	place->node = node;
	for (; place && !place->leads_to_node; place = place->parent)
		place->leads_to_node = true;
}

static bool parse_origin(struct layer *layer, struct kept_node *node, struct cursor *records)
{
	struct strings names = { 0 };
	bool ok = true;
	struct cursor body;
	for (const char *name; ok && record_take_if(records, RECORD_ORIGIN, &body);)
		if ((ok = record_name(&body, &name)))
			strings_add(&names, name);
	bool is_root = node == layer->root, has_origin = node->is.flags & NODE_HAS_ORIGIN;
	ok = ok && (is_root ? has_origin && names.count == 0 : has_origin == (names.count > 0));
	struct place *place = &layer->host.root;
	if (layer->is.is_file)
		place = place_child(&layer->host, place, strrchr(layer->host_path, '/') + 1);
	while (ok && names.count > 0)
		place = place_child(&layer->host, place, names.items[--names.count]);
	if (ok && has_origin)
		set_origin(node, place);
	free(names.items);
	return ok && (has_origin || node->is.flags & NODE_OWNS_DATA);
}

bool entry_take(struct cursor *contents, struct entry_record *entry, const char **name)
{
	struct cursor rest = *contents, body;
	if (!record_take_if(&rest, RECORD_ENTRY, &body) || !cursor_read(&body, entry, sizeof(*entry)) ||
	    !record_name(&body, name))
		return false;
	*contents = rest;
	return true;
}

static bool parse_data(struct kept_node *node, struct cursor *records)
{
	struct cursor body;
	if (record_take_if(records, RECORD_DIGEST, &body)) {
		node->has_digest = true;
		return cursor_read(&body, &node->digest, sizeof(node->digest));
	}
	for (uint64_t end = 0, offset; record_take_if(records, RECORD_DATA, &body); end = offset + body.left)
		if (!cursor_read(&body, &offset, sizeof(offset)) || offset < end || offset % PAGE_BYTES != 0 ||
		    offset > INT64_MAX || body.left == 0)
			return false;
	return true;
}

static bool parse_contents(struct kept_node *node, struct cursor *records)
{
	struct cursor body;
	struct entry_record entry;
	const char *name;
	while (record_take_if(records, RECORD_XATTR, &body))
		;
	node->contents = *records;
	while (S_ISDIR(node->is.mode) && entry_take(records, &entry, &name))
		;
	if (!(node->is.flags & NODE_OWNS_DATA))
		return true;
	if (!S_ISLNK(node->is.mode))
		return !S_ISREG(node->is.mode) || parse_data(node, records);
	if (!record_take_if(records, RECORD_TARGET, &body) || !cursor_string(&body, &node->target))
		return false;
	node->is.size = strlen(node->target);
	return node->is.size > 0 && node->is.size < PATH_MAX;
}

static int compare_serials(const void *a, const void *b)
{
	uint64_t first = (*(struct kept_node *const *)a)->is.serial,
		 second = (*(struct kept_node *const *)b)->is.serial;
	return (first > second) - (first < second);
}

struct kept_node *layer_node(const struct layer *layer, uint64_t serial)
{
	const struct kept_node *wanted = &(struct kept_node){ .is.serial = serial };
	struct kept_node **found =
		bsearch(&wanted, layer->nodes, layer->node_count, sizeof(struct kept_node *), compare_serials);
	return found ? *found : NULL;
}

static bool holds_moved_node(const struct layer *layer, const struct kept_node *folder)
{
	struct cursor contents = folder->contents;
	struct entry_record entry;
	for (const char *name; S_ISDIR(folder->is.mode) && entry_take(&contents, &entry, &name);) {
		const struct kept_node *node = layer_node(layer, entry.serial);
		if (node && !(node->is.flags & NODE_OWNS_DATA))
			return true;
	}
	return false;
}

static bool parse_nodes(struct layer *layer, struct cursor *records)
{
	for (struct cursor body; record_take_if(records, RECORD_NODE, &body);) {
		struct kept_node *node = resize_array(NULL, 1, sizeof(*node));
		*node = (struct kept_node){ 0 };
		APPEND(layer->nodes, layer->node_count) = node;
		layer->root = layer->nodes[0];
		if (!cursor_read(&body, &node->is, sizeof(node->is)) || !node->is.serial || node->is.size > INT64_MAX ||
		    !(node->is.mode & S_IFMT) || !parse_origin(layer, node, records) || !parse_contents(node, records))
			return false;
	}
	if (!layer->root)
		return false;
	qsort(layer->nodes, layer->node_count, sizeof(struct kept_node *), compare_serials);
	for (size_t i = 0; i < layer->node_count; i++)
		layer->has_moves |= holds_moved_node(layer, layer->nodes[i]);
	return layer->is.is_file ? S_ISREG(layer->root->is.mode) && layer->node_count == 1
				 : S_ISDIR(layer->root->is.mode);
}

/* Those of tmp file systems concern only a sentry. */
static bool parse_layer(struct changes *changes, struct cursor body, struct cursor *records)
{
	struct layer_record record;
	if (!cursor_read(&body, &record, sizeof(record)))
		return false;
	for (struct layer *layer = changes->layers; layer < changes->layers + changes->layer_count; layer++) {
		if (layer->is.number != record.number)
			continue;
		layer->digest_key = record.digest_key;
		return !layer->root && parse_nodes(layer, records);
	}
	uint32_t kind;
	for (struct cursor rest = *records;
	     record_take(&rest, &kind, &body) && kind != RECORD_LAYER && kind != RECORD_END;)
		*records = rest;
	return true;
}

const char *changes_parse(int fd, struct changes *changes)
{
	*changes = (struct changes){ 0 };
	struct stat status;
	const char *failure = changes_check_header(fd);
	if (failure)
		return failure;
	void *bytes =
		fstat(fd, &status) < 0 ? MAP_FAILED : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return format_string("cannot read the sandbox's changes: %m");
	struct cursor records = { bytes, (size_t)status.st_size }, body;
	bool ok = cursor_skip(&records, sizeof(struct changes_header)) && parse_preamble(changes, &records);
	while (ok && record_take_if(&records, RECORD_LAYER, &body))
		ok = parse_layer(changes, body, &records);
	return ok && record_take_if(&records, RECORD_END, &body) && records.left == 0 ? NULL : damaged;
}

struct layer *changes_project(const struct changes *changes)
{
	for (size_t i = 0; i < changes->layer_count; i++)
		if (changes->layers[i].is.is_project)
			return &changes->layers[i];
	return NULL;
}
