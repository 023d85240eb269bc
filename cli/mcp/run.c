/* The tools that run code: a shell command, or Python in an interpreter that lasts. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/mcp/mcp.h"

#define USUAL_SECONDS 120
#define EXIT_TIMED_OUT 124
/* Linux's bound on one argument. */
#define COMMAND_MAX (128 * KIB)
#define FIGURES_MAX 8
#define PYTHON_FOLDER "/tmp/.kordon-python"
#define PYTHON_PROGRAM PYTHON_FOLDER "/interpreter.py"
#define TIMEOUT_PARAMETER                                                                                     \
	{                                                                                                     \
		"timeout", PARAMETER_SECONDS, false, "Seconds after which it is stopped. The default is 120." \
	}

static const uint8_t interpreter[] = {
#include "generated/interpreter.h"
};

/* Bash where there is one, since models write for it. */
static const char shell[] = "command -v bash >/dev/null && exec bash -c \"$1\"; exec sh -c \"$1\"";

static void add_stream(struct result *result, const char *heading, const struct capture *capture)
{
	if (!capture->length)
		return;
	size_t length;
	AUTO_MEMORY char *text = capture_text(capture, &length);
	AUTO_MEMORY char *whole = resize_array(NULL, strlen(heading) + length + 1, 1);
	memcpy(stpcpy(whole, heading), text, length);
	result_text(result, whole, strlen(heading) + length);
}

static void execute(struct json_object *arguments, const char *const *command, struct cursor input,
		    struct result *result)
{
	double seconds =
		member(arguments, "timeout") ? json_object_get_double(member(arguments, "timeout")) : USUAL_SECONDS;
	AUTO_MEMORY char *timeout = format_string("--timeout=%.3f", max(seconds, 0.001));
	AUTO_MEMORY char *folder = format_string("--workdir=%s", text_member(arguments, "cwd", "."));
	const char *const first[] = { "exec", timeout, folder, "--", mcp_sandbox.name };
	struct strings words = strings_of(first, ARRAY_SIZE(first));
	for (; *command; command++)
		strings_add(&words, *command);
	AUTO_RUN run = { words.items, .input = input, .output.limit = RESULT_TEXT_MAX,
			 .errors.limit = RESULT_TEXT_MAX };
	bool succeeded = tool_run(&run, result);
	free(words.items);
	add_stream(result, "", &run.output);
	add_stream(result, "[stderr]\n", &run.errors);
	if (!succeeded)
		result_fail(result, "[exit code %d%s]", run.exit_code,
			    run.exit_code == EXIT_TIMED_OUT ? "; if it timed out, a larger 'timeout' gives it longer"
							    : "");
}

static void say_if_silent(struct result *result)
{
	if (json_object_array_length(result->content) == 0)
		result_say(result, "[no output]");
}

static void run_command(struct json_object *arguments, struct result *result)
{
	const char *command = text_member(arguments, "command", "");
	if (strlen(command) >= COMMAND_MAX) {
		result_fail(result, "a command may have at most 128 KiB; put it in a file with write_file");
		return;
	}
	execute(arguments, WORDS("/bin/sh", "-c", shell, "sh", command), bytes_member(arguments, "stdin"), result);
	say_if_silent(result);
}

const struct tool run_tool = {
	"run",
	"Runs a shell command in the sandbox, and gives its output. Files and background processes last between calls; "
	"variables and the working folder do not. Long output is cut in the middle.",
	.call = run_command,
	.parameters = {
		{ "command", PARAMETER_STRING, true, "For bash, or for sh if there is no bash." },
		{ "cwd", PARAMETER_STRING, false, "The folder to run it in. The default is the project's." },
		{ "stdin", PARAMETER_TEXT, false, "Its input." },
		TIMEOUT_PARAMETER,
	},
};

/* False once there are no more. */
static bool add_figure(struct files *files, int number, struct result *result)
{
	AUTO_MEMORY char *path = format_string(PYTHON_FOLDER "/figure-%d.png", number);
	AUTO_MEMORY uint8_t *bytes = NULL;
	struct files_info info;
	if (files_open(files, path, &info) < 0)
		return false;
	int64_t length = number <= FIGURES_MAX && info.size <= RESULT_IMAGE_MAX
				 ? guest_file_read(files, 0, RESULT_IMAGE_MAX, &bytes)
				 : -EFBIG;
	if (length < 0 || !result_image(result, (struct cursor){ bytes, (size_t)length }))
		result_say(result,
			   "[truncated: a result has at most %d figures of %" PRIu64 " MiB each, so %s%s left out]",
			   FIGURES_MAX, RESULT_IMAGE_MAX / MIB, path,
			   number > FIGURES_MAX ? " and any later ones were" : " was");
	return number <= FIGURES_MAX;
}

static void run_python(struct json_object *arguments, struct result *result)
{
	AUTO(files) *files = NULL;
	int err = driver_files(mcp_sandbox.name, &mcp_sandbox.user, &files);
	if (err == 0)
		err = files_remove(files, PYTHON_FOLDER, FILES_RECURSIVE);
	if (err == 0 || err == -ENOENT)
		err = guest_file_write(files, PYTHON_PROGRAM, 0, (struct cursor){ interpreter, sizeof(interpreter) });
	if (err < 0) {
		result_fail(result, "cannot write %s: %s", PYTHON_PROGRAM, strerror(-err));
		return;
	}
	execute(arguments, WORDS("python3", PYTHON_PROGRAM), bytes_member(arguments, "code"), result);
	for (int number = 1; add_figure(files, number, result); number++)
		;
	say_if_silent(result);
}

const struct tool run_python_tool = {
	"run_python",
	"Runs Python in the sandbox, as a notebook runs a cell: variables and imports last between calls, the value of "
	"the last expression is shown, and matplotlib's figures come back as images.",
	.call = run_python,
	.parameters = { { "code", PARAMETER_TEXT, true, "Python source." }, TIMEOUT_PARAMETER },
};
