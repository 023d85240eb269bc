/* scale KIND COUNT: makes that many of a thing, uses each, and removes them. Prints nothing unless it is refused. */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE 4096L
#define MIB (1L << 20)
#define STACK_BYTES (64 * 1024)
#define FILES_PER_FOLDER 1000

static void check(int succeeded, const char *what, long number)
{
	if (!succeeded)
		err(1, "%s %ld", what, number);
}

static void empty_folder(const char *path)
{
	DIR *folder = opendir(path);
	check(folder != NULL, "opendir", 0);
	struct stat status;
	for (struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_name[0] != '.')
			check(fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 &&
				      unlinkat(dirfd(folder), entry->d_name, 0) == 0,
			      "unlink", 0);
	closedir(folder);
	check(rmdir(path) == 0, "rmdir", 0);
}

static void make_files(long count, long per_folder)
{
	char path[64];
	for (long i = 0; i < count; i++) {
		snprintf(path, sizeof(path), "/tmp/%ld", i / per_folder);
		check(i % per_folder || mkdir(path, 0700) == 0, "folder", i / per_folder);
		snprintf(path, sizeof(path), "/tmp/%ld/%ld", i / per_folder, i);
		int file = creat(path, 0600);
		check(file >= 0 && close(file) == 0, "file", i);
	}
	for (long i = 0; i < count; i += per_folder) {
		snprintf(path, sizeof(path), "/tmp/%ld", i / per_folder);
		empty_folder(path);
	}
}

static void *meet(void *barrier)
{
	pthread_barrier_wait(barrier);
	return NULL;
}

static void make_threads(long count)
{
	pthread_t *threads = calloc((size_t)count, sizeof(*threads));
	pthread_barrier_t barrier;
	pthread_attr_t small;
	check(threads != NULL, "calloc", count);
	pthread_barrier_init(&barrier, NULL, (unsigned)count + 1);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, STACK_BYTES);
	for (long i = 0; i < count; i++)
		check((errno = pthread_create(&threads[i], &small, meet, &barrier)) == 0, "thread", i);
	meet(&barrier);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

/* Neighbours differ in what they allow, so that they stay apart. */
static void make_mappings(long count, long size)
{
	char **mappings = calloc((size_t)count, sizeof(*mappings));
	check(mappings != NULL, "calloc", count);
	for (long i = 0; i < count; i++) {
		int protection = PROT_READ | PROT_WRITE | (i % 2 ? PROT_EXEC : 0);
		mappings[i] = mmap(NULL, (size_t)size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		check(mappings[i] != MAP_FAILED, "mapping", i);
		for (long at = 0; at < size; at += PAGE)
			mappings[i][at] = 1;
	}
	for (long i = 0; i < count; i++)
		check(munmap(mappings[i], (size_t)size) == 0, "munmap", i);
	free(mappings);
}

int main(int argc, char **argv)
{
	const char *kind = argc == 3 ? argv[1] : "";
	long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
	if (strcmp(kind, "files") == 0)
		make_files(count, FILES_PER_FOLDER);
	else if (strcmp(kind, "folder") == 0)
		make_files(count, count);
	else if (strcmp(kind, "threads") == 0)
		make_threads(count);
	else if (strcmp(kind, "mappings") == 0)
		make_mappings(count, PAGE);
	else if (strcmp(kind, "heap") == 0)
		make_mappings(1, count * MIB);
	else
		errx(2, "usage: scale files|folder|threads|mappings|heap COUNT");
	return 0;
}
