/* A link with nobody at its far end, for tests that script packets. It has no offloads. */
#pragma once

#include "net/inet/internal.h"

#define FAKE_MTU 1500

extern struct interface *fake_link;
extern const struct mac_address peer_mac;

/* 192.0.2.HOST or 2001:db8::HOST. The link has HOST_OURS in both. */
enum {
	HOST_PEER = 1,
	HOST_OURS = 2
};
struct ip_address host_address(int family, uint8_t host);

/* Brings up loopback and the link. `sent` sees each frame that leaves. */
void fake_link_init(void (*sent)(struct cursor frame));

/* The stack gets a block of exactly its size, so that ASan sees any read past the end. */
void feed_frame(struct cursor bytes, bool checksum_trusted, nanos now);
/* Writes a frame from the peer to `bytes`, which has room for its headers too. */
struct cursor build_frame(const struct envelope *envelope, struct cursor payload, uint8_t *bytes);
/* Fills in the checksum at `offset` of a transport's header and data. */
void fix_checksum(const struct envelope *envelope, uint8_t *payload, size_t length, size_t offset);
