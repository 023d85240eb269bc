# All of the cli but its main(), so that tests can link it.
noinst_LIBRARIES += libcli.a
libcli_a_SOURCES = \
	cli/budget.c \
	cli/do.c \
	cli/encode.c \
	cli/environment.c \
	cli/flags.c \
	cli/globals.c \
	cli/hidden.c \
	cli/launch.c \
	cli/logger.c \
	cli/paths.c \
	cli/supervise.c \
	cli/toolchains.c \
	cli/users.c \
	cli/util.c \
	cli/view.c \
	cli/walls.c

kordon_SOURCES += cli/main.c
kordon_LDADD += libcli.a libsentry.a

kordon_sentry_SOURCES += sentry/boot/main.c
libsentry_a_SOURCES += \
	platform/base/hostchange.c \
	sentry/boot/channel.c \
	sentry/boot/confine.c \
	sentry/boot/landlock.c \
	sentry/boot/layout.c \
	sentry/boot/message.c
