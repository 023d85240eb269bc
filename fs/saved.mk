libsentry_a_SOURCES += \
	fs/relay.c \
	fs/saved/epoll.c \
	fs/saved/files.c \
	fs/saved/globals.c \
	fs/saved/host.c \
	fs/saved/inotify.c \
	fs/saved/locks.c \
	fs/saved/pipes.c \
	fs/saved/places.c \
	fs/saved/pseudo.c \
	fs/saved/shared.c \
	fs/saved/streams.c \
	fs/saved/terminals.c \
	fs/saved/tmp.c \
	sentry/proc/saved.c

guest_tests_SOURCES += \
	tests/guest/restored_files.c \
	tests/guest/restored_queues.c
