libsentry_a_SOURCES += \
	fs/leases.c \
	sentry/ipc/messages.c \
	sentry/ipc/mqueue.c \
	sentry/ipc/namespace.c \
	sentry/ipc/object.c \
	sentry/ipc/proc.c \
	sentry/ipc/saved.c \
	sentry/ipc/saved_semaphores.c \
	sentry/ipc/segments.c \
	sentry/ipc/semaphores.c \
	sentry/proc/config.c \
	sentry/seccomp/bpf.c \
	sentry/seccomp/filter.c \
	sentry/sys/aio.c \
	sentry/sys/filesystems.c \
	sentry/sys/kcmp.c \
	sentry/sys/mqueue.c \
	sentry/sys/seccomp.c

guest_tests_SOURCES += \
	tests/guest/aio.c \
	tests/guest/leases.c \
	tests/guest/unannounced.c \
	tests/guest/mqueue.c \
	tests/guest/rare_calls.c \
	tests/guest/seccomp.c \
	tests/guest/sysvipc.c
