/* kordon-mcp's command line, and the methods of the protocol. */
#include <unistd.h>

#include "cli/globals.h"
#include "cli/mcp/mcp.h"
#include "cli/policy/policy.h"

enum {
	PARSE_ERROR = -32700,
	INVALID_REQUEST = -32600,
	NO_SUCH_METHOD = -32601,
	INVALID_PARAMETERS = -32602,
};

/* The newest first. */
static const char *const versions[] = { "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05" };

static const char usage[] =
	"Usage: kordon mcp [flags]\n\n"
	"Serves the Model Context Protocol on stdin and stdout, with tools that work in one sandbox.\n"
	"The flags are those of kordon do. No tool can change the host or the policy.\n";

static const char instructions[] =
	"These tools work in one Linux sandbox that lasts between calls. Changes to its files stay in the sandbox "
	"until the user applies them. The user's policy decides which hosts it can reach and which files it can see; "
	"a result says when that has denied something, and only the user can change it.";

static struct {
	const char *name;
	struct strings labels;
} options;

static const struct flag flags[] = {
	{ "name", 0, FLAG_VALUE, "NAME", "keep the sandbox's changes under NAME, and go on with them next time",
	  .value = &options.name },
	{ "label", 'l', FLAG_VALUE, "KEY=VALUE", "a note for kordon list and state", .values = &options.labels },
	{ 0 },
};

static void refuse(struct json_object *id, int code, const char *cause)
{
	struct json_object *reply = json_object_new_object(), *error = put_object(reply, "error");
	json_object_object_add(reply, "id", json_object_get(id));
	json_object_object_add(error, "code", json_object_new_int(code));
	json_object_object_add(error, "message", new_text(cause, strlen(cause)));
	wire_send(reply);
}

static struct json_object *greet(struct json_object *parameters)
{
	const char *wanted = text_member(parameters, "protocolVersion", ""), *version = versions[0];
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (strcmp(versions[i], wanted) == 0)
			version = versions[i];
	struct json_object *result = json_object_new_object();
	put_text(result, "protocolVersion", version);
	put_object(put_object(result, "capabilities"), "tools");
	put_text(put_object(result, "serverInfo"), "name", "kordon");
	put_text(put_object(result, "serverInfo"), "version", PACKAGE_VERSION);
	put_text(result, "instructions", instructions);
	return result;
}

static void call(struct json_object *id, struct json_object *parameters)
{
	const struct tool *tool = tool_find(text_member(parameters, "name", ""));
	struct json_object *arguments = member(parameters, "arguments");
	if (!tool) {
		refuse(id, INVALID_PARAMETERS, "there is no such tool; tools/list names them");
	} else if (arguments && !json_object_is_type(arguments, json_type_object)) {
		refuse(id, INVALID_PARAMETERS, "a tool's arguments must be an object");
	} else {
		struct json_object *result = tool_call(tool, arguments, id);
		if (result)
			wire_reply(id, result);
	}
}

static void serve(struct json_object *message)
{
	const char *method = text_member(message, "method", NULL);
	struct json_object *id = member(message, "id"), *parameters = member(message, "params");
	bool id_is_valid = json_object_is_type(id, json_type_string) || json_object_is_type(id, json_type_int);
	/* Neither a notification nor a response is answered. */
	if ((method && !id) || (!method && (member(message, "result") || member(message, "error"))))
		return;
	if (!method || !id_is_valid || strcmp(text_member(message, "jsonrpc", ""), "2.0") != 0)
		refuse(id_is_valid ? id : NULL, INVALID_REQUEST, "a request is one object with jsonrpc, id and method");
	else if (strcmp(method, "initialize") == 0)
		wire_reply(id, greet(parameters));
	else if (strcmp(method, "ping") == 0)
		wire_reply(id, json_object_new_object());
	else if (strcmp(method, "tools/list") == 0)
		wire_reply(id, tools_describe());
	else if (strcmp(method, "tools/call") == 0)
		call(id, parameters);
	else
		refuse(id, NO_SUCH_METHOD, "there is no such method; this server has only tools");
}

int main(UNUSED int argc, char **argv)
{
	char **words = driver_init(argv, "mcp"),
	     **rest = command_flags(words, "kordon mcp", policy_flags(flags), usage);
	if (rest[0])
		die("kordon mcp runs no command of its own; leave out '%s'", rest[0]);
	driver_take_globals();
	sandbox_open(words, options.name);
	const char *fault;
	for (struct json_object *message; wire_receive(&message, &fault); json_object_put(message)) {
		if (fault)
			refuse(NULL, PARSE_ERROR, fault);
		else
			serve(message);
	}
	sandbox_close();
	return EXIT_SUCCESS;
}
