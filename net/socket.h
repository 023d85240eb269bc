/* Sockets, and what each protocol implements. As with files, ops never wait: they give -EAGAIN, and
 * later call socket_wake(). The functions here do the waiting, the time limits and SIGPIPE. */
#pragma once

#include "fs/ready.h"
#include "net/message.h"
#include "net/options.h"

/* As net.core.somaxconn. */
#define SOCKET_BACKLOG_MAX 4096

/* SHUT_RD, SHUT_WR and SHUT_RDWR, plus one. */
enum {
	SHUT_RECEIVE = 1,
	SHUT_SEND = 2,
	SHUT_BOTH = SHUT_RECEIVE | SHUT_SEND,
};

struct saved_type;
struct socket;

/* `fs` is where a name in the file system is looked up. */
struct socket_ops {
	const struct saved_type *saved; /* see net/saved.h */
	int (*bind)(struct socket *socket, const struct socket_address *address, const struct fs_context *fs);
	/* As a non-blocking connect(): -EINPROGRESS, then -EALREADY, then the outcome, once; or -EAGAIN if
	 * it could not start. After any of those three, a blocking call asks again at each wake-up for
	 * POLLOUT or trouble. */
	int (*connect)(struct socket *socket, const struct socket_address *address, const struct fs_context *fs);
	/* `out` is zeroed. */
	int (*name)(struct socket *socket, bool peer, struct socket_address *out);
	/* One attempt: a count or an error. A stream may move part; a datagram goes whole or not at all.
	 * The op deals with MSG_PEEK, MSG_TRUNC, MSG_OOB, MSG_MORE, MSG_ERRQUEUE and the pending error. */
	int64_t (*send)(struct socket *socket, struct message *message);
	int64_t (*receive)(struct socket *socket, struct message *message);
	uint32_t (*poll)(struct socket *socket);
	/* These see every level. At SOL_SOCKET, -ENOPROTOOPT leaves the option to the common code. */
	int (*get_option)(struct socket *socket, struct socket_option *option);
	int (*set_option)(struct socket *socket, const struct socket_option *option);
	/* Nothing refers to it any more, and `file` is NULL. The protocol frees it, now or later. */
	void (*release)(struct socket *socket);

	/* Without these the call gives -EOPNOTSUPP. */
	int (*listen)(struct socket *socket, uint32_t backlog);
	/* Hands over a socket that has no file yet. `peer` is zeroed. */
	int (*accept)(struct socket *socket, struct socket **out, struct socket_address *peer);
	int (*shutdown)(struct socket *socket, uint32_t directions);
	/* Connects two new sockets of one kind. */
	void (*pair)(struct socket *socket, struct socket *other);

	/* Optional. */
	int64_t (*ioctl)(struct socket *socket, uint32_t command, const struct ioctl_arg *arg); /* or -ENOTTY */
	/* The common code has changed this option of level SOL_SOCKET. */
	void (*option_changed)(struct socket *socket, int name);
	/* For a close with SO_LINGER: ends the sending side, and says whether the peer has taken it all.
	 * It is asked again at each wake-up for POLLOUT or trouble. */
	bool (*drain)(struct socket *socket);
	/* A restored task goes on with a receive that had some bytes. Gives the message what came with those. */
	void (*resume_receive)(struct socket *socket, struct message *message);
};

/* Embedded in each protocol's own structure. */
struct socket {
	const struct socket_ops *ops;
	int32_t family, type, protocol;
	struct file *file; /* borrowed; NULL before accept() and after the last close */
	struct waitq queue;
	struct socket_options options;
	/* The protocol keeps these. */
	int error; /* pending, as -errno */
	uint8_t shut; /* SHUT_* */
	bool listening;
};

/* For protocols. */

/* What each family has, listed in families.c. `type` has no flags. */
typedef int socket_creator(int family, int type, int protocol, struct socket **out);

void socket_init(struct socket *socket, const struct socket_ops *ops, int family, int type, int protocol);

/* Tells waiters that these POLL* bits may hold. It runs no protocol code but poll ops.
 * POLLPRI alone announces urgent data, for which the file's owner gets SIGURG. */
static inline void socket_wake(struct socket *socket, uint32_t events)
{
	waitq_wake(&socket->queue, events);
}

/* The pending error, which is then forgotten, or 0. */
MUST_USE int socket_take_error(struct socket *socket);
/* Sets it and wakes all waiters. */
void socket_set_error(struct socket *socket, int error);
/* The POLL* bits that follow from `error` and `shut`. */
uint32_t socket_poll_state(const struct socket *socket);
/* The inode number and the owner, as /proc/net shows them. Both are 0 without a file. */
uint64_t socket_number(const struct socket *socket);
uint32_t socket_owner(const struct socket *socket);
/* Answers an ioctl such as SIOCINQ. */
MUST_USE int ioctl_put_count(const struct ioctl_arg *arg, size_t count);
/* Writes to guest memory that an ioctl's argument points to in turn. */
MUST_USE int ioctl_put_at(const struct ioctl_arg *arg, uint64_t addr, const void *from, size_t length);
/* For a datagram socket with nothing to receive: once shut, it gives an end of file, but only in place of blocking. */
bool socket_ends_instead_of_waiting(const struct socket *socket, const struct message *message);

/* For system calls. */

/* The ioctls on interfaces, which a socket of any family takes. */
MUST_USE int network_ioctl(int family, uint32_t command, const struct ioctl_arg *arg);
/* From now on, the guest's network is the host's. */
void socket_use_host_network(void);
bool socket_uses_host_network(void);
MUST_USE int socket_create(int family, int type, int protocol, struct socket **out);
/* Gives a socket its file, which then owns it. Without memory it releases the socket and gives NULL. */
MUST_USE struct file *socket_open(struct socket *socket, bool nonblocking);
/* NULL for a file of another kind. */
struct socket *socket_of(const struct file *file);

/* All of these sleep, and the caller holds a reference to the socket's file. */
MUST_USE int socket_connect(struct socket *socket, const struct socket_address *address, const struct fs_context *fs);
MUST_USE int socket_accept(struct socket *socket, struct socket **out, struct socket_address *peer);
MUST_USE int64_t socket_send(struct socket *socket, struct message *message);
MUST_USE int64_t socket_receive(struct socket *socket, struct message *message);
/* Before close() drops its reference: if that is a socket's last one, waits as SO_LINGER asks. */
void socket_linger(struct file *file);
