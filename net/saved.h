/* Saving and loading sockets, as platform/base/saved.h does for all state. What lies outside the sandbox is not saved:
 * connections to it come back reset, and its links are the new host's. */
#pragma once

#include "fs/saved.h"
#include "net/datagram.h"

/* There is one, known by its own address. It is made before any socket. */
extern const struct saved_type saved_network;

/* A protocol names its type in its ops. The object is the `struct socket`, which starts the protocol's structure. */
#define SAVED_SOCKET_TYPE(variable, type_name, ...) \
	SAVED_TYPE(variable, .name = type_name, .family = "socket", __VA_ARGS__)

/* All of `struct socket` but `listening`. The second makes one, which must turn out to be of that type. */
void save_socket(const struct socket *socket);
struct socket *load_socket(const struct record *record, const struct saved_type *type, socket_creator *create);
/* Notes that the socket comes back in another state than it has, so that those who poll it are woken. */
void save_as_cut_off(void);
/* The `finish` step of a socket that a file should own. One without, which only a sleeping call held, is closed. */
void finish_socket(const struct record *record, void *object);

/* Highest errno that a socket may have pending. */
#define SOCKET_ERROR_MAX EHWPOISON

/* The second adds it to the queue and wakes nobody. `size` is as for datagram_new(). */
void save_datagram(const struct datagram *datagram);
void *load_datagram(const struct record *record, struct datagram_queue *queue, size_t size);
