/* The part of the stub that answers calls from a thread's offers. It runs as the guest, on the slot's stack, with no
 * data of its own and only the general registers. A fault in it passes the call on to the sentry, so a call must be
 * harmless to make again until its last store to guest memory is done. */
#include <asm/ioctls.h>
#include <asm/unistd.h>
#include <fcntl.h>
#include <unistd.h>

#include "platform/trap/stub_abi.h"

#define NO_ANSWER INT64_MIN

static bool is_guest_range(uint64_t addr, uint64_t length)
{
	return addr < GUEST_TOP && length < GUEST_TOP - addr;
}

/* A compiler would turn a plain loop into a call of memcpy. */
static void copy_words(void *to, const void *from, size_t bytes)
{
	for (size_t i = 0; i < bytes / sizeof(uint64_t); i++)
		((volatile uint64_t *)to)[i] = ((const uint64_t *)from)[i];
}

static bool change_state(uint32_t *state, uint32_t from, uint32_t to)
{
	return __atomic_compare_exchange_n(state, &from, to, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static int64_t answer_stat(const struct descriptor_offer *offer, uint32_t state, uint64_t out)
{
	if (!(state & OFFER_KNOWS_STAT) || !is_guest_range(out, sizeof(offer->stat)))
		return NO_ANSWER;
	copy_words((void *)out, &offer->stat, sizeof(offer->stat));
	return 0;
}

static int64_t answer_end(struct descriptor_offer *offer, uint32_t state, uint32_t end, const struct regs *regs)
{
	bool answers = (state & end) && is_guest_range(regs->rsi, regs->rdx);
	return answers && change_state(&offer->state, state, state & ~end) ? 0 : NO_ANSWER;
}

static int64_t answer_fcntl(struct descriptor_offer *offer, uint32_t state, uint32_t command, uint64_t value)
{
	uint32_t changed = value & FD_CLOEXEC ? state | OFFER_CLOSES_ON_EXEC : state & ~OFFER_CLOSES_ON_EXEC;
	if (command == F_SETFD)
		return change_state(&offer->state, state, changed) ? 0 : NO_ANSWER;
	if (command == F_GETFD)
		return state & OFFER_CLOSES_ON_EXEC ? FD_CLOEXEC : 0;
	return command == F_GETFL ? offer->flags : NO_ANSWER;
}

static int64_t answer_for_descriptor(struct descriptor_offer *offer, const struct regs *regs)
{
	uint32_t state = READ_ONCE(offer->state);
	if (!(state & OFFER_STANDS) || (uint32_t)regs->rdi != offer->fd)
		return NO_ANSWER;
	switch (regs->rax) {
	case __NR_close:
		return change_state(&offer->state, state, state ^ (OFFER_STANDS | OFFER_CLOSED)) ? 0 : NO_ANSWER;
	case __NR_fstat:
		return answer_stat(offer, state, regs->rsi);
	case __NR_newfstatat:
		if ((uint32_t)regs->r10 != AT_EMPTY_PATH || !is_guest_range(regs->rsi, 1) || *(const char *)regs->rsi)
			return NO_ANSWER;
		return answer_stat(offer, state, regs->rdx);
	case __NR_read:
		return answer_end(offer, state, OFFER_AT_END_OF_FILE, regs);
	case __NR_getdents64:
		return answer_end(offer, state, OFFER_AT_END_OF_FOLDER, regs);
	case __NR_lseek:
		return regs->rsi == 0 && (uint32_t)regs->rdx == SEEK_CUR ? offer->offset : NO_ANSWER;
	case __NR_ioctl:
		return (uint32_t)regs->rsi == TCGETS ? -ENOTTY : NO_ANSWER;
	default:
		return answer_fcntl(offer, state, (uint32_t)regs->rsi, regs->rdx);
	}
}

static int64_t answer_sigaction(struct actions_offer *offer, const struct regs *regs)
{
	uint32_t state = READ_ONCE(offer->state), count = state / OFFER_ACTION_CHANGE, index = (uint32_t)regs->rdi - 1;
	struct offered_action old;
	if (!(state & OFFER_STANDS) || index >= OFFERED_SIGNALS || regs->r10 != sizeof(old.mask) ||
	    !is_guest_range(regs->rsi, sizeof(old)) || !is_guest_range(regs->rdx, sizeof(old)))
		return NO_ANSWER;
	copy_words(&old, &offer->of[index], sizeof(old));
	if (regs->rsi) {
		if (count >= ACTION_CHANGES_MAX || (((uint64_t)UNBLOCKABLE >> index) & 1))
			return NO_ANSWER;
		struct action_change *change = &offer->changes[count];
		change->signo = index + 1;
		copy_words(&change->action, (const void *)regs->rsi, sizeof(old));
		change->action.flags &= offer->known_flags;
		change->action.mask &= ~(uint64_t)UNBLOCKABLE;
		/* The page may only be absent, and then the sentry must still find the old action. */
		for (size_t at = 0; regs->rdx && at < sizeof(old); at += sizeof(old) - 1)
			__atomic_fetch_or((uint8_t *)regs->rdx + at, 0, __ATOMIC_RELAXED);
		if (!change_state(&offer->state, state, state + OFFER_ACTION_CHANGE))
			return NO_ANSWER;
		copy_words(&offer->of[index], &change->action, sizeof(old));
	}
	if (regs->rdx)
		copy_words((void *)regs->rdx, &old, sizeof(old));
	return 0;
}

/* Whether `name` is `path`, or a folder on the way there. */
static bool leads_to(const char *name, const char *path)
{
	size_t i = 0;
	while (i < OFFERED_PATH_SIZE - 1 && name[i] && name[i] == path[i])
		i++;
	return i > 0 && !name[i] && (path[i] == '/' || !path[i]);
}

/* realpath() asks this of every folder on its way. */
static int64_t answer_readlink(const struct folders_offer *offer, uint64_t name, uint64_t size)
{
	if (!(READ_ONCE(offer->state) & OFFER_STANDS) || (int32_t)size <= 0 || !is_guest_range(name, OFFERED_PATH_SIZE))
		return NO_ANSWER;
	for (size_t i = 0; i < OFFERED_FOLDERS; i++)
		if (leads_to((const char *)name, offer->paths[i]))
			return -EINVAL;
	return NO_ANSWER;
}

static int64_t answer(struct offers *offers, const struct regs *regs)
{
	switch (regs->rax) {
	case __NR_close:
	case __NR_fstat:
	case __NR_newfstatat:
	case __NR_read:
	case __NR_getdents64:
	case __NR_lseek:
	case __NR_ioctl:
	case __NR_fcntl:
		return answer_for_descriptor(&offers->descriptor, regs);
	case __NR_rt_sigaction:
		return answer_sigaction(&offers->actions, regs);
	case __NR_readlink:
		return answer_readlink(&offers->folders, regs->rdi, regs->rdx);
	case __NR_readlinkat:
		return answer_readlink(&offers->folders, regs->rsi, regs->r10);
	default:
		return NO_ANSWER;
	}
}

bool answer_from_offers(struct slot *slot)
{
	int64_t result = slot->in_place.answers.disabled ? NO_ANSWER : answer(&slot->offers, &slot->regs);
	if (result != NO_ANSWER)
		slot->regs.rax = (uint64_t)result;
	return result != NO_ANSWER;
}
