/* inotify's events and watches. */
#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "tests/guest/file_checks.h"

static int instance;
static uint32_t last_cookie;

static int watch(const char *name, uint32_t mask)
{
	if (!instance)
		instance = OK(inotify_init1(IN_NONBLOCK));
	return OK(inotify_add_watch(instance, name, mask));
}

/* Takes one event. Names in these tests fit in one unit of padding. */
static void expect(int number, uint32_t mask, const char *name)
{
	struct inotify_event events[2] = { 0 };
	size_t size = *name ? sizeof(events) : sizeof(*events);
	CHECK_EQ(read(instance, events, size), size);
	CHECK_EQ(events->mask, mask);
	CHECK_EQ(events->wd, number);
	CHECK_STR((char *)&events[1], name);
	last_cookie = events->cookie;
}

static void expect_nothing(void)
{
	char bytes[256];
	CHECK_ERRNO(read(instance, bytes, sizeof(bytes)), EAGAIN);
}

TEST(a_folder_reports_the_life_of_its_files)
{
	int dir = watch(".", IN_ALL_EVENTS), fd = OK(open("file", O_RDWR | O_CREAT, 0644));
	expect(dir, IN_CREATE, "file");
	expect(dir, IN_OPEN, "file");
	char byte = 'x';
	CHECK_EQ(write(fd, &byte, 1), 1);
	expect(dir, IN_MODIFY, "file");
	CHECK_EQ(pread(fd, &byte, 1, 0), 1);
	expect(dir, IN_ACCESS, "file");
	OK(fchmod(fd, 0600));
	expect(dir, IN_ATTRIB, "file");
	OK(close(fd));
	expect(dir, IN_CLOSE_WRITE, "file");
	OK(unlink("file"));
	expect(dir, IN_DELETE, "file");
	OK(mkdir("inner", 0755));
	expect(dir, IN_CREATE | IN_ISDIR, "inner");
	expect_nothing();
}

TEST(the_halves_of_a_rename_share_a_cookie)
{
	OK(mkdir("dir", 0755));
	write_file("old", "");
	int from = watch(".", IN_MOVE), to = watch("dir", IN_MOVE), file = watch("old", IN_MOVE_SELF);
	OK(rename("old", "dir/new"));
	expect(from, IN_MOVED_FROM, "old");
	uint32_t cookie = last_cookie;
	expect(to, IN_MOVED_TO, "new");
	CHECK(cookie != 0 && cookie == last_cookie);
	expect(file, IN_MOVE_SELF, "");
}

TEST(a_watch_ends_when_its_file_is_neither_named_nor_open)
{
	int fd = OK(creat("file", 0644)), file = watch("file", IN_ATTRIB | IN_DELETE_SELF);
	OK(unlink("file"));
	expect(file, IN_ATTRIB, "");
	expect_nothing();
	OK(close(fd));
	expect(file, IN_DELETE_SELF, "");
	expect(file, IN_IGNORED, "");
	CHECK_ERRNO(inotify_rm_watch(instance, file), EINVAL);
}

TEST(a_removed_folder_reports_before_its_parent)
{
	OK(mkdir("dir", 0755));
	CHECK_ERRNO(access("dir/missing", F_OK), ENOENT);
	int parent = watch(".", IN_DELETE), dir = watch("dir", IN_DELETE_SELF);
	OK(rmdir("dir"));
	expect(dir, IN_DELETE_SELF, "");
	expect(dir, IN_IGNORED, "");
	expect(parent, IN_DELETE | IN_ISDIR, "dir");
}

TEST(a_second_watch_on_a_file_changes_the_first)
{
	int dir = watch(".", IN_ATTRIB);
	CHECK_EQ(watch(".", IN_CREATE), dir);
	CHECK_EQ(watch(".", IN_DELETE | IN_MASK_ADD), dir);
	CHECK_ERRNO(inotify_add_watch(instance, ".", IN_OPEN | IN_MASK_CREATE), EEXIST);
	OK(mkfifo("fifo", 0644));
	OK(chmod("fifo", 0600));
	OK(unlink("fifo"));
	OK(inotify_rm_watch(instance, dir));
	expect(dir, IN_CREATE, "fifo");
	expect(dir, IN_DELETE, "fifo");
	expect(dir, IN_IGNORED, "");
}

TEST(a_one_shot_watch_reports_once)
{
	int dir = watch(".", IN_CREATE | IN_ONESHOT);
	write_file("first", "");
	write_file("second", "");
	expect(dir, IN_CREATE, "first");
	expect(dir, IN_IGNORED, "");
	expect_nothing();
}

TEST(a_watch_can_leave_out_unlinked_files)
{
	int fd = OK(creat("file", 0644));
	watch(".", IN_CLOSE | IN_EXCL_UNLINK);
	OK(unlink("file"));
	OK(close(fd));
	expect_nothing();
}

TEST(repeats_are_merged_and_events_are_read_whole)
{
	int dir = watch(".", IN_ATTRIB), bytes;
	struct pollfd ready = { .fd = instance, .events = POLLIN };
	CHECK_EQ(poll(&ready, 1, 0), 0);
	OK(chmod(".", 0750));
	OK(chmod(".", 0755));
	CHECK_EQ(poll(&ready, 1, 0), 1);
	OK(ioctl(instance, FIONREAD, &bytes));
	CHECK_EQ(bytes, sizeof(struct inotify_event));
	CHECK_ERRNO(read(instance, &bytes, sizeof(bytes)), EINVAL);
	expect(dir, IN_ATTRIB | IN_ISDIR, "");
}

TEST(a_full_queue_ends_in_one_overflow_event)
{
	enum {
		USUAL_LIMIT = 16384
	};
	static struct inotify_event events[USUAL_LIMIT + 8];
	watch(".", IN_OPEN | IN_CLOSE);
	for (int i = 0; i < USUAL_LIMIT / 2 + 2; i++)
		OK(close(OK(open(".", O_RDONLY))));
	size_t count = OK(read(instance, events, sizeof(events))) / sizeof(*events);
	if (count == USUAL_LIMIT + 4)
		test_skip("this host allows a longer queue");
	CHECK_EQ(events[count - 1].mask, IN_Q_OVERFLOW);
	CHECK_EQ(events[count - 1].wd, -1);
	CHECK(events[count - 2].mask != IN_Q_OVERFLOW);
}

TEST(bad_watches_are_refused)
{
	int fd = OK(creat("file", 0200));
	watch(".", IN_CREATE);
	CHECK_ERRNO(inotify_init1(O_APPEND), EINVAL);
	CHECK_ERRNO(inotify_add_watch(instance, ".", 0), EINVAL);
	CHECK_ERRNO(inotify_add_watch(fd, ".", IN_OPEN), EINVAL);
	CHECK_ERRNO(inotify_add_watch(instance, "missing", IN_OPEN), ENOENT);
	CHECK_ERRNO(inotify_add_watch(instance, "file", IN_OPEN | IN_ONLYDIR), ENOTDIR);
	drop_capabilities();
	CHECK_ERRNO(inotify_add_watch(instance, "file", IN_OPEN), EACCES);
}
