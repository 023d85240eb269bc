/* A tracer's requests. None sleeps, so the task that it names stays stopped throughout. */
#include "generated/calls/ptrace.h"

#include <elf.h>
#include <linux/audit.h>

#include "sentry/ptrace/internal.h"
#include "sentry/signal/internal.h"

#define KNOWN_OPTIONS ((uint64_t)(PTRACE_O_MASK & ~PTRACE_O_SUSPEND_SECCOMP))
#define ERRNO_MAX 4095

static int seize(struct task *task, uint64_t addr, uint64_t options)
{
	return addr || (options & ~KNOWN_OPTIONS) ? -EIO : ptrace_attach(task, true, (uint32_t)options);
}

static int set_options(struct task *task, uint64_t options)
{
	if (options & ~KNOWN_OPTIONS)
		return -EINVAL;
	task->tracing->options = (uint32_t)options;
	return 0;
}

static int resume(struct task *task, uint32_t how, uint64_t signo)
{
	if (signo > SIGNAL_COUNT)
		return -EIO;
	ptrace_resume(task, how, (int)signo);
	return 0;
}

static int detach(struct task *task, uint64_t signo)
{
	int err = resume(task, 0, signo);
	if (err == 0)
		ptrace_detach(task);
	return err;
}

static int interrupt(struct task *task)
{
	if (!task->tracing->seized)
		return -EIO;
	if (!task->exiting)
		ptrace_request_trap(task, TRAP_REQUESTED);
	return 0;
}

static int listen_for_change(struct task *task)
{
	struct tracing *tracing = task->tracing;
	if (!tracing->seized || !tracing->has_info || tracing->info.code >> EVENT_SHIFT != PTRACE_EVENT_STOP)
		return -EIO;
	tracing->listening = true;
	tracing->report = 0;
	if (task->signals.traps_due)
		ptrace_request_trap(task, 0);
	return 0;
}

/* A program that its user may run but not read stays unread. */
static bool memory_is_open(const struct task *task)
{
	return mm_image(task->mm)->dumpable || ptrace_is_privileged(task) ||
	       cred_capable_in(current->cred, task->process->program_users, CAP_SYS_PTRACE);
}

static int peek(struct task *t, struct task *task, uint64_t addr, gptr_u64 out)
{
	uint64_t word;
	if (!memory_is_open(task) || mm_read_forced(task->mm, addr, &word, sizeof(word)) != sizeof(word))
		return -EIO;
	return put_u64(t, out, &word);
}

static int poke(struct task *task, uint64_t addr, uint64_t word)
{
	return memory_is_open(task) && mm_write_forced(task->mm, addr, &word, sizeof(word)) == sizeof(word) ? 0 : -EIO;
}

static int peek_user(struct task *t, const struct task *task, uint64_t offset, gptr_u64 out)
{
	uint64_t word;
	return user_area_read(task, offset, &word) ?: put_u64(t, out, &word);
}

static int transfer_regset(struct task *t, struct task *task, uint64_t kind, gptr_iovec vector, bool write)
{
	struct span buffer;
	int err = get_iovec(t, vector, &buffer);
	if (err == 0)
		err = write ? regset_write(t, task, kind, &buffer) : regset_read(t, task, kind, &buffer);
	return err < 0 ? err : put_iovec(t, vector, &buffer);
}

static int set_info(struct task *t, struct tracing *tracing, gptr_siginfo from)
{
	struct abi_siginfo info;
	int err = get_siginfo(t, from, &info) ?: tracing->has_info ? 0 : -EINVAL;
	if (err == 0)
		tracing->info = info;
	return err;
}

static int set_mask(struct task *t, struct task *task, gptr_sigset from)
{
	uint64_t mask;
	int err = get_sigset(t, from, &mask);
	if (err < 0)
		return err;
	context_set_sigmask(task->context, mask & ~UNBLOCKABLE_SIGNALS);
	task->signals.mask_saved = false;
	return 0;
}

static int get_mask(struct task *t, const struct task *task, gptr_sigset out)
{
	uint64_t mask = task->signals.mask_saved ? task->signals.saved_mask : context_sigmask(task->context);
	return put_sigset(t, out, &mask);
}

static int64_t peek_pending(struct task *t, const struct task *task, uint64_t addr, gptr_siginfo out)
{
	struct abi_peek_request request;
	if (guest_read(t, addr, &request, sizeof(request)) < 0)
		return -EFAULT;
	if ((request.flags & ~(uint32_t)PTRACE_PEEKSIGINFO_SHARED) || request.count < 0)
		return -EINVAL;
	const struct signal_queue *queue = request.flags ? &task->process->signals.queue : &task->signals.queue;
	struct tree_node *node = tree_at_least(&queue->entries, 0);
	for (; node && request.offset > 0; request.offset--)
		node = tree_next(node);
	int64_t done = 0;
	for (; node && done < request.count; node = tree_next(node), done++, out.addr += sizeof(struct abi_siginfo))
		if (put_siginfo(t, out, &container_of(node, struct queued_signal, node)->info) < 0)
			return done ?: -EFAULT;
	return done;
}

static uint8_t kind_of_call_stop(const struct tracing *tracing)
{
	int code = tracing->has_info ? tracing->info.code : 0;
	if (code == (SIGTRAP | CALL_STOP_BIT))
		return tracing->message == PTRACE_EVENTMSG_SYSCALL_ENTRY ? PTRACE_SYSCALL_INFO_ENTRY
									 : PTRACE_SYSCALL_INFO_EXIT;
	return code == (SIGTRAP | PTRACE_EVENT_SECCOMP << EVENT_SHIFT) ? PTRACE_SYSCALL_INFO_SECCOMP
								       : PTRACE_SYSCALL_INFO_NONE;
}

static int64_t get_call_info(struct task *t, const struct task *task, uint64_t capacity, uint64_t out)
{
	const struct regs *regs = &task->regs;
	struct abi_call_info info = {
		.stop = kind_of_call_stop(task->tracing),
		.architecture = AUDIT_ARCH_X86_64,
		.rip = regs->rip,
		.rsp = regs->rsp,
		.entry = { (uint64_t)task->call,
			   { regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9 },
			   (uint32_t)task->tracing->message },
	};
	size_t size = offsetof(struct abi_call_info, entry);
	if (info.stop == PTRACE_SYSCALL_INFO_EXIT) {
		info.exit.result = (int64_t)regs->rax;
		info.exit.failed = regs->rax >= (uint64_t)-ERRNO_MAX;
		size = offsetof(struct abi_call_info, exit.failed) + sizeof(info.exit.failed);
	} else if (info.stop != PTRACE_SYSCALL_INFO_NONE) {
		size = offsetof(struct abi_call_info, entry.filter_data);
		size += info.stop == PTRACE_SYSCALL_INFO_SECCOMP ? sizeof(info.entry.filter_data) : 0;
	}
	return guest_write(t, out, &info, min(size, capacity)) ?: (int64_t)size;
}

static int64_t access_state(struct task *t, struct task *task, int64_t request, uint64_t addr, uint64_t data)
{
	struct tracing *tracing = task->tracing;
	switch (request) {
	case PTRACE_PEEKTEXT:
	case PTRACE_PEEKDATA:
		return peek(t, task, addr, (gptr_u64){ data });
	case PTRACE_POKETEXT:
	case PTRACE_POKEDATA:
		return poke(task, addr, data);
	case PTRACE_PEEKUSR:
		return peek_user(t, task, addr, (gptr_u64){ data });
	case PTRACE_POKEUSR:
		return user_area_write(task, addr, data);
	case PTRACE_GETREGS:
		return regset_read(t, task, NT_PRSTATUS, &(struct span){ data, sizeof(struct abi_user_regs) });
	case PTRACE_SETREGS:
		return regset_write(t, task, NT_PRSTATUS, &(struct span){ data, sizeof(struct abi_user_regs) });
	case PTRACE_GETFPREGS:
		return regset_read(t, task, NT_PRFPREG, &(struct span){ data, ABI_FXSAVE_BYTES });
	case PTRACE_SETFPREGS:
		return regset_write(t, task, NT_PRFPREG, &(struct span){ data, ABI_FXSAVE_BYTES });
	case PTRACE_GETREGSET:
	case PTRACE_SETREGSET:
		return transfer_regset(t, task, addr, (gptr_iovec){ data }, request == PTRACE_SETREGSET);
	case PTRACE_GETEVENTMSG:
		return put_u64(t, (gptr_u64){ data }, &tracing->message);
	case PTRACE_GETSIGINFO:
		return tracing->has_info ? put_siginfo(t, (gptr_siginfo){ data }, &tracing->info) : -EINVAL;
	case PTRACE_SETSIGINFO:
		return set_info(t, tracing, (gptr_siginfo){ data });
	case PTRACE_PEEKSIGINFO:
		return peek_pending(t, task, addr, (gptr_siginfo){ data });
	case PTRACE_GETSIGMASK:
		return addr == sizeof(uint64_t) ? get_mask(t, task, (gptr_sigset){ data }) : -EINVAL;
	case PTRACE_SETSIGMASK:
		return addr == sizeof(uint64_t) ? set_mask(t, task, (gptr_sigset){ data }) : -EINVAL;
	case PTRACE_GET_SYSCALL_INFO:
		return get_call_info(t, task, addr, data);
	default:
		return -EIO;
	}
}

static int64_t serve_stopped(struct task *t, struct task *task, int64_t request, uint64_t addr, uint64_t data)
{
	switch (request) {
	case PTRACE_CONT:
		return resume(task, 0, data);
	case PTRACE_SYSCALL:
		return resume(task, RESUME_CALLS, data);
	case PTRACE_SINGLESTEP:
		return resume(task, RESUME_STEP, data);
	case PTRACE_SYSEMU:
		return resume(task, RESUME_EMULATE, data);
	case PTRACE_SYSEMU_SINGLESTEP:
		return resume(task, RESUME_EMULATE | RESUME_STEP, data);
	case PTRACE_DETACH:
		return detach(task, data);
	case PTRACE_LISTEN:
		return listen_for_change(task);
	case PTRACE_SETOPTIONS:
	case PTRACE_OLDSETOPTIONS:
		return set_options(task, data);
	default:
		return access_state(t, task, request, addr, data);
	}
}

int64_t sys_ptrace(struct task *t, int64_t request, int32_t pid, uint64_t addr, uint64_t data)
{
	if (request == PTRACE_TRACEME)
		return ptrace_trace_me(t);
	struct task *task = task_named(t, pid);
	if (!task)
		return -ESRCH;
	if (request == PTRACE_ATTACH || request == PTRACE_SEIZE)
		return request == PTRACE_SEIZE ? seize(task, addr, data) : ptrace_attach(task, false, 0);
	if (task->tracer != t)
		return -ESRCH;
	if (request == PTRACE_INTERRUPT)
		return interrupt(task);
	if (request == PTRACE_KILL) {
		ptrace_hasten_exit(task->process);
		process_kill(task->process, SIGKILL);
		return 0;
	}
	if (!task->tracing->stopped || task->tracing->listening || task->caller.killed)
		return -ESRCH;
	return serve_stopped(t, task, request, addr, data);
}
