/* Seeded random changes to mappings, with forks between them, checked against a model of each page. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/guest/test.h"

#define PAGE ((size_t)4096)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PAGES_MAX 2000
#define FILE_PAGES 64
#define STEPS 1200

static struct page {
	int prot;
	long value, backing; /* its first word now, and after MADV_DONTNEED */
} model[PAGES_MAX];
static char *area;
static size_t page_count;
static unsigned seed;
static int files[2], ends[2];

static size_t random_below(size_t bound)
{
	return (size_t)rand_r(&seed) % bound;
}

static long *word(size_t page)
{
	return (long *)(area + page * PAGE);
}

static void check_pages(size_t first, size_t count)
{
	for (size_t page = first; page < first + count; page++)
		if (model[page].prot != PROT_NONE)
			CHECK_EQ(*word(page), model[page].value);
}

static void map_pages(size_t first, size_t count, int fd)
{
	int prot = random_below(4) ? READ_WRITE : PROT_READ;
	int flags = MAP_PRIVATE | MAP_FIXED | (fd < 0 ? MAP_ANONYMOUS : 0);
	size_t skip = fd < 0 ? 0 : random_below(FILE_PAGES / 2);
	if (fd >= 0)
		count = 1 + (count - 1) % (FILE_PAGES / 2);
	CHECK_EQ(mmap(word(first), count * PAGE, prot, flags, fd, (off_t)(skip * PAGE)), word(first));
	for (size_t i = 0; i < count; i++) {
		long value = 0;
		CHECK(fd < 0 || pread(fd, &value, sizeof(value), (off_t)((skip + i) * PAGE)) == sizeof(value));
		model[first + i] = (struct page){ prot, value, value };
	}
}

/* Some by the program, and some by a system call. */
static void write_pages(size_t first, size_t count)
{
	for (size_t page = first; page < first + count; page += 1 + random_below(3)) {
		long value = rand_r(&seed);
		if (model[page].prot != READ_WRITE)
			continue;
		model[page].value = value;
		if (value % 16)
			*word(page) = value;
		else
			CHECK(write(ends[1], &value, sizeof(value)) > 0 &&
			      read(ends[0], word(page), sizeof(value)) > 0);
	}
}

static void move_page(size_t from, size_t to)
{
	if (from == to)
		return;
	CHECK_EQ(mremap(word(from), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, word(to)), word(to));
	model[to] = model[from];
	map_pages(from, 1, -1);
}

static void change_something(void)
{
	static const int prots[] = { PROT_NONE, PROT_READ, READ_WRITE, READ_WRITE };
	size_t first = random_below(page_count),
	       count = 1 + random_below(page_count - first) % (1U << random_below(11));
	int prot = prots[random_below(4)];
	switch (random_below(9)) {
	case 0:
		map_pages(first, count, random_below(2) ? -1 : files[random_below(2)]);
		break;
	case 1:
		OK(mprotect(word(first), count * PAGE, prot));
		for (size_t page = first; page < first + count; page++)
			model[page].prot = prot;
		break;
	case 2:
		OK(madvise(word(first), count * PAGE, MADV_DONTNEED));
		for (size_t page = first; page < first + count; page++)
			model[page].value = model[page].backing;
		break;
	case 3:
		move_page(first, random_below(page_count));
		break;
	case 4:
		check_pages(first, count);
		break;
	default:
		write_pages(first, count);
	}
}

static void change_and_check(int steps)
{
	OK(pipe(ends));
	for (int step = 0; step < steps; step++)
		change_something();
	check_pages(0, page_count);
	CHECK(close(ends[0]) == 0 && close(ends[1]) == 0);
}

static void run_model(size_t pages)
{
	page_count = pages;
	seed = (unsigned)pages;
	area = mmap(NULL, pages * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(area != MAP_FAILED);
	files[0] = OK(open(test_program, O_RDONLY));
	files[1] = OK(open("data", O_RDWR | O_CREAT, 0600));
	for (long page = 0; page < FILE_PAGES; page++)
		CHECK_EQ(pwrite(files[1], &page, sizeof(page), page * (long)PAGE), sizeof(page));
	map_pages(0, pages, -1);
	for (int round = 0; round < STEPS / 20; round++) {
		pid_t child = OK(fork());
		seed += child == 0;
		change_and_check(20);
		if (child == 0)
			_exit(0);
		CHECK_EQ(wait_for(child), 0);
	}
}

TEST(a_small_space_follows_the_model)
{
	run_model(100);
}

TEST(a_large_space_follows_the_model)
{
	run_model(PAGES_MAX);
}
