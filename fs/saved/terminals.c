/* Saves ptys with their line discipline and sessions, their open files, and /dev/pts. */
#include <string.h>

#include "fs/saved/types.h"
#include "fs/tty/pty.h"
#include "platform/base/alloc.h"

/* Owns a reference until it is taken. */
static struct tty *loaded_console;

/* The line discipline. Positions are counted from the oldest byte of their ring. */

static const struct saved_member ldisc_members[] = {
	SAVED_BYTES("termios", struct ldisc, settings),
	SAVED_NUMBER("packet-status", struct ldisc, packet_status),
	SAVED_NUMBER("stopped", struct ldisc, stopped),
	SAVED_NUMBER("suspended", struct ldisc, suspended),
	SAVED_NUMBER("literal-next", struct ldisc, literal_next),
	SAVED_NUMBER("erasing", struct ldisc, erasing),
	SAVED_NUMBER("column", struct ldisc, column),
	SAVED_NUMBER("line-column", struct ldisc, line_column),
	SAVED_NUMBER("held", struct ldisc, held),
	SAVED_NUMBER("scanned", struct ldisc, scanned),
	{ 0 },
};

/* In two pieces if it wraps round. */
static void save_ring(const char *name, const struct ring *ring, const uint8_t *bytes, uint32_t size)
{
	uint32_t start = ring->tail % size, used = ring_used(ring), first = min(used, size - start);
	if (first)
		save_bytes(name, bytes + start, first);
	if (used > first)
		save_bytes(name, bytes, used - first);
}

static void load_ring(const struct record *record, const char *name, struct ring *ring, uint8_t *bytes, uint32_t size)
{
	load_each(record, name, field) {
		size_t length = 0;
		const void *piece = load_bytes(field, NULL, size - ring->head, &length);
		memcpy(bytes + ring->head, piece, length);
		ring->head += length;
	}
}

static void save_ldisc(const struct ldisc *ldisc)
{
	save_members(ldisc_members, ldisc);
	save_ring("typed", &ldisc->typed, ldisc->typed_bytes, LDISC_TYPED_SIZE);
	save_ring("input", &ldisc->input, ldisc->input_bytes, LDISC_INPUT_SIZE);
	save_ring("output", &ldisc->output, ldisc->output_bytes, LDISC_OUTPUT_SIZE);
	if (!ldisc_edits_lines(ldisc))
		return;
	for (uint32_t index = ldisc->input.tail; index != ldisc->line_start; index++)
		if (ldisc_ends_line(ldisc, index))
			save_uint("line-end", index + 1 - ldisc->input.tail);
}

static void load_ldisc(const struct record *record, struct ldisc *ldisc)
{
	load_members(record, ldisc_members, ldisc);
	load_ring(record, "typed", &ldisc->typed, ldisc->typed_bytes, LDISC_TYPED_SIZE);
	load_ring(record, "input", &ldisc->input, ldisc->input_bytes, LDISC_INPUT_SIZE);
	load_ring(record, "output", &ldisc->output, ldisc->output_bytes, LDISC_OUTPUT_SIZE);
	LOAD_CHECK(ldisc->held <= ring_used(&ldisc->output) && ldisc->scanned <= ring_used(&ldisc->typed));
	load_each(record, "line-end", field) {
		uint32_t end = load_uint(field, NULL, ring_used(&ldisc->input));
		LOAD_CHECK(end > ldisc->line_start);
		ldisc_mark_line_end(ldisc, end - 1, true);
		ldisc->line_start = end;
	}
}

/* Terminals. */

static const struct saved_member tty_members[] = {
	SAVED_NUMBER("slaves-gone", struct tty, slaves_gone),
	SAVED_NUMBER("master-gone", struct tty, master_gone),
	SAVED_NUMBER("reader-waits", struct tty, reader_waits),
	SAVED_NUMBER("locked", struct tty, locked),
	SAVED_NUMBER("exclusive", struct tty, exclusive),
	SAVED_NUMBER("packet-mode", struct tty, packet_mode),
	SAVED_NUMBER("master-suspended", struct tty, master_suspended),
	SAVED_BYTES("winsize", struct tty, size),
	SAVED_NUMBER("input-speed", struct tty, input_speed),
	SAVED_NUMBER("output-speed", struct tty, output_speed),
	SAVED_NUMBER("standard", struct tty, standard),
	SAVED_NUMBER("standard-streams", struct tty, standard_streams),
	{ 0 },
};

static void tty_save(void *object)
{
	const struct tty *tty = object;
	save_inode("inode", tty->inode);
	save_members(tty_members, tty);
	if (tree_linked(&tty->session_node)) {
		save_uint("session", tty->session_node.key);
		save_uint("foreground", tty->foreground);
	}
	save_ldisc(&tty->ldisc);
}

/* It has no master until a file or the console claims it. */
static void *tty_create(const struct record *record)
{
	struct tty *tty = load_allocated(tty_new());
	tty->inode = inode_ref(load_inode_of(record, "inode", &saved_devpts_node));
	LOAD_CHECK(tty->inode != &devpts.root && tty->inode != &devpts.ptmx);
	load_members(record, tty_members, tty);
	load_ldisc(record, &tty->ldisc);
	int32_t session = (int32_t)load_uint(record, "session", INT32_MAX);
	if (session)
		tty_give_to_session(tty, session, (int32_t)load_uint(record, "foreground", INT32_MAX));
	if (tty->master_gone)
		return tty;
	LOAD_CHECK(devpts_enter(tty));
	relay_start(&tty->input, NULL, &tty->slave_queue);
	relay_start(&tty->output, NULL, &tty->slave_queue);
	if (tty->standard) {
		LOAD_CHECK(!loaded_console);
		loaded_console = tty_ref(tty);
	}
	return tty;
}

/* Those who wait for an edge must learn that the terminal of another job has ended. */
static void tty_finish(UNUSED const struct record *record, void *object)
{
	struct tty *tty = object;
	if (relay_started(&tty->input) && !tty->standard)
		tty_changed(tty);
}

static void tty_release(void *tty)
{
	tty_unref(tty);
}

SAVED_TYPE(saved_tty, .name = "tty", .save = tty_save, .create = tty_create, .finish = tty_finish,
	   .release = tty_release);

struct tty *take_loaded_console(void)
{
	return TAKE(loaded_console);
}

/* Open files. */

static void side_save(void *object)
{
	const struct file *file = object;
	save_file_common(file);
	save_needed("tty", &saved_tty, file->data);
}

static void *master_create(const struct record *record)
{
	struct tty *tty = tty_ref(load_object(record, "tty", "tty"));
	LOAD_CHECK(relay_started(&tty->input) && !tty->standard);
	relay_stop(&tty->input);
	relay_stop(&tty->output);
	struct file *file = load_file_common(record, &pty_master_ops, tty);
	file->queue = &tty->master_queue;
	return file;
}

static void *slave_create(const struct record *record)
{
	struct tty *tty = tty_ref(load_object(record, "tty", "tty"));
	struct file *file = load_file_common(record, &pty_slave_ops, tty);
	file->queue = &tty->slave_queue;
	COUNT_UP(tty->slaves);
	return file;
}

SAVED_FILE_TYPE(saved_pty_master, "pty-master", .save = side_save, .create = master_create);
SAVED_FILE_TYPE(saved_pty_slave, "pty-slave", .save = side_save, .create = slave_create);

/* /dev/pts. */

static void node_save(void *inode)
{
	save_inode_common(inode);
	save_uint("is-ptmx", inode == &devpts.ptmx);
}

static void *node_create(const struct record *record)
{
	AUTO(inode) *root = NULL;
	load_must(devpts_new(&root));
	uint32_t type = load_inode_type(record);
	LOAD_CHECK(type == S_IFDIR || type == S_IFCHR);
	if (type == S_IFDIR || load_uint(record, "is-ptmx", true)) {
		struct inode *fixed = type == S_IFDIR ? root : &devpts.ptmx;
		load_inode_attributes(record, fixed);
		return inode_ref(fixed);
	}
	struct inode *inode = load_allocated(kalloc(sizeof(*inode)));
	load_inode_common(record, inode, &devpts.sb, &devpts_node_ops);
	return inode;
}

SAVED_INODE_TYPE(saved_devpts_node, "devpts-node", .save = node_save, .create = node_create);

static void terminals_save(UNUSED void *object)
{
	if (devpts.sb.ops)
		save_inode_link("ptmx", &devpts.ptmx);
	save_link("devpts", &saved_fs_context, devpts.fs);
	for (struct tree_node *node = tree_at_least(&devpts.ptys, 0); node; node = tree_next(node))
		save_link("tty", &saved_tty, container_of(node, struct tty, index_node));
	for (struct tree_node *node = tree_at_least(&tty_sessions, 0); node; node = tree_next(node))
		save_link("tty", &saved_tty, container_of(node, struct tty, session_node));
}

static void *terminals_create(UNUSED const struct record *record)
{
	return &devpts;
}

static void terminals_link(const struct record *record, UNUSED void *object)
{
	devpts.fs = fs_context_ref(load_optional(record, "devpts", "fs-context"));
	LOAD_CHECK(!devpts.fs || path_inode(&devpts.fs->cwd) == &devpts.root);
}

SAVED_TYPE(saved_terminals, .name = "terminals", .save = terminals_save, .create = terminals_create,
	   .link = terminals_link);
