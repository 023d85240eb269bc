libcli_a_SOURCES += cli/debug/command.c cli/debug/stacks.c
libsentry_a_SOURCES += sentry/inspect/inspect.c sentry/mm/peek.c

pkglibexec_PROGRAMS += kordon-unwind
kordon_unwind_SOURCES = \
	cli/debug/helper/guest.c \
	cli/debug/helper/main.c \
	cli/debug/helper/module.c \
	cli/debug/helper/symbols.c \
	cli/debug/helper/table.c \
	cli/debug/helper/unwind.c
kordon_unwind_LDFLAGS = $(AM_LDFLAGS) -pie
kordon_unwind_LDADD = libcli.a libsentry.a $(UNWIND_LIBS) $(ELF_LIBS)
AM_CPPFLAGS += $(UNWIND_CFLAGS)
