/* Makes changes files: the cli writes the list of mounts and rules, and copies the rest from the sentry. */
#include "cli/review/changes.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/review/show.h"
#include "platform/base/host.h"
#include "sentry/boot/wire.h"

#define DRAFT KEPT_CHANGES ".new"
#define KEPT_MODE 0600
#define PATIENCE_MS 30000
#define BUFFER_BYTES (256 * KIB)
/* What a sentry sends is in its memory, but for the paths of origins and what the guest adds meanwhile. */
#define BYTES_PER_BYTE_OF_MEMORY 4
/* However it spreads them out, it has to send at this rate once the patience is used up. */
#define BYTES_PER_MS_AT_LEAST KIB

static void put_record(FILE *file, uint32_t kind, struct cursor head, const char *first, const char *second)
{
	size_t first_size = first ? strlen(first) + 1 : 0, second_size = second ? strlen(second) + 1 : 0;
	struct record_header header = { kind, (uint32_t)(head.left + first_size + second_size) };
	fwrite(&header, sizeof(header), 1, file);
	fwrite(head.pos ?: (const uint8_t *)"", 1, head.left, file);
	fwrite(first ?: "", 1, first_size, file);
	fwrite(second ?: "", 1, second_size, file);
}

static bool write_preamble(const struct boot_message *message, int fd)
{
	char *bytes = NULL;
	size_t length = 0;
	FILE *file = open_memstream(&bytes, &length);
	if (!file)
		return false;
	fwrite(&(struct changes_header){ CHANGES_MAGIC, CHANGES_VERSION }, sizeof(struct changes_header), 1, file);
	for (uint32_t i = 0; i < message->node_count; i++) {
		const struct boot_node *node = &message->nodes[i];
		struct mount_record mount = { .number = i + 1,
					      .is_overlay = node->is.kind == NODE_COW,
					      .is_project = node->is.is_project,
					      .is_file = node->is.is_file };
		if (node->is.kind <= NODE_DEV)
			put_record(file, RECORD_MOUNT, (struct cursor){ (uint8_t *)&mount, sizeof(mount) }, node->path,
				   node->source ?: "");
	}
	for (uint32_t i = 0; i < message->rules.count; i++)
		put_record(file, RECORD_RULE, (struct cursor){ 0 }, message->rules.items[i], NULL);
	put_record(file, RECORD_BODY, (struct cursor){ 0 }, NULL, NULL);
	bool ok = fclose(file) == 0 && write_all(fd, bytes, length);
	free(bytes);
	return ok;
}

struct ending_record {
	struct record_header header;
	uint32_t error;
};

static const char *judge_ending(const struct ending_record *last)
{
	if (last->header.kind != RECORD_END || last->header.length != sizeof(last->error))
		return "the sandbox ended, or was too busy, before it had handed over its changes";
	if (last->error == ENOSPC || last->error == ENOMEM)
		return "the sandbox has no room for copies of the files that it has moved; use diff and git apply";
	return last->error ? format_string("the sandbox cannot gather its changes: %s", strerror((int)last->error))
			   : NULL;
}

/* The buffer starts with the last bytes that came before. */
static const char *copy_body(int socket, uint64_t limit, int fd)
{
	static uint8_t buffer[sizeof(struct ending_record) + BUFFER_BYTES];
	struct ending_record last = { 0 };
	int64_t waited_ms = 0;
	for (uint64_t total = 0; total <= limit;) {
		int64_t start = host_monotonic();
		int ready = poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, PATIENCE_MS);
		waited_ms += min((host_monotonic() - start) / MILLISECOND, (int64_t)PATIENCE_MS / 2);
		if (ready == 0 || waited_ms > PATIENCE_MS + (int64_t)(total / BYTES_PER_MS_AT_LEAST))
			return "the sandbox does not hand over its changes; resume it if it is paused";
		ssize_t length = read(socket, mempcpy(buffer, &last, sizeof(last)), BUFFER_BYTES);
		if (length < 0 && (errno == EAGAIN || errno == EINTR))
			continue;
		if (length <= 0)
			return judge_ending(&last);
		if (!write_all(fd, buffer + sizeof(last), (size_t)length))
			return format_string("cannot write the sandbox's changes: %m");
		memcpy(&last, buffer + length, sizeof(last));
		total += (uint64_t)length;
	}
	return "the sandbox sends more changes than its memory could hold";
}

uint16_t changes_project_number(const struct boot_message *message)
{
	for (uint32_t i = 0; i < message->node_count; i++)
		if (message->nodes[i].is.is_project && message->nodes[i].is.kind == NODE_COW)
			return (uint16_t)(i + 1);
	return UINT16_MAX;
}

const char *changes_request(int via, const struct boot_message *message, struct control_command command, int fd)
{
	int ends[2];
	if (!write_preamble(message, fd) ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
		return format_string("cannot write the sandbox's changes: %m");
	AUTO_CLOSE int socket = ends[0];
	struct descriptors fds = descriptors_none();
	fds.of[BOOT_FD_CONTROL] = ends[1];
	command.kind = COMMAND_CHANGES;
	int err = command_send(via, command, &fds);
	descriptors_close(&fds);
	if (err < 0)
		return format_string("cannot ask the sandbox for its changes: %s", strerror(-err));
	uint64_t memory = min(message->settings.memory_limit, UINT64_MAX / 2 / BYTES_PER_BYTE_OF_MEMORY);
	return copy_body(socket, memory * BYTES_PER_BYTE_OF_MEMORY, fd);
}

const char *changes_collect(int via, const struct boot_message *message, enum changes_scope scope, int fd)
{
	struct control_command command = { .changes = { .mount = scope == CHANGES_ALL ? 0
										      : changes_project_number(message),
							.digests_only = scope == CHANGES_NAMES } };
	return changes_request(via, message, command, fd);
}

const char *changes_keep(int via, const struct boot_message *message, int folder)
{
	unlinkat(folder, DRAFT, 0);
	AUTO_CLOSE int fd = openat(folder, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, KEPT_MODE);
	AUTO_CLOSE int listing = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	const char *failure = fd < 0 ? NULL : changes_collect(via, message, CHANGES_ALL, fd);
	if (!failure &&
	    (fd < 0 || fsync(fd) < 0 || renameat(folder, DRAFT, folder, KEPT_CHANGES) < 0 || fsync(listing) < 0))
		failure = format_string("cannot keep the sandbox's changes: %m");
	if (failure)
		unlinkat(folder, DRAFT, 0);
	return failure;
}

int changes_open_kept(int folder)
{
	int fd = openat(folder, KEPT_CHANGES, O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return -1;
	const char *failure = changes_check_header(must(fd, "open the sandbox's changes"));
	if (failure)
		die("%s", failure);
	return fd;
}

int changes_scratch_file(int folder)
{
	int fd = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, KEPT_MODE);
	return fd >= 0 ? fd : must(memfd_create("kordon-changes", MFD_CLOEXEC), "make room for the sandbox's changes");
}

int changes_make_empty(const struct boot_message *message)
{
	const struct ending_record end = { { RECORD_END, sizeof(end.error) }, 0 };
	int fd = changes_scratch_file(-1);
	if (!write_preamble(message, fd) || !write_all(fd, &end, sizeof(end)))
		die("cannot write the sandbox's changes: %m");
	return fd;
}

static const char *compare_project(int fd, struct layer **project, struct change_list *list)
{
	struct changes changes;
	const char *failure = changes_parse(fd, &changes);
	*list = (struct change_list){ 0 };
	*project = failure ? NULL : changes_project(&changes);
	return *project ? compare(&(struct comparison){ .changes = &changes, .layer = *project }, list) : failure;
}

struct strings changes_paths(int fd)
{
	struct layer *project;
	struct change_list list;
	struct strings paths = { 0 };
	const char *failure = compare_project(fd, &project, &list);
	if (failure)
		say("%s", failure);
	for (size_t i = 0; i < list.count; i++)
		if (change_is_telling(&list, i))
			strings_add(&paths, place_label(list.items[i].place));
	if (project)
		host_folder_finish(&project->host);
	return paths;
}

const char *changes_write_patch(int fd, int patch_fd)
{
	struct layer *project;
	struct change_list list;
	const struct show_request request = { SHOW_PATCH, patch_fd, .is_terse = !isatty(STDERR_FILENO) };
	const char *failure = compare_project(fd, &project, &list) ?: changes_show(project, &list, &request);
	if (project)
		host_folder_finish(&project->host);
	return failure;
}
