/* Parses `#!` lines. */
#include "sentry/exec/script.h"

#define BLANKS " \t"

bool script_parse(struct cursor head, struct script_line *out)
{
	char line[SCRIPT_LINE_SIZE + 1] = { 0 };
	if (!cursor_read(&head, line, min(head.left, (size_t)SCRIPT_LINE_SIZE)) || strncmp(line, "#!", 2) != 0)
		return false;
	line[strcspn(line, "\n")] = '\0';

	char *interpreter = line + 2 + strspn(line + 2, BLANKS);
	size_t length = strcspn(interpreter, BLANKS);
	/* A long line may lose the end of its argument, but a name that may have been cut is not run. */
	if (length == 0 || interpreter + length == line + SCRIPT_LINE_SIZE)
		return false;
	line[SCRIPT_LINE_SIZE - 1] = '\0';

	const char *argument = interpreter + length + strspn(interpreter + length, BLANKS);
	size_t argument_length = strlen(argument);
	while (argument_length > 0 && strchr(BLANKS, argument[argument_length - 1]))
		argument_length--;

	memset(out, 0, sizeof(*out));
	memcpy(out->interpreter, interpreter, length);
	memcpy(out->argument, argument, argument_length);
	return true;
}
