/* Starts and ends the trap platform, which runs guests as host processes whose every call traps. */
#include <signal.h>

#include "platform/base/hostfile.h"
#include "platform/base/stats.h"
#include "platform/trap/stub.h"

int platform_init(unsigned cpus, const char **why)
{
	if (!fpu_init()) {
		*why = "the processor or the host kernel lacks FSGSBASE or XSAVE";
		return -ENOTSUP;
	}
	/* Were it ignored, the host would reap stubs, and their CPU time would count for nobody. */
	struct sigaction keep_children = { .sa_handler = SIG_DFL };
	sigaction(SIGCHLD, &keep_children, NULL);
	guarded_access_init();
	doorbell_init();
	handoff_init(cpus);
	contexts_init();

	frame_t code = frames_new_exact(STUB_CODE_BYTES >> PAGE_BITS), control = frames_new_exact(MAKER_FRAMES);
	if (!code || !control) {
		*why = "the memory limit is too low";
		return -ENOMEM;
	}
	return spawner_start(code, control, why);
}

void platform_shutdown(void)
{
	stats_log();
	host_tasks_kill_all();
}
