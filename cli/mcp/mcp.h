/* kordon-mcp: the Model Context Protocol on stdio, over one sandbox. A model writes the requests, and a guest
 * all that the results hold, so both are hostile. No tool writes to the host or changes the policy. */
#pragma once

#include "cli/driver/driver.h"
#include "cli/driver/text.h"

/* Of one stream, file or listing in a result. */
#define RESULT_TEXT_MAX (32 * KIB)
#define RESULT_IMAGE_MAX (4 * MIB)

/* wire.c: messages, a line each. */

/* Sleeps. False at the end of the input. A line that is no JSON gives NULL and `*fault`. */
bool wire_receive(struct json_object **message, const char **fault);
/* Takes it. */
void wire_send(struct json_object *message);
/* While a request is served: standard input, or -1 while no more is to be read. */
extern int wire_input;
/* Reads what has come. Answers pings, and returns whether the request with this id has been cancelled. */
bool wire_look_ahead(struct json_object *id);
/* `result` is taken. */
void wire_reply(struct json_object *id, struct json_object *result);

/* result.c: what a tool gives back. */

struct result {
	struct json_object *content;
	bool is_error, was_cancelled;
};

/* Any bytes, as for new_text(). */
void result_text(struct result *result, const char *bytes, size_t length);
PRINTF(2, 3) void result_say(struct result *result, const char *format, ...);
PRINTF(2, 3) void result_fail(struct result *result, const char *format, ...);
/* With a mark where it was cut. The caller frees it. */
char *capture_text(const struct capture *capture, size_t *length);
/* False if the bytes are of no known kind of image. */
bool result_image(struct result *result, struct cursor bytes);

/* sandbox.c */

struct mcp_sandbox {
	const char *name;
	const char *snapshots; /* a folder that goes when the server does */
	struct files_user user;
};
extern struct mcp_sandbox mcp_sandbox;

/* `flags` are those of `kordon do`, with --name if `name` is not NULL. Dies on failure. */
void sandbox_open(char **flags, const char *name);
/* Returns once it has ended and its results are written. That also happens if this process is killed. */
void sandbox_close(void);
/* What `kordon state` gives, or NULL. The caller owns it. */
struct json_object *sandbox_state(void);
/* Fails the result unless the sandbox runs. */
bool sandbox_check_running(struct result *result, struct json_object *state);
/* Adds what the policy has denied since the last call, and why the sandbox has ended if it has. */
void sandbox_add_news(struct result *result);
/* After a rollback, when denials are counted anew. */
void sandbox_forget_denials(void);

/* tools.c */

enum parameter_kind {
	PARAMETER_TEXT,
	PARAMETER_STRING, /* with no zero byte */
	PARAMETER_COUNT,
	PARAMETER_SECONDS,
	PARAMETER_SWITCH,
};

struct parameter {
	const char *name;
	enum parameter_kind kind;
	bool is_required;
	const char *description;
};

#define PARAMETERS_MAX 4

struct tool {
	const char *name, *description;
	bool only_reads;
	/* The arguments are checked. */
	void (*call)(struct json_object *arguments, struct result *result);
	struct parameter parameters[PARAMETERS_MAX + 1];
};

extern const struct tool run_tool, run_python_tool, read_file_tool, write_file_tool, list_files_tool, diff_tool,
	snapshot_tool, rollback_tool;

struct json_object *tools_describe(void);
const struct tool *tool_find(const char *name);
/* NULL if the client has cancelled it. */
struct json_object *tool_call(const struct tool *tool, struct json_object *arguments, struct json_object *id);
/* Runs a command that the client can cancel. */
bool tool_run(struct driver_run *run, struct result *result);

/* files.c: for the other tools. Both give -errno. The caller frees `*bytes`. */
MUST_USE int64_t guest_file_read(struct files *files, uint64_t offset, size_t most, uint8_t **bytes);
MUST_USE int guest_file_write(struct files *files, const char *path, uint32_t flags, struct cursor bytes);
