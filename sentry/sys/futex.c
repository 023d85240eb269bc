/* The calls on futexes. */
#include "generated/calls/futex.h"

#include <time.h>

#include "sentry/futex/internal.h"
#include "sentry/time/clocks.h"

/* The arguments of futex(), by what each means to the operations that use it. */
struct request {
	struct futex first, second;
	uint32_t value, value3;
	int32_t count, count2;
	nanos deadline;
};

enum {
	TAKES_SECOND_WORD = 1,
	TAKES_DURATION = 2,
	TAKES_TIME = 4,
	TAKES_CLOCK = 8, /* FUTEX_CLOCK_REALTIME may be given */
	USES_REALTIME = 16,
};

static int wait_any(const struct request *r)
{
	int err = futex_wait(&r->first, r->value, FUTEX_BITSET_MATCH_ANY, r->deadline);
	return err == -ERESTARTSYS && r->deadline != FOREVER ? -ERESTART_RESTARTBLOCK : err;
}

static int wait_bitset(const struct request *r)
{
	int err = r->value3 ? futex_wait(&r->first, r->value, r->value3, r->deadline) : -EINVAL;
	return err == -ERESTARTSYS && r->deadline != FOREVER ? -ERESTARTNOHAND : err;
}

static int wake_any(const struct request *r)
{
	return futex_wake(&r->first, r->count, FUTEX_BITSET_MATCH_ANY);
}

static int wake_bitset(const struct request *r)
{
	return r->value3 ? futex_wake(&r->first, r->count, r->value3) : -EINVAL;
}

static int requeue(const struct request *r)
{
	return r->count < 0 || r->count2 < 0 ? -EINVAL : futex_requeue(&r->first, &r->second, r->count, r->count2);
}

static int compare_and_requeue(const struct request *r)
{
	if (r->count < 0 || r->count2 < 0)
		return -EINVAL;
	return futex_expect(&r->first, r->value3) ?: requeue(r);
}

static int operate_and_wake(const struct request *r)
{
	int holds = futex_operate(&r->second, r->value3);
	int woken = holds < 0 ? holds : wake_any(r);
	if (woken < 0 || !holds)
		return woken;
	int more = futex_wake(&r->second, r->count2, FUTEX_BITSET_MATCH_ANY);
	return more < 0 ? more : woken + more;
}

static int lock(const struct request *r)
{
	return futex_lock(&r->first, r->deadline);
}

static int try_lock(const struct request *r)
{
	return futex_try_lock(&r->first);
}

static int unlock(const struct request *r)
{
	return futex_unlock(&r->first);
}

static int wait_for_requeue(const struct request *r)
{
	return futex_wait_for_requeue(&r->first, r->value, &r->second, r->deadline);
}

static int requeue_to_lock(const struct request *r)
{
	if (r->count != 1 || r->count2 < 0)
		return -EINVAL;
	return futex_expect(&r->first, r->value3) ?: futex_requeue_to_lock(&r->first, &r->second, r->count2);
}

static const struct operation {
	int (*run)(const struct request *request);
	uint32_t traits;
} operations[] = {
	[FUTEX_WAIT] = { wait_any, TAKES_DURATION },
	[FUTEX_WAKE] = { wake_any, 0 },
	[FUTEX_REQUEUE] = { requeue, TAKES_SECOND_WORD },
	[FUTEX_CMP_REQUEUE] = { compare_and_requeue, TAKES_SECOND_WORD },
	[FUTEX_WAKE_OP] = { operate_and_wake, TAKES_SECOND_WORD },
	[FUTEX_LOCK_PI] = { lock, TAKES_TIME | USES_REALTIME },
	[FUTEX_UNLOCK_PI] = { unlock, 0 },
	[FUTEX_TRYLOCK_PI] = { try_lock, 0 },
	[FUTEX_WAIT_BITSET] = { wait_bitset, TAKES_TIME | TAKES_CLOCK },
	[FUTEX_WAKE_BITSET] = { wake_bitset, 0 },
	[FUTEX_WAIT_REQUEUE_PI] = { wait_for_requeue, TAKES_SECOND_WORD | TAKES_TIME | TAKES_CLOCK },
	[FUTEX_CMP_REQUEUE_PI] = { requeue_to_lock, TAKES_SECOND_WORD },
	[ABI_FUTEX_LOCK_PI2] = { lock, TAKES_TIME | TAKES_CLOCK },
};

/* Reads an absolute time on one of the two clocks that futexes know. None means FOREVER. */
static int get_deadline(struct task *t, gptr_timespec timeout, int32_t clock_id, nanos *deadline)
{
	*deadline = FOREVER;
	if (!timeout.addr)
		return 0;
	if (clock_id != CLOCK_MONOTONIC && clock_id != CLOCK_REALTIME)
		return -EINVAL;
	struct guest_clock clock;
	nanos time;
	int err = guest_clock_find(t, clock_id, &clock) ?: get_nanos(t, timeout, &time);
	if (err == 0)
		*deadline = guest_clock_deadline(&clock, time);
	return err;
}

static int get_timeout(struct task *t, gptr_timespec timeout, uint32_t traits, nanos *deadline)
{
	if (traits & TAKES_TIME)
		return get_deadline(t, timeout, traits & USES_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC, deadline);
	*deadline = FOREVER;
	if (!(traits & TAKES_DURATION) || !timeout.addr)
		return 0;
	nanos duration;
	int err = get_nanos(t, timeout, &duration);
	if (err == 0)
		*deadline = task_deadline(t, duration);
	return err;
}

int64_t sys_futex(struct task *t, uint64_t addr, uint32_t op, uint32_t value, uint64_t timeout, uint64_t addr2,
		  uint32_t value3)
{
	uint32_t command = op & ~(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME);
	if (command >= ARRAY_SIZE(operations) || !operations[command].run)
		return -ENOSYS;
	uint32_t traits = operations[command].traits | (op & FUTEX_CLOCK_REALTIME ? USES_REALTIME : 0);
	struct request request = {
		.value = value, .value3 = value3, .count = (int32_t)value, .count2 = (int32_t)timeout
	};
	int err = get_timeout(t, (gptr_timespec){ timeout }, traits, &request.deadline);
	if (err < 0)
		return err;
	if ((op & FUTEX_CLOCK_REALTIME) && !(traits & TAKES_CLOCK))
		return -ENOSYS;

	bool shared = !(op & FUTEX_PRIVATE_FLAG);
	err = futex_find(t, addr, shared, &request.first);
	if (err == 0 && (traits & TAKES_SECOND_WORD))
		err = futex_find(t, addr2, shared, &request.second);
	return err ?: operations[command].run(&request);
}

/* For the newer calls, which describe each word by flags of their own. */
static int find_described(struct task *t, const struct abi_futex_waitv *word, struct futex *futex)
{
	if ((word->flags & ~FUTEX_PRIVATE_FLAG) != ABI_FUTEX2_SIZE_U32 || word->reserved || word->value > UINT32_MAX)
		return -EINVAL;
	return futex_find(t, word->addr, !(word->flags & FUTEX_PRIVATE_FLAG), futex);
}

static int get_described(struct task *t, gptr_futex_waitv array, uint32_t index, struct futex *futex, uint32_t *value)
{
	struct abi_futex_waitv word;
	if (get_futex_waitv(t, (gptr_futex_waitv){ array.addr + index * sizeof(word) }, &word) < 0)
		return -EFAULT;
	*value = (uint32_t)word.value;
	return find_described(t, &word, futex);
}

int64_t sys_futex_waitv(struct task *t, gptr_futex_waitv words, uint32_t count, uint32_t flags, gptr_timespec timeout,
			int32_t clock_id)
{
	if (flags || !words.addr || !count || count > ABI_FUTEX_WAITV_MAX)
		return -EINVAL;
	struct futex_waiter waiters[ABI_FUTEX_WAITV_MAX];
	uint32_t values[ABI_FUTEX_WAITV_MAX];
	nanos deadline;
	int err = get_deadline(t, timeout, clock_id, &deadline);
	for (uint32_t i = 0; i < count && err == 0; i++) {
		waiters[i] = (struct futex_waiter){ .bitset = FUTEX_BITSET_MATCH_ANY };
		err = get_described(t, words, i, &waiters[i].futex, &values[i]);
	}
	for (uint32_t i = 0; i < count && err == 0; i++)
		err = futex_expect(&waiters[i].futex, values[i]);
	if (err < 0)
		return err;
	for (uint32_t i = 0; i < count; i++)
		waiter_enqueue(&waiters[i]);
	return waiters_sleep(waiters, (int)count, deadline);
}

int64_t sys_futex_wake(struct task *t, uint64_t addr, uint64_t bitset, int32_t count, uint32_t flags)
{
	if (!bitset || bitset > UINT32_MAX)
		return -EINVAL;
	struct futex futex;
	int err = find_described(t, &(struct abi_futex_waitv){ .addr = addr, .flags = flags }, &futex);
	return err < 0 || !count ? err : futex_wake(&futex, count, (uint32_t)bitset);
}

int64_t sys_futex_wait(struct task *t, uint64_t addr, uint64_t value, uint64_t bitset, uint32_t flags,
		       gptr_timespec timeout, int32_t clock_id)
{
	if (!bitset || bitset > UINT32_MAX)
		return -EINVAL;
	struct futex futex;
	nanos deadline;
	int err = get_deadline(t, timeout, clock_id, &deadline);
	if (err == 0)
		err = find_described(t, &(struct abi_futex_waitv){ .value = value, .addr = addr, .flags = flags },
				     &futex);
	return err ?: futex_wait(&futex, (uint32_t)value, (uint32_t)bitset, deadline);
}

int64_t sys_futex_requeue(struct task *t, gptr_futex_waitv words, uint32_t flags, int32_t wake_count,
			  int32_t move_count)
{
	if (flags || !words.addr)
		return -EINVAL;
	struct request request = { .count = wake_count, .count2 = move_count };
	int err = get_described(t, words, 0, &request.first, &request.value3);
	if (err == 0)
		err = get_described(t, words, 1, &request.second, &request.value);
	return err ?: compare_and_requeue(&request);
}

int64_t sys_set_robust_list(struct task *t, uint64_t head, uint64_t size)
{
	if (size != sizeof(struct abi_robust_list))
		return -EINVAL;
	t->futexes.robust_list = head;
	return 0;
}

int64_t sys_get_robust_list(struct task *t, int32_t tid, gptr_u64 head, gptr_u64 size)
{
	const struct task *task = tid ? task_named(t, tid) : t;
	if (!task)
		return -ESRCH;
	if (!task_may_inspect(task))
		return -EPERM;
	return put_u64(t, size, &(uint64_t){ sizeof(struct abi_robust_list) })
		       ?: put_u64(t, head, &task->futexes.robust_list);
}
