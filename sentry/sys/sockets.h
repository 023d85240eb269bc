/* The arguments that the calls on sockets share. */
#pragma once

#include "net/socket.h"
#include "sentry/abi/socket.h"

/* 0 if a descriptor's file is a socket, and else -EBADF (for NULL) or -ENOTSOCK. */
MUST_USE int check_socket(const struct file *file, struct socket **out);

MUST_USE int get_address(struct task *t, gptr_sockaddr p, int32_t length, struct socket_address *out);
/* Writes as much as `*length` has room for, and sets that to the full length. */
MUST_USE int put_address(struct task *t, gptr_sockaddr p, gptr_i32 length, const struct socket_address *address);
