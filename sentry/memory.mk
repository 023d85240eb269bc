libsentry_a_SOURCES += sentry/guest.c
