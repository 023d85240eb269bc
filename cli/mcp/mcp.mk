pkglibexec_PROGRAMS += kordon-mcp
kordon_mcp_SOURCES = \
	cli/mcp/files.c \
	cli/mcp/history.c \
	cli/mcp/main.c \
	cli/mcp/result.c \
	cli/mcp/run.c \
	cli/mcp/sandbox.c \
	cli/mcp/tools.c \
	cli/mcp/wire.c
kordon_mcp_LDFLAGS = $(kordon_LDFLAGS)
kordon_mcp_LDADD = $(kordon_LDADD)

generated/interpreter.h: $(srcdir)/cli/mcp/interpreter.py
	$(AM_V_GEN)$(MKDIR_P) generated && od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@.tmp && mv $@.tmp $@
BUILT_SOURCES += generated/interpreter.h
