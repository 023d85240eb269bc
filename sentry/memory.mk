libsentry_a_SOURCES += \
	sentry/guest.c \
	sentry/mm/access.c \
	sentry/mm/advise.c \
	sentry/mm/fault.c \
	sentry/mm/fork.c \
	sentry/mm/mapping.c \
	sentry/mm/mm.c \
	sentry/mm/pagetable.c \
	sentry/mm/populate.c \
	sentry/mm/remap.c \
	sentry/mm/shadow.c \
	sentry/mm/vma.c \
	sentry/sys/memory.c
