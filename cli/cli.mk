# All of the cli but its main(), so that tests can link it.
noinst_LIBRARIES += libcli.a
libcli_a_SOURCES = \
	cli/broker.c \
	cli/budget.c \
	cli/do.c \
	cli/doctor.c \
	cli/doctor_platforms.c \
	cli/encode.c \
	cli/environment.c \
	cli/escapes.c \
	cli/flags.c \
	cli/globals.c \
	cli/hidden.c \
	cli/install.c \
	cli/launch.c \
	cli/logger.c \
	cli/network.c \
	cli/paths.c \
	cli/platform.c \
	cli/reports.c \
	cli/rtnetlink.c \
	cli/supervise.c \
	cli/takeover.c \
	cli/terminal.c \
	cli/toolchains.c \
	cli/users.c \
	cli/util.c \
	cli/view.c \
	cli/walls.c

kordon_SOURCES += cli/main.c
kordon_LDADD += libcli.a libsentry.a $(JSON_LIBS)

kordon_sentry_SOURCES += sentry/boot/main.c
libsentry_a_SOURCES += \
	platform/base/hostchange.c \
	sentry/boot/channel.c \
	sentry/boot/confine.c \
	sentry/boot/control.c \
	sentry/boot/job.c \
	sentry/boot/network.c \
	sentry/boot/ports.c \
	sentry/boot/landlock.c \
	sentry/boot/layout.c \
	sentry/boot/message.c \
	sentry/boot/wire.c

check_PROGRAMS += rogue-sentry without
rogue_sentry_SOURCES = tests/walls/rogue_sentry.c
rogue_sentry_LDFLAGS = $(kordon_sentry_LDFLAGS)
rogue_sentry_LDADD = libsentry.a
without_SOURCES = tests/walls/without.c
without_LDADD = $(SECCOMP_LIBS)

unit_tests_SOURCES += tests/unit/cli.c
unit_tests_LDADD += libcli.a libsentry.a

check_PROGRAMS += careless
careless_SOURCES = tests/walls/careless.c
careless_LDFLAGS = $(kordon_sentry_LDFLAGS)
careless_LDADD = libsentry.a
tests/walls/careless.o: FORTIFY = @FORTIFY@
