libsentry_a_SOURCES += \
	sentry/exec/args.c \
	sentry/exec/elf.c \
	sentry/exec/exec.c \
	sentry/exec/privileges.c \
	sentry/exec/script.c \
	sentry/exec/stack.c \
	sentry/task/caller_ops.c \
	sentry/task/clone.c \
	sentry/task/container.c \
	sentry/task/exit.c \
	sentry/task/ids.c \
	sentry/task/init.c \
	sentry/task/loop.c \
	sentry/task/offers.c \
	sentry/task/pidfd.c \
	sentry/task/task.c \
	sentry/sys/capabilities.c \
	sentry/sys/credentials.c \
	sentry/sys/pidfd.c \
	sentry/sys/prctl.c \
	sentry/sys/priority.c \
	sentry/sys/process.c \
	sentry/sys/resources.c \
	sentry/sys/scheduling.c \
	sentry/sys/system.c \
	sentry/sys/wait.c

guest_tests_SOURCES += \
	tests/guest/credentials.c \
	tests/guest/elf.c \
	tests/guest/exec.c \
	tests/guest/process.c \
	tests/guest/settings.c \
	tests/guest/wait.c

unit_tests_SOURCES += tests/unit/exec.c
