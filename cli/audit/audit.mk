libsentry_a_SOURCES += \
	fs/notes.c \
	platform/base/notes.c \
	sentry/notes.c

libcli_a_SOURCES += cli/audit/notes.c
