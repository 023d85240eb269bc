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
	fs/tty/pty.c \
	sentry/proc/cgroup.c \
	sentry/proc/cpuinfo.c \
	sentry/proc/cpuset.c \
	sentry/proc/fd.c \
	sentry/proc/load.c \
	sentry/proc/memory.c \
	sentry/proc/pid.c \
	sentry/proc/root.c \
	sentry/proc/status.c \
	sentry/proc/sysctl.c \
	sentry/proc/sysfs.c

guest_tests_SOURCES += \
	tests/guest/dev.c \
	tests/guest/job_control.c \
	tests/guest/proc.c \
	tests/guest/proc_counts.c \
	tests/guest/proc_system.c \
	tests/guest/pty.c

unit_tests_SOURCES += tests/unit/ldisc.c
