/* Describes the tools, checks their arguments and calls them. */
#include "cli/mcp/mcp.h"

#define SECONDS_MAX 86400

static const struct tool *const tools[] = {
	&run_tool,	  &run_python_tool, &read_file_tool, &write_file_tool,
	&list_files_tool, &diff_tool,	    &snapshot_tool,  &rollback_tool,
};

static const struct {
	const char *type, *in_words;
} kinds[] = {
	[PARAMETER_TEXT] = { "string", "a string" },
	[PARAMETER_STRING] = { "string", "a string with no zero byte" },
	[PARAMETER_COUNT] = { "integer", "a whole number that is not negative" },
	[PARAMETER_SECONDS] = { "number", "a number of seconds, above 0 and up to a day" },
	[PARAMETER_SWITCH] = { "boolean", "true or false" },
};

static struct json_object *request_id;

static struct json_object *describe(const struct tool *tool)
{
	struct json_object *description = json_object_new_object(), *required = json_object_new_array();
	put_text(description, "name", tool->name);
	put_text(description, "description", tool->description);
	struct json_object *schema = put_object(description, "inputSchema"),
			   *properties = put_object(schema, "properties");
	put_text(schema, "type", "object");
	json_object_object_add(schema, "required", required);
	json_object_object_add(schema, "additionalProperties", json_object_new_boolean(false));
	for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
		put_text(put_object(properties, parameter->name), "type", kinds[parameter->kind].type);
		put_text(put_object(properties, parameter->name), "description", parameter->description);
		if (parameter->is_required)
			json_object_array_add(required, json_object_new_string(parameter->name));
	}
	json_object_object_add(put_object(description, "annotations"), "readOnlyHint",
			       json_object_new_boolean(tool->only_reads));
	return description;
}

struct json_object *tools_describe(void)
{
	struct json_object *result = json_object_new_object(), *list = json_object_new_array();
	json_object_object_add(result, "tools", list);
	for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
		json_object_array_add(list, describe(tools[i]));
	return result;
}

const struct tool *tool_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
		if (strcmp(tools[i]->name, name) == 0)
			return tools[i];
	return NULL;
}

static bool fits(enum parameter_kind kind, struct json_object *value)
{
	enum json_type type = json_object_get_type(value);
	switch (kind) {
	case PARAMETER_TEXT:
		return type == json_type_string;
	case PARAMETER_STRING:
		return type == json_type_string &&
		       strlen(json_object_get_string(value)) == (size_t)json_object_get_string_len(value);
	case PARAMETER_COUNT:
		return type == json_type_int && json_object_get_int64(value) >= 0;
	case PARAMETER_SECONDS:
		return (type == json_type_int || type == json_type_double) && json_object_get_double(value) > 0 &&
		       json_object_get_double(value) <= SECONDS_MAX;
	default:
		return type == json_type_boolean;
	}
}

static bool has_parameter(const struct tool *tool, const char *name)
{
	const struct parameter *parameter = tool->parameters;
	while (parameter->name && strcmp(parameter->name, name) != 0)
		parameter++;
	return parameter->name != NULL;
}

static void check(const struct tool *tool, struct json_object *arguments, struct result *result)
{
	for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
		struct json_object *value = member(arguments, parameter->name);
		if (value ? !fits(parameter->kind, value) : parameter->is_required)
			result_fail(result, "%s needs '%s' to be %s", tool->name, parameter->name,
				    kinds[parameter->kind].in_words);
	}
	struct lh_entry *entry = arguments ? lh_table_head(json_object_get_object(arguments)) : NULL;
	for (; entry && !result->is_error; entry = lh_entry_next(entry))
		if (!has_parameter(tool, lh_entry_k(entry)))
			result_fail(result, "%s has no argument '%.100s'", tool->name, (const char *)lh_entry_k(entry));
}

static bool is_cancelled(void)
{
	return wire_look_ahead(request_id);
}

bool tool_run(struct driver_run *run, struct result *result)
{
	run->watched = &wire_input;
	run->interrupts = is_cancelled;
	bool succeeded = driver_run(run);
	result->was_cancelled |= run->was_interrupted;
	return succeeded;
}

struct json_object *tool_call(const struct tool *tool, struct json_object *arguments, struct json_object *id)
{
	struct result result = { .content = json_object_new_array() };
	request_id = id;
	check(tool, arguments, &result);
	if (!result.is_error) {
		tool->call(arguments, &result);
		if (!result.was_cancelled)
			sandbox_add_news(&result);
	}
	struct json_object *reply = json_object_new_object();
	json_object_object_add(reply, "content", result.content);
	json_object_object_add(reply, "isError", json_object_new_boolean(result.is_error));
	if (!result.was_cancelled)
		return reply;
	json_object_put(reply);
	return NULL;
}
