/* Picks the target, and gives each input the same start. */
#include <fcntl.h>
#include <poll.h>
#include <sanitizer/allocator_interface.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fs/filesystems.h"
#include "fs/mount.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"
#include "platform/base/lock.h"
#include "platform/base/memfile.h"
#include "tests/fuzz/parsers/fuzz.h"

#define EXIT_NO_WALLS 78
#define EXIT_FULL 79
#define MOST_LEFT_OVER (256 * MIB)
#define DESCRIPTORS_SURVEYED 32
#define UNTOUCHED_MAX 8
#define MEMORY_LIMIT (256 * MIB)

static struct target *targets, *chosen;
static jmp_buf *after_death;
static int seed_folder;
static struct {
	FILE *file;
	unsigned count;
} seed;

void target_register(struct target *target)
{
	target->next = targets;
	targets = target;
}

static void come_back(const char *message)
{
	if (getenv("KORDON_FUZZ_VERBOSE"))
		say("%s", message);
	longjmp(*after_death, 1);
}

void run_until_death(void (*act)(struct cursor input), struct cursor input)
{
	jmp_buf here, *outer = after_death;
	after_death = &here;
	die_through(come_back);
	if (setjmp(here) == 0)
		act(input);
	after_death = outer;
	die_through(outer ? come_back : NULL);
}

void seed_put(const void *bytes, size_t length)
{
	if (!seed.file) {
		const char *name = format_string("seed-%u", seed.count++);
		seed.file = fdopen(openat(seed_folder, name, O_WRONLY | O_CREAT | O_TRUNC, DEFFILEMODE), "w");
	}
	ASSERT(seed.file && fwrite(bytes, 1, length, seed.file) == length);
}

void seed_end(void)
{
	ASSERT(fclose(TAKE(seed.file)) == 0);
}

void seed_piece(const void *bytes, size_t length)
{
	seed_put(&(uint16_t){ (uint16_t)length }, sizeof(uint16_t));
	seed_put(bytes, length);
}

void seed_texts(const char *const *texts)
{
	for (; *texts; texts++) {
		seed_put(*texts, strlen(*texts));
		seed_end();
	}
}

bool next_piece(struct cursor *input, struct cursor *piece)
{
	uint16_t length;
	return cursor_read(input, &length, sizeof(length)) &&
	       cursor_take(input, min((size_t)length, input->left), piece);
}

uint8_t take_byte(struct cursor *input)
{
	uint8_t byte;
	return cursor_read(input, &byte, 1) ? byte : 0;
}

void *copy_of(struct cursor bytes)
{
	return memcpy(malloc(bytes.left), bytes.pos, bytes.left);
}

char *text_of(struct cursor bytes)
{
	return memcpy(calloc(bytes.left + 1, 1), bytes.pos, bytes.left);
}

int file_of(struct cursor bytes)
{
	int fd = memfd_create("input", MFD_CLOEXEC);
	ASSERT(pwrite(fd, bytes.pos, bytes.left, 0) == (ssize_t)bytes.left);
	return fd;
}

void put_file(const char *path, struct cursor bytes)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
	ASSERT(fd >= 0 && write_all(fd, bytes.pos, bytes.left));
	close(fd);
}

void put_folders(const char *const *paths)
{
	for (; *paths; paths++)
		ASSERT(mkdir(*paths, ACCESSPERMS) == 0);
}

void check_untouched(const char *const *paths, void (*act)(struct cursor input), struct cursor input)
{
	struct stat before[UNTOUCHED_MAX], after;
	for (size_t i = 0; paths[i]; i++)
		ASSERT(i < UNTOUCHED_MAX && lstat(paths[i], &before[i]) == 0);
	run_until_death(act, input);
	for (size_t i = 0; paths[i]; i++) {
		ASSERT(lstat(paths[i], &after) == 0);
		after.st_atim = before[i].st_atim;
		ASSERT(memcmp(&before[i], &after, sizeof(after)) == 0);
	}
}

struct fs_context *guest_tree_new(void)
{
	AUTO(inode) *root = NULL;
	AUTO_PATH path = { 0 };
	ASSERT(tmpfs_new(&(struct inode_spec){ .mode = S_IFDIR | ACCESSPERMS }, &root) == 0);
	ASSERT(mount_root(root, "fuzz", 0, &path) == 0);
	return fs_context_new(&path);
}

static struct caller_ids some_ids(void)
{
	return (struct caller_ids){ 1, 1, 1, 1 };
}

static uint64_t some_limit(int resource)
{
	return resource == RLIMIT_NOFILE ? KIB : UINT64_MAX;
}

static int32_t same_pid(int32_t pid)
{
	return pid;
}

static void ignore_signal(UNUSED int number)
{
}

static void start_kernel(void)
{
	static const struct caller_ops ops = { some_ids, some_limit, ignore_signal, .pid_shown = same_pid,
					       .pid_meant = same_pid };
	static struct caller root;
	caller_ops = &ops;
	kernel_lock();
	charge_set_limit(MEMORY_LIMIT);
	ASSERT(memfile_init() == 0);
	root.cred = cred_new(NULL, NULL, 0);
	root.cred->effective = root.cred->permitted = root.cred->bounding = CAPS_ALL;
	current = &root;
}

/* libFuzzer and the symbolizer have descriptors too, with gaps between them. */
static void survey_descriptors(struct pollfd fds[DESCRIPTORS_SURVEYED])
{
	for (int fd = 0; fd < DESCRIPTORS_SURVEYED; fd++)
		fds[fd] = (struct pollfd){ .fd = fd };
	while (poll(fds, DESCRIPTORS_SURVEYED, 0) < 0)
		ASSERT(errno == EINTR);
}

static void close_new_descriptors(const struct pollfd before[DESCRIPTORS_SURVEYED])
{
	struct pollfd now[DESCRIPTORS_SURVEYED];
	survey_descriptors(now);
	for (int fd = 0; fd < DESCRIPTORS_SURVEYED; fd++)
		if (before[fd].revents & ~now[fd].revents & POLLNVAL)
			close(fd);
	close_range(DESCRIPTORS_SURVEYED, UINT32_MAX, 0);
}

/* The cli leaves memory to its exit. The sentry's targets check theirs by what is charged. */
const char *__asan_default_options(void) /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
{
	return "detect_leaks=0";
}

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
	const char *name = getenv("KORDON_FUZZ_TARGET"), *seeds = getenv("KORDON_FUZZ_SEEDS");
	for (struct target *target = targets; target; target = target->next) {
		if (!name)
			puts(target->name);
		else if (strcmp(target->name, name) == 0)
			chosen = target;
	}
	if (!name)
		exit(EXIT_SUCCESS);
	if (!chosen)
		die("there is no target %s; without KORDON_FUZZ_TARGET this program lists them", name);
	seed_folder = seeds ? must(open(seeds, O_PATH | O_DIRECTORY), "open the folder for seeds") : -1;
	if (!walls_raise()) {
		say("cannot make the namespaces that keep inputs from the host: %m");
		exit(EXIT_NO_WALLS);
	}
	ASSERT(freopen("/dev/null", "r", stdin) && freopen("/dev/null", "w", stdout));
	start_kernel();
	if (!seeds)
		return 0;
	walls_enter();
	chosen->make_seeds();
	exit(EXIT_SUCCESS);
}

/* A build that only counts lines has none. */
#pragma weak __sanitizer_get_current_allocated_bytes

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	struct pollfd descriptors[DESCRIPTORS_SURVEYED];
	survey_descriptors(descriptors);
	walls_enter();
	run_until_death(chosen->run, (struct cursor){ bytes, length });
	close_new_descriptors(descriptors);
	walls_leave();
	/* What the cli leaves adds up, so a long run has to start again from its corpus. */
	if (__sanitizer_get_current_allocated_bytes && __sanitizer_get_current_allocated_bytes() > MOST_LEFT_OVER)
		_exit(EXIT_FULL);
	return 0;
}
