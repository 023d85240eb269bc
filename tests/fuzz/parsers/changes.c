/* Targets for the body of a changes file, which a sentry writes: as `diff` and `apply` read it, and as a sentry does.
 */
#include "fs/tmp/changes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/review/apply.h"
#include "cli/review/changes.h"
#include "cli/review/show.h"
#include "fs/filesystems.h"
#include "tests/fuzz/parsers/fuzz.h"

#define MOUNT 1
#define END_BYTES (sizeof(struct record_header) + sizeof(uint32_t))
#define MOST_STEPS 1000

enum serial {
	ROOT = 1,
	EDITED,
	LINK,
	MOVED,
	NEW_FOLDER,
	NEW_FILE,
};

static void seed_record(uint32_t kind, const void *head, size_t length, const char *text)
{
	static uint8_t bytes[RECORD_MAX];
	seed_put(bytes,
		 (size_t)(record_put(bytes, kind, head, length, text ?: "", text ? strlen(text) + 1 : 0) - bytes));
}

static void seed_node(uint64_t serial, uint32_t flags, uint32_t mode, const char *origin)
{
	const struct node_record node = { serial, flags | NODE_MODIFIED, mode, .nlink = 1, .size = sizeof("1\n3\n") };
	seed_record(RECORD_NODE, &node, sizeof(node), NULL);
	if (origin)
		seed_record(RECORD_ORIGIN, "", 0, origin);
}

static void seed_entry(uint64_t serial, const char *name)
{
	seed_record(RECORD_ENTRY, &(struct entry_record){ serial }, sizeof(struct entry_record), name);
}

static void seed_nodes(void)
{
	seed_node(ROOT, NODE_HAS_ORIGIN, S_IFDIR | ACCESSPERMS, NULL);
	seed_entry(0, "gone");
	seed_entry(LINK, "new");
	seed_entry(MOVED, "folder");
	seed_entry(NEW_FOLDER, "link");
	seed_node(EDITED, NODE_HAS_ORIGIN | NODE_OWNS_DATA, S_IFREG | DEFFILEMODE, "file");
	seed_record(RECORD_XATTR, "user.a", sizeof("user.a"), "b");
	seed_record(RECORD_DATA, &(uint64_t){ 0 }, sizeof(uint64_t), "1\n3\n");
	seed_node(LINK, NODE_OWNS_DATA, S_IFLNK | ACCESSPERMS, NULL);
	seed_record(RECORD_TARGET, "", 0, "../outside");
	seed_node(MOVED, NODE_HAS_ORIGIN | NODE_LEFT_ORIGIN, S_IFREG | S_IRWXU, "gone");
	seed_node(NEW_FOLDER, NODE_OWNS_DATA, S_IFDIR | S_IRWXU, NULL);
	seed_entry(NEW_FILE, "file");
	seed_entry(NEW_FILE, ".git");
	seed_node(NEW_FILE, NODE_OWNS_DATA, S_IFREG | S_IRWXU, NULL);
	seed_record(RECORD_DATA, &(uint64_t){ 0 }, sizeof(uint64_t), "new\n");
}

static void make_project(void)
{
	put_folders((const char *[]){ "/outside", "/state", "/project", "/project/folder", NULL });
	put_file("/outside/file", bytes_of("kept"));
	put_file("/project/file", bytes_of("1\n2\n3\n"));
	put_file("/project/gone", bytes_of("gone\n"));
	put_file("/project/folder/file", bytes_of("inner"));
	ASSERT(symlink("../outside", "/project/link") == 0);
}

static void seed_changes(void)
{
	seed_record(RECORD_LAYER, &(struct layer_record){ MOUNT }, sizeof(struct layer_record), NULL);
	seed_nodes();
	seed_record(RECORD_END, &(uint32_t){ 0 }, sizeof(uint32_t), NULL);
	seed_end();
}

static struct changes parsed;

static void show_and_apply(UNUSED struct cursor input)
{
	struct journal journal = journal_open(open("/state", O_RDONLY), true);
	struct application application = { &journal, .is_forced = true };
	struct layer *layer = changes_project(&parsed);
	struct change_list list;
	if (compare(&(struct comparison){ &parsed, layer, &journal }, &list))
		return;
	for (enum show_form form = SHOW_PATCH; form <= SHOW_JSON; form++)
		changes_show(layer, &list, &(struct show_request){ form, file_of(bytes_of("")), .is_terse = true });
	apply_changes(&application, layer, &list);
}

/* What comes before the body is the cli's own, and says which host folder may change. */
static void fuzz_changes(struct cursor input)
{
	static struct boot_node project = { { NODE_COW, .is_project = true }, "/work", "/project" };
	int fd = changes_make_empty(&(struct boot_message){ .nodes = &project, 1 });
	off_t body = lseek(fd, -(off_t)END_BYTES, SEEK_END);
	ASSERT(ftruncate(fd, body) == 0 && write_all(fd, input.pos, input.left));
	if (!changes_parse(fd, &parsed)) {
		make_project();
		umask(0);
		check_untouched((const char *[]){ "/", "/outside", "/outside/file", NULL }, show_and_apply, input);
	}
	const char *mapped = parsed.layers[0].guest_path;
	host_folder_finish(&parsed.layers[0].host);
	munmap((void *)(mapped - (uintptr_t)mapped % PAGE_BYTES), (size_t)body + input.left);
}
FUZZ_TARGET(changes)

static void seed_kept_changes(void)
{
	seed_nodes();
	seed_end();
}

/* What was loaded is written again. */
static void fuzz_kept_changes(struct cursor input)
{
	static uint8_t record[RECORD_MAX];
	struct changes_walk walk = { 0 };
	AUTO(inode) *root = NULL;
	make_project();
	ASSERT(overlayfs_new(&(struct host_tree){ open("/project", O_PATH), .guest_path = "/work" }, &root) == 0);
	if (changes_load(root, input) < 0)
		return;
	changes_walk_start(&walk, root, (struct changes_options){ 0 });
	for (int steps = 0, result = 0; result == 0 && steps < MOST_STEPS; steps++) {
		walk.out = record;
		result = changes_walk_step(&walk);
	}
	changes_walk_stop(&walk);
}
FUZZ_TARGET(kept_changes)
