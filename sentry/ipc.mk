libsentry_a_SOURCES += \
	sentry/ipc/messages.c \
	sentry/ipc/mqueue.c \
	sentry/ipc/namespace.c \
	sentry/ipc/object.c \
	sentry/ipc/proc.c \
	sentry/ipc/segments.c \
	sentry/ipc/semaphores.c \
	sentry/seccomp/bpf.c \
	sentry/seccomp/filter.c \
	sentry/sys/mqueue.c \
	sentry/sys/seccomp.c

guest_tests_SOURCES += \
	tests/guest/seccomp.c
