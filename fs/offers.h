/* A task that runs may hold answers about files, and may have closed one unseen: see sentry/task/offers.h.
 * These keep that from showing. None sleeps. */
#pragma once

#include "fs/inode.h"
#include "platform/base/caller.h"
#include "platform/offers.h"

/* Call when anything that a descriptor shows of the inode has changed. */
static inline void inode_cancel_offer(struct inode *inode)
{
	if (unlikely(inode->offer_state))
		__atomic_and_fetch(TAKE(inode->offer_state), ~(uint32_t)OFFER_STANDS, __ATOMIC_SEQ_CST);
}

/* Call when an absolute path may no longer lead to the folder that it did. */
static inline void folders_cancel_offers(void)
{
	if (caller_ops && caller_ops->cancel_folder_offers)
		caller_ops->cancel_folder_offers();
}

/* Call before anything that depends on which files other tasks have open. */
static inline void files_settle_offers(void)
{
	if (caller_ops && caller_ops->settle_descriptor_offers)
		caller_ops->settle_descriptor_offers();
}
