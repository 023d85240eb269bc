# For `./dev coverage`, which configures the flags that they need.
EXTRA_PROGRAMS += counted-kordon counted-sentry
counted_kordon_SOURCES = $(kordon_SOURCES) tests/coverage/cli.c
counted_kordon_LDFLAGS = $(kordon_LDFLAGS) -Wl,--wrap=walls_enter_namespaces,--wrap=walls_arrange_descriptors
counted_kordon_LDADD = $(kordon_LDADD)
counted_sentry_SOURCES = $(kordon_sentry_SOURCES) tests/coverage/sentry.c
counted_sentry_LDFLAGS = $(kordon_sentry_LDFLAGS)
counted_sentry_LDADD = $(kordon_sentry_LDADD)
CLEANFILES += counted-kordon counted-sentry
