libsentry_a_SOURCES += \
	sentry/proc/mem.c \
	sentry/ptrace/core.c \
	sentry/ptrace/link.c \
	sentry/ptrace/registers.c \
	sentry/ptrace/stop.c \
	sentry/sys/ptrace.c

guest_tests_SOURCES += \
	tests/guest/core.c \
	tests/guest/ptrace.c
