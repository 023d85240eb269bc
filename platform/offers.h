/* Offers: what the sentry leaves with a running thread, so that the calls it is likely to make next need no stop.
 * The platform answers from them and notes what has changed, and the sentry carries that out when it next looks.
 *
 * An offer holds while its state has OFFER_STANDS. The sentry may clear that bit at any moment, so the platform changes
 * a state only by compare-and-exchange. All else is written only while the thread is stopped. A guest can change every
 * byte, which must gain it nothing that the calls themselves would not. */
#pragma once

#include <stdint.h>

#define OFFERED_SIGNALS 64
#define ACTION_CHANGES_MAX 16
#define OFFERED_FOLDERS 6
#define OFFERED_PATH_SIZE 128

enum {
	OFFER_STANDS = 1,
	/* Of a descriptor. */
	OFFER_CLOSED = 2,
	OFFER_CLOSES_ON_EXEC = 4,
	OFFER_KNOWS_STAT = 8,
	OFFER_AT_END_OF_FILE = 16, /* each of these two answers one call */
	OFFER_AT_END_OF_FOLDER = 32,
	/* The state of the actions counts their changes in this unit. */
	OFFER_ACTION_CHANGE = 2,
};

/* A regular file or a folder that nothing else refers to. */
struct descriptor_offer {
	uint32_t state;
	uint32_t fd, flags;
	int64_t offset;
	struct offered_stat {
		uint64_t words[18];
	} stat;
};

struct offered_action {
	uint64_t handler, flags, restorer, mask;
};

struct actions_offer {
	uint32_t state;
	uint32_t known_flags;
	uint64_t version; /* the sentry's, of `of` */
	struct offered_action of[OFFERED_SIGNALS];
	struct action_change {
		uint64_t signo;
		struct offered_action action;
	} changes[ACTION_CHANGES_MAX];
};

/* Absolute paths that lead through nothing but folders. */
struct folders_offer {
	uint32_t state;
	char paths[OFFERED_FOLDERS][OFFERED_PATH_SIZE];
};

struct offers {
	struct descriptor_offer descriptor;
	_Alignas(64) struct actions_offer actions;
	struct folders_offer folders;
};
