libsentry_a_SOURCES += \
	fs/anonymous.c \
	fs/attr.c \
	fs/context.c \
	fs/dentry.c \
	fs/file.c \
	fs/inode.c \
	fs/inotify.c \
	fs/mount.c \
	fs/mountinfo.c \
	fs/names.c \
	fs/notify.c \
	fs/open.c \
	fs/path.c \
	fs/walk.c \
	fs/xattr.c \
	sentry/sys/at.c \
	sentry/sys/attr.c \
	sentry/sys/folders.c \
	sentry/sys/inotify.c \
	sentry/sys/mount.c \
	sentry/sys/names.c \
	sentry/sys/open.c \
	sentry/sys/stat.c \
	sentry/sys/xattr.c

guest_tests_SOURCES += \
	tests/guest/inotify.c \
	tests/guest/metadata.c \
	tests/guest/mount.c \
	tests/guest/names.c \
	tests/guest/open.c \
	tests/guest/permissions.c \
	tests/guest/walk.c

unit_tests_SOURCES += tests/unit/vfs.c
