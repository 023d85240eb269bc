libsentry_a_SOURCES += \
	sentry/files/requests.c \
	sentry/files/session.c \
	sentry/files/watch.c

libcli_a_SOURCES += \
	cli/files/client.c \
	cli/files/copy.c \
	cli/files/cp.c

unit_tests_SOURCES += tests/unit/files.c
