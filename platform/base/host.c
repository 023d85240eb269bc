/* Host calls that need more than host_call(). */
#include "platform/base/host.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#endif

#include "platform/base/clock.h"

__thread uint32_t host_calls_made;

int64_t host_read(int fd, void *to, size_t length)
{
	return host_readv(fd, &(struct iovec){ to, length }, 1, HOST_POSITION);
}

int64_t host_write(int fd, const void *from, size_t length)
{
	return host_writev(fd, &(struct iovec){ (void *)from, length }, 1, HOST_POSITION);
}

static struct timespec time_of(struct statx_timestamp time)
{
	return (struct timespec){ time.tv_sec, time.tv_nsec };
}

int host_fstat(int fd, struct stat *status)
{
	struct statx found = { 0 };
	int err = (int)host_call(statx, fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &found);
	*status = (struct stat){
		.st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
		.st_ino = found.stx_ino,
		.st_nlink = found.stx_nlink,
		.st_mode = found.stx_mode,
		.st_uid = found.stx_uid,
		.st_gid = found.stx_gid,
		.st_rdev = makedev(found.stx_rdev_major, found.stx_rdev_minor),
		.st_size = (off_t)found.stx_size,
		.st_blksize = found.stx_blksize,
		.st_blocks = (blkcnt_t)found.stx_blocks,
		.st_atim = time_of(found.stx_atime),
		.st_mtim = time_of(found.stx_mtime),
		.st_ctim = time_of(found.stx_ctime),
	};
	return err;
}

int64_t host_monotonic(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t host_cpu_time(int32_t id, bool is_thread)
{
	enum {
		CPUCLOCK_SCHED = 2,
		CPUCLOCK_THREAD = 4,
		CPUCLOCK_ID_SHIFT = 3
	};
	uint32_t clock = ~(uint32_t)id << CPUCLOCK_ID_SHIFT | CPUCLOCK_SCHED | (is_thread ? CPUCLOCK_THREAD : 0);
	struct timespec time = { 0 };
	host_call(clock_gettime, (int32_t)clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

bool host_leave_rseq(void)
{
#ifdef RSEQ_SIG
	void *area = (char *)__builtin_thread_pointer() + __rseq_offset;
	return __rseq_size == 0 ||
	       host_call(rseq, area, align_up(__rseq_size, sizeof(struct rseq)), RSEQ_FLAG_UNREGISTER, RSEQ_SIG) == 0;
#else
	return true;
#endif
}
