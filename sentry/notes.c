/* Tells the audit log of each exec, and of how the process that made it ended. */
#include "sentry/notes.h"

#include "platform/base/notes.h"
#include "sentry/task.h"

/* From the top of its mounts, whatever root the guest has chosen. Empty if it is too long. */
static struct cursor describe(const struct path *path, char buffer[PATH_MAX])
{
	return note_string(path_describe(path, &(struct path){ 0 }, buffer, PATH_MAX) < 0 ? "" : buffer);
}

void note_exec(const struct task *t, const struct exec_request *request)
{
	static char program[PATH_MAX], folder[PATH_MAX];
	if (notes_level != NOTES_ALL)
		return;
	const struct process *process = t->process;
	const struct text *arguments = &request->args->arguments.text;
	const struct cursor parts[] = {
		describe(&request->file->path, program),
		describe(&t->fs->cwd, folder),
		{ (const uint8_t *)arguments->bytes, arguments->length },
	};
	struct note note = {
		.kind = NOTE_EXEC,
		.pid = process->pid,
		.value = process->parent ? process->parent->pid : 0,
		.uid = t->caller.cred->euid,
		.gid = t->caller.cred->egid,
	};
	note_send(note, parts, ARRAY_SIZE(parts));
}

void note_exit(const struct process *process)
{
	if (notes_level == NOTES_ALL && process->executions > 0)
		note_send((struct note){ .kind = NOTE_EXIT, .pid = process->pid, .value = process->exit_status }, NULL,
			  0);
}
