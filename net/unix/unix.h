/* Unix sockets. They never reach the host: a socket file on a shared mount leads only to a guest's socket. */
#pragma once

#include "net/socket.h"

/* As net.unix.max_dgram_qlen. */
#define UNIX_DATAGRAMS_MAX 512

socket_creator unix_create;

/* What /proc/net/unix and sock_diag show of a socket. */
struct unix_report {
	const struct socket *socket;
	bool connected;
	const char *name; /* NULL if it has none; an abstract one starts with a zero */
	uint32_t name_length;
	const struct inode *inode; /* of its socket file, or NULL */
	const struct socket *peer; /* or NULL */
	uint32_t unread, unsent; /* for a listener: waiting connections, and the backlog */
};

void unix_report_all(void (*visit)(const struct unix_report *report, void *context), void *context);
/* The text of /proc/net/unix. */
void unix_show_table(struct text *out);
