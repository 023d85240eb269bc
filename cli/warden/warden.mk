libcli_a_SOURCES += \
	cli/warden/client.c \
	cli/warden/gate_filter.c \
	cli/warden/guest_files.c \
	cli/warden/hosts.c \
	cli/warden/http_head.c \
	cli/warden/inspect.c \
	cli/warden/plan.c \
	cli/warden/presets.c \
	cli/warden/proxy.c \
	cli/warden/rules.c \
	cli/warden/specs.c \
	cli/warden/tls_hello.c

AM_CPPFLAGS += $(EVENT_CFLAGS) $(CARES_CFLAGS)

pkglibexec_PROGRAMS += kordon-warden
kordon_warden_LDFLAGS = $(AM_LDFLAGS) -pie
kordon_warden_LDADD = libcli.a libsentry.a $(JSON_LIBS) $(EVENT_LIBS) $(CARES_LIBS)
kordon_warden_SOURCES = \
	cli/warden/admit.c \
	cli/warden/confine.c \
	cli/warden/datagrams.c \
	cli/warden/dial.c \
	cli/warden/egress.c \
	cli/warden/gate.c \
	cli/warden/link.c \
	cli/warden/main.c \
	cli/warden/news.c \
	cli/warden/publish.c \
	cli/warden/relay.c \
	cli/warden/resolve.c \
	cli/warden/sockets.c \
	cli/warden/stream.c \
	cli/warden/throttle.c

unit_tests_SOURCES += tests/unit/egress.c tests/unit/gate.c

EXTRA_PROGRAMS += fuzz-egress
fuzz_egress_SOURCES = tests/fuzz/egress.c
fuzz_egress_LDFLAGS = -fsanitize=fuzzer -pthread
fuzz_egress_LDADD = libcli.a libsentry.a
CLEANFILES += fuzz-egress
