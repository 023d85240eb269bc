/* One send or receive as a protocol sees it, with its control messages. */
#pragma once

#include "fs/fdtable.h"
#include "fs/vfs.h"
#include "net/address.h"
#include "platform/base/cursor.h"

/* The most files in one message, and the most bytes of control messages. */
#define BUNDLE_MAX 253
#define CONTROL_MAX (128 * KIB)

struct abi_ucred {
	int32_t pid;
	uint32_t uid, gid;
};
_Static_assert(sizeof(struct abi_ucred) == 12, "ucred");

/* The files of SCM_RIGHTS. It owns a reference to each. */
struct bundle {
	uint32_t count;
	struct file *files[];
};

MUST_USE struct bundle *bundle_copy(const struct bundle *bundle);
/* Accepts NULL. */
void bundle_free(struct bundle *bundle);

/* It lasts for all the attempts of one call. Declare it AUTO_MESSAGE. */
struct message {
	struct iter *data; /* an attempt that gives -EAGAIN must leave it where it was */
	uint32_t flags; /* the call's MSG_* */
	size_t done; /* bytes that earlier attempts moved; a stream's MSG_PEEK goes on from there */
	/* Sending: the destination, or NULL. Receiving: zeroed for the source, or NULL if it is not wanted. */
	struct socket_address *address;
	/* SCM_RIGHTS and SCM_CREDENTIALS, checked. A send may take the files; a receive sets both. */
	struct bundle *files;
	struct abi_ucred credentials;
	bool has_credentials;

	/* Sending. */
	struct cursor control; /* well formed: walk a copy with control_next() */
	const struct fs_context *fs; /* in which to look up `address` */

	/* Receiving. */
	struct iter control_room; /* for control_put() */
	uint32_t result_flags; /* MSG_TRUNC and the like */
	bool at_boundary; /* set it to end the call in spite of MSG_WAITALL */
};

void message_release(struct message *message);
#define AUTO_MESSAGE __attribute__((cleanup(message_release))) struct message

struct control_item {
	int32_t level, type;
	struct cursor data;
};

/* False at the end, or at a malformed header. */
MUST_USE bool control_next(struct cursor *control, struct control_item *item);
/* Checks `message->control`. For the families that have them, it gathers the files and credentials. */
MUST_USE int control_parse(struct message *message, int family, const struct fdtable *fds);

/* Adds a control message for the receiver. What has no room is cut, and reported as MSG_CTRUNC. */
void control_put(struct message *message, int level, int type, const void *data, size_t length);
/* Ends a receive: adds its credentials, and gives its files descriptors as far as there is room. */
void control_finish(struct message *message, struct fdtable *fds);

/* The current caller's process and real ids. */
struct abi_ucred caller_credentials(void);
/* As the current caller's namespaces have them. */
struct abi_ucred credentials_shown(struct abi_ucred stored);
