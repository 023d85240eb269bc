/* Accesses to mapped host files that survive SIGBUS. */
#include <setjmp.h>
#include <signal.h>
#include <string.h>

#include "platform/base/hostfile.h"
#include "platform/base/log.h"

static __thread sigjmp_buf *volatile escape;

static void on_bus_error(int signo UNUSED)
{
	sigjmp_buf *target = escape;
	if (!target)
		panic("the host could not supply a page of memory");
	escape = NULL;
	siglongjmp(*target, 1);
}

void guarded_access_init(void)
{
	/* The handler never returns, so nothing would unblock the signal. */
	struct sigaction action = { .sa_handler = on_bus_error, .sa_flags = SA_NODEFER };
	sigaction(SIGBUS, &action, NULL);
}

#define RETURN_GUARDED(access)                           \
	do {                                             \
		NOT_ZEROED sigjmp_buf here;              \
		if (sigsetjmp(here, false))              \
			return false;                    \
		escape = &here;                          \
		__atomic_signal_fence(__ATOMIC_SEQ_CST); \
		access;                                  \
		__atomic_signal_fence(__ATOMIC_SEQ_CST); \
		escape = NULL;                           \
		return true;                             \
	} while (0)

bool guarded_copy(void *to, const void *from, size_t length)
{
	RETURN_GUARDED(memcpy(to, from, length));
}

bool guarded_load32(const uint32_t *word, uint32_t *value)
{
	RETURN_GUARDED(*value = __atomic_load_n(word, __ATOMIC_SEQ_CST));
}

bool guarded_compare_exchange32(uint32_t *word, uint32_t *expected, uint32_t value)
{
	RETURN_GUARDED(__atomic_compare_exchange_n(word, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
}
