/* Reads and rewrites a message's head, line by line. Bodies are not read. */
#include "cli/serve/head.h"

#include <poll.h>
#include <strings.h>
#include <sys/socket.h>

bool send_all(int socket, const void *bytes, size_t length)
{
	for (ssize_t sent; length; length -= (size_t)sent, bytes = (const char *)bytes + sent)
		if ((sent = send(socket, bytes, length, MSG_NOSIGNAL)) < 0)
			return false;
	return true;
}

/* With no stray line break and no folded line, every reader finds the same headers in it. */
static bool is_plain(const char *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		bool follows_cr = i > 0 && bytes[i - 1] == '\r', starts_line = i == 0 || bytes[i - 1] == '\n';
		if (!bytes[i] || (bytes[i] == '\n') != follows_cr || (starts_line && strchr(" \t", bytes[i])))
			return false;
	}
	return bytes[0] != '\r';
}

int head_read(struct head *head, int socket, nanos deadline)
{
	static const char ending[] = "\r\n\r\n";
	head->filled -= head->length;
	memmove(head->bytes, head->bytes + head->length, head->filled);
	head->length = 0;
	const char *end;
	while (!(end = memmem(head->bytes, head->filled, ending, strlen(ending)))) {
		if (memmem(head->bytes, head->filled, "\n\n", 2))
			return -EBADMSG;
		if (head->filled == sizeof(head->bytes))
			return -E2BIG;
		if (poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, ms_until(deadline)) == 0)
			return -ETIMEDOUT;
		ssize_t length = recv(socket, head->bytes + head->filled, sizeof(head->bytes) - head->filled, 0);
		if (length <= 0)
			return -EPIPE;
		head->filled += (size_t)length;
	}
	head->length = (size_t)(end - head->bytes) + strlen(ending);
	return is_plain(head->bytes, head->length) ? 0 : -EBADMSG;
}

/* `line` is at a line's start. */
static const char *line_after(const char *line)
{
	return (const char *)rawmemchr(line, '\n') + 1;
}

/* Returns its name, in memory that the caller frees and that holds the value too. */
static char *split(const char *line, const char **value)
{
	size_t length = (size_t)(line_after(line) - line) - strlen("\r\n");
	while (length && strchr(" \t", line[length - 1]))
		length--;
	char *name = format_string("%.*s", (int)length, line), *rest = name;
	strsep(&rest, ":");
	*value = rest ? rest + strspn(rest, " \t") : "";
	return name;
}

char *head_value(const struct head *head, const char *name)
{
	for (const char *line = line_after(head->bytes), *value; *line != '\r'; line = line_after(line)) {
		AUTO_MEMORY char *found = split(line, &value);
		if (strcasecmp(found, name) == 0)
			return format_string("%s", value);
	}
	return NULL;
}

bool head_send(const struct head *head, int socket, bool (*drops)(const char *name, const char *value),
	       const char *added)
{
	AUTO_MEMORY char *text = resize_array(NULL, head->length + strlen(added), 1);
	const char *line = line_after(head->bytes), *value;
	char *end = mempcpy(text, head->bytes, (size_t)(line - head->bytes));
	for (; *line != '\r'; line = line_after(line)) {
		AUTO_MEMORY char *name = split(line, &value);
		if (!drops(name, value))
			end = mempcpy(end, line, (size_t)(line_after(line) - line));
	}
	end = mempcpy(mempcpy(end, added, strlen(added)), line, strlen("\r\n"));
	return send_all(socket, text, (size_t)(end - text));
}
