libsentry_a_SOURCES += \
	fs/epoll.c \
	fs/eventfd.c \
	fs/fdtable.c \
	fs/hoststream.c \
	fs/locks.c \
	fs/pipe.c \
	fs/pipering.c \
	fs/ready.c \
	fs/splice.c \
	fs/transfer.c \
	sentry/dnotify.c \
	sentry/sigio.c \
	sentry/sys/control.c \
	sentry/sys/descriptors.c \
	sentry/sys/poll.c \
	sentry/sys/readwrite.c \
	sentry/sys/splice.c \
	sentry/sys/storage.c

guest_tests_SOURCES += \
	tests/guest/descriptors.c \
	tests/guest/epoll.c \
	tests/guest/eventfd.c \
	tests/guest/io.c \
	tests/guest/locks.c \
	tests/guest/pipe.c \
	tests/guest/pitfalls.c \
	tests/guest/poll.c \
	tests/guest/readwrite.c \
	tests/guest/splice.c
