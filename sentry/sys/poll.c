/* poll, select and epoll: their guest structures, time limits and signal masks.
 * select and ppoll restart by writing back the time that is left; the others keep their deadline. */
#include "generated/calls/poll.h"

#include <linux/personality.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "fs/ready.h"

/* Calls on up to this many descriptors allocate nothing. */
#define FEW_DESCRIPTORS 64
#define SET_WORD_BITS 64
#define MAX_EPOLL_EVENTS (INT32_MAX / (int32_t)sizeof(struct abi_epoll_event))

/* Zeroed room for an array: `few` if that is large enough, or else memory that `*allocated` owns. */
static void *room_for(size_t size, void *few, size_t few_size, void **allocated)
{
	if (size <= few_size)
		return memset(few, 0, size);
	*allocated = kalloc(size);
	return *allocated;
}

static nanos duration_of(int32_t milliseconds)
{
	return milliseconds < 0 ? FOREVER : milliseconds * MILLISECOND;
}

static int get_duration(struct task *t, gptr_timespec p, nanos *duration)
{
	*duration = FOREVER;
	return p.addr ? get_nanos(t, p, duration) : 0;
}

/* Neither of the commonest two needs the clock. */
static bool is_own_deadline(nanos duration)
{
	return duration == 0 || duration == FOREVER;
}

static nanos deadline_of(nanos duration)
{
	return is_own_deadline(duration) ? duration : call_deadline(duration);
}

static nanos kept_deadline_of(struct task *t, nanos duration)
{
	return is_own_deadline(duration) ? duration : task_deadline(t, duration);
}

/* The result of an interrupted call whose deadline came from kept_deadline_of(). */
static int restart_for(nanos duration)
{
	return is_own_deadline(duration) ? -ERESTARTNOHAND : -ERESTART_RESTARTBLOCK;
}

static nanos time_until(nanos deadline)
{
	return max(deadline - clock_monotonic(), 0);
}

/* A restart with the time not written back would wait for all of it again. */
static int unless_time_lost(int result, int write_error)
{
	return result == -ERESTARTNOHAND && write_error < 0 ? -EINTR : result;
}

static bool keeps_timeout(const struct task *t, nanos deadline)
{
	return is_own_deadline(deadline) || (t->personality & STICKY_TIMEOUTS);
}

static int put_time_left(struct task *t, gptr_timespec p, nanos deadline, int result)
{
	if (keeps_timeout(t, deadline))
		return result;
	struct abi_timespec left = timespec_of(time_until(deadline));
	return unless_time_lost(result, put_timespec(t, p, &left));
}

static int swap_mask(struct task *t, gptr_sigset p, uint64_t size)
{
	uint64_t mask;
	if (!p.addr)
		return 0;
	int err = size == sizeof(mask) ? get_sigset(t, p, &mask) : -EINVAL;
	if (err == 0)
		signal_mask_for_call(t, mask);
	return err;
}

/* Passes the result through. */
static int restore_mask(struct task *t, gptr_sigset p, int result)
{
	if (p.addr)
		signal_restore_mask(t, result == -ERESTARTNOHAND || result == -ERESTART_RESTARTBLOCK);
	return result;
}

/* poll */

/* Only `revents` is written, since other threads may be changing the rest. */
static int put_revents(struct task *t, gptr_pollfd p, const struct abi_pollfd *fds, const struct poll_entry *entries,
		       uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		uint64_t addr = p.addr + i * sizeof(*fds) + offsetof(struct abi_pollfd, revents);
		if (fds[i].revents != entries[i].found && guest_write(t, addr, &entries[i].found, sizeof(uint16_t)) < 0)
			return -EFAULT;
	}
	return 0;
}

static int poll_array(struct task *t, gptr_pollfd p, uint32_t count, nanos deadline)
{
	if (count > fdtable_limit())
		return -EINVAL;
	NOT_ZEROED struct abi_pollfd few_fds[FEW_DESCRIPTORS];
	NOT_ZEROED struct poll_entry few_entries[FEW_DESCRIPTORS];
	AUTO_FREE void *many_fds = NULL;
	AUTO_FREE void *many_entries = NULL;
	struct abi_pollfd *fds = room_for(count * sizeof(*fds), few_fds, sizeof(few_fds), &many_fds);
	struct poll_entry *entries =
		room_for(count * sizeof(*entries), few_entries, sizeof(few_entries), &many_entries);
	if (!fds || !entries)
		return -ENOMEM;
	if (count && guest_read(t, p.addr, fds, count * sizeof(*fds)) < 0)
		return -EFAULT;
	for (uint32_t i = 0; i < count; i++) {
		entries[i].fd = fds[i].fd;
		entries[i].wanted = fds[i].events | POLL_TROUBLE;
	}
	int result = poll_descriptors(t->fds, entries, count, deadline);
	return put_revents(t, p, fds, entries, count) ?: result;
}

int64_t sys_poll(struct task *t, gptr_pollfd fds, uint32_t count, int32_t milliseconds)
{
	nanos duration = duration_of(milliseconds);
	int result = poll_array(t, fds, count, kept_deadline_of(t, duration));
	return result == -ERESTARTNOHAND ? restart_for(duration) : result;
}

int64_t sys_ppoll(struct task *t, gptr_pollfd fds, uint32_t count, gptr_timespec timeout, gptr_sigset mask,
		  uint64_t mask_size)
{
	nanos duration;
	int err = get_duration(t, timeout, &duration) ?: swap_mask(t, mask, mask_size);
	if (err < 0)
		return err;
	nanos deadline = deadline_of(duration);
	return put_time_left(t, timeout, deadline, restore_mask(t, mask, poll_array(t, fds, count, deadline)));
}

/* select */

#define SET_COUNT 3

/* What makes a descriptor ready in each set. */
static const uint16_t set_events[SET_COUNT] = {
	POLL_READABLE | POLLRDBAND | POLL_TROUBLE | POLLNVAL,
	POLL_WRITABLE | POLLWRBAND | POLLERR | POLLNVAL,
	POLLPRI | POLLNVAL,
};

/* The guest's three sets, one after the other. */
struct fd_sets {
	uint64_t *words;
	uint32_t words_each;
};

static uint64_t *word_of(const struct fd_sets *sets, int set, uint32_t fd)
{
	return &sets->words[set * sets->words_each + fd / SET_WORD_BITS];
}

static uint64_t bit_of(uint32_t fd)
{
	return (uint64_t)1 << fd % SET_WORD_BITS;
}

/* The word around `fd`, of all three sets together. */
static uint64_t any_set(const struct fd_sets *sets, uint32_t fd)
{
	return *word_of(sets, 0, fd) | *word_of(sets, 1, fd) | *word_of(sets, 2, fd);
}

static int get_sets(struct task *t, const gptr_u64 from[SET_COUNT], uint32_t limit, const struct fd_sets *sets)
{
	for (int set = 0; set < SET_COUNT && limit; set++) {
		if (from[set].addr &&
		    guest_read(t, from[set].addr, word_of(sets, set, 0), sets->words_each * sizeof(uint64_t)) < 0)
			return -EFAULT;
		if (limit % SET_WORD_BITS)
			*word_of(sets, set, limit) &= bit_of(limit) - 1;
	}
	return 0;
}

static int put_sets(struct task *t, const gptr_u64 to[SET_COUNT], const struct fd_sets *sets)
{
	for (int set = 0; set < SET_COUNT && sets->words_each; set++)
		if (to[set].addr &&
		    guest_write(t, to[set].addr, word_of(sets, set, 0), sets->words_each * sizeof(uint64_t)) < 0)
			return -EFAULT;
	return 0;
}

static int fill_entries(const struct task *t, const struct fd_sets *sets, struct poll_entry *entry)
{
	for (uint32_t base = 0; base < sets->words_each * SET_WORD_BITS; base += SET_WORD_BITS) {
		for (uint64_t bits = any_set(sets, base); bits; bits &= bits - 1, entry++) {
			entry->fd = (int32_t)base + __builtin_ctzll(bits);
			if (fdtable_next(t->fds, entry->fd) != entry->fd)
				return -EBADF;
			for (int set = 0; set < SET_COUNT; set++)
				if (*word_of(sets, set, entry->fd) & bit_of(entry->fd))
					entry->wanted |= set_events[set];
		}
	}
	return 0;
}

/* Clears the bits of what is not ready, and returns how many are left. */
static int keep_ready(const struct fd_sets *sets, const struct poll_entry *entries, uint32_t count)
{
	int ready = 0;
	for (const struct poll_entry *entry = entries; entry < entries + count; entry++) {
		for (int set = 0; set < SET_COUNT; set++) {
			uint64_t *word = word_of(sets, set, entry->fd);
			if (!(entry->found & set_events[set]))
				*word &= ~bit_of(entry->fd);
			ready += (*word & bit_of(entry->fd)) != 0;
		}
	}
	return ready;
}

static int poll_sets(struct task *t, const struct fd_sets *sets, nanos deadline)
{
	uint32_t count = 0;
	for (uint32_t word = 0; word < sets->words_each; word++)
		count += __builtin_popcountll(any_set(sets, word * SET_WORD_BITS));
	NOT_ZEROED struct poll_entry few[FEW_DESCRIPTORS];
	AUTO_FREE void *many = NULL;
	struct poll_entry *entries = room_for(count * sizeof(*entries), few, sizeof(few), &many);
	if (!entries)
		return -ENOMEM;
	int result = fill_entries(t, sets, entries) ?: poll_descriptors(t->fds, entries, count, deadline);
	return result < 0 ? result : keep_ready(sets, entries, count);
}

static int select_sets(struct task *t, int32_t count, const gptr_u64 guest_sets[SET_COUNT], nanos deadline)
{
	if (count < 0)
		return -EINVAL;
	/* Programs pass counts far beyond the size of their sets, and rely on this. */
	uint32_t limit = min((uint32_t)count, fdtable_capacity(t->fds));
	NOT_ZEROED uint64_t few[SET_COUNT * FD_SETSIZE / SET_WORD_BITS];
	AUTO_FREE void *many = NULL;
	struct fd_sets sets = { .words_each = align_up(limit, SET_WORD_BITS) / SET_WORD_BITS };
	sets.words = room_for(sizeof(uint64_t) * SET_COUNT * sets.words_each, few, sizeof(few), &many);
	if (!sets.words)
		return -ENOMEM;
	int result = get_sets(t, guest_sets, limit, &sets) ?: poll_sets(t, &sets, deadline);
	return result < 0 ? result : put_sets(t, guest_sets, &sets) ?: result;
}

/* Unlike other calls, select takes a microsecond count of a second or more. */
static int get_select_duration(struct task *t, gptr_timeval p, nanos *duration)
{
	const int64_t per_second = SECOND / MICROSECOND;
	struct abi_timeval time;
	if (get_timeval(t, p, &time) < 0)
		return -EFAULT;
	int64_t seconds, microseconds = time.usec % per_second;
	if (__builtin_add_overflow(time.sec, time.usec / per_second, &seconds) || seconds < 0 || microseconds < 0)
		return -EINVAL;
	*duration = seconds < FOREVER / SECOND ? seconds * SECOND + microseconds * MICROSECOND : FOREVER;
	return 0;
}

int64_t sys_select(struct task *t, int32_t count, gptr_u64 reads, gptr_u64 writes, gptr_u64 exceptions,
		   gptr_timeval timeout)
{
	nanos duration = FOREVER;
	int err = timeout.addr ? get_select_duration(t, timeout, &duration) : 0;
	if (err < 0)
		return err;
	nanos deadline = deadline_of(duration);
	int result = select_sets(t, count, (const gptr_u64[]){ reads, writes, exceptions }, deadline);
	if (keeps_timeout(t, deadline))
		return result;
	struct abi_timeval left = timeval_of(time_until(deadline));
	return unless_time_lost(result, put_timeval(t, timeout, &left));
}

int64_t sys_pselect6(struct task *t, int32_t count, gptr_u64 reads, gptr_u64 writes, gptr_u64 exceptions,
		     gptr_timespec timeout, gptr_sized_sigset mask)
{
	struct abi_sized_sigset sized = { 0 };
	nanos duration;
	if (mask.addr && get_sized_sigset(t, mask, &sized) < 0)
		return -EFAULT;
	int err = get_duration(t, timeout, &duration) ?: swap_mask(t, sized.set, sized.size);
	if (err < 0)
		return err;
	nanos deadline = deadline_of(duration);
	int result = select_sets(t, count, (const gptr_u64[]){ reads, writes, exceptions }, deadline);
	return put_time_left(t, timeout, deadline, restore_mask(t, sized.set, result));
}

/* epoll */

int64_t sys_epoll_create1(struct task *t, uint32_t flags)
{
	if (flags & ~EPOLL_CLOEXEC)
		return -EINVAL;
	AUTO(file) *file = epoll_new();
	return file ? fdtable_add(t->fds, file, 0, flags & EPOLL_CLOEXEC) : -ENOMEM;
}

int64_t sys_epoll_create(struct task *t, int32_t size)
{
	return size > 0 ? sys_epoll_create1(t, 0) : -EINVAL;
}

int64_t sys_epoll_ctl(struct task *t, uint32_t fd, int32_t operation, uint32_t target_fd, gptr_epoll_event request)
{
	struct abi_epoll_event event = { 0 };
	if (operation != EPOLL_CTL_DEL && get_epoll_event(t, request, &event) < 0)
		return -EFAULT;
	AUTO(file) *file = fdtable_get(t->fds, fd);
	AUTO(file) *target = fdtable_get(t->fds, target_fd);
	return file && target ? epoll_control(file, operation, target_fd, target, event) : -EBADF;
}

/* Linux ends this call with EINTR even when no handler runs. It restarts here, so that a guest
 * cannot tell that the sandbox was paused. */
static int collect_events(struct task *t, uint32_t fd, gptr_epoll_event out, int32_t capacity, nanos duration)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	if (capacity <= 0 || capacity > MAX_EPOLL_EVENTS)
		return -EINVAL;
	struct iter events;
	if (guest_iter(t, out.addr, capacity * sizeof(struct abi_epoll_event), &events) < 0)
		return -EFAULT;
	int result = file_is_epoll(file) ? epoll_collect(file, &events, kept_deadline_of(t, duration)) : -EINVAL;
	return result == -ERESTARTSYS ? restart_for(duration) : result;
}

int64_t sys_epoll_wait(struct task *t, uint32_t fd, gptr_epoll_event out, int32_t capacity, int32_t milliseconds)
{
	return collect_events(t, fd, out, capacity, duration_of(milliseconds));
}

int64_t sys_epoll_pwait(struct task *t, uint32_t fd, gptr_epoll_event out, int32_t capacity, int32_t milliseconds,
			gptr_sigset mask, uint64_t mask_size)
{
	int err = swap_mask(t, mask, mask_size);
	return err < 0 ? err : restore_mask(t, mask, collect_events(t, fd, out, capacity, duration_of(milliseconds)));
}

int64_t sys_epoll_pwait2(struct task *t, uint32_t fd, gptr_epoll_event out, int32_t capacity, gptr_timespec timeout,
			 gptr_sigset mask, uint64_t mask_size)
{
	nanos duration;
	int err = get_duration(t, timeout, &duration) ?: swap_mask(t, mask, mask_size);
	return err < 0 ? err : restore_mask(t, mask, collect_events(t, fd, out, capacity, duration));
}
