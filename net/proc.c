/* /proc/net and /proc/sys/net. */
#include "net/proc.h"

#include "net/inet/sysctl.h"
#include "net/tcp/tcp.h"
#include "net/unix/unix.h"

static int show_unix(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	unix_show_table(out);
	return 0;
}

static int show_tcp(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	tcp_show_table(out, AF_INET);
	return 0;
}

static int show_tcp6(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	tcp_show_table(out, AF_INET6);
	return 0;
}

const struct pseudo_entry proc_net[] = {
	PSEUDO_FILE("tcp", .show = show_tcp),
	PSEUDO_FILE("tcp6", .show = show_tcp6),
	PSEUDO_FILE("unix", .show = show_unix),
	{ 0 },
};

PSEUDO_LINE(show_backlog_max, "%d", SOCKET_BACKLOG_MAX)
PSEUDO_LINE(show_buffer_default, "%d", SOCKET_BUFFER_DEFAULT)
PSEUDO_LINE(show_buffer_max, "%d", SOCKET_BUFFER_MAX)
PSEUDO_LINE(show_control_max, "%lu", CONTROL_MAX)
PSEUDO_LINE(show_datagrams_max, "%d", UNIX_DATAGRAMS_MAX)

static const struct pseudo_entry core_entries[] = {
	PSEUDO_FILE("optmem_max", .show = show_control_max),
	PSEUDO_FILE("rmem_default", .show = show_buffer_default),
	PSEUDO_FILE("rmem_max", .show = show_buffer_max),
	PSEUDO_FILE("somaxconn", .show = show_backlog_max),
	PSEUDO_FILE("wmem_default", .show = show_buffer_default),
	PSEUDO_FILE("wmem_max", .show = show_buffer_max),
	{ 0 },
};

static const struct pseudo_entry unix_entries[] = {
	PSEUDO_FILE("max_dgram_qlen", .show = show_datagrams_max),
	{ 0 },
};

const struct pseudo_entry proc_sys_net[] = {
	PSEUDO_FOLDER("core", .children = core_entries),
	PSEUDO_FOLDER("ipv4", .children = proc_sys_ipv4, .more_children = tcp_sysctls),
	PSEUDO_FOLDER("ipv6", .children = proc_sys_ipv6),
	PSEUDO_FOLDER("unix", .children = unix_entries),
	{ 0 },
};
