/* The parts of host sockets. No host call on one blocks, so all are made with the kernel lock held. */
#pragma once

#include "net/host/allowed.h"
#include "net/host/host.h"
#include "platform/base/events.h"
#include "platform/base/host.h"

/* What each socket counts as at the least. */
#define HOST_SOCKET_CHARGE (64 * KIB)

struct host_socket {
	struct socket socket;
	struct host_watch watch;
	uint32_t backlog;
	bool has_joined_group; /* the host does not say which */
	struct list changed_node, heavy_node;
	uint64_t excess; /* of its buffers over HOST_SOCKET_CHARGE, when they were last weighed */
};

static inline int host_fd(const struct socket *socket)
{
	return container_of(socket, struct host_socket, socket)->watch.fd;
}

/* buffers.c */
/* After anything that may have changed what the host holds for it, such as sending `sent` bytes. */
void host_buffers_changed(struct socket *socket, uint64_t sent);
void host_buffers_release(struct host_socket *self);
/* Whether they hold more than the memory limit has room for. */
bool host_buffers_are_full(void);

/* transfer.c */
int64_t host_send(struct socket *socket, struct message *message);
int64_t host_receive(struct socket *socket, struct message *message);

/* options.c */
int host_get_option(struct socket *socket, struct socket_option *option);
int host_set_option(struct socket *socket, const struct socket_option *option);
void host_option_changed(struct socket *socket, int name);
int64_t host_ioctl(struct socket *socket, uint32_t command, const struct ioctl_arg *arg);

/* saved.c */
extern const struct saved_type saved_host_socket;
