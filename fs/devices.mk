libsentry_a_SOURCES += \
	fs/dev.c \
	fs/pseudo.c \
	fs/tty/console.c \
	fs/tty/devpts.c \
	fs/tty/edit.c \
	fs/tty/input.c \
	fs/tty/ioctl.c \
	fs/tty/job.c \
	fs/tty/output.c \
	fs/tty/pty.c
