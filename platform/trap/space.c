/* Stubs: the pool, their threads, and the mapper's ring. */
#include <linux/membarrier.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "generated/stub_image.h"
#include "platform/base/alloc.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "platform/base/log.h"
#include "platform/base/stats.h"
#include "platform/trap/stub.h"

/* What the host kernel holds for a task, and for an address space's upper page tables. */
#define HOST_TASK_COST (40 * KIB)
#define STUB_COST (2 * HOST_TASK_COST + 48 * KIB)
#define POOL_MAX 12
#define POOLED_THREADS_MAX 4
#define SLOTS_MAX 16384
#define PARKING_TIME (200 * MILLISECOND)

static struct list pool;
static unsigned pool_count;
static uint32_t lent_threads;

static void thread_free(struct thread *thread)
{
	if (thread->slot) {
		frames_unref(frame_of(thread->slot), SLOT_FRAMES);
		uncharge(HOST_TASK_COST);
	}
	list_remove(&thread->node);
	kfree(thread);
}

static void reset_slot(struct thread *thread)
{
	memset(thread->slot, 0, sizeof(*thread->slot));
	thread->slot->turn = TURN_ASLEEP;
	thread->slot->self = thread->slot_addr;
	thread->slot->call_entry = STUB_CODE + stub_at_call_entry;
	thread->slot->fpu_features = platform_fpu_features();
}

/* Frames for a host task that also costs `cost`. */
static void *new_shared_memory(uint32_t frames, uint64_t cost)
{
	if (!charge(cost))
		return NULL;
	frame_t first = frames_new_exact(frames);
	if (!first)
		uncharge(cost);
	return first ? frame_bytes(first) : NULL;
}

static struct thread *thread_new(struct space *space)
{
	struct thread *thread = space->slots_used < SLOTS_MAX ? kalloc(sizeof(*thread)) : NULL;
	if (!thread)
		return NULL;
	thread->task = NO_HOST_TASK;
	thread->slot = new_shared_memory(SLOT_FRAMES, HOST_TASK_COST);
	if (!thread->slot) {
		thread_free(thread);
		return NULL;
	}
	thread->slot_addr = STUB_SLOTS + (uint64_t)space->slots_used++ * SLOT_BYTES;
	reset_slot(thread);
	struct host_task task;
	int err = UNLOCKED(host_task_make_thread(&space->cloner, thread->slot_addr, thread->slot, &task));
	/* Even a failed attempt may have mapped the slot, so its frames stay until the stub is gone. */
	thread->task = task;
	list_append(&space->threads, &thread->node);
	stats.host_threads++;
	if (err < 0 || space->dead) {
		space_kill(space);
		return NULL;
	}
	return thread;
}

struct thread *space_take_thread(struct space *space)
{
	struct thread *thread = list_first(&space->idle_threads, struct thread, idle_node);
	if (space->dead)
		return NULL;
	if (thread) {
		list_remove(&thread->idle_node);
		space->idle_count--;
	} else {
		thread = thread_new(space);
	}
	lent_threads += thread != NULL;
	return thread;
}

static void make_idle(struct space *space, struct thread *thread)
{
	list_prepend(&space->idle_threads, &thread->idle_node);
	space->idle_count++;
}

void space_put_thread(struct space *space, struct thread *thread)
{
	handoff_rest(thread);
	lent_threads--;
	make_idle(space, thread);
}

/* A thread is made only at its context's first run, when failing would cost the whole process. */
bool trap_space_has_room(const struct space *space, uint32_t contexts)
{
	uint32_t waiting = contexts + 1 - lent_threads, to_make = waiting - min(waiting, space->idle_count);
	return !to_make || (space->slots_used + to_make <= SLOTS_MAX && host_tasks_have_room(to_make));
}

void space_kill(struct space *space)
{
	space->dead = true;
	list_for_each(&space->threads, struct thread, thread, node)
		host_task_signal(&thread->task, SIGKILL);
	list_for_each(&space->threads, struct thread, thread, node)
		host_task_kill(&thread->task);
}

static void space_destroy(struct space *space)
{
	kernel_unlock();
	host_task_destroy(&space->cloner.task);
	host_task_destroy(&space->mapper);
	list_for_each(&space->threads, struct thread, thread, node)
		host_task_destroy(&thread->task);
	kernel_lock();
	list_for_each(&space->threads, struct thread, thread, node)
		thread_free(thread);
	if (space->cloner.control) {
		frames_unref(frame_of(space->cloner.control), MAKER_FRAMES);
		uncharge(STUB_COST);
	}
	kfree(space);
}

static int start_stub(struct space *space)
{
	space->cloner.control = new_shared_memory(MAKER_FRAMES, STUB_COST);
	if (!space->cloner.control)
		return -ENOMEM;
	stats.stubs++;
	int err = UNLOCKED(host_task_make_cloner(&space->cloner)
				   ?: host_task_make_mapper(&space->cloner, &space->mapper));
	if (err == -EBUSY)
		panic("this process already has a seccomp listener, as under WSL2, and Kordon needs its own");
	if (err < 0)
		return err;
	struct thread *thread = thread_new(space);
	if (!thread)
		return space->dead ? -EAGAIN : -ENOMEM;
	make_idle(space, thread);
	return 0;
}

int trap_space_new(struct space **out)
{
	struct space *space = list_first(&pool, struct space, pool_node);
	if (space) {
		list_remove(&space->pool_node);
		pool_count--;
		*out = space;
		return 0;
	}
	space = kalloc(sizeof(*space));
	if (!space)
		return -ENOMEM;
	space->cloner.task = space->mapper = NO_HOST_TASK;
	int err = start_stub(space);
	if (err < 0) {
		space_destroy(space);
		return err;
	}
	*out = space;
	return 0;
}

/* Whether the host shows that all its threads sleep in the stub's doorbell, at one and the same
 * moment. From there they run only the stub's code, on their own slots. */
static bool park_threads(struct space *space)
{
	list_for_each(&space->threads, struct thread, thread, node) {
		struct host_task *task = &thread->task;
		if (!task->held && host_task_receive(task, PARKING_TIME) < 0)
			return false;
		if (task->ring.data.instruction_pointer != STUB_CODE + stub_at_doorbell_instruction + 2 ||
		    task->ring.data.args[0] != thread->slot_addr)
			return false;
	}
	list_for_each(&space->threads, struct thread, thread, node)
		if (!host_task_still_held(&thread->task))
			return false;
	return true;
}

bool trap_space_park(struct space *space)
{
	if (space->dead || space->slots_used > POOLED_THREADS_MAX || !UNLOCKED(park_threads(space))) {
		space->unfit = true;
		return false;
	}
	list_for_each(&space->threads, struct thread, thread, node) {
		reset_slot(thread);
		thread->inherited = true;
	}
	return true;
}

void trap_space_free(struct space *space)
{
	bool keep = !space->unfit && pool_count < POOL_MAX && space->slots_used <= POOLED_THREADS_MAX;
	if (keep)
		trap_space_unmap(space, 0, GUEST_TOP);
	if (!keep || trap_space_commit(space) < 0 || !trap_space_park(space)) {
		space_destroy(space);
		return;
	}
	list_prepend(&pool, &space->pool_node);
	pool_count++;
}

/* Has the mapper run the ring up to `end`. It reports in registers, which no guest can reach. */
static bool run_ring(struct space *space, uint32_t end)
{
	struct host_task *mapper = &space->mapper;
	mutex_lock(&space->mapper_lock);
	if ((int32_t)(end - space->done) > 0) {
		__atomic_store_n(&space->cloner.control->order.ring_end, end, __ATOMIC_RELEASE);
		while (!space->failed && space->done != end) {
			host_task_answer(mapper);
			space->failed = host_task_receive(mapper, FOREVER) < 0 || mapper->ring.data.args[1] != 0;
			WRITE_ONCE(space->done, (uint32_t)mapper->ring.data.args[0]);
		}
	}
	bool done = !space->failed;
	mutex_unlock(&space->mapper_lock);
	return done;
}

static int settle(struct space *space, bool done)
{
	stats.batches++;
	if (!done && !space->dead) {
		log_debug("the host refused to change a guest's mappings (error %d)",
			  -(int)space->mapper.ring.data.args[1]);
		space_kill(space);
	}
	return space->dead ? -ESRCH : 0;
}

int trap_space_commit(struct space *space)
{
	uint32_t end = space->queued;
	return settle(space, UNLOCKED(run_ring(space, end)));
}

int trap_space_commit_now(struct space *space)
{
	return settle(space, run_ring(space, space->queued));
}

static void queue(struct space *space, struct ring_op op)
{
	if (space->queued - READ_ONCE(space->done) >= RING_OPS)
		trap_space_commit_now(space);
	if (!space->dead)
		space->cloner.control->ring[space->queued++ % RING_OPS] = op;
	stats.mapping_ops++;
}

void trap_space_map(struct space *space, uint64_t addr, uint64_t length, int prot, int fd, uint64_t offset,
		    bool populate)
{
	uint64_t flags = MAP_SHARED | MAP_FIXED | (populate ? MAP_POPULATE : 0);
	queue(space, (struct ring_op){ SYS_mmap, { addr, length, (uint64_t)prot, flags, (uint64_t)fd, offset }, 0 });
}

void trap_space_unmap(struct space *space, uint64_t addr, uint64_t length)
{
	queue(space, (struct ring_op){ SYS_munmap, { addr, length }, 0 });
}

void trap_space_protect(struct space *space, uint64_t addr, uint64_t length, int prot)
{
	queue(space, (struct ring_op){ SYS_mprotect, { addr, length, (uint64_t)prot }, 0 });
}

void trap_space_barrier(struct space *space)
{
	queue(space, (struct ring_op){ SYS_membarrier, { MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE }, 0 });
	queue(space, (struct ring_op){ SYS_membarrier, { MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE }, 0 });
}
