libsentry_a_SOURCES += platform/base/clock.c
