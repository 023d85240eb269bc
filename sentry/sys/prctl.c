/* prctl, arch_prctl and personality: the small settings of a task or its process. */
#include "generated/calls/prctl.h"

#include <asm/prctl.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "generated/calls/seccomp.h"
#include "sentry/sys/capabilities.h"
#include "sentry/task/life.h"

#define QUERY_PERSONALITY UINT32_MAX
/* Linux's numbers, which older headers lack. */
#define GET_AUXV 0x41555856
#define GET_SUPPORTED_STATE 0x1021
#define GET_PERMITTED_STATE 0x1022

static int put_int(struct task *t, uint64_t addr, int32_t value)
{
	return put_i32(t, (gptr_i32){ addr }, &value);
}

static int put_word(struct task *t, uint64_t addr, uint64_t value)
{
	return put_u64(t, (gptr_u64){ addr }, &value);
}

/* Whether the arguments from `first` on are 0, as newer options demand. */
static bool unused_from(const uint64_t args[4], size_t first)
{
	for (size_t i = first; i < 4; i++)
		if (args[i])
			return false;
	return true;
}

static int set_name(struct task *t, uint64_t addr)
{
	char name[TASK_NAME_SIZE] = { 0 };
	int64_t result = get_string(t, (gptr_str){ addr }, name, sizeof(name) - 1);
	if (result == -ENAMETOOLONG)
		result = guest_read(t, addr, name, sizeof(name) - 1);
	if (result < 0)
		return (int)result;
	task_set_name(t, name);
	return 0;
}

static int64_t get_auxv(struct task *t, uint64_t addr, uint64_t capacity)
{
	const struct mm_image *image = mm_image(t->mm);
	int err = guest_write(t, addr, image->auxv, min(capacity, sizeof(image->auxv)));
	return err < 0 ? err : (int64_t)sizeof(image->auxv);
}

static int64_t get_setting(struct task *t, int32_t option, const uint64_t args[4])
{
	switch (option) {
	case PR_GET_PDEATHSIG:
		return put_int(t, args[0], t->parent_death_signal);
	case PR_GET_DUMPABLE:
		return mm_image(t->mm)->dumpable;
	case PR_GET_NAME:
		return guest_write(t, args[0], t->name, sizeof(t->name));
	case PR_GET_TIMERSLACK:
		return (int64_t)min(t->scheduling.timer_slack, (uint64_t)INT64_MAX);
	case PR_GET_CHILD_SUBREAPER:
		return put_int(t, args[0], t->process->subreaper);
	case PR_GET_NO_NEW_PRIVS:
		return unused_from(args, 0) ? t->no_new_privs : -EINVAL;
	case PR_GET_SECCOMP:
		return t->seccomp.mode;
	case PR_GET_THP_DISABLE:
		return unused_from(args, 0) ? t->process->huge_pages_disabled : -EINVAL;
	case PR_GET_TID_ADDRESS:
		return put_word(t, args[0], t->futexes.clear_tid);
	case PR_GET_TIMING:
		return PR_TIMING_STATISTICAL;
	case PR_GET_TSC:
		return put_int(t, args[0], PR_TSC_ENABLE);
	case GET_AUXV:
		return unused_from(args, 2) ? get_auxv(t, args[0], args[1]) : -EINVAL;
	default:
		return prctl_capabilities(t, option, args);
	}
}

int64_t sys_prctl(struct task *t, int32_t option, uint64_t first, uint64_t second, uint64_t third, uint64_t fourth)
{
	const uint64_t args[4] = { first, second, third, fourth };
	switch (option) {
	case PR_SET_PDEATHSIG:
		if (first > SIGNAL_COUNT)
			return -EINVAL;
		t->parent_death_signal = (int)first;
		return 0;
	case PR_SET_DUMPABLE:
		if (first > 1)
			return -EINVAL;
		mm_image(t->mm)->dumpable = first;
		return 0;
	case PR_SET_NAME:
		return set_name(t, first);
	case PR_SET_TIMERSLACK:
		t->scheduling.timer_slack = first ?: t->scheduling.default_timer_slack;
		return 0;
	case PR_SET_CHILD_SUBREAPER:
		t->process->subreaper = first;
		return 0;
	case PR_SET_NO_NEW_PRIVS:
		if (first != 1 || !unused_from(args, 1))
			return -EINVAL;
		t->no_new_privs = true;
		return 0;
	case PR_SET_SECCOMP:
		if (first == SECCOMP_MODE_STRICT)
			return seccomp_set_strict(t);
		return first == SECCOMP_MODE_FILTER ? sys_seccomp(t, SECCOMP_SET_MODE_FILTER, 0, second) : -EINVAL;
	case PR_SET_THP_DISABLE:
		if (!unused_from(args, 1))
			return -EINVAL;
		t->process->huge_pages_disabled = first;
		return 0;
	case PR_SET_TIMING:
		return first == PR_TIMING_STATISTICAL ? 0 : -EINVAL;
	case PR_SET_TSC:
		return first == PR_TSC_ENABLE ? 0 : -EINVAL;
	default:
		return get_setting(t, option, args);
	}
}

static int set_segment_base(uint64_t *base, uint64_t addr)
{
	if (addr >= GUEST_TOP)
		return -EPERM;
	*base = addr;
	return 0;
}

int64_t sys_arch_prctl(struct task *t, int32_t option, uint64_t addr)
{
	switch (option) {
	case ARCH_SET_FS:
		return set_segment_base(&t->regs.fs_base, addr);
	case ARCH_SET_GS:
		return set_segment_base(&t->regs.gs_base, addr);
	case ARCH_GET_FS:
		return put_word(t, addr, t->regs.fs_base);
	case ARCH_GET_GS:
		return put_word(t, addr, t->regs.gs_base);
	case ARCH_GET_CPUID:
		return 1;
	case ARCH_SET_CPUID:
		return -ENODEV;
	case GET_SUPPORTED_STATE:
	case GET_PERMITTED_STATE:
		return put_word(t, addr, platform_fpu_features());
	default:
		return -EINVAL;
	}
}

int64_t sys_personality(struct task *t, uint32_t persona)
{
	uint32_t former = t->personality;
	if (persona != QUERY_PERSONALITY)
		t->personality = persona;
	return former;
}
