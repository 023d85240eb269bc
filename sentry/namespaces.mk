libsentry_a_SOURCES += \
	fs/mount_namespace.c \
	sentry/ns/ns.c \
	sentry/ns/nsfs.c \
	sentry/ns/pids.c \
	sentry/ns/saved.c \
	sentry/ns/users.c \
	sentry/proc/namespaces.c \
	sentry/sys/namespaces.c

guest_tests_SOURCES += \
	tests/guest/mount_namespaces.c \
	tests/guest/namespaces.c
