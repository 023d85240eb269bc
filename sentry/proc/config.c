/* /proc/config.gz: the options of Linux's build that stand for what Kordon has. Scripts read it to
 * learn what they may use. The text is stored in the gzip format without being compressed. */
#include "sentry/proc/proc.h"

#define CRC32_POLYNOMIAL 0xedb88320u
#define HAS(option) "CONFIG_" #option "=y\n"

/* clang-format off */
static const char options[] =
	HAS(64BIT) HAS(ADVISE_SYSCALLS) HAS(AIO) HAS(BINFMT_ELF) HAS(BINFMT_SCRIPT) HAS(CROSS_MEMORY_ATTACH)
	HAS(DNOTIFY) HAS(EPOLL) HAS(EVENTFD) HAS(FILE_LOCKING) HAS(FUTEX) HAS(FUTEX_PI) HAS(HIGH_RES_TIMERS)
	HAS(IKCONFIG) HAS(IKCONFIG_PROC) HAS(INET) HAS(INOTIFY_USER) HAS(IPV6) HAS(KCMP) HAS(MEMFD_CREATE) HAS(MMU)
	HAS(MULTIUSER) HAS(NET) HAS(POSIX_MQUEUE) HAS(POSIX_TIMERS) HAS(PROC_FS) HAS(PROC_SYSCTL) HAS(SECCOMP)
	HAS(SECCOMP_FILTER) HAS(SHMEM) HAS(SIGNALFD) HAS(SMP) HAS(SYSFS) HAS(SYSVIPC) HAS(TIMERFD) HAS(TMPFS)
	HAS(TMPFS_XATTR) HAS(TTY) HAS(UNIX) HAS(UNIX98_PTYS) HAS(X86) HAS(X86_64)
	HAS(NAMESPACES) HAS(IPC_NS) HAS(PID_NS) HAS(USER_NS) HAS(UTS_NS)
	"# CONFIG_MODULES is not set\n"
	"# CONFIG_SWAP is not set\n";
/* clang-format on */

static uint32_t crc32(const char *text)
{
	uint32_t crc = UINT32_MAX;
	for (; *text; text++) {
		crc ^= (uint8_t)*text;
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? CRC32_POLYNOMIAL : 0);
	}
	return ~crc;
}

int proc_config(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	/* The magic number, deflate, no flags or time, Unix; then the mark of a last, stored block. */
	static const uint8_t header[] = { 0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 1 };
	const uint16_t length = sizeof(options) - 1, lengths[] = { length, (uint16_t)~length };
	const uint32_t trailer[] = { crc32(options), length };
	text_add(out, header, sizeof(header));
	text_add(out, lengths, sizeof(lengths));
	text_puts(out, options);
	text_add(out, trailer, sizeof(trailer));
	return 0;
}
