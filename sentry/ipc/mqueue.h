/* POSIX message queues. Each is an inode, which its name and its open files hold. Nothing here sleeps. */
#pragma once

#include "sentry/abi/ipc.h"
#include "sentry/abi/time.h"
#include "sentry/ipc/ipc.h"

/* Linux's defaults, which are also the most without CAP_SYS_RESOURCE. */
#define MQUEUE_CAPACITY 10
#define MQUEUE_MESSAGE_SIZE 8192
#define MQUEUES_MAX 256
#define MQUEUE_PRIORITIES 32768u
#define MQUEUE_COOKIE_SIZE 32

struct mqueue_message {
	struct tree_node node;
	uint32_t priority, length;
	uint8_t bytes[];
};

/* Whom to tell when a message comes to an empty queue. */
struct mqueue_listener {
	struct process *process; /* owns a reference; NULL for nobody */
	struct abi_sigevent event;
	struct file *socket; /* owns a reference; for SIGEV_THREAD, a netlink socket that is sent the cookie */
	uint8_t cookie[MQUEUE_COOKIE_SIZE];
};

struct mqueue {
	struct inode inode;
	struct list node;
	struct abi_mq_attr attr;
	uint64_t bytes;
	struct tree messages; /* in the order of delivery */
	struct waitq changes;
	uint32_t receivers; /* asleep */
	struct mqueue_listener listener;
	char name[]; /* after a slash */
};

/* Borrowed, or NULL. Names have no slash. */
struct mqueue *mqueue_find(const struct ipc_namespace *ns, const char *name);
/* Lends a new queue. `attr` may be NULL. */
MUST_USE int mqueue_create(struct task *t, const char *name, uint32_t mode, const struct abi_mq_attr *attr,
			   struct mqueue **out);
/* Gives a queue that was loaded its name back. */
void mqueue_restore_name(struct ipc_namespace *ns, struct inode *inode);
void mqueue_unlink(struct ipc_namespace *ns, struct mqueue *queue);
/* NULL for no file or one of another kind. */
struct mqueue *mqueue_of(const struct file *file);

/* The queue has room, and takes the message. */
void mqueue_put(struct mqueue *queue, struct mqueue_message *message, const struct task *sender);
/* The queue has a message, which the caller frees. */
MUST_USE struct mqueue_message *mqueue_take(struct mqueue *queue);

/* Takes its own references. -EBUSY if the queue has a listener. */
MUST_USE int mqueue_listen(struct mqueue *queue, const struct mqueue_listener *listener);
/* Does nothing unless this process is the listener. */
void mqueue_stop_listening(struct mqueue *queue, const struct process *process);
