/* A platform that runs no guest code: a context stops for whatever the program's next step says. It takes the place
 * of both real ones at link time, and of the pool of workers, since it must know when every thread is asleep. */
#include <ctype.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "platform/backend.h"
#include "platform/base/alloc.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "platform/base/worker.h"
#include "tests/fuzz/sentry/harness.h"

/* Sanitizers make frames larger. */
#define STACK_BYTES MIB
#define THREAD_COST PAGE_BYTES
/* The task that is let in may spin until the other goes on. */
#define OVERLAP_MAX (20 * MILLISECOND)

struct space {
	unsigned unused;
};

struct fake_context {
	struct context base;
	bool interrupted, has_step;
	nanos cpu_time;
};

struct thread {
	struct list node;
	struct caller idler;
	struct caller **current; /* NULL until it runs */
	struct fake_context *waiting; /* for a step */
	void (*function)(void *argument);
	void *argument;
	sem_t has_work;
};

uint64_t steps_taken;
static struct list threads, idle_threads;
static __thread struct thread *self;
static struct thread *director;
static const char **next_step; /* NULL outside steps_run() */
static char line[LINE_BYTES];
static bool line_is_in_use;
static uint64_t overlap_period, lock_drops;
/* Takes a step while another thread has dropped the lock. Relaxed, so that TSan sees no order between the two. */
static struct thread *_Atomic overlapper;
static void (*platform_observer)(bool asleep);

unsigned thread_count(void)
{
	unsigned count = 0;
	list_for_each(&threads, struct thread, thread, node)
		count++;
	return count - 1;
}

bool a_sleep_ends_before(nanos time)
{
	list_for_each(&threads, struct thread, thread, node)
		if (thread != self && thread->current && (*thread->current)->sleep_deadline < time)
			return true;
	return false;
}

/* The first that waits for a step from this place on, or else the last before it. */
static struct thread *taker(unsigned long place)
{
	struct thread *found = NULL;
	unsigned long index = 0;
	list_for_each(&threads, struct thread, thread, node) {
		if (thread->waiting)
			found = thread;
		if (index++ > place && thread->waiting)
			break;
	}
	return found;
}

/* NULL if the next line is no task's, or no task can take it. */
static struct thread *hand_out_step(void)
{
	struct thread *thread = isdigit((uint8_t) * *next_step) ? taker(strtoul(*next_step, NULL, 10)) : NULL;
	if (thread) {
		*next_step = take_line(*next_step, line);
		line_is_in_use = thread->waiting->has_step = true;
		steps_taken++;
		caller_wake(*thread->current);
	}
	return thread;
}

static void advance(void)
{
	if (atomic_load_explicit(&overlapper, memory_order_relaxed) == self)
		atomic_store_explicit(&overlapper, NULL, memory_order_relaxed);
	if (!next_step)
		return;
	list_for_each(&threads, struct thread, thread, node)
		if (!thread->current || !caller_is_asleep(*thread->current))
			return;
	if (!hand_out_step()) {
		next_step = NULL;
		caller_wake(*director->current);
	}
}

void steps_overlap(uint64_t period)
{
	overlap_period = period;
	lock_drops = 0;
}

void __real_kernel_unlock(void);

/* Sleeps do not come here. */
void __wrap_kernel_unlock(void)
{
	bool may_overlap = overlap_period && next_step && self && self->current && !line_is_in_use &&
			   !atomic_load_explicit(&overlapper, memory_order_relaxed);
	struct thread *other = may_overlap && ++lock_drops % overlap_period == 0 ? hand_out_step() : NULL;
	if (!other) {
		__real_kernel_unlock();
		return;
	}
	atomic_store_explicit(&overlapper, other, memory_order_relaxed);
	nanos deadline = host_monotonic() + OVERLAP_MAX;
	__real_kernel_unlock();
	while (atomic_load_explicit(&overlapper, memory_order_relaxed) == other && host_monotonic() < deadline)
		usleep(1);
}

static void observe_sleep(bool asleep)
{
	platform_observer(asleep);
	if (asleep)
		advance();
}

void steps_begin(void)
{
	director = self;
	platform_observer = sleep_observer;
	sleep_observer = observe_sleep;
}

void steps_run(const char **next)
{
	next_step = next;
	while (next_step)
		REQUIRE(caller_sleep(FOREVER) == 0);
}

static void *work(void *argument)
{
	for (self = argument;; kernel_unlock()) {
		while (sem_wait(&self->has_work) < 0)
			;
		kernel_lock();
		self->current = &current;
		self->idler = (struct caller){ 0 };
		current = &self->idler;
		self->function(self->argument);
		self->current = NULL;
		list_remove(&self->node);
		list_prepend(&idle_threads, &self->node);
		uncharge(THREAD_COST);
		advance();
	}
}

static void add_idle_thread(void)
{
	struct thread *thread = calloc(1, sizeof(*thread));
	REQUIRE(thread && sem_init(&thread->has_work, 0, 0) == 0);
	list_append(&idle_threads, &thread->node);
	pthread_attr_t attributes;
	pthread_t id;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	REQUIRE(pthread_create(&id, &attributes, work, thread) == 0);
	pthread_attr_destroy(&attributes);
}

int worker_start(void (*function)(void *argument), void *argument)
{
	if (!charge(THREAD_COST))
		return -ENOMEM;
	if (list_empty(&idle_threads))
		add_idle_thread();
	struct thread *thread = list_first(&idle_threads, struct thread, node);
	thread->function = function;
	thread->argument = argument;
	list_remove(&thread->node);
	list_append(&threads, &thread->node);
	sem_post(&thread->has_work);
	return 0;
}

static struct fake_context *fake(struct context *context)
{
	return container_of(context, struct fake_context, base);
}

static void run(struct context *base, struct regs *regs, struct stop *stop)
{
	struct fake_context *context = fake(base);
	struct task *task = current_task();
	REQUIRE(base->space);
	if (!regs_can_run(regs, stop))
		return;
	step_note_result(task);
	/* To the sentry, the task is running. */
	current = &self->idler;
	self->waiting = context;
	while (!context->has_step && !context->interrupted)
		REQUIRE(caller_sleep(FOREVER) == 0);
	self->waiting = NULL;
	current = &task->caller;
	*stop = (struct stop){ .kind = STOP_INTERRUPT };
	if (context->has_step) {
		step_perform(task, line, stop);
		line_is_in_use = false;
	}
	context->has_step = context->interrupted = false;
	context->cpu_time += MILLISECOND;
}

static void interrupt(struct context *context)
{
	fake(context)->interrupted = true;
	list_for_each(&threads, struct thread, thread, node)
		if (thread->waiting == fake(context))
			caller_wake(&thread->idler);
}

static nanos cpu_time(struct context *context)
{
	return fake(context)->cpu_time;
}

static int init(int device UNUSED, unsigned cpus UNUSED, const char **why UNUSED)
{
	return 0;
}

static int new_space(struct space **out)
{
	*out = kalloc(sizeof(**out));
	return *out ? 0 : -ENOMEM;
}

static void free_space(struct space *space)
{
	kfree(space);
}

/* A parked space would count as a leak. */
static bool park(struct space *space UNUSED)
{
	return false;
}

static void unmap(struct space *space UNUSED, uint64_t addr, uint64_t length)
{
	REQUIRE(addr % PAGE_BYTES == 0 && length % PAGE_BYTES == 0);
}

static void protect(struct space *space, uint64_t addr, uint64_t length, int prot UNUSED)
{
	unmap(space, addr, length);
}

static void map(struct space *space, uint64_t addr, uint64_t length, int prot UNUSED, int fd, uint64_t offset,
		bool populate UNUSED)
{
	REQUIRE(fd >= 0 && offset % PAGE_BYTES == 0);
	unmap(space, addr, length);
}

static void barrier(struct space *space UNUSED)
{
}

static int commit(struct space *space UNUSED)
{
	return 0;
}

static void do_nothing(struct context *context UNUSED)
{
}

const struct platform_ops trap_platform = {
	.init = init,
	.space_new = new_space,
	.space_free = free_space,
	.space_park = park,
	.space_map = map,
	.space_unmap = unmap,
	.space_protect = protect,
	.space_barrier = barrier,
	.space_commit = commit,
	.space_commit_now = commit,
	.context_size = sizeof(struct fake_context),
	.context_leave = do_nothing,
	.context_rest = do_nothing,
	.context_run = run,
	.context_interrupt = interrupt,
	.context_cpu_time = cpu_time,
};
const struct platform_ops kvm_platform = { 0 };
