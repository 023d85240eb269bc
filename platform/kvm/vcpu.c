/* Runs vCPUs. A kick is a signal, which ends KVM_RUN, and then an interrupt, which the shim takes as soon as the
 * guest is in ring 3. So every stop comes through the shim, and the sentry never reads a vCPU's registers. */
#include "platform/kvm/vcpu.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>

#include "platform/base/alloc.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "platform/base/mutex.h"
#include "platform/base/worker.h"
#include "platform/kvm/limits.h"
#include "platform/kvm/physical.h"

#define SHIM_FRAMES (sizeof(struct shim_pages) >> PAGE_BITS)
/* An instruction that follows `mov %ss` cannot be interrupted, so it would miss its page for ever. */
#define LOST_PAGES_MAX 4

#define LOAD(word) __atomic_load_n(&(word), __ATOMIC_SEQ_CST)
#define STORE(word, value) __atomic_store_n(&(word), value, __ATOMIC_SEQ_CST)

static int32_t sentry_pid;

static void on_kick(UNUSED int signo)
{
}

void vcpus_init(void)
{
	sentry_pid = (int32_t)host_call(getpid);
	sigaction(KICK_SIGNAL, &(struct sigaction){ .sa_handler = on_kick, .sa_flags = SA_RESTART }, NULL);
}

int32_t vcpu_thread_id(void)
{
	static __thread int32_t tid;
	if (unlikely(!tid))
		tid = (int32_t)host_call(gettid);
	return tid;
}

static bool attach_to_kvm(struct vcpu *vcpu, uint32_t number)
{
	_Static_assert(sizeof(*vcpu->run) <= PAGE_BYTES, "the part that is mapped");
	vcpu->fd = machine_add_vcpu(number);
	int64_t run = vcpu->fd < 0 ? vcpu->fd
				   : host_call(mmap, NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu->fd, 0);
	if (run < 0)
		host_close(vcpu->fd);
	vcpu->run = (struct kvm_run *)run;
	return run >= 0;
}

struct vcpu *vcpu_new(uint32_t number)
{
	if (!charge(VCPU_COST))
		return NULL;
	struct vcpu *vcpu = kalloc(sizeof(*vcpu));
	struct shim_pages *pages = vcpu ? physical_new(SHIM_FRAMES) : NULL;
	if (!pages || !attach_to_kvm(vcpu, number)) {
		if (pages)
			frames_unref(frame_of(pages), SHIM_FRAMES);
		kfree(vcpu);
		uncharge(VCPU_COST);
		return NULL;
	}
	vcpu->top = pages->tables[0];
	vcpu->slot = &pages->slot;
	vcpu->slot->turn = TURN_ASLEEP;
	vcpu->slot->number = number;
	vcpu->slot->fpu_features = platform_fpu_features();
	machine_map_shim(pages);
	machine_reset_vcpu(vcpu->run, vcpu->top);
	return vcpu;
}

static void pass_on_kick(struct vcpu *vcpu)
{
	struct kvm_run *run = vcpu->run;
	/* Ordered before the look at the kick, so that one is seen here or ends KVM_RUN. */
	STORE(run->immediate_exit, false);
	run->request_interrupt_window = LOAD(vcpu->kicked);
	if (unlikely(run->request_interrupt_window) && run->ready_for_interrupt_injection &&
	    host_call(ioctl, vcpu->fd, KVM_INTERRUPT, &(struct kvm_interrupt){ VECTOR_KICK }) == 0) {
		run->request_interrupt_window = false;
		STORE(vcpu->kicked, false);
	}
}

/* The guest touched a page of a host file that is not there. Gets it to stop before that access. */
static bool stop_for_lost_page(struct vcpu *vcpu)
{
	if (vcpu->run->if_flag)
		STORE(vcpu->kicked, true);
	else
		machine_abandon_answer(vcpu->run);
	return __atomic_add_fetch(&vcpu->lost_pages, 1, __ATOMIC_SEQ_CST) <= LOST_PAGES_MAX;
}

/* Runs it until the shim halts. False if it never will. */
static bool run_until_halt(struct vcpu *vcpu)
{
	for (;;) {
		pass_on_kick(vcpu);
		int64_t err = host_call(ioctl, vcpu->fd, KVM_RUN, 0);
		WRITE_ONCE(vcpu->exits, vcpu->exits + 1);
		if (likely(err == 0 && vcpu->run->exit_reason == KVM_EXIT_HLT))
			return true;
		bool interrupted = err == -EINTR || (err == 0 && vcpu->run->exit_reason == KVM_EXIT_IRQ_WINDOW_OPEN);
		if (!interrupted && (err != -EFAULT || !stop_for_lost_page(vcpu)))
			return false;
	}
}

static void drive(struct vcpu *vcpu)
{
	if (likely(run_until_halt(vcpu)))
		return;
	machine_reset_vcpu(vcpu->run, vcpu->top);
	vcpu->slot->vector = VECTOR_BROKEN;
	STORE(vcpu->slot->turn, TURN_ASLEEP);
}

static void await_driving(struct vcpu *vcpu, bool wanted)
{
	while (LOAD(vcpu->driving) != wanted)
		host_futex_wait(&vcpu->driving, !wanted, FOREVER, false);
}

static void set_driving(struct vcpu *vcpu, bool driving)
{
	STORE(vcpu->driving, driving);
	host_futex_wake(&vcpu->driving, false);
}

static void be_runner(void *argument)
{
	struct vcpu *vcpu = argument;
	vcpu->tid = vcpu_thread_id();
	kernel_unlock();
	for (;;) {
		await_driving(vcpu, true);
		WRITE_ONCE(vcpu->cpu, this_cpu());
		drive(vcpu);
		set_driving(vcpu, false);
	}
}

int vcpu_start_runner(struct vcpu *vcpu, uint32_t spin_cycles)
{
	int err = worker_start(be_runner, vcpu);
	vcpu->polled = err == 0;
	vcpu->slot->spin_cycles = spin_cycles;
	return err;
}

static bool has_stopped(const struct vcpu *vcpu)
{
	return LOAD(vcpu->slot->turn) != TURN_GUEST;
}

void vcpu_rest(struct vcpu *vcpu)
{
	STORE(vcpu->slot->spin, false);
}

static void poll_for_stop(struct vcpu *vcpu, struct spinner *spinner, bool halted)
{
	if (halted) {
		await_driving(vcpu, false);
		WRITE_ONCE(vcpu->cpu, CPU_UNKNOWN);
		set_driving(vcpu, true);
		/* If the host woke the runner on this core, it says so now, and the spinning moves away. */
		host_call(sched_yield);
	}
	if (spin_for_turn(spinner, &vcpu->slot->turn, &vcpu->cpu))
		return;
	spin_end(spinner);
	vcpu_rest(vcpu);
	if (!has_stopped(vcpu))
		await_driving(vcpu, false);
}

void vcpu_exchange(struct vcpu *vcpu, struct spinner *spinner, bool interrupted)
{
	struct shim_slot *slot = vcpu->slot;
	WRITE_ONCE(vcpu->kicked, false);
	WRITE_ONCE(vcpu->lost_pages, 0);
	WRITE_ONCE(slot->interrupt, interrupted);
	WRITE_ONCE(slot->spin, vcpu->polled);
	/* Under the kernel lock, so that whoever holds that sees every vCPU that may be running. */
	bool halted = __atomic_exchange_n(&slot->turn, TURN_GUEST, __ATOMIC_SEQ_CST) == TURN_ASLEEP;
	kernel_unlock();
	if (vcpu->polled)
		poll_for_stop(vcpu, spinner, halted);
	else
		drive(vcpu);
	if (unlikely(LOAD(vcpu->awaited)))
		host_futex_wake(&slot->turn, false);
	kernel_lock();
}

void vcpu_kick(struct vcpu *vcpu)
{
	if (has_stopped(vcpu))
		return;
	STORE(vcpu->slot->interrupt, true);
	STORE(vcpu->kicked, true);
	STORE(vcpu->run->immediate_exit, true);
	host_call(tgkill, sentry_pid, vcpu->tid, KICK_SIGNAL);
}

void vcpu_await_stop(struct vcpu *vcpu)
{
	STORE(vcpu->awaited, true);
	for (uint32_t turn; (turn = LOAD(vcpu->slot->turn)) == TURN_GUEST;)
		host_futex_wait(&vcpu->slot->turn, turn, FOREVER, false);
	STORE(vcpu->awaited, false);
}

int vcpu_get_fpu(struct vcpu *vcpu, void *image)
{
	/* KVM serves one call on a vCPU at a time. */
	vcpu_rest(vcpu);
	await_driving(vcpu, false);
	struct kvm_xsave state = { 0 };
	int64_t err;
	do
		err = host_call(ioctl, vcpu->fd, KVM_GET_XSAVE, &state);
	while (err == -EINTR);
	if (err < 0)
		return -EFAULT;
	((struct xsave_start *)(void *)state.region)->features &= platform_fpu_features();
	memcpy(image, state.region, platform_fpu_size());
	return 0;
}

nanos vcpu_thread_time(const struct vcpu *vcpu)
{
	return host_cpu_time(vcpu->tid, true);
}
