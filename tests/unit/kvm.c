/* The KVM platform without KVM. An emulator hides a missing TLB flush, a sysret to an address that is not canonical,
 * and reserved MXCSR bits, so here a model of the processor shows them. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "platform/base/alloc.h"
#include "platform/base/host.h"
#include "platform/base/mutex.h"
#include "platform/kvm/context.h"
#include "platform/kvm/physical.h"
#include "platform/kvm/space.h"
#include "tests/unit/unit.h"

#define PHYSICAL_BITS 39
#define NOT_CANONICAL ((uint64_t)1 << 47)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PLACES 8

/* Near each other, and in other tables at each level. */
static const uint64_t places[PLACES] = { 0x10000,    0x11000,	   0x12000,	   0x200000,
					 0x40000000, 0x8000000000, 0x7000000ff000, GUEST_TOP - PAGE_BYTES };

/* A processor that keeps every translation until the shim is told to flush. */
struct model {
	struct vcpu vcpu;
	struct shim_slot slot;
	struct kvm_run run;
	uint64_t top[TABLE_ENTRIES], tlb[PLACES];
};

static uint64_t plugged_bytes;

static int plug(UNUSED uint32_t slot, UNUSED uint64_t physical, uint64_t bytes, UNUSED void *host)
{
	plugged_bytes += bytes;
	return 0;
}

static struct space *new_space(void)
{
	struct space *space;
	if (!plugged_bytes) {
		ck_assert_int_eq(physical_init(PHYSICAL_BITS, plug), 0);
		frames_unref(frame_of(physical_new(1)), 1);
	}
	ck_assert_int_eq(kvm_space_new(&space), 0);
	return space;
}

static void model_init(struct model *model)
{
	*model = (struct model){ .vcpu = { .slot = &model->slot, .run = &model->run, .top = model->top },
				 .slot.turn = TURN_ASLEEP };
}

static uint64_t walk(const uint64_t *table, uint64_t addr)
{
	for (int shift = 39;; shift -= 9) {
		uint64_t entry = table[addr >> shift & (TABLE_ENTRIES - 1)];
		if (shift == PAGE_BITS || !(entry & ENTRY_PRESENT))
			return entry & ENTRY_PRESENT ? entry : 0;
		table = physical_bytes(entry & ENTRY_ADDRESS);
	}
}

static bool permits(uint64_t entry, int prot)
{
	return entry && (!(prot & PROT_WRITE) || (entry & ENTRY_WRITABLE)) &&
	       (!(prot & PROT_EXEC) || !(entry & ENTRY_NO_EXECUTE));
}

/* The page that an access reaches, or 0. Only a fault makes it look at the tables again. */
static uint64_t model_access(struct model *model, size_t place, int prot)
{
	if (model->slot.flush)
		memset(model->tlb, 0, sizeof(model->tlb));
	model->slot.flush = false;
	if (!permits(model->tlb[place], prot))
		model->tlb[place] = walk(model->top, places[place]);
	return permits(model->tlb[place], prot) ? model->tlb[place] & ENTRY_ADDRESS : 0;
}

struct truth {
	struct space *space;
	uint64_t pages[PLACES];
	int prots[PLACES];
};

static uint32_t next_random(void)
{
	static uint64_t state = 1;
	state = state * 6364136223846793005 + 1;
	return (uint32_t)(state >> 33);
}

static void change_at_random(struct truth *truth)
{
	size_t place = next_random() % PLACES;
	uint64_t offset = (next_random() % 4 + 1) * PAGE_BYTES;
	int prot = PROT_READ | (int)(next_random() & (PROT_WRITE | PROT_EXEC));
	uint32_t choice = next_random() % 32;
	truth->prots[place] = prot;
	if (choice == 0) {
		kvm_space_free(truth->space);
		*truth = (struct truth){ .space = new_space() };
	} else if (choice < 8) {
		kvm_space_unmap(truth->space, places[place], PAGE_BYTES);
		truth->pages[place] = 0;
	} else if (choice < 20) {
		kvm_space_protect(truth->space, places[place], PAGE_BYTES, prot);
	} else {
		kvm_space_map(truth->space, places[place], PAGE_BYTES, prot, memfile_fd, offset, false);
		truth->pages[place] = PHYSICAL_FRAMES + offset;
	}
}

static void check_turn(struct model *model, const struct truth *truth)
{
	space_enter(truth->space, &model->vcpu);
	for (size_t place = 0; place < PLACES; place++)
		for (int prot = PROT_READ; prot <= PROT_EXEC; prot <<= 1)
			if (model_access(model, place, prot) != (truth->prots[place] & prot ? truth->pages[place] : 0))
				ck_abort_msg("access %d to %#lx has a stale translation", prot, places[place]);
	space_exit(&model->vcpu);
}

UNIT_TEST(no_vcpu_keeps_a_translation_that_was_changed_or_is_of_another_space)
{
	static struct model models[2];
	struct truth truths[2] = { { .space = new_space() }, { .space = new_space() } };
	model_init(&models[0]);
	model_init(&models[1]);
	for (int round = 0; round < 20000; round++) {
		change_at_random(&truths[next_random() % 2]);
		check_turn(&models[next_random() % 2], &truths[next_random() % 8 == 0]);
	}
	kvm_space_free(truths[0].space);
	kvm_space_free(truths[1].space);
}

UNIT_TEST(more_access_needs_no_flush)
{
	static struct model model;
	struct space *space = new_space();
	model_init(&model);
	kvm_space_map(space, places[0], PAGE_BYTES, PROT_READ, memfile_fd, PAGE_BYTES, false);
	space_enter(space, &model.vcpu);
	ck_assert(model_access(&model, 0, PROT_READ));
	kvm_space_map(space, places[1], PAGE_BYTES, PROT_READ, memfile_fd, PAGE_BYTES, false);
	kvm_space_protect(space, places[0], PAGE_BYTES, READ_WRITE);
	ck_assert_uint_eq(model.vcpu.version, space->version);
	kvm_space_free(space);
}

/* Runs until it is kicked, and says whether it still had its page a while after that. */
static void *run_until_kicked(void *argument)
{
	struct model *model = argument;
	while (!__atomic_load_n(&model->vcpu.kicked, __ATOMIC_SEQ_CST))
		usleep(100);
	usleep(20000);
	bool had_page = permits(walk(model->top, places[0]), PROT_WRITE);
	__atomic_store_n(&model->slot.turn, TURN_ASLEEP, __ATOMIC_SEQ_CST);
	host_futex_wake(&model->slot.turn, false);
	return had_page ? model : NULL;
}

UNIT_TEST(a_running_vcpu_is_stopped_before_it_loses_anything)
{
	static struct model model;
	struct space *space = new_space();
	for (int way = 0; way < 3; way++) {
		pthread_t thread;
		void *had_page;
		kvm_space_map(space, places[0], PAGE_BYTES, READ_WRITE, memfile_fd, PAGE_BYTES, false);
		model_init(&model);
		space_enter(space, &model.vcpu);
		model.slot.turn = TURN_GUEST;
		ck_assert_int_eq(pthread_create(&thread, NULL, run_until_kicked, &model), 0);
		if (way == 0)
			kvm_space_unmap(space, places[0], PAGE_BYTES);
		else if (way == 1)
			kvm_space_protect(space, places[0], PAGE_BYTES, PROT_READ);
		else
			kvm_space_map(space, places[0], PAGE_BYTES, PROT_READ, memfile_fd, 2 * PAGE_BYTES, false);
		ck_assert_uint_ne(__atomic_load_n(&model.slot.turn, __ATOMIC_SEQ_CST), TURN_GUEST);
		ck_assert(pthread_join(thread, &had_page) == 0 && had_page);
		ck_assert_uint_ne(model.vcpu.version, space->version);
	}
	kvm_space_free(space);
}

static struct regs after_call(uint64_t addr)
{
	return (struct regs){ .rip = addr, .rcx = addr, .rflags = FIXED_FLAGS, .r11 = FIXED_FLAGS };
}

UNIT_TEST(the_shim_never_returns_to_an_address_that_is_not_canonical)
{
	static const uint64_t bad[] = { NOT_CANONICAL, NOT_CANONICAL << 16, -NOT_CANONICAL - 1 };
	static struct shim_slot slot;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		struct regs cases[] = { after_call(bad[i]), { .fs_base = bad[i] }, { .gs_base = bad[i] } };
		for (size_t j = 0; j < ARRAY_SIZE(cases); j++) {
			struct stop stop = { 0 };
			ck_assert(!registers_load(&slot, &cases[j], &stop));
			ck_assert(stop.kind == STOP_EXCEPTION && stop.signo == SIGSEGV && !slot.by_sysret);
		}
	}
	/* Nor can a `syscall` instruction end at such an address. */
	ck_assert(is_canonical(GUEST_TOP));
}

static bool goes_by_sysret(struct regs regs)
{
	static struct shim_slot slot;
	ck_assert(registers_load(&slot, &regs, &(struct stop){ 0 }));
	ck_assert_uint_eq(slot.regs.rflags & ~(uint64_t)USER_FLAGS, FIXED_FLAGS);
	return slot.by_sysret;
}

UNIT_TEST(sysret_is_used_only_where_it_does_what_iret_would)
{
	struct regs regs = after_call(GUEST_BOTTOM);
	ck_assert(goes_by_sysret(regs));
	ck_assert(!goes_by_sysret(after_call(SHIM_CODE)));
	regs.rcx = NOT_CANONICAL;
	ck_assert(!goes_by_sysret(regs));
	for (int bit = 0; bit < 64; bit++) {
		uint64_t flag = (uint64_t)1 << bit;
		regs = after_call(GUEST_BOTTOM);
		regs.r11 = regs.rflags ^= flag;
		ck_assert_int_eq(goes_by_sysret(regs), (flag & USER_FLAGS & ~FLAG_TRAP) != 0);
	}
}

UNIT_TEST(extended_state_that_would_fault_in_ring_0_is_refused)
{
	static _Alignas(64) union {
		struct xsave_start start;
		uint8_t bytes[FPU_BYTES_MAX];
	} image;
	ck_assert(fpu_init(UINT64_MAX));
	struct context *context = context_new();
	for (int bit = 0; bit < 32; bit++) {
		fpu_write_initial(&image);
		bool reserved = !(image.start.mxcsr_mask >> bit & 1);
		/* XRSTOR checks it whatever the image says of its features and its mask. */
		image.start.features = 0;
		image.start.mxcsr_mask = UINT32_MAX;
		image.start.mxcsr |= 1U << bit;
		ck_assert_int_eq(context_set_fpu(context, &image), reserved ? -EINVAL : 0);
		ck_assert(reserved || bit < 18);
	}
	fpu_write_initial(&image);
	image.start.features = ~platform_fpu_features();
	ck_assert_int_eq(context_set_fpu(context, &image), -EINVAL);
	fpu_write_initial(&image);
	image.start.must_be_zero[0] = 1;
	ck_assert_int_eq(context_set_fpu(context, &image), -EINVAL);
	context_free(context);
}

UNIT_TEST(tables_and_windows_are_charged_and_come_back)
{
	struct space *space = new_space();
	AUTO_CLOSE int file = memfd_create("file", 0);
	kvm_space_map(space, places[0], PAGE_BYTES, PROT_READ, file, 0, false);
	kvm_space_unmap(space, places[0], PAGE_BYTES);
	uint64_t before = charge_used();
	for (size_t place = 0; place < PLACES; place++)
		kvm_space_map(space, places[place], PAGE_BYTES, PROT_READ, file, place * GIB, false);
	ck_assert_uint_ge(charge_used(), before + 3 * PLACES * PAGE_BYTES);
	kvm_space_unmap(space, 0, GUEST_TOP);
	ck_assert_uint_eq(charge_used(), before);
	kvm_space_free(space);
}

UNIT_TEST(a_descriptor_that_is_used_again_maps_its_new_file)
{
	struct space *space = new_space();
	struct stop fault = { .addr = places[0] };
	for (int round = 0; round < 4; round++) {
		AUTO_CLOSE int file = memfd_create("file", 0);
		ck_assert_int_eq(ftruncate(file, round % 2), 0);
		kvm_space_map(space, places[0], PAGE_BYTES, PROT_READ, file, 0, false);
		ck_assert_int_eq(space_resolve_doubt(space, &fault), NOT_DOUBTED);
		space_doubt_files(space);
		ck_assert_int_eq(space_resolve_doubt(space, &fault), round % 2 ? PAGE_IS_THERE : PAGE_IS_LOST);
		kvm_space_unmap(space, places[0], PAGE_BYTES);
	}
	kvm_space_free(space);
}

UNIT_TEST(at_the_limit_a_space_lives_on_the_reserve_and_then_dies_empty)
{
	struct space *space = new_space();
	uint64_t limit = charge_used(), mapped = 0;
	charge_set_limit(limit);
	for (; kvm_space_commit(space) == 0; mapped++) {
		kvm_space_map(space, (mapped + 1) * GIB, PAGE_BYTES, PROT_READ, memfile_fd, PAGE_BYTES, false);
		ck_assert_uint_le(charge_used(), limit);
	}
	ck_assert_uint_gt(mapped, 16);
	ck_assert_uint_eq(charge_used(), limit);
	for (size_t i = 0; i < TOP_ENTRIES; i++)
		ck_assert_uint_eq(space->top[i], 0);
	ck_assert(!kvm_space_park(space));
	kvm_space_free(space);
}
