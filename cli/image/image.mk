libsentry_a_SOURCES += fs/host/owners.c
