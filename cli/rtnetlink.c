/* One request at a time, each read to its end. */
#include "cli/rtnetlink.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define REPLY_BYTES_MAX (64 * KIB)

int rtnetlink_open(void)
{
	return must(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE), "open a netlink socket");
}

static void keep(struct host_records *records, struct netlink_request record)
{
	record.body.pos = memcpy(resize_array(NULL, record.body.left + 1, 1), record.body.pos, record.body.left);
	APPEND(records->items, records->count) = record;
}

static int exchange(int socket, uint16_t type, uint16_t flags, struct cursor body, struct host_records *records)
{
	static uint8_t buffer[REPLY_BYTES_MAX];
	struct abi_nlmsghdr header = { sizeof(header) + body.left, type, .flags = NLM_F_REQUEST | flags };
	struct iovec request[] = { { &header, sizeof(header) }, { (void *)body.pos, body.left } };
	if (writev(socket, request, ARRAY_SIZE(request)) < 0)
		return -errno;
	for (;;) {
		ssize_t length = recv(socket, buffer, sizeof(buffer), 0);
		if (length < 0)
			return -errno;
		struct cursor replies = { buffer, length };
		for (struct netlink_request reply; netlink_next(&replies, &reply);) {
			int32_t result;
			if (reply.header.type == NLMSG_DONE || reply.header.type == NLMSG_ERROR)
				return cursor_read(&reply.body, &result, sizeof(result)) ? result : -EBADMSG;
			if (records)
				keep(records, reply);
		}
	}
}

struct host_records rtnetlink_dump(int socket, uint16_t type)
{
	/* As long as the longest fixed part of any kind. */
	static const uint8_t any[sizeof(struct ifinfomsg)];
	struct host_records records = { 0 };
	int err = exchange(socket, type, NLM_F_DUMP, (struct cursor){ any, sizeof(any) }, &records);
	if (err < 0)
		die("cannot read the network's configuration: %s", strerror(-err));
	return records;
}

int rtnetlink_order(int socket, uint16_t type, uint16_t flags, const struct netlink_request *record)
{
	return exchange(socket, type, NLM_F_ACK | flags, record->body, NULL);
}
