/* Makes the offers of platform/offers.h, and carries out what a task has done with them. Nothing here sleeps.
 * They must never show: whatever could tell that a change is still to be carried out settles the offer first, and
 * whatever makes an answer wrong cancels it. */
#pragma once

#include "platform/base/list.h"
#include "platform/offers.h"

struct file;
struct task;

struct task_offers {
	struct offers *standing; /* while it runs */
	struct list node; /* on the list of those that have run with a descriptor or folders on offer */
	struct file *file; /* borrowed from its table, while that descriptor is on offer */
	uint32_t fd; /* the one that it has last opened, read or listed */
	uint32_t end; /* OFFER_AT_END_OF_*, if its last call has just reached that */
	uint32_t next_folder;
	uint64_t folders_version; /* 0 if it has none */
};

/* Call just before and just after each run. */
void offers_make(struct task *t);
void offers_settle(struct task *t);
void offers_release_task(struct task *t);

/* For any thread. */
void offers_settle_descriptor(struct task *t);
void offers_settle_descriptors(void);
void offers_settle_actions(struct task *t);
void offers_cancel_folders(void);

/* The current call may have reached the end of this descriptor. `end` is an OFFER_AT_END_OF_*. */
void offers_note_end(struct task *t, uint32_t fd, uint32_t end);
/* The current call has found that this name is a folder's. */
void offers_note_folder(struct task *t, const char *name);
