/* A target for the messages of an MCP client. The server is included, for its dispatch and to give each input a fresh
 * start. Its tools need a sandbox, so ones that only decode and repeat their arguments stand in for them. */
#include "tests/fuzz/parsers/fuzz.h"

UNUSED static int server_main(int argc, char **argv);
#define main server_main
#include "cli/mcp/main.c" /* NOLINT(bugprone-suspicious-include) */
#include "cli/mcp/wire.c" /* NOLINT(bugprone-suspicious-include) */

static void repeat(struct json_object *arguments, struct result *result)
{
	struct cursor text = bytes_member(arguments, "text");
	size_t length;
	AUTO_MEMORY uint8_t *decoded = base64_decode(text_member(arguments, "text", ""), &length);
	result_text(result, (const char *)text.pos, text.left);
	if (decoded && !result_image(result, (struct cursor){ decoded, length }))
		result_text(result, (const char *)decoded, length);
}

#define TOOL(name, kind)                                                                                       \
	const struct tool name##_tool = {                                                                      \
		#name, "", true, repeat, { { "text", PARAMETER_TEXT, true, "" }, { "more", kind, false, "" } } \
	}
TOOL(run, PARAMETER_SECONDS);
TOOL(run_python, PARAMETER_SECONDS);
TOOL(read_file, PARAMETER_COUNT);
TOOL(write_file, PARAMETER_SWITCH);
TOOL(list_files, PARAMETER_STRING);
TOOL(diff, PARAMETER_STRING);
TOOL(snapshot, PARAMETER_STRING);
TOOL(rollback, PARAMETER_STRING);

bool driver_run(UNUSED struct driver_run *run)
{
	abort();
}

void sandbox_add_news(UNUSED struct result *result)
{
}

static void seed_mcp(void)
{
	static const char *const requests[] = {
		"\"initialize\",\"params\":{\"protocolVersion\":\"2025-06-18\"}",
		"\"tools/list\"",
		"\"tools/call\",\"params\":{\"name\":\"run\",\"arguments\":{\"text\":\"iVBORw0KGgo=\",\"more\":1.5}}",
		"\"tools/"
		"call\",\"params\":{\"name\":\"read_file\",\"arguments\":{\"text\":\"\\ud800\xc3\xa9\",\"more\":1}}",
	};
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		char *text = format_string("{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":%s}\n"
					   "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n"
					   "{\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":1}}",
					   requests[i]);
		seed_texts((const char *[]){ text, NULL });
	}
}

/* A client may end the session at a reply that is not UTF-8, if its own messages were. */
static void check_replies(void)
{
	size_t length = (size_t)lseek(STDOUT_FILENO, 0, SEEK_CUR);
	AUTO_MEMORY char *replies = malloc(length);
	ASSERT(pread(STDOUT_FILENO, replies, length, 0) == (ssize_t)length && is_utf8(replies, length));
}

static void fuzz_mcp(struct cursor bytes)
{
	const char *fault;
	ASSERT(dup2(file_of(bytes), STDIN_FILENO) >= 0 && dup2(file_of(bytes_of("")), STDOUT_FILENO) >= 0);
	input.has_ended = false;
	if (bytes.left % 2)
		wire_look_ahead(NULL);
	for (struct json_object *message; wire_receive(&message, &fault); json_object_put(message))
		if (!fault)
			serve(message);
	if (is_utf8((const char *)bytes.pos, bytes.left))
		check_replies();
}
FUZZ_TARGET(mcp)
