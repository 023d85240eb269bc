/* Reads and writes JSON-RPC messages, one to a line. Requests are served in turn, but a ping or a cancellation that
 * comes meanwhile is heeded at once. */
#include <unistd.h>

#include "cli/mcp/mcp.h"
#include "platform/base/host.h"

#define LINE_MAX_BYTES (32 * MIB)
#define READ_BYTES (256 * KIB)
#define WAITING_MAX 256

struct waiting {
	struct json_object *message;
	const char *fault;
};

int wire_input = STDIN_FILENO;

static struct {
	char *line;
	size_t length;
	bool is_too_long, has_ended;
	struct waiting *waiting;
	size_t count;
} input;

void wire_send(struct json_object *message)
{
	put_text(message, "jsonrpc", "2.0");
	const char *text = json_text(message, false);
	if (!write_all(STDOUT_FILENO, text, strlen(text)) || !write_all(STDOUT_FILENO, "\n", 1))
		input.has_ended = true;
	json_object_put(message);
}

void wire_reply(struct json_object *id, struct json_object *result)
{
	struct json_object *reply = json_object_new_object();
	json_object_object_add(reply, "id", json_object_get(id));
	json_object_object_add(reply, "result", result);
	wire_send(reply);
}

static struct waiting parse_line(void)
{
	if (input.is_too_long)
		return (struct waiting){ .fault = "a message may have at most 32 MiB" };
	struct json_tokener *parser = json_tokener_new();
	json_tokener_set_flags(parser, JSON_TOKENER_STRICT);
	struct waiting parsed = { json_tokener_parse_ex(parser, input.line, (int)input.length + 1), NULL };
	if (json_tokener_get_error(parser) != json_tokener_success ||
	    json_tokener_get_parse_end(parser) < input.length) {
		json_object_put(parsed.message);
		parsed = (struct waiting){ .fault = "the line is not JSON" };
	}
	json_tokener_free(parser);
	return parsed;
}

static void take_piece(const char *bytes, size_t length, bool ends_line)
{
	input.is_too_long |= length > LINE_MAX_BYTES - input.length;
	length = input.is_too_long ? 0 : length;
	input.line = resize_array(input.line, input.length + length + 1, 1);
	memcpy(input.line + input.length, bytes, length);
	input.length += length;
	input.line[input.length] = '\0';
	if (!ends_line)
		return;
	if (input.is_too_long || strspn(input.line, " \t\r") < input.length)
		APPEND(input.waiting, input.count) = parse_line();
	free(TAKE(input.line));
	input.length = 0;
	input.is_too_long = false;
}

static void read_some(void)
{
	static char bytes[READ_BYTES];
	int64_t length = host_call(read, STDIN_FILENO, bytes, sizeof(bytes));
	if (length == -EAGAIN || length == -EINTR) {
		poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, -1);
		return;
	}
	input.has_ended |= length <= 0;
	if (length <= 0)
		take_piece("", 0, true);
	for (const char *rest = bytes, *end = bytes + max(length, (int64_t)0); rest < end;) {
		const char *newline = memchr(rest, '\n', (size_t)(end - rest));
		take_piece(rest, (size_t)((newline ?: end) - rest), newline != NULL);
		rest = newline ? newline + 1 : end;
	}
}

static struct waiting take_waiting(size_t index)
{
	struct waiting taken = input.waiting[index];
	memmove(&input.waiting[index], &input.waiting[index + 1], (--input.count - index) * sizeof(taken));
	return taken;
}

static void choose_input(void)
{
	wire_input = input.has_ended || input.count >= WAITING_MAX ? -1 : STDIN_FILENO;
}

static bool cancels(struct json_object *message, struct json_object *id)
{
	return id && strcmp(text_member(message, "method", ""), "notifications/cancelled") == 0 &&
	       json_object_equal(member(member(message, "params"), "requestId"), id);
}

static bool is_cancelled(struct json_object *id)
{
	for (size_t i = 0; i < input.count; i++)
		if (cancels(input.waiting[i].message, id))
			return true;
	return false;
}

bool wire_receive(struct json_object **message, const char **fault)
{
	for (;;) {
		while (input.count == 0 && !input.has_ended)
			read_some();
		if (input.count == 0)
			return false;
		struct waiting next = take_waiting(0);
		choose_input();
		*message = next.message;
		*fault = next.fault;
		if (!is_cancelled(member(next.message, "id")))
			return true;
		json_object_put(next.message);
	}
}

bool wire_look_ahead(struct json_object *id)
{
	read_some();
	for (size_t i = input.count; i-- > 0;) {
		struct json_object *message = input.waiting[i].message;
		if (member(message, "id") && strcmp(text_member(message, "method", ""), "ping") == 0) {
			wire_reply(member(message, "id"), json_object_new_object());
			json_object_put(take_waiting(i).message);
		}
	}
	choose_input();
	return is_cancelled(id);
}
