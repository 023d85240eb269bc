/* Takes netlink messages apart. */
#pragma once

#include "net/netlink/abi.h"
#include "platform/base/cursor.h"

struct netlink_request {
	struct abi_nlmsghdr header;
	struct cursor body;
};

/* False at the end, or at a malformed header. */
MUST_USE bool netlink_next(struct cursor *messages, struct netlink_request *out);

static inline bool netlink_wants_dump(const struct netlink_request *request)
{
	return request->header.flags & NLM_F_DUMP;
}

/* Attributes of a higher type are passed over. */
#define ATTRIBUTE_TYPES 32

/* The last of each type. `pos` is NULL for one that is absent. */
struct attributes {
	struct cursor of[ATTRIBUTE_TYPES];
};

/* Reads the fixed part of the body and the attributes after it. -EINVAL if the body is too short. */
MUST_USE int netlink_parse(const struct netlink_request *request, void *fixed, size_t size, struct attributes *out);
/* Leaves `to` alone if the attribute is absent. -ERANGE if it is too short. */
MUST_USE int attribute_read(const struct attributes *attributes, int type, void *to, size_t size);
/* The same for a name, which need not be terminated. -ERANGE if it is too long. */
MUST_USE int attribute_read_name(const struct attributes *attributes, int type, char name[static INTERFACE_NAME_SIZE]);
