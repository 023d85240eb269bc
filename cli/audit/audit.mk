libsentry_a_SOURCES += \
	fs/notes.c \
	platform/base/notes.c \
	sentry/notes.c

libcli_a_SOURCES += \
	cli/audit/notes.c \
	cli/audit/prepare.c

AM_CPPFLAGS += $(CRYPTO_CFLAGS)

kordon_warden_LDADD += $(CRYPTO_LIBS)
kordon_warden_SOURCES += \
	cli/audit/audit.c \
	cli/audit/chain.c \
	cli/audit/line.c \
	cli/audit/relay.c

pkglibexec_PROGRAMS += kordon-audit
kordon_audit_LDFLAGS = $(AM_LDFLAGS) -pie
kordon_audit_LDADD = libcli.a libsentry.a $(JSON_LIBS) $(CRYPTO_LIBS)
kordon_audit_SOURCES = \
	cli/audit/line.c \
	cli/audit/main.c \
	cli/audit/show.c \
	cli/audit/verify.c

unit_tests_SOURCES += tests/unit/notes.c
