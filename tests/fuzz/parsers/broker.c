/* A target for the broker's requests. The broker is included, to serve them without a process of its own, and so
 * without Landlock: its own checks must keep every change inside the shared tree and off the covered part. */
#include "cli/broker.c" /* NOLINT(bugprone-suspicious-include) */

#include "tests/fuzz/parsers/fuzz.h"

#define TREE 1

static void seed_change(uint32_t kind, uint32_t flags, const char *place, const char *other)
{
	const struct change change = { kind, TREE, flags, .mode = S_IRWXU };
	char *names = format_string("%s %s ", place, other);
	size_t length = strlen(names);
	for (char *space = names; (space = strchr(space, ' '));)
		*space++ = '\0';
	seed_put(&(uint16_t){ (uint16_t)(sizeof(change) + length) }, sizeof(uint16_t));
	seed_put(&change, sizeof(change));
	seed_put(names, length);
}

/* A place is a folder, a space and a name. */
static void seed_broker(void)
{
	seed_change(CHANGE_MKDIR, 0, "a b", " ");
	seed_change(CHANGE_OPEN, O_CREAT | O_WRONLY, "a/b file", " ");
	seed_change(CHANGE_LINK, 0, "a/b file", "a link");
	seed_change(CHANGE_RENAME, 0, "a b", " c");
	seed_change(CHANGE_UNLINK, 0, "a link", " ");
	seed_change(CHANGE_MKNOD, 0, "a node", " ");
	seed_end();
	for (uint32_t kind = CHANGE_OPEN; kind <= CHANGE_UTIMES; kind++) {
		seed_change(CHANGE_SYMLINK, 0, " link", " ../outside");
		seed_change(kind, 0, "link file", "a/covered file");
		seed_change(kind, 0, " link", "a covered");
		seed_change(kind, 0, "a/covered file", ".. outside");
		seed_change(kind, 0, " a", " b");
		seed_end();
	}
}

static void serve_all(struct cursor input)
{
	for (struct cursor request; next_piece(&input, &request) && request.left <= LONGEST_REQUEST;)
		serve(request, &(struct change){ 0 });
}

static void fuzz_broker(struct cursor input)
{
	static struct boot_node nodes[] = { { { NODE_TMP }, "/", "" },
					    [TREE] = { { NODE_SHARED }, "/mnt", "/tree" },
					    { { NODE_READ_ONLY }, "/mnt/a/covered", "/tree/a/covered" } };
	static const struct boot_message message = { .nodes = nodes, ARRAY_SIZE(nodes) };
	static const char *const kept[] = { "/", "/outside", "/outside/file", "/tree/a/covered", "/tree/a/covered/file",
					    NULL };
	static int fds[ARRAY_SIZE(nodes)] = { -1, -1, -1 };
	put_folders((const char *[]){ "/outside", "/tree", "/tree/a", "/tree/a/covered", NULL });
	put_file("/outside/file", bytes_of("kept"));
	put_file("/tree/a/covered/file", bytes_of("kept"));
	boot = &message;
	roots = fds;
	roots[TREE] = open("/tree", O_PATH);
	check_untouched(kept, serve_all, input);
}
FUZZ_TARGET(broker)
