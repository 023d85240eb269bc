/* Puts answers together, and frames them with the end of a dump, an error or an acknowledgement. */
#include "net/netlink/internal.h"

/* No message of ours is longer. */
#define MESSAGE_MAX 768

struct abi_nlmsgerr {
	int32_t error;
	struct abi_nlmsghdr request;
};
_Static_assert(sizeof(struct abi_nlmsgerr) == 20, "nlmsgerr");

void reply_flush(struct reply *reply)
{
	if (reply->used && reply->to)
		netlink_deliver(reply->to, 0, reply->bytes, reply->used);
	else if (reply->used)
		netlink_broadcast(reply->group, reply->bytes, reply->used);
	reply->used = 0;
}

/* Pads it, and keeps the length in the message's header true. */
static void append(struct reply *reply, const void *bytes, size_t length)
{
	size_t padded = align_up(length, NETLINK_ALIGNMENT);
	uint32_t total = reply->used + padded - reply->start;
	ASSERT(total <= MESSAGE_MAX);
	memset(reply->bytes + reply->used, 0, padded);
	memcpy(reply->bytes + reply->used, bytes, length);
	memcpy(reply->bytes + reply->start, &total, sizeof(total));
	reply->used += padded;
}

void reply_begin(struct reply *reply, uint16_t type, const void *fixed, size_t size)
{
	if (reply->used + MESSAGE_MAX > sizeof(reply->bytes))
		reply_flush(reply);
	reply->start = reply->used;
	reply->model.type = type;
	append(reply, &reply->model, sizeof(reply->model));
	append(reply, fixed, size);
}

void reply_add(struct reply *reply, uint16_t type, const void *value, size_t length)
{
	struct abi_nlattr header = { sizeof(header) + length, type };
	append(reply, &header, sizeof(header));
	append(reply, value, length);
}

void reply_add_u8(struct reply *reply, uint16_t type, uint8_t value)
{
	reply_add(reply, type, &value, sizeof(value));
}

void reply_add_u32(struct reply *reply, uint16_t type, uint32_t value)
{
	reply_add(reply, type, &value, sizeof(value));
}

void reply_add_string(struct reply *reply, uint16_t type, const char *value)
{
	reply_add(reply, type, value, strlen(value) + 1);
}

void reply_add_address(struct reply *reply, uint16_t type, struct ip_address address)
{
	reply_add(reply, type, ip_wire_bytes(&address), ip_wire_size(address));
}

void reply_to(struct socket *socket, uint32_t port, const struct netlink_request *request)
{
	const struct abi_nlmsghdr *header = &request->header;
	struct reply reply = { .to = socket, .model = { .sequence = header->sequence, .port = port } };
	int32_t err = netlink_serve(socket->protocol, request, &reply);
	reply_flush(&reply);
	if (err == 0 && reply.model.flags & NLM_F_MULTI) {
		reply_begin(&reply, NLMSG_DONE, &err, sizeof(err));
	} else if (err < 0 || header->flags & NLM_F_ACK) {
		reply.model.flags = NLM_F_CAPPED;
		reply_begin(&reply, NLMSG_ERROR, &(struct abi_nlmsgerr){ err, *header }, sizeof(struct abi_nlmsgerr));
	}
	reply_flush(&reply);
}
