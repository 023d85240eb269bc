/* The file service and its client, joined in one process; and the client against a sentry that lies. */
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/files/client.h"
#include "platform/base/events.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "sentry/boot/wire.h"
#include "sentry/files/files.h"
#include "tests/unit/trees.h"

#define PATIENCE_MS 30000
#define USER 1000

static int via[2];
static int liars_socket;

static int take_socket(void)
{
	struct control_command command;
	struct descriptors fds;
	return command_receive(via[1], &command, &fds) ?: fds.of[BOOT_FD_CONTROL];
}

static void *serve(UNUSED void *argument)
{
	int socket = take_socket();
	kernel_lock();
	files_serve(guest, socket);
	kernel_unlock();
	return NULL;
}

static void *lie(UNUSED void *argument)
{
	liars_socket = take_socket();
	host_write(liars_socket, &(struct files_reply){ 0 }, sizeof(struct files_reply));
	return NULL;
}

static struct files *connect_to(void *(*sentry)(void *argument), uint32_t uid)
{
	static struct files *sessions[8]; /* so that one which stays open is no leak */
	static size_t count;
	struct files **files = &sessions[count++ % ARRAY_SIZE(sessions)];
	pthread_t thread;
	MUST(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, via));
	pthread_create(&thread, NULL, sentry, NULL);
	MUST(files_connect(via[0], &(struct files_user){ .is = { uid, uid, 022, uid == 0 } }, files));
	pthread_join(thread, NULL);
	return *files;
}

/* From here on the test is outside the sentry. Its sessions stay open, since nothing waits for their threads. */
static struct files *start_as_root(void)
{
	guest_mount(TREE_TMP);
	MUST(events_init());
	kernel_unlock();
	return connect_to(serve, 0);
}

static int put(struct files *files, const char *path, uint32_t flags, const char *text)
{
	return files_create(files, path, flags, 0666) ?: files_write(files, text, strlen(text)) ?: files_close(files);
}

static const char *get(struct files *files, const char *path, uint64_t offset, uint64_t length)
{
	static char text[64];
	struct cursor bytes = { 0 };
	int result = files_open(files, path, NULL) ?: files_read(files, offset, length, &bytes);
	snprintf(text, sizeof(text), "%.*s", (int)bytes.left, bytes.left ? (const char *)bytes.pos : "");
	return result < 0 ? strerrorname_np(-result) : text;
}

static void expect(struct files *watch, uint32_t mask, const char *path)
{
	struct files_event event;
	do
		MUST(files_next_event(watch, PATIENCE_MS, &event));
	while (event.mask != mask || strcmp(event.path, path) != 0);
}

UNIT_TEST(files_are_written_read_moved_and_removed)
{
	struct files *files = start_as_root();
	struct files_info info = { 0 };
	char target[PATH_MAX];
	ck_assert_int_eq(put(files, "/a/b/file", 0, "x"), -ENOENT);
	MUST(put(files, "/a/b/file", FILES_PARENTS, "hello"));
	MUST(put(files, "a/b/file", FILES_APPEND, " world"));
	ck_assert_int_eq(put(files, "/a/b/file", FILES_EXCLUSIVE, "x"), -EEXIST);
	MUST(files_symlink(files, "/link", "a/b/file"));
	ck_assert_str_eq(get(files, "/link", 3, 5), "lo wo");
	ck_assert_str_eq(get(files, "/link", 99, 5), "");
	ck_assert_str_eq(get(files, "/a", 0, 5), "EISDIR");
	MUST(files_stat(files, "/link", 0, &info, target));
	ck_assert_str_eq(target, "a/b/file");
	MUST(files_stat(files, "/link", FILES_FOLLOW, &info, NULL));
	ck_assert(info.mode == (S_IFREG | 0644) && info.size == 11);

	MUST(files_make_folder(files, "/a/c/d/e/", FILES_PARENTS, 0777));
	MUST(files_make_folder(files, "/a/c", FILES_PARENTS, 0777));
	ck_assert_int_eq(files_move(files, "/link", "/a/b/file", FILES_EXCLUSIVE), -EEXIST);
	MUST(files_move(files, "/a", "/new/a", FILES_PARENTS));
	ck_assert_int_eq(files_remove(files, "/new", 0), -ENOTEMPTY);
	MUST(files_remove(files, "/new/", FILES_RECURSIVE));
	struct files_listing listing;
	MUST(files_list(files, "/", &listing));
	ck_assert_uint_eq(listing.count, 1);
	ck_assert(S_ISLNK(listing.entries[0].info.mode));
	files_listing_free(&listing);
}

UNIT_TEST(a_user_has_only_that_users_permissions)
{
	struct files *root = start_as_root(), *user = connect_to(serve, USER);
	MUST(put(root, "/private/file", FILES_PARENTS, "secret"));
	MUST(files_set_mode(root, "/", 01777));
	ck_assert_int_eq(put(user, "/private/file", 0, "x"), -EACCES);
	MUST(files_set_mode(root, "/private", 0700));
	ck_assert_str_eq(get(user, "/private/file", 0, 9), "EACCES");
	ck_assert_int_eq(files_remove(user, "/private", FILES_RECURSIVE), -EPERM);
	struct files_info info = { 0 };
	MUST(put(user, "/own", 0, "") ?: files_stat(root, "/own", 0, &info, NULL));
	ck_assert_uint_eq(info.uid, USER);
	ck_assert_int_eq(files_watch_start(user, "/private", 0), -EACCES);
}

UNIT_TEST(a_fifo_is_never_opened)
{
	struct files *files = start_as_root();
	kernel_lock();
	MUST(vfs_make(guest, NULL, "/pipe", S_IFIFO | 0666, 0, NULL, NULL));
	kernel_unlock();
	ck_assert_str_eq(get(files, "/pipe", 0, 1), "ENXIO");
	ck_assert_int_eq(put(files, "/pipe", 0, "x"), -ENXIO);
}

UNIT_TEST(a_watch_follows_new_and_moved_folders)
{
	struct files *files = start_as_root(), *watch = connect_to(serve, 0);
	MUST(put(files, "/top/old/file", FILES_PARENTS, ""));
	MUST(files_watch_start(watch, "/top", FILES_RECURSIVE));
	MUST(put(files, "/top/old/file", 0, "x"));
	expect(watch, IN_MODIFY, "old/file");
	MUST(put(files, "/top/a/b/c/file", FILES_PARENTS, ""));
	expect(watch, IN_CREATE | IN_ISDIR, "a");
	expect(watch, IN_CREATE, "a/b/c/file");
	MUST(files_move(files, "/top/a", "/top/z", 0));
	MUST(files_remove(files, "/top/z/b/c/file", 0));
	expect(watch, IN_MOVED_TO | IN_ISDIR, "z");
	expect(watch, IN_DELETE, "z/b/c/file");

	MUST(files_move(files, "/top/old", "/away", 0));
	MUST(put(files, "/away/file", 0, "x") ?: files_symlink(files, "/top/last", "x"));
	expect(watch, IN_MOVED_FROM | IN_ISDIR, "old");
	struct files_event event;
	MUST(files_next_event(watch, PATIENCE_MS, &event));
	ck_assert_str_eq(event.path, "last");
}

UNIT_TEST(a_watch_that_is_not_read_overflows)
{
	struct files *files = start_as_root(), *watch = connect_to(serve, 0);
	char name[NAME_MAX];
	MUST(files_watch_start(watch, "/", 0));
	kernel_lock();
	for (int i = 0; i < 2000; i++) {
		snprintf(name, sizeof(name), "%0200d", i);
		MUST(guest_mkdir(name));
	}
	kernel_unlock();
	expect(watch, IN_Q_OVERFLOW, "");
	MUST(put(files, "/after", 0, ""));
	expect(watch, IN_CREATE, "after");
}

static void say_next(const void *head, size_t head_length, const char *text)
{
	struct iovec parts[] = { { &(struct files_reply){ 0 }, sizeof(struct files_reply) },
				 { (void *)head, head_length },
				 { (char *)text, text ? strlen(text) + 1 : 0 } };
	MUST(writev(liars_socket, parts, ARRAY_SIZE(parts)));
}

UNIT_TEST(names_that_lead_elsewhere_end_the_session)
{
	static const char *const names[] = { "..", "a/../..", "/etc" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		AUTO(files) *files = connect_to(lie, 0);
		say_next(NULL, 0, NULL);
		say_next(&(struct files_info){ 0 }, sizeof(struct files_info), names[i]);
		ck_assert_int_eq(files_list(files, "/", &(struct files_listing){ 0 }), -EPROTO);
		ck_assert_int_eq(files_close(files), -EPROTO);

		AUTO(files) *watch = connect_to(lie, 0);
		say_next(NULL, 0, NULL);
		say_next(&(uint32_t){ IN_CREATE }, sizeof(uint32_t), names[i]);
		MUST(files_watch_start(watch, "/", 0));
		ck_assert_int_eq(files_next_event(watch, 0, &(struct files_event){ 0 }), -EPROTO);
	}
}

UNIT_TEST(too_much_data_and_a_hang_up_are_errors)
{
	AUTO(files) *files = connect_to(lie, 0);
	say_next(NULL, 0, "more than was asked for");
	ck_assert_int_eq(files_read(files, 0, 4, &(struct cursor){ 0 }), -EPROTO);
	AUTO(files) *other = connect_to(lie, 0);
	close(liars_socket);
	ck_assert_int_eq(files_open(other, "/", NULL), -EPIPE);
}
