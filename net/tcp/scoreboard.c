/* The sender's scoreboard. Its bound limits both its memory and the work that one segment can cause. */
#include "net/tcp/scoreboard.h"

#include "platform/base/alloc.h"

#define FLIGHTS_FIRST 8U
#define FLIGHTS_MAX 2048

bool scoreboard_reserve(struct scoreboard *board)
{
	if (board->count < board->capacity)
		return true;
	uint32_t capacity = max(2 * board->capacity, FLIGHTS_FIRST);
	if (capacity > FLIGHTS_MAX)
		return false;
	struct flight *flights = krealloc(board->flights, board->count * sizeof(*flights), capacity * sizeof(*flights));
	if (!flights)
		return false;
	board->flights = flights;
	board->capacity = capacity;
	return true;
}

void scoreboard_add(struct scoreboard *board, uint32_t start, uint32_t end, nanos now)
{
	if (!board->count)
		board->highest_delivered = start;
	board->flights[board->count++] = (struct flight){ start, end, now, ++board->turns, FLIGHT_UNDER_WAY, false };
	board->bytes[FLIGHT_UNDER_WAY] += end - start;
}

uint32_t scoreboard_split(struct scoreboard *board, uint32_t index, uint32_t seq)
{
	if (!seq_after(seq, board->flights[index].start) || !seq_before(seq, board->flights[index].end) ||
	    !scoreboard_reserve(board))
		return index;
	struct flight *flight = &board->flights[index];
	memmove(flight + 1, flight, (board->count++ - index) * sizeof(*flight));
	flight[0].end = flight[1].start = seq;
	return index + 1;
}

void scoreboard_mark(struct scoreboard *board, struct flight *flight, enum flight_state state)
{
	board->bytes[flight->state] -= flight->end - flight->start;
	board->bytes[state] += flight->end - flight->start;
	flight->state = state;
}

void scoreboard_mark_resent(struct scoreboard *board, struct flight *flight, nanos now)
{
	scoreboard_mark(board, flight, FLIGHT_UNDER_WAY);
	flight->sent_at = now;
	flight->turn = ++board->turns;
	flight->resent = true;
}

void scoreboard_mark_all(struct scoreboard *board, enum flight_state from, enum flight_state to)
{
	for (uint32_t i = 0; i < board->count; i++)
		if (board->flights[i].state == from)
			scoreboard_mark(board, &board->flights[i], to);
}

uint32_t scoreboard_find(const struct scoreboard *board, enum flight_state state)
{
	uint32_t index = board->bytes[state] ? 0 : board->count;
	while (index < board->count && board->flights[index].state != state)
		index++;
	return index;
}

static bool sent_before_latest(const struct scoreboard *board, uint64_t turn, uint32_t end)
{
	return turn < board->latest_turn || (turn == board->latest_turn && !seq_after(end, board->latest_end));
}

static void note_delivery(struct scoreboard *board, const struct flight *flight, uint32_t end,
			  struct delivery *delivery)
{
	nanos rtt = max(delivery->now - flight->sent_at, (nanos)1);
	if (seq_after(end, board->highest_delivered))
		board->highest_delivered = end;
	else if (!flight->resent)
		board->reordering_seen = true;
	if (!flight->resent)
		delivery->rtt = rtt;
	else if (rtt < delivery->min_rtt)
		return; /* it answers an earlier transmission */
	if (!sent_before_latest(board, flight->turn, end)) {
		board->latest_turn = flight->turn;
		board->latest_end = end;
		board->latest_rtt = rtt;
	}
}

void scoreboard_acknowledge(struct scoreboard *board, uint32_t ack, struct delivery *delivery)
{
	uint32_t done = 0;
	while (done < board->count && seq_before(board->flights[done].start, ack)) {
		struct flight *flight = &board->flights[done];
		uint32_t end = seq_before(ack, flight->end) ? ack : flight->end;
		if (flight->state != FLIGHT_SACKED)
			note_delivery(board, flight, end, delivery);
		board->bytes[flight->state] -= end - flight->start;
		flight->start = end;
		done += end == flight->end;
	}
	board->count -= done;
	if (board->count)
		memmove(board->flights, board->flights + done, board->count * sizeof(*board->flights));
	else
		scoreboard_clear(board);
}

static void join_sacked(struct scoreboard *board)
{
	struct flight *last = board->flights;
	for (uint32_t i = 1; i < board->count; i++) {
		if (last->state == FLIGHT_SACKED && board->flights[i].state == FLIGHT_SACKED)
			last->end = board->flights[i].end;
		else
			*++last = board->flights[i];
	}
	board->count = last - board->flights + 1;
}

void scoreboard_sack(struct scoreboard *board, struct seq_range block, struct delivery *delivery)
{
	bool news = false;
	for (uint32_t i = 0; i < board->count && seq_before(board->flights[i].start, block.end); i++) {
		if (board->flights[i].state == FLIGHT_SACKED || !seq_after(board->flights[i].end, block.start))
			continue;
		i = scoreboard_split(board, i, block.start);
		scoreboard_split(board, i, block.end);
		struct flight *flight = &board->flights[i];
		if (seq_before(flight->start, block.start) || seq_after(flight->end, block.end))
			continue;
		note_delivery(board, flight, flight->end, delivery);
		scoreboard_mark(board, flight, FLIGHT_SACKED);
		news = true;
	}
	if (news)
		join_sacked(board);
}

nanos scoreboard_detect_loss(struct scoreboard *board, nanos reordering_window, nanos now)
{
	nanos again = 0;
	for (uint32_t i = 0; i < board->count; i++) {
		struct flight *flight = &board->flights[i];
		if (flight->state != FLIGHT_UNDER_WAY || !sent_before_latest(board, flight->turn, flight->end))
			continue;
		nanos due = flight->sent_at + board->latest_rtt + reordering_window;
		if (due <= now)
			scoreboard_mark(board, flight, FLIGHT_LOST);
		else
			again = max(again, due);
	}
	return again;
}

void scoreboard_clear(struct scoreboard *board)
{
	kfree(board->flights);
	*board = (struct scoreboard){ .reordering_seen = board->reordering_seen };
}
