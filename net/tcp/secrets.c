/* A cookie is a keyed hash of the flow, the peer's first number and the time, with the peer's MSS in its
 * lowest bits. The other options ride in the timestamp, which the peer echoes. */
#include "net/tcp/secrets.h"

#include "platform/base/random.h"

#define SEQ_TICK 64 /* nanoseconds */
#define COOKIE_PERIOD (TCP_COOKIE_LIFETIME / 2)
#define COOKIE_MSS_MASK 3U
#define STAMP_SCALE_MASK 15U /* all ones for no scaling */
#define STAMP_SACK 16U
#define STAMP_MASK 31U

enum purpose {
	FOR_NUMBERS,
	FOR_COOKIE
};

static const uint16_t cookie_sizes[COOKIE_MSS_MASK + 1] = { TCP_MSS_ASSUMED, 1220, 1440, 1460 };

static uint64_t rotate(uint64_t word, int bits)
{
	return word << bits | word >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], int rounds)
{
	while (rounds--) {
		v[0] += v[1];
		v[2] += v[3];
		v[1] = rotate(v[1], 13) ^ v[0];
		v[3] = rotate(v[3], 16) ^ v[2];
		v[2] += v[1];
		v[0] = rotate(v[0], 32) + v[3];
		v[1] = rotate(v[1], 17) ^ v[2];
		v[3] = rotate(v[3], 21) ^ v[0];
		v[2] = rotate(v[2], 32);
	}
}

uint64_t siphash(const uint64_t key[2], const uint64_t *words, size_t count)
{
	uint64_t v[] = { key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d, key[0] ^ 0x6c7967656e657261,
			 key[1] ^ 0x7465646279746573 };
	for (size_t i = 0; i <= count; i++) {
		uint64_t word = i < count ? words[i] : count * sizeof(word) << 56;
		v[3] ^= word;
		sip_rounds(v, 2);
		v[0] ^= word;
	}
	v[2] ^= 0xff;
	sip_rounds(v, 4);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}

static uint64_t hash_flow(const struct ip_flow *flow, enum purpose purpose, uint64_t detail, uint64_t period)
{
	static uint64_t key[2];
	if (unlikely(!key[0] && !key[1]))
		random_bytes(key, sizeof(key));
	uint64_t words[3 + (sizeof(*flow) + sizeof(uint64_t) - 1) / sizeof(uint64_t)] = { purpose, detail, period };
	memcpy(words + 3, flow, sizeof(*flow));
	return siphash(key, words, ARRAY_SIZE(words));
}

void tcp_choose_numbers(struct tcp_path *path, const struct ip_flow *flow, nanos now)
{
	uint64_t hash = hash_flow(flow, FOR_NUMBERS, 0, 0);
	path->first_seq = (uint32_t)(hash + now / SEQ_TICK);
	path->stamp_offset = (uint32_t)(hash >> 32);
}

static uint32_t make_cookie(const struct ip_flow *flow, uint32_t peer_seq, uint32_t size_index, nanos now)
{
	uint64_t hash = hash_flow(flow, FOR_COOKIE, (uint64_t)size_index << 32 | peer_seq, now / COOKIE_PERIOD);
	return ((uint32_t)hash & ~COOKIE_MSS_MASK) | size_index;
}

void tcp_cookie_bake(const struct ip_flow *flow, const struct tcp_segment *syn, struct tcp_segment *answer, nanos now)
{
	uint32_t size_index = COOKIE_MSS_MASK;
	while (size_index && cookie_sizes[size_index] > syn->mss)
		size_index--;
	answer->seq = make_cookie(flow, syn->seq, size_index, now);
	answer->has_scale &= answer->has_timestamp;
	answer->sack_permitted &= answer->has_timestamp;
	uint32_t scale = syn->has_scale ? min(syn->scale, TCP_MAX_WINSHIFT) : (int)STAMP_SCALE_MASK;
	/* It must not be ahead of the timestamps that follow. */
	answer->timestamp =
		((answer->timestamp & ~STAMP_MASK) - (STAMP_MASK + 1)) | scale | (syn->sack_permitted ? STAMP_SACK : 0);
}

bool tcp_cookie_open(const struct ip_flow *flow, const struct tcp_segment *ack, struct tcp_segment *syn, nanos now)
{
	uint32_t cookie = ack->ack - 1, size_index = cookie & COOKIE_MSS_MASK;
	if (cookie != make_cookie(flow, ack->seq - 1, size_index, now) &&
	    cookie != make_cookie(flow, ack->seq - 1, size_index, now - COOKIE_PERIOD))
		return false;
	*syn = (struct tcp_segment){
		.seq = ack->seq - 1,
		.flags = TH_SYN,
		.mss = cookie_sizes[size_index],
		.has_scale = ack->has_timestamp && (ack->echo & STAMP_SCALE_MASK) != STAMP_SCALE_MASK,
		.scale = ack->echo & STAMP_SCALE_MASK,
		.sack_permitted = ack->has_timestamp && ack->echo & STAMP_SACK,
		.has_timestamp = ack->has_timestamp,
		.timestamp = ack->timestamp,
	};
	return true;
}
