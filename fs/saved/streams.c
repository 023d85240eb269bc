/* Saves host streams, and attaches those of the first job to what a restore is given.
 *
 * A stream never turns into a terminal, nor a terminal into a stream, since programs remember which they have.
 * Where the kinds differ, a relay joins the two. */
#include <unistd.h>

#include "fs/hoststream_inode.h"
#include "fs/saved/types.h"
#include "fs/tty/pty.h"

/* The first job's streams that the image holds. Each owns a reference until they are attached. */
static struct inode *loaded[STANDARD_STREAMS];

void saved_mark_standard(struct file *const streams[STANDARD_STREAMS], struct tty *console)
{
	if (console)
		console->standard = true;
	for (int i = 0; i < STANDARD_STREAMS; i++) {
		if (streams[i] && streams[i]->inode->ops->saved == &saved_stream)
			stream_of(streams[i]->inode)->standard = i;
		else if (streams[i] && console)
			console->standard_streams |= 1u << i;
	}
}

static int take_stream(int number)
{
	int fd = surroundings->streams[number].fd;
	surroundings->streams[number].fd = -1;
	return fd;
}

static void stream_save(void *object)
{
	const struct hoststream *stream = stream_of(object);
	save_inode_common(&stream->inode);
	if (stream->standard >= 0)
		save_uint("standard", stream->standard + 1);
	save_uint("access", stream->access);
}

/* It keeps its owner and permissions. The rest tells of the host's new file, if there is one. */
static void take_attributes(const struct record *record, struct hoststream *stream)
{
	struct superblock unused = { 0 };
	struct inode saved = { .sb = &unused }, *inode = &stream->inode;
	load_inode_attributes(record, &saved);
	inode->mode = (inode->mode & S_IFMT) | (saved.mode & ALLPERMS);
	inode->uid = saved.uid;
	inode->gid = saved.gid;
	if (stream->fd < 0)
		inode->ino = saved.ino;
}

static void *stream_create(const struct record *record)
{
	int number = (int)load_uint(record, "standard", STANDARD_STREAMS) - 1;
	LOAD_CHECK(number < 0 || !loaded[number]);
	int fd = number < 0 ? -1 : take_stream(number);
	uint32_t flags = fd < 0 ? load_uint(record, "access", O_ACCMODE) : surroundings->streams[number].flags;
	struct inode *inode = NULL;
	load_must(hoststream_inode_new(fd, flags, &inode));
	take_attributes(record, stream_of(inode));
	stream_of(inode)->standard = number;
	if (number >= 0)
		loaded[number] = inode_ref(inode);
	return inode;
}

/* Those who wait for an edge must learn that it has ended. */
static void stream_finish(UNUSED const struct record *record, void *object)
{
	struct hoststream *stream = stream_of(object);
	if (stream->fd < 0 && (stream->standard < 0 || !surroundings->streams[stream->standard].is_console))
		relay_start(&stream->relay, NULL, &stream->queue);
}

SAVED_INODE_TYPE(saved_stream, "host-stream", .save = stream_save, .create = stream_create, .finish = stream_finish);

static void stream_file_save(void *file)
{
	save_file_common(file);
	save_uint("own-offset", hoststream_has_own_offset(file));
}

static void *stream_file_create(const struct record *record)
{
	struct file *file = load_file_common(record, NULL, NULL);
	LOAD_CHECK(file->inode->ops->saved == &saved_stream);
	hoststream_attach(file, load_uint(record, "own-offset", true));
	if (!hoststream_has_own_offset(file))
		file->offset = 0;
	return file;
}

SAVED_FILE_TYPE(saved_stream_file, "host-stream-file", .save = stream_file_save, .create = stream_file_create);

/* Serves one way of the saved console from the stream that is given in its place, if that is no terminal. */
static void relay_console(struct tty *tty, struct relay *relay, int number)
{
	AUTO(file) *stream = NULL;
	int fd = tty->standard_streams & 1u << number ? take_stream(number) : -1;
	if (fd >= 0)
		load_must(hoststream_new(fd, surroundings->streams[number].flags, &stream));
	if (stream || surroundings->console_fd < 0)
		relay_start(relay, stream, &tty->slave_queue);
	else
		relay_stop(relay);
}

static struct tty *attach_console(void)
{
	AUTO(tty) *tty = take_loaded_console();
	if (tty) {
		relay_console(tty, &tty->input, STDIN_FILENO);
		relay_console(tty, &tty->output,
			      tty->standard_streams & 1u << STDOUT_FILENO ? STDOUT_FILENO : STDERR_FILENO);
	}
	if (surroundings->console_fd < 0)
		return NULL;
	if (tty) {
		load_must(console_connect(tty, surroundings->console_fd));
		tty_resize(tty, &surroundings->console_size);
		return tty;
	}
	AUTO(file) *slave = NULL;
	struct tty *fresh = NULL;
	load_must(console_new(NULL, surroundings->console_fd, &surroundings->console_settings,
			      &surroundings->console_size, &slave, &fresh));
	fresh->standard = true;
	return fresh;
}

struct tty *attach_standard_streams(void)
{
	struct tty *console = attach_console();
	for (int i = 0; i < STANDARD_STREAMS; i++) {
		AUTO(inode) *inode = TAKE(loaded[i]);
		AUTO(file) *slave = NULL;
		if (!inode || !console || !surroundings->streams[i].is_console)
			continue;
		LOAD_CHECK(devpts.fs);
		load_must(devpts_open(console, O_RDWR | O_NOCTTY, &slave));
		LOAD_CHECK(slave->ops == &pty_slave_ops);
		relay_start(&stream_of(inode)->relay, slave, &stream_of(inode)->queue);
	}
	return console;
}
