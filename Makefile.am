# Each fragment adds its own files to the lists below.

WARNINGS = -Wall -Wextra -Wvla $(WERROR)
AM_CPPFLAGS = -D_GNU_SOURCE $(FORTIFY) -I$(top_srcdir) -I$(top_builddir) $(SECCOMP_CFLAGS) $(ELF_CFLAGS) $(JSON_CFLAGS)
AM_CFLAGS = -std=gnu17 $(WARNINGS) -fPIE -fstack-protector-strong -fstack-clash-protection -fno-strict-aliasing \
	$(ZEROED_LOCALS) $(SANITIZERS)
AM_LDFLAGS = -Wl,-z,relro,-z,now,-z,noexecstack
ARFLAGS = cr

# The programs find each other relative to themselves: beside `kordon` in the build folder,
# and in ../libexec/kordon once installed.
bin_PROGRAMS = kordon
pkglibexec_PROGRAMS = kordon-sentry
noinst_PROGRAMS =
noinst_LIBRARIES = libsentry.a
check_PROGRAMS = unit-tests guest-tests

kordon_SOURCES =
kordon_LDFLAGS = $(AM_LDFLAGS) $(STATIC_PIE)
kordon_LDADD = libsentry.a

# All of the sentry but its main(), so that tests and the cli can link what they need.
libsentry_a_SOURCES =
nodist_libsentry_a_SOURCES =

kordon_sentry_SOURCES =
kordon_sentry_LDFLAGS = $(AM_LDFLAGS) $(STATIC_PIE) -pthread
kordon_sentry_LDADD = libsentry.a

unit_tests_SOURCES = tests/unit/main.c
unit_tests_LDFLAGS = -pthread
unit_tests_LDADD = libsentry.a $(CHECK_LIBS)

guest_tests_SOURCES = tests/guest/main.c
guest_tests_LDFLAGS = -pthread
guest_tests_LDADD = -lm

# Tests pass bad arguments on purpose, and those must reach the kernel.
tests/%.o: FORTIFY =

BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = .ci/run .clang-format .clang-tidy .flake8 .gitignore LICENSE SECURITY.md dev tests/.clang-tidy

include syscall-tables/tables.mk
include platform/platform.mk
include fs/vfs.mk
include fs/filesystems.mk
include fs/io.mk
include fs/devices.mk
include fs/saved.mk
include net/net.mk
include net/inet.mk
include net/tcp.mk
include sentry/memory.mk
include sentry/process.mk
include sentry/namespaces.mk
include sentry/ptrace.mk
include sentry/signal.mk
include sentry/ipc.mk
include sentry/snapshot/snapshot.mk
include cli/cli.mk
include cli/image/image.mk
include cli/keeper/keeper.mk
include cli/oci/oci.mk
include cli/debug/debug.mk
include cli/driver/driver.mk
include cli/mcp/mcp.mk
include cli/serve/serve.mk
include cli/policy/policy.mk
include cli/snapshot/snapshot.mk
include cli/warden/warden.mk
include cli/warden/secrets.mk
include cli/review/review.mk
include cli/files/files.mk
include cli/audit/audit.mk
include tests/fuzz/parsers/parsers.mk
include tests/fuzz/sentry/sentry.mk
include tests/coverage/coverage.mk
include packaging/packaging.mk

# Automake makes these first only for `all`, `check` and `install`.
built-sources: $(BUILT_SOURCES)
check-programs: $(check_PROGRAMS)
.PHONY: built-sources check-programs

# The fragments list only what is compiled. Every other source file reaches the tarball by its suffix.
DIST_FOLDERS = cli docs fs net platform sentry syscall-tables tests
DIST_SUFFIXES = bin c h S go js json jsonl ld lds md mjs png py sh svg tbl txt zst
dist-hook:
	$(AM_V_GEN)cd $(srcdir) && find $(DIST_FOLDERS) -type f \( -false $(DIST_SUFFIXES:%=-o -name '*.%') \) \
		-exec cp --parents --preserve=timestamps --update -t '$(abspath $(distdir))' {} +

clean-local:
	rm -rf generated

uninstall-hook:
	-rmdir '$(DESTDIR)$(pkglibexecdir)' '$(DESTDIR)$(pkgdatadir)' '$(DESTDIR)$(kubernetesdir)' '$(DESTDIR)$(docdir)'
