CALL_TABLES = $(sort $(wildcard $(srcdir)/syscall-tables/calls/*.tbl))
CALL_GENERATOR = $(wildcard $(srcdir)/syscall-tables/*.py)
HOST_TABLES = $(sort $(wildcard $(srcdir)/syscall-tables/host/*.tbl))

# The generator leaves unchanged files alone, so editing one family rebuilds only that family.
generated/calls.stamp: $(CALL_TABLES) $(CALL_GENERATOR)
	$(AM_V_GEN)$(PYTHON) -B $(srcdir)/syscall-tables/gen_calls.py --code generated && touch $@
generated/dispatch.c generated/call_info.c: generated/calls.stamp ;

generated/filter_compiler.c: $(HOST_TABLES) $(srcdir)/syscall-tables/gen_filters.py
	$(AM_V_GEN)$(MKDIR_P) generated && $(PYTHON) -B $(srcdir)/syscall-tables/gen_filters.py $@ $(HOST_TABLES)
generated/filters.c: filter-compiler$(EXEEXT)
	$(AM_V_GEN)./filter-compiler$(EXEEXT) >$@.tmp && mv $@.tmp $@

noinst_PROGRAMS += filter-compiler
filter_compiler_SOURCES = syscall-tables/filter_compiler.c
nodist_filter_compiler_SOURCES = generated/filter_compiler.c
filter_compiler_LDADD = $(SECCOMP_LIBS)

BUILT_SOURCES += generated/calls.stamp
nodist_libsentry_a_SOURCES += generated/call_info.c generated/dispatch.c generated/filters.c

libsentry_a_SOURCES += sentry/crash.c sentry/strace/names.c sentry/strace/show.c sentry/strace/strace.c
kordon_SOURCES += cli/syscalls.c
unit_tests_SOURCES += tests/unit/crash.c tests/unit/strace.c
