libcli_a_SOURCES += \
	cli/warden/client.c \
	cli/warden/guest_files.c \
	cli/warden/hosts.c \
	cli/warden/plan.c \
	cli/warden/presets.c \
	cli/warden/rules.c \
	cli/warden/specs.c

AM_CPPFLAGS += $(EVENT_CFLAGS) $(CARES_CFLAGS)

pkglibexec_PROGRAMS += kordon-warden
kordon_warden_LDFLAGS = $(AM_LDFLAGS) -pie
kordon_warden_LDADD = libcli.a libsentry.a $(JSON_LIBS) $(EVENT_LIBS) $(CARES_LIBS)
kordon_warden_SOURCES = \
	cli/warden/confine.c \
	cli/warden/egress.c \
	cli/warden/main.c \
	cli/warden/news.c
