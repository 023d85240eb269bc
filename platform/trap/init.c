/* The trap platform, which runs guests as host processes whose every call traps. */
#include <signal.h>

#include "platform/trap/stub.h"

#define DOORBELL_TIME (5 * MICROSECOND)

static int init(UNUSED int device, unsigned cpus, const char **why)
{
	/* Were it ignored, the host would reap stubs, and their CPU time would count for nobody. */
	struct sigaction keep_children = { .sa_handler = SIG_DFL };
	sigaction(SIGCHLD, &keep_children, NULL);
	doorbell_init();
	spin_init(cpus, DOORBELL_TIME);

	frame_t code = frames_new_exact(STUB_CODE_BYTES >> PAGE_BITS), control = frames_new_exact(MAKER_FRAMES);
	if (!code || !control) {
		*why = "the memory limit is too low";
		return -ENOMEM;
	}
	return spawner_start(code, control, why);
}

/* jmp *%gs:SLOT_CALL_ENTRY */
static const uint8_t call_jump[8] = { 0x65, 0xff, 0x24, 0x25, SLOT_CALL_ENTRY & 0xff, SLOT_CALL_ENTRY >> 8 };

const struct platform_ops trap_platform = {
	.init = init,
	.shutdown = host_tasks_kill_all,
	.space_new = trap_space_new,
	.space_free = trap_space_free,
	.space_park = trap_space_park,
	.space_has_room = trap_space_has_room,
	.space_map = trap_space_map,
	.space_unmap = trap_space_unmap,
	.space_protect = trap_space_protect,
	.space_barrier = trap_space_barrier,
	.space_commit = trap_space_commit,
	.space_commit_now = trap_space_commit_now,
	.context_size = sizeof(struct trap_context),
	.context_leave = trap_context_leave,
	.context_rest = trap_context_rest,
	.context_run = trap_context_run,
	.context_get_fpu = trap_context_get_fpu,
	.context_interrupt = trap_context_interrupt,
	.context_cpu_time = trap_context_cpu_time,
	.call_jump = call_jump,
	.call_jump_length = sizeof(call_jump),
};
