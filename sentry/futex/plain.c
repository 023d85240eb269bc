/* The futex operations that give the word no meaning: wait, wake, requeue and wake-op. */
#include "sentry/futex/internal.h"

#define OPERAND_BITS 12
#define WORD_BITS 32

int futex_wait(const struct futex *futex, uint32_t value, uint32_t bitset, nanos deadline)
{
	struct task *t = futex->task;
	struct futex_waiter waiter = { .futex = *futex, .bitset = bitset };
	/* A restored task was queued already, whatever the word holds now. */
	int err = unlikely(t->futexes.awaited) ? futex_find(t, t->futexes.awaited, futex->shared, &waiter.futex)
					       : futex_expect(futex, value);
	if (err < 0)
		return err;
	waiter_enqueue(&waiter);
	t->futexes.awaited = waiter.futex.addr;
	err = waiters_sleep(&waiter, 1, deadline);
	t->futexes.awaited = 0;
	return err;
}

int futex_wake(const struct futex *futex, int32_t limit, uint32_t bitset)
{
	int count = 0;
	for_each_waiter(futex, waiter) {
		if (!waiter_is_plain(waiter))
			return -EINVAL;
		if (!(waiter->bitset & bitset))
			continue;
		waiter_wake(waiter);
		/* As on Linux, a limit below one wakes one. */
		if (++count >= limit)
			break;
	}
	return count;
}

/* In another address space the two words are taken to lie as far apart as they do here. */
static void follow_requeue(const struct futex_waiter *waiter, const struct futex *from, const struct futex *to)
{
	uint64_t *awaited = &waiter->futex.task->futexes.awaited;
	if (*awaited)
		*awaited += to->addr - from->addr;
}

int futex_requeue(const struct futex *from, const struct futex *to, int32_t wake_limit, int32_t move_limit)
{
	int count = 0;
	for_each_waiter(from, waiter) {
		if (count - wake_limit >= move_limit)
			break;
		if (!waiter_is_plain(waiter))
			return -EINVAL;
		if (++count <= wake_limit) {
			waiter_wake(waiter);
		} else if (!futex_same(from, to)) {
			waiter_dequeue(waiter);
			waiter->futex.key = to->key;
			follow_requeue(waiter, from, to);
			waiter_enqueue(waiter);
		}
	}
	return count;
}

static int32_t signed_operand(uint32_t bits)
{
	return (int32_t)(bits << (WORD_BITS - OPERAND_BITS)) >> (WORD_BITS - OPERAND_BITS);
}

static uint32_t apply(uint32_t op, uint32_t word, uint32_t operand)
{
	switch (op) {
	case FUTEX_OP_SET:
		return operand;
	case FUTEX_OP_ADD:
		return word + operand;
	case FUTEX_OP_OR:
		return word | operand;
	case FUTEX_OP_ANDN:
		return word & ~operand;
	default:
		return word ^ operand;
	}
}

static int compare(uint32_t comparison, int32_t word, int32_t operand)
{
	const bool holds[] = {
		[FUTEX_OP_CMP_EQ] = word == operand,
		[FUTEX_OP_CMP_NE] = word != operand,
		[FUTEX_OP_CMP_LT] =
			word<operand, [FUTEX_OP_CMP_LE] = word <= operand, [FUTEX_OP_CMP_GT] = word> operand,
		[FUTEX_OP_CMP_GE] = word >= operand,
	};
	return comparison < ARRAY_SIZE(holds) ? holds[comparison] : -ENOSYS;
}

int futex_operate(const struct futex *futex, uint32_t operation)
{
	/* From the top: four bits of operation, four of comparison, and an operand for each. */
	uint32_t op = operation >> 28, comparison = operation >> 24 & 0xf;
	uint32_t operand = signed_operand(operation >> OPERAND_BITS);
	if (op & FUTEX_OP_OPARG_SHIFT)
		operand = 1U << operand % WORD_BITS;
	op &= ~FUTEX_OP_OPARG_SHIFT;
	if (op > FUTEX_OP_XOR)
		return -ENOSYS;

	uint32_t word = 0;
	for (int attempt = 0; attempt < EXCHANGE_ATTEMPTS; attempt++) {
		int stored = mm_compare_exchange32(futex->task->mm, futex->addr, &word, apply(op, word, operand));
		if (stored)
			return stored < 0 ? stored : compare(comparison, (int32_t)word, signed_operand(operation));
	}
	return -ERESTARTNOINTR;
}
