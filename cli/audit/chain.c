/* The audit log's file. */
#include "cli/audit/chain.h"

#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define LOCK_PATIENCE_MS 10000
#define FIRST_TAIL_BYTES (4 * KIB)
#define LONGEST_LINE (128 * MIB)

static struct {
	int fd;
	const char *name;
	bool is_stream; /* such as a pipe: it is ours alone, and starts a chain of its own */
	uint64_t size; /* when we last held the lock */
	struct link last;
	uint64_t written;
	struct printbuf *queue; /* the members of each record, terminated */
	struct printbuf *lines;
} chain;

/* Not for ever, since whoever can read the file can hold its lock. */
static void lock(void)
{
	for (int waited = 0; flock(chain.fd, LOCK_EX | LOCK_NB) < 0; waited++) {
		if (errno != EWOULDBLOCK)
			die("cannot lock the audit log %s: %m; keep it on another file system", chain.name);
		if (waited == LOCK_PATIENCE_MS)
			die("another program keeps the audit log %s locked; end it, or name another file", chain.name);
		poll(NULL, 0, 1);
	}
}

static enum line_state read_last_line(uint64_t size, struct line *line)
{
	enum line_state state = LINE_FOREIGN;
	uint8_t *tail = NULL;
	for (uint64_t wanted = FIRST_TAIL_BYTES; wanted <= LONGEST_LINE; wanted *= 2) {
		size_t length = min(wanted, size);
		tail = resize_array(tail, length, 1);
		if (pread(chain.fd, tail, length, (off_t)(size - length)) != (ssize_t)length ||
		    tail[length - 1] != '\n')
			break;
		const uint8_t *newline = memrchr(tail, '\n', length - 1), *start = newline ? newline + 1 : tail;
		if (newline || length == size) {
			state = line_read((struct cursor){ start, (size_t)(tail + length - 1 - start) }, line);
			break;
		}
	}
	free(tail);
	return state;
}

static void catch_up(void)
{
	struct stat status;
	must(fstat(chain.fd, &status), "examine the audit log");
	uint64_t size = (uint64_t)status.st_size;
	if (size < chain.size || status.st_nlink == 0)
		die("the audit log %s was cut or removed while in use; rotate it only between runs", chain.name);
	if (size == chain.size)
		return;
	struct line line;
	enum line_state state = read_last_line(size, &line);
	if (state == LINE_NEWER)
		die("the audit log %s is from a newer Kordon; upgrade, or name another file", chain.name);
	if (state != LINE_SOUND)
		die("%s does not end with a whole audit record; move it away, or name another file", chain.name);
	chain.last = line.link;
	chain.size = size;
}

/* A torn line would keep later runs from using the file. */
static _Noreturn void give_up(void)
{
	int error = errno;
	bool mended = chain.is_stream || ftruncate(chain.fd, (off_t)chain.size) == 0;
	die("cannot write the audit log %s: %s%s; make room, or name another file", chain.name, strerror(error),
	    mended ? "" : ", and its last line is torn");
}

static void write_queue(EVP_PKEY *signer)
{
	if (!chain.is_stream) {
		lock();
		catch_up();
	}
	struct cursor queue = { (const uint8_t *)chain.queue->buf, (size_t)printbuf_length(chain.queue) };
	for (const char *members; cursor_string(&queue, &members);)
		line_write(chain.lines, &chain.last, (struct cursor){ (const uint8_t *)members, strlen(members) },
			   queue.left == 0 ? signer : NULL);
	size_t length = (size_t)printbuf_length(chain.lines);
	if (!write_all(chain.fd, chain.lines->buf, length))
		give_up();
	chain.size += length;
	chain.written += length;
	if (!chain.is_stream)
		flock(chain.fd, LOCK_UN);
	printbuf_reset(chain.queue);
	printbuf_reset(chain.lines);
}

void chain_open(int fd, const char *name)
{
	struct stat status;
	must(fstat(fd, &status), "examine the audit log");
	chain.fd = fd;
	chain.name = name;
	chain.is_stream = !S_ISREG(status.st_mode);
	chain.last = link_origin();
	chain.queue = printbuf_new();
	chain.lines = printbuf_new();
	if (!chain.queue || !chain.lines)
		die("out of memory");
}

void chain_add(struct json_object *record)
{
	mark_odd_bytes(record);
	const char *text = json_text(record, false);
	int length = text ? (int)(strlen(text) - strlen("{}")) : 0;
	if (!text || printbuf_memappend(chain.queue, text + 1, length) < 0 ||
	    printbuf_memappend(chain.queue, "", 1) < 0)
		die("out of memory");
	json_object_put(record);
}

uint64_t chain_flush(void)
{
	if (printbuf_length(chain.queue) > 0)
		write_queue(NULL);
	return chain.written;
}

void chain_close(struct json_object *record, EVP_PKEY *key)
{
	chain_add(record);
	write_queue(key);
	if (!chain.is_stream && fdatasync(chain.fd) < 0)
		give_up();
}
