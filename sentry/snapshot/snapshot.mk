libsentry_a_SOURCES += \
	sentry/boot/checkpoint.c \
	sentry/boot/restore.c \
	sentry/mm/saved.c \
	sentry/signal/saved.c \
	sentry/snapshot/processor.c \
	sentry/snapshot/sandbox.c \
	sentry/task/freeze.c \
	sentry/task/saved_process.c \
	sentry/task/saved_task.c

check_PROGRAMS += hopper
hopper_SOURCES = tests/snapshots/hopper.c
hopper_LDADD = $(kordon_LDADD)
