/* Tables of names for flags, commands, signals and errors. */
#include "sentry/strace/names.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "sentry/signal.h"

/* The C library defines it as 0, but the kernel has a bit for it and musl sets that. */
#define KERNEL_O_LARGEFILE 0100000
#define FIRST_REALTIME_SIGNAL 32

/* A list of these ends with a NULL name. */
struct name {
	uint32_t value;
	const char *name;
};

// clang-format off
#define NAME(constant) { (uint32_t)(constant), #constant }
#define NAMES(...) (const struct name[]){ __VA_ARGS__, { 0, NULL } }
// clang-format on

/* A number whose `choice_mask` bits hold one of `choices`, and whose other bits are `flags`.
 * A flag of several bits comes before its parts, and a flag of value 0 names the empty set. */
struct naming {
	uint32_t choice_mask;
	const struct name *choices, *flags;
};

#define FILE_FLAGS                                                                                           \
	NAMES(NAME(O_CREAT), NAME(O_EXCL), NAME(O_NOCTTY), NAME(O_TRUNC), NAME(O_APPEND), NAME(O_NONBLOCK),  \
	      NAME(O_SYNC), NAME(O_DSYNC), NAME(O_ASYNC), NAME(O_DIRECT), NAME(O_NOFOLLOW), NAME(O_NOATIME), \
	      NAME(O_CLOEXEC), NAME(O_PATH), NAME(O_TMPFILE), NAME(O_DIRECTORY),                             \
	      { KERNEL_O_LARGEFILE, "O_LARGEFILE" })

static const struct naming namings[] = {
	[SHOW_ACCESS] = { .flags = NAMES(NAME(F_OK), NAME(R_OK), NAME(W_OK), NAME(X_OK)) },
	[SHOW_AT_FLAGS] = { .flags = NAMES(NAME(AT_SYMLINK_NOFOLLOW), NAME(AT_REMOVEDIR), NAME(AT_SYMLINK_FOLLOW),
					   NAME(AT_NO_AUTOMOUNT), NAME(AT_EMPTY_PATH)) },
	[SHOW_CLOCK] = { UINT32_MAX,
			 NAMES(NAME(CLOCK_REALTIME), NAME(CLOCK_MONOTONIC), NAME(CLOCK_PROCESS_CPUTIME_ID),
			       NAME(CLOCK_THREAD_CPUTIME_ID), NAME(CLOCK_MONOTONIC_RAW), NAME(CLOCK_REALTIME_COARSE),
			       NAME(CLOCK_MONOTONIC_COARSE), NAME(CLOCK_BOOTTIME), NAME(CLOCK_TAI)),
			 NULL },
	[SHOW_CLONE_FLAGS] = { .flags = NAMES(NAME(CLONE_VM), NAME(CLONE_FS), NAME(CLONE_FILES), NAME(CLONE_SIGHAND),
					      NAME(CLONE_PIDFD), NAME(CLONE_VFORK), NAME(CLONE_PARENT),
					      NAME(CLONE_THREAD), NAME(CLONE_NEWNS), NAME(CLONE_SYSVSEM),
					      NAME(CLONE_SETTLS), NAME(CLONE_PARENT_SETTID), NAME(CLONE_CHILD_CLEARTID),
					      NAME(CLONE_DETACHED), NAME(CLONE_CHILD_SETTID), NAME(CLONE_NEWCGROUP),
					      NAME(CLONE_NEWUTS), NAME(CLONE_NEWIPC), NAME(CLONE_NEWUSER),
					      NAME(CLONE_NEWPID), NAME(CLONE_NEWNET), NAME(CLONE_IO)) },
	[SHOW_DIRFD] = { UINT32_MAX, NAMES(NAME(AT_FDCWD)), NULL },
	[SHOW_FCNTL] = { UINT32_MAX,
			 NAMES(NAME(F_DUPFD), NAME(F_GETFD), NAME(F_SETFD), NAME(F_GETFL), NAME(F_SETFL), NAME(F_GETLK),
			       NAME(F_SETLK), NAME(F_SETLKW), NAME(F_SETOWN), NAME(F_GETOWN), NAME(F_OFD_GETLK),
			       NAME(F_OFD_SETLK), NAME(F_OFD_SETLKW), NAME(F_DUPFD_CLOEXEC), NAME(F_SETPIPE_SZ),
			       NAME(F_GETPIPE_SZ), NAME(F_ADD_SEALS), NAME(F_GET_SEALS)),
			 NULL },
	[SHOW_FILE_FLAGS] = { .flags = FILE_FLAGS },
	[SHOW_FUTEX_OP] = { (uint32_t)FUTEX_CMD_MASK,
			    NAMES(NAME(FUTEX_WAIT), NAME(FUTEX_WAKE), NAME(FUTEX_REQUEUE), NAME(FUTEX_CMP_REQUEUE),
				  NAME(FUTEX_WAKE_OP), NAME(FUTEX_LOCK_PI), NAME(FUTEX_UNLOCK_PI),
				  NAME(FUTEX_TRYLOCK_PI), NAME(FUTEX_WAIT_BITSET), NAME(FUTEX_WAKE_BITSET)),
			    NAMES(NAME(FUTEX_PRIVATE_FLAG), NAME(FUTEX_CLOCK_REALTIME)) },
	[SHOW_MAP_FLAGS] = { MAP_TYPE, NAMES(NAME(MAP_SHARED), NAME(MAP_PRIVATE), NAME(MAP_SHARED_VALIDATE)),
			     NAMES(NAME(MAP_FIXED), NAME(MAP_ANONYMOUS), NAME(MAP_32BIT), NAME(MAP_GROWSDOWN),
				   NAME(MAP_DENYWRITE), NAME(MAP_LOCKED), NAME(MAP_NORESERVE), NAME(MAP_POPULATE),
				   NAME(MAP_STACK), NAME(MAP_HUGETLB), NAME(MAP_FIXED_NOREPLACE)) },
	[SHOW_MASK_HOW] = { UINT32_MAX, NAMES(NAME(SIG_BLOCK), NAME(SIG_UNBLOCK), NAME(SIG_SETMASK)), NULL },
	[SHOW_OPEN_FLAGS] = { O_ACCMODE, NAMES(NAME(O_RDONLY), NAME(O_WRONLY), NAME(O_RDWR)), FILE_FLAGS },
	[SHOW_PROT] = { .flags = NAMES(NAME(PROT_NONE), NAME(PROT_READ), NAME(PROT_WRITE), NAME(PROT_EXEC),
				       NAME(PROT_GROWSDOWN)) },
	[SHOW_WHENCE] = { UINT32_MAX,
			  NAMES(NAME(SEEK_SET), NAME(SEEK_CUR), NAME(SEEK_END), NAME(SEEK_DATA), NAME(SEEK_HOLE)),
			  NULL },
};

static const struct name restarts[] = {
	NAME(ERESTARTSYS), NAME(ERESTARTNOINTR), NAME(ERESTARTNOHAND), NAME(ERESTART_RESTARTBLOCK), { 0, NULL },
};

static const char *name_of(const struct name *list, uint32_t value)
{
	while (list->name && list->value != value)
		list++;
	return list->name;
}

static void show_flags(struct text *out, const struct name *flags, uint32_t value)
{
	if (value == 0) {
		text_puts(out, name_of(flags, 0) ?: "0");
		return;
	}
	const char *separator = "";
	for (const struct name *flag = flags; flag->name; flag++) {
		if (flag->value && (value & flag->value) == flag->value) {
			text_printf(out, "%s%s", separator, flag->name);
			value &= ~flag->value;
			separator = "|";
		}
	}
	if (value)
		text_printf(out, "%s%#x", separator, value);
}

static void show_by_naming(struct text *out, const struct naming *naming, uint32_t value)
{
	if (!naming->choices) {
		show_flags(out, naming->flags, value);
		return;
	}
	uint32_t choice = value & naming->choice_mask;
	const char *name = name_of(naming->choices, choice);
	if (name)
		text_puts(out, name);
	else
		text_printf(out, "%d", (int32_t)choice);
	if (value != choice) {
		text_puts(out, "|");
		show_flags(out, naming->flags, value - choice);
	}
}

static void show_signal(struct text *out, const char *prefix, int signo)
{
	if (signo <= 0 || signo > SIGNAL_COUNT)
		text_printf(out, "%d", signo);
	else if (signo >= FIRST_REALTIME_SIGNAL)
		text_printf(out, "%sRT_%d", prefix, signo - FIRST_REALTIME_SIGNAL);
	else
		text_printf(out, "%s%s", prefix, sigabbrev_np(signo));
}

static void show_clone_flags(struct text *out, uint32_t value)
{
	uint32_t flags = value & ~(uint32_t)CSIGNAL, signo = value & CSIGNAL;
	if (flags)
		show_flags(out, namings[SHOW_CLONE_FLAGS].flags, flags);
	if (flags && signo)
		text_puts(out, "|");
	if (signo || !flags)
		show_signal(out, "SIG", (int)signo);
}

void show_named(struct text *out, enum show how, uint64_t value)
{
	if (how == SHOW_SIGNAL)
		show_signal(out, "SIG", (int)value);
	else if (how == SHOW_CLONE_FLAGS)
		show_clone_flags(out, (uint32_t)value);
	else
		show_by_naming(out, &namings[how], (uint32_t)value);
}

void show_signal_set(struct text *out, uint64_t set)
{
	bool inverted = __builtin_popcountll(set) > SIGNAL_COUNT / 2;
	text_puts(out, inverted ? "~[" : "[");
	for (uint64_t left = inverted ? ~set : set; left;) {
		show_signal(out, "", __builtin_ctzll(left) + 1);
		left &= left - 1;
		if (left)
			text_puts(out, " ");
	}
	text_puts(out, "]");
}

void show_error(struct text *out, int error)
{
	const char *restart = name_of(restarts, (uint32_t)error);
	if (restart)
		text_printf(out, "? %s (Interrupted)", restart);
	else if (strerrorname_np(error))
		text_printf(out, "-1 %s (%s)", strerrorname_np(error), strerrordesc_np(error));
	else
		text_printf(out, "-1 (errno %d)", error);
}
