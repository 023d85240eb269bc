/* Puts fragments together. The memory, the fragments of one packet and the time that they may take
 * are all bounded; when memory is short the oldest packet gives way. Fragments that overlap spoil
 * their packet (RFC 5722), though an exact repeat is only dropped. */
#include "net/inet/internal.h"
#include "platform/base/alloc.h"
#include "platform/base/events.h"
#include "platform/base/hash.h"

/* Enough for the largest packet at the least path MTU. */
#define PARTS_MAX 128

struct part {
	struct list node;
	uint32_t offset, length;
	uint8_t bytes[];
};

/* It has no padding. */
struct puzzle_key {
	struct ip_address source, destination;
	uint32_t id, protocol, interface;
};

struct puzzle {
	struct list node;
	struct hash_node hash_node;
	struct timer timer;
	struct puzzle_key key;
	struct list parts; /* by offset */
	uint32_t count, received;
	uint32_t length; /* 0 until the last part is here */
	struct ip_marks marks; /* of the first part */
};

static struct list puzzles; /* oldest first */
static struct hash_table puzzles_by_key;
static size_t held_bytes;

size_t reassembly_count(void)
{
	return puzzles_by_key.count;
}

size_t reassembly_bytes(void)
{
	return held_bytes;
}

static void discard(struct puzzle *puzzle)
{
	list_for_each(&puzzle->parts, struct part, part, node)
		kfree(part);
	held_bytes -= sizeof(*puzzle) + puzzle->count * sizeof(struct part) + puzzle->received;
	timer_stop(&puzzle->timer);
	hash_remove(&puzzles_by_key, &puzzle->hash_node);
	list_remove(&puzzle->node);
	kfree(puzzle);
}

static void give_up(struct puzzle *puzzle)
{
	counters_for(puzzle->key.source)->ip.reassembly_failures++;
	discard(puzzle);
}

static void time_out(struct timer *timer)
{
	struct puzzle *puzzle = container_of(timer, struct puzzle, timer);
	counters_for(puzzle->key.source)->ip.reassembly_timeouts++;
	give_up(puzzle);
}

static struct puzzle *find_or_start(const struct puzzle_key *key, nanos now)
{
	uint64_t hash = hash_bytes(key, sizeof(*key), 0);
	for (struct hash_node *node = NULL; (node = hash_find(&puzzles_by_key, hash, node));) {
		struct puzzle *puzzle = container_of(node, struct puzzle, hash_node);
		if (!memcmp(&puzzle->key, key, sizeof(*key)))
			return puzzle;
	}
	struct puzzle *puzzle = kalloc(sizeof(*puzzle));
	if (!puzzle)
		return NULL;
	puzzle->key = *key;
	puzzle->timer.fire = time_out;
	timer_start(&puzzle->timer, now + REASSEMBLY_TIME);
	hash_insert(&puzzles_by_key, &puzzle->hash_node, hash);
	list_append(&puzzles, &puzzle->node);
	held_bytes += sizeof(*puzzle);
	return puzzle;
}

static bool is_in_bounds(const struct puzzle *puzzle, const struct fragment *fragment, uint32_t length)
{
	const struct part *last = list_last(&puzzle->parts, struct part, node);
	uint32_t end = fragment->offset + length;
	if (!length || end > (puzzle->length ?: ip_payload_max(puzzle->key.source)) || puzzle->count == PARTS_MAX)
		return false;
	return fragment->more ? length % FRAGMENT_UNIT == 0 : !last || last->offset + last->length <= end;
}

/* False if it spoils the packet. */
static bool add_part(struct puzzle *puzzle, const struct fragment *fragment, struct cursor data)
{
	uint32_t offset = fragment->offset, length = data.left;
	if (!is_in_bounds(puzzle, fragment, length))
		return false;
	struct list *position = &puzzle->parts;
	list_for_each(&puzzle->parts, struct part, other, node) {
		if (other->offset + other->length <= offset)
			position = &other->node;
		else if (other->offset < offset + length)
			return other->offset == offset && other->length == length;
	}
	struct part *part = kalloc_buffer(sizeof(*part) + length);
	if (!part)
		return false;
	part->offset = offset;
	part->length = length;
	memcpy(part->bytes, data.pos, length);
	list_insert_after(position, &part->node);
	puzzle->count++;
	puzzle->received += length;
	held_bytes += sizeof(*part) + length;
	if (!fragment->more)
		puzzle->length = offset + length;
	return true;
}

static uint8_t *join(const struct puzzle *puzzle, size_t *length)
{
	const struct puzzle_key *key = &puzzle->key;
	struct envelope envelope = { key->source, key->destination, key->protocol, .marks = puzzle->marks };
	struct frame header = { 0 };
	ip_prepend_header(&header, &envelope, puzzle->length);
	uint8_t *bytes = kalloc_buffer(header.head_bytes + puzzle->length);
	if (!bytes)
		return NULL;
	frame_flatten(&header, bytes);
	list_for_each(&puzzle->parts, struct part, part, node)
		memcpy(bytes + header.head_bytes + part->offset, part->bytes, part->length);
	*length = header.head_bytes + puzzle->length;
	return bytes;
}

uint8_t *reassemble(const struct packet_in *packet, const struct fragment *fragment, nanos now, size_t *length)
{
	struct ip_counters *counters = &counters_for(packet->source)->ip;
	counters->fragments_received++;
	while (held_bytes > REASSEMBLY_BYTES_MAX)
		give_up(list_first(&puzzles, struct puzzle, node));

	struct puzzle_key key = { packet->source, packet->destination, fragment->id, packet->protocol,
				  packet->interface->index };
	struct puzzle *puzzle = find_or_start(&key, now);
	if (!puzzle) {
		counters->reassembly_failures++;
		return NULL;
	}
	if (!add_part(puzzle, fragment, packet->payload)) {
		give_up(puzzle);
		return NULL;
	}
	if (!fragment->offset)
		puzzle->marks =
			(struct ip_marks){ .hop_limit = packet->hop_limit, .traffic_class = packet->traffic_class };
	if (puzzle->received != puzzle->length)
		return NULL;
	uint8_t *bytes = join(puzzle, length);
	(*(bytes ? &counters->reassembled : &counters->reassembly_failures))++;
	discard(puzzle);
	return bytes;
}
