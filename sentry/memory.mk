libsentry_a_SOURCES += \
	sentry/guest.c \
	sentry/mm/access.c \
	sentry/mm/advise.c \
	sentry/mm/fault.c \
	sentry/mm/fork.c \
	sentry/mm/heap.c \
	sentry/mm/husk.c \
	sentry/mm/mapping.c \
	sentry/mm/mm.c \
	sentry/mm/pagetable.c \
	sentry/mm/populate.c \
	sentry/mm/remap.c \
	sentry/mm/shadow.c \
	sentry/mm/shortage.c \
	sentry/mm/text.c \
	sentry/mm/vma.c \
	sentry/patch/decode.c \
	sentry/patch/functions.c \
	sentry/patch/patch.c \
	sentry/patch/rewrite.c \
	sentry/sys/memory.c

guest_tests_SOURCES += tests/guest/callsites.c tests/guest/memory.c tests/guest/memory_model.c \
	tests/guest/placement.c
unit_tests_SOURCES += tests/unit/patch.c
