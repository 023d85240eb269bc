libsentry_a_SOURCES += \
	fs/host/descriptors.c \
	fs/host/entry.c \
	fs/host/hidden.c \
	fs/host/listing.c \
	fs/host/shared.c \
	fs/host/shared_file.c \
	fs/host/shared_names.c \
	fs/host/watch.c \
	fs/tmp/changes.c \
	fs/tmp/data.c \
	fs/tmp/folder.c \
	fs/tmp/memfd.c \
	fs/tmp/node.c \
	fs/tmp/overlay.c \
	fs/tmp/xattr.c \
	sentry/sys/memfd.c

guest_tests_SOURCES += \
	tests/guest/file_data.c \
	tests/guest/listing.c \
	tests/guest/memfd.c

unit_tests_SOURCES += \
	tests/unit/hidden.c \
	tests/unit/hostfs.c \
	tests/unit/overlay.c \
	tests/unit/tmpfs.c \
	tests/unit/trees.c
