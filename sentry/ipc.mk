libsentry_a_SOURCES += \
	sentry/seccomp/bpf.c \
	sentry/seccomp/filter.c \
	sentry/sys/seccomp.c

guest_tests_SOURCES += \
	tests/guest/seccomp.c
