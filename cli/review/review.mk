libsentry_a_SOURCES += \
	fs/tmp/changes_load.c \
	fs/tmp/changes_settle.c \
	fs/tmp/changes_write.c \
	sentry/boot/changes.c

libcli_a_SOURCES += \
	cli/review/apply.c \
	cli/review/changes.c \
	cli/review/commands.c \
	cli/review/compare.c \
	cli/review/contents.c \
	cli/review/draft.c \
	cli/review/guarded.c \
	cli/review/hunks.c \
	cli/review/journal.c \
	cli/review/layers.c \
	cli/review/patch.c \
	cli/review/places.c \
	cli/review/remarks.c \
	cli/review/show.c

kordon_LDADD += $(PATCH_LIBS)
unit_tests_LDADD += $(PATCH_LIBS)
unit_tests_SOURCES += tests/unit/hunks.c
