/* An inspection session. Its other end parses what guests wrote, and so is not trusted either. */
#include "sentry/inspect/inspect.h"

#include <string.h>

#include "platform/base/events.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "platform/base/worker.h"
#include "sentry/guest.h"
#include "sentry/inspect/protocol.h"
#include "sentry/mm/peek.h"
#include "sentry/ptrace.h"
#include "sentry/task/freeze.h"

#define LOOK_AGAIN (100 * MICROSECOND)

_Static_assert(INSPECT_NAME_SIZE == TASK_NAME_SIZE, "a name is copied whole");

struct inspection {
	int socket;
	struct container *container;
	struct task *held; /* a reference, or NULL */
	uint64_t mm_id; /* of the space that its registers belong to */
	struct timer neglect;
	struct inspect_request request;
	struct inspect_reply reply;
};

static void let_go(struct inspection *session)
{
	timer_stop(&session->neglect);
	if (session->held)
		task_let_go(session->held);
	task_unref(TAKE(session->held));
}

static void neglected(struct timer *timer)
{
	let_go(container_of(timer, struct inspection, neglect));
}

static enum inspect_state state_of(const struct task *task)
{
	if (!task->mm || !list_linked(&task->process_node))
		return INSPECT_ZOMBIE;
	if (ptrace_is_stopped(task))
		return INSPECT_TRACED;
	if (task->signals.stopped)
		return INSPECT_STOPPED;
	if (task->frozen.parked)
		return task->frozen.is_held_for_good ? INSPECT_HELD : INSPECT_RUNNING;
	return caller_is_asleep(&task->caller) ? INSPECT_SLEEPING : INSPECT_RUNNING;
}

static void describe(const struct task *task, const struct pid_namespace *pids, struct inspect_thread *thread)
{
	const struct process *process = task->process;
	memset(thread, 0, sizeof(*thread));
	thread->id = task->tid;
	thread->pid = pid_number_in(pids, process->pid);
	thread->tid = pid_number_in(pids, task->tid);
	thread->ppid = process->parent ? pid_number_in(pids, process->parent->pid) : 0;
	thread->state = state_of(task);
	thread->call = -1;
	memcpy(thread->name, task->name, sizeof(thread->name));
	if (thread->state == INSPECT_ZOMBIE || task->in_guest)
		return;
	thread->has_registers = true;
	thread->regs = task->regs;
	thread->call = task->call == SYS_restart_syscall ? (int64_t)task->restart.number : task->call;
}

static struct task *next_in(const struct container *container, int32_t id)
{
	struct task *task = task_after(id);
	while (task && (task->process->container != container || task->process->inert))
		task = task_after(task->tid);
	return task;
}

/* Each operation returns the length of its data, or an error. This one sleeps. */
static int64_t hold_next(struct inspection *session)
{
	let_go(session);
	struct task *task = next_in(session->container, (int32_t)min(session->request.addr, (uint64_t)TASK_ID_LIMIT));
	if (!task)
		return -ESRCH;
	int32_t id = task->tid;
	session->held = task_ref(task);
	task_hold(task);
	for (nanos deadline = deadline_after(INSPECT_PATIENCE); task->in_guest && clock_monotonic() < deadline;) {
		UNUSED int err = caller_sleep_killable(deadline_after(LOOK_AGAIN));
	}
	describe(task, session->container->pids, &session->reply.thread);
	session->reply.thread.id = id; /* an exec may have given it its leader's */
	session->mm_id = task->mm ? mm_id(task->mm) : 0;
	return sizeof(session->reply.thread);
}

static int64_t find_mapping(struct inspection *session, struct mm *mm)
{
	struct inspect_mapping *out = &session->reply.mapping;
	uint64_t addr = session->request.addr;
	struct mapping_info found;
	if (!mm_next_mapping(mm, addr, &found) || found.start > addr)
		return -EFAULT;
	*out = (struct inspect_mapping){ found.start, found.end, found.offset, .prot = (uint32_t)found.prot };
	if (!found.file) {
		strncpy(out->name, found.label ?: "", sizeof(out->name) - 1);
		return sizeof(*out);
	}
	out->device = found.file->inode->sb->dev;
	out->inode = found.file->inode->ino;
	if (path_describe(&found.file->path, &session->container->fs->root, out->name, sizeof(out->name)) < 0)
		out->name[0] = '\0';
	out->file_size = mm_peek_file_size(mm, addr);
	return sizeof(*out);
}

static int64_t perform(struct inspection *session)
{
	const struct inspect_request *request = &session->request;
	if (request->operation == INSPECT_THREAD)
		return hold_next(session);
	struct mm *mm = session->held ? session->held->mm : NULL;
	if (!mm || mm_id(mm) != session->mm_id)
		return -ESRCH;
	size_t length = min((size_t)request->length, sizeof(session->reply.bytes));
	switch (request->operation) {
	case INSPECT_MAPPING:
		return find_mapping(session, mm);
	case INSPECT_MEMORY:
		return mm_peek(mm, request->addr, session->reply.bytes, length);
	case INSPECT_FILE:
		return mm_peek_file(mm, request->addr, request->offset, session->reply.bytes, length);
	default:
		return -EINVAL;
	}
}

static bool receive(struct inspection *session)
{
	int64_t length;
	do
		length = UNLOCKED(host_read(session->socket, &session->request, sizeof(session->request)));
	while (length == -EINTR);
	return length == sizeof(session->request);
}

static bool reply(struct inspection *session, int64_t result)
{
	size_t length = offsetof(struct inspect_reply, bytes) + (size_t)max(result, (int64_t)0);
	session->reply.error = (uint64_t)-min(result, (int64_t)0);
	int64_t sent;
	do
		sent = UNLOCKED(host_write(session->socket, &session->reply, length));
	while (sent == -EINTR);
	return sent >= 0;
}

static void converse(void *argument)
{
	struct inspection *session = argument;
	while (receive(session)) {
		int64_t result = perform(session);
		timer_start(&session->neglect, deadline_after(INSPECT_PATIENCE));
		if (!reply(session, result))
			break;
	}
	let_go(session);
	host_close(session->socket);
	container_unref(session->container);
	kfree(session);
}

void inspect_serve(struct container *container, int socket)
{
	struct inspection *session = kalloc(sizeof(*session));
	if (session && worker_start(converse, session) == 0) {
		session->socket = socket;
		session->container = container_ref(container);
		session->neglect.fire = neglected;
		return;
	}
	kfree(session);
	/* The socket is new, so this does not block. */
	host_write(socket, &(uint64_t){ ENOMEM }, sizeof(uint64_t));
	host_close(socket);
}
