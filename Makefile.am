# Each fragment adds its own files to the lists below.

WARNINGS = -Wall -Wextra -Wvla -Werror
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_builddir)
AM_CFLAGS = -std=gnu17 $(WARNINGS) -fPIE -fstack-protector-strong -fno-strict-aliasing
ARFLAGS = cr

# The programs find each other relative to themselves: beside `kordon` in the build folder,
# and in ../libexec/kordon once installed.
bin_PROGRAMS = kordon
pkglibexec_PROGRAMS = kordon-sentry
noinst_PROGRAMS =
noinst_LIBRARIES = libsentry.a
check_PROGRAMS = unit-tests guest-tests

kordon_SOURCES =
kordon_LDFLAGS = -static-pie
kordon_LDADD = libsentry.a

# All of the sentry but its main(), so that tests and the cli can link what they need.
libsentry_a_SOURCES =
nodist_libsentry_a_SOURCES =

kordon_sentry_SOURCES =
kordon_sentry_LDFLAGS = -static-pie -pthread $(BRINGUP_LDFLAGS)
kordon_sentry_LDADD = libsentry.a

unit_tests_SOURCES = tests/unit/main.c
unit_tests_LDFLAGS = -pthread $(BRINGUP_LDFLAGS)
unit_tests_LDADD = libsentry.a $(CHECK_LIBS)

guest_tests_SOURCES = tests/guest/main.c
guest_tests_LDFLAGS = -pthread
guest_tests_LDADD = -lm

BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =

include syscall-tables/tables.mk
include platform/platform.mk
include fs/vfs.mk
include fs/filesystems.mk
include fs/io.mk
include fs/devices.mk
include net/net.mk
include sentry/memory.mk
include sentry/process.mk
include sentry/signal.mk
include cli/cli.mk

# Automake makes these first only for `all`, `check` and `install`.
built-sources: $(BUILT_SOURCES)
.PHONY: built-sources
