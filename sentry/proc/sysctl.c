/* /proc/sys. Only the limits of IPC can be changed. */
#include <linux/limits.h>

#include "fs/dev.h"
#include "fs/inotify.h"
#include "fs/leases.h"
#include "fs/pipe.h"
#include "fs/tty.h"
#include "net/proc.h"
#include "platform/base/random.h"
#include "sentry/aio.h"
#include "sentry/container.h"
#include "sentry/ipc/ipc.h"
#include "sentry/mm/mm.h"
#include "sentry/ns/ns.h"
#include "sentry/proc/proc.h"

static void add_uuid(struct text *out, uint8_t bytes[static UUID_BYTES])
{
	/* Version 4, which is random but for these bits. */
	bytes[6] = (bytes[6] & 0x0f) | 0x40;
	bytes[8] = (bytes[8] & 0x3f) | 0x80;
	for (const char *form = "xxxx-xx-xx-xx-xxxxxx\n"; *form; form++)
		if (*form == 'x')
			text_printf(out, "%02x", *bytes++);
		else
			text_add(out, form, 1);
}

static int show_uuid(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	uint8_t bytes[UUID_BYTES];
	random_bytes(bytes, sizeof(bytes));
	add_uuid(out, bytes);
	return 0;
}

static int show_boot_id(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	if (!proc_history.has_boot_id || proc_history.boot_id_forks != this_system.forks)
		random_bytes(proc_history.boot_id, UUID_BYTES);
	proc_history.has_boot_id = true;
	proc_history.boot_id_forks = this_system.forks;
	add_uuid(out, proc_history.boot_id);
	return 0;
}

/* The id is never saved, so no two sandboxes share one, even if they come from one image. */
int proc_instance(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	static uint8_t id[UUID_BYTES];
	static bool chosen;
	if (!chosen)
		random_bytes(id, sizeof(id));
	chosen = true;
	text_puts(out, "id: ");
	add_uuid(out, id);
	text_printf(out, "restores: %lu\nforks: %lu\n", this_system.restores, this_system.forks);
	return 0;
}

PSEUDO_LINE(show_pool_bits, "%d", RANDOM_POOL_BITS)
PSEUDO_LINE(show_pty_max, "%d", PTY_MAX)
PSEUDO_LINE(show_pty_count, "%u", pty_count())
PSEUDO_LINE(show_hostname, "%s", hostname_of(current_task()))
PSEUDO_LINE(show_domainname, "%s", domainname_of(current_task()))
PSEUDO_LINE(show_last_capability, "%d", __builtin_popcountll(CAPS_ALL) - 1)
PSEUDO_LINE(show_groups_max, "%d", NGROUPS_MAX)
PSEUDO_LINE(show_pid_max, "%d", TASK_ID_LIMIT)
PSEUDO_LINE(show_threads_max, "%u", min(task_totals().limit, current_task()->process->container->task_limit))
PSEUDO_LINE(show_lowest_mapping, "%lu", GUEST_BOTTOM)
PSEUDO_LINE(show_mappings_max, "%d", MM_MAX_MAPPINGS)
PSEUDO_LINE(show_file_max, "%ld", INT64_MAX)
PSEUDO_LINE(show_open_max, "%u", NR_OPEN_MAX)
PSEUDO_LINE(show_aio_max, "%u", AIO_EVENTS_MAX)
PSEUDO_LINE(show_aio_count, "%u", aio_events_reserved())
PSEUDO_LINE(show_lease_break_time, "%d", LEASE_BREAK_SECONDS)
PSEUDO_LINE(show_pipe_max, "%lu", PIPE_MAX_SIZE)
PSEUDO_LINE(show_inotify_events, "%d", INOTIFY_MAX_EVENTS)
PSEUDO_LINE(show_inotify_instances, "%d", INOTIFY_MAX_INSTANCES)
/* Only memory bounds them. */
PSEUDO_LINE(show_inotify_watches, "%d", INT32_MAX)

static const struct pseudo_entry random_entries[] = {
	PSEUDO_FILE("boot_id", .show = show_boot_id),
	PSEUDO_FILE("entropy_avail", .show = show_pool_bits),
	PSEUDO_FILE("poolsize", .show = show_pool_bits),
	PSEUDO_FILE("uuid", .show = show_uuid),
	{ 0 },
};

static const struct pseudo_entry pty_entries[] = {
	PSEUDO_FILE("max", .show = show_pty_max),
	PSEUDO_FILE("nr", .show = show_pty_count),
	{ 0 },
};

static const struct pseudo_entry kernel_entries[] = {
	PSEUDO_FILE("arch", .fixed = "x86_64\n"),
	PSEUDO_FILE("cap_last_cap", .show = show_last_capability),
	PSEUDO_FILE("core_pattern", .fixed = "core\n"),
	PSEUDO_FILE("domainname", .show = show_domainname),
	PSEUDO_FILE("hostname", .show = show_hostname),
	PSEUDO_FILE("ngroups_max", .show = show_groups_max),
	PSEUDO_FILE("osrelease", .fixed = SYSTEM_RELEASE "\n"),
	PSEUDO_FILE("ostype", .fixed = "Linux\n"),
	PSEUDO_FILE("overflowgid", .fixed = "65534\n"),
	PSEUDO_FILE("overflowuid", .fixed = "65534\n"),
	PSEUDO_FILE("pid_max", .show = show_pid_max),
	PSEUDO_FOLDER("pty", .children = pty_entries),
	PSEUDO_FOLDER("random", .children = random_entries),
	PSEUDO_FILE("randomize_va_space", .fixed = "2\n"),
	PSEUDO_FILE("tainted", .fixed = "0\n"),
	PSEUDO_FILE("threads-max", .show = show_threads_max),
	PSEUDO_FILE("version", .fixed = SYSTEM_VERSION "\n"),
	{ 0 },
};

static const struct pseudo_entry vm_entries[] = {
	PSEUDO_FILE("max_map_count", .show = show_mappings_max),
	PSEUDO_FILE("min_free_kbytes", .fixed = "0\n"),
	PSEUDO_FILE("mmap_min_addr", .show = show_lowest_mapping),
	PSEUDO_FILE("nr_hugepages", .fixed = "0\n"),
	/* The memory limit counts pages in use, never reservations. */
	PSEUDO_FILE("overcommit_memory", .fixed = "1\n"),
	PSEUDO_FILE("swappiness", .fixed = "0\n"),
	{ 0 },
};

static const struct pseudo_entry inotify_entries[] = {
	PSEUDO_FILE("max_queued_events", .show = show_inotify_events),
	PSEUDO_FILE("max_user_instances", .show = show_inotify_instances),
	PSEUDO_FILE("max_user_watches", .show = show_inotify_watches),
	{ 0 },
};

static const struct pseudo_entry fs_entries[] = {
	PSEUDO_FILE("aio-max-nr", .show = show_aio_max),
	PSEUDO_FILE("aio-nr", .show = show_aio_count),
	PSEUDO_FILE("file-max", .show = show_file_max),
	PSEUDO_FOLDER("inotify", .children = inotify_entries),
	PSEUDO_FILE("lease-break-time", .show = show_lease_break_time),
	PSEUDO_FOLDER("mqueue", .children = proc_mqueue_limits),
	PSEUDO_FILE("nr_open", .show = show_open_max),
	PSEUDO_FILE("pipe-max-size", .show = show_pipe_max),
	PSEUDO_FILE("protected_fifos", .fixed = "0\n"),
	PSEUDO_FILE("protected_hardlinks", .fixed = "1\n"),
	PSEUDO_FILE("protected_regular", .fixed = "0\n"),
	PSEUDO_FILE("protected_symlinks", .fixed = "0\n"),
	PSEUDO_FILE("suid_dumpable", .fixed = "0\n"),
	{ 0 },
};

const struct pseudo_entry proc_sys[] = {
	PSEUDO_FOLDER("fs", .children = fs_entries),
	PSEUDO_FOLDER("kernel", .children = kernel_entries, .more_children = proc_ipc_limits),
	PSEUDO_FOLDER("net", .children = proc_sys_net),
	PSEUDO_FOLDER("vm", .children = vm_entries),
	{ 0 },
};
