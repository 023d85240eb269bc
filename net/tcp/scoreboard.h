/* What was sent and is not yet acknowledged, and RACK's verdict on it (RFC 8985): a range is lost
 * once a later one has been delivered and a reordering window has passed. */
#pragma once

#include "net/tcp/segment.h"
#include "platform/base/clock.h"

enum flight_state {
	FLIGHT_UNDER_WAY,
	FLIGHT_SACKED,
	FLIGHT_LOST,
	FLIGHT_STATES
};

/* Sequence numbers that were last sent at one time. */
struct flight {
	uint32_t start, end;
	nanos sent_at;
	uint64_t turn; /* orders transmissions, since many share one time */
	uint8_t state;
	bool resent;
};

/* Zeroed is empty. The flights are in order, with no gaps. Without any, it holds no memory. */
struct scoreboard {
	struct flight *flights;
	uint32_t count, capacity;
	uint32_t bytes[FLIGHT_STATES];
	uint64_t turns;

	/* Of the delivered flight that was sent last. */
	uint64_t latest_turn;
	nanos latest_rtt;
	uint32_t latest_end;
	uint32_t highest_delivered;
	bool reordering_seen;
};

/* The arguments and the result of taking in one acknowledgement. */
struct delivery {
	nanos now, min_rtt;
	nanos rtt; /* of the newest flight that was sent only once; 0 if there was none */
};

/* Makes room for scoreboard_add(). False at the bound, or without memory. */
MUST_USE bool scoreboard_reserve(struct scoreboard *board);
void scoreboard_add(struct scoreboard *board, uint32_t start, uint32_t end, nanos now);
/* Cuts a flight in two if there is room, which moves all flights. Gives the index of the part from `seq` on,
 * or else `index`. */
uint32_t scoreboard_split(struct scoreboard *board, uint32_t index, uint32_t seq);
void scoreboard_mark(struct scoreboard *board, struct flight *flight, enum flight_state state);
void scoreboard_mark_resent(struct scoreboard *board, struct flight *flight, nanos now);
/* The index of the first flight in this state, or `count`. */
uint32_t scoreboard_find(const struct scoreboard *board, enum flight_state state);

void scoreboard_acknowledge(struct scoreboard *board, uint32_t ack, struct delivery *delivery);
void scoreboard_sack(struct scoreboard *board, struct seq_range block, struct delivery *delivery);
/* Marks what is lost by now. Gives the time at which more will be, or 0. */
nanos scoreboard_detect_loss(struct scoreboard *board, nanos reordering_window, nanos now);
/* Moves all flights of one state to another. */
void scoreboard_mark_all(struct scoreboard *board, enum flight_state from, enum flight_state to);
void scoreboard_clear(struct scoreboard *board);
