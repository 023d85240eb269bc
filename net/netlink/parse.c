/* Netlink's framing. As on Linux, whatever follows a malformed header is ignored. */
#include "net/netlink/parse.h"

/* Takes the rest of an item whose header has been read, and its padding, which the last may lack. */
static bool take_body(struct cursor *rest, size_t length, size_t header_size, struct cursor *body)
{
	if (length < header_size || !cursor_take(rest, length - header_size, body))
		return false;
	if (!cursor_skip(rest, align_up(length, NETLINK_ALIGNMENT) - length))
		rest->left = 0;
	return true;
}

bool netlink_next(struct cursor *messages, struct netlink_request *out)
{
	struct cursor rest = *messages;
	if (!cursor_read(&rest, &out->header, sizeof(out->header)) ||
	    !take_body(&rest, out->header.length, sizeof(out->header), &out->body))
		return false;
	*messages = rest;
	return true;
}

int netlink_parse(const struct netlink_request *request, void *fixed, size_t size, struct attributes *out)
{
	struct cursor rest = request->body, value;
	if (!cursor_read(&rest, fixed, size))
		return -EINVAL;
	*out = (struct attributes){ 0 };
	for (struct abi_nlattr header;
	     cursor_read(&rest, &header, sizeof(header)) && take_body(&rest, header.length, sizeof(header), &value);)
		if ((header.type & NLA_TYPE_MASK) < ATTRIBUTE_TYPES)
			out->of[header.type & NLA_TYPE_MASK] = value;
	return 0;
}

int attribute_read(const struct attributes *attributes, int type, void *to, size_t size)
{
	struct cursor value = attributes->of[type];
	return !value.pos || cursor_read(&value, to, size) ? 0 : -ERANGE;
}

int attribute_read_name(const struct attributes *attributes, int type, char name[static INTERFACE_NAME_SIZE])
{
	struct cursor value = attributes->of[type];
	if (!value.pos)
		return 0;
	size_t length = strnlen((const char *)value.pos, value.left);
	if (length >= INTERFACE_NAME_SIZE)
		return -ERANGE;
	memset(name, 0, INTERFACE_NAME_SIZE);
	return attribute_read(attributes, type, name, length);
}
