libcli_a_SOURCES += \
	cli/ending.c \
	cli/ending_file.c \
	cli/limits/cpus.c \
	cli/limits/cputime.c \
	cli/limits/output.c \
	cli/limits/watchdog.c \
	cli/outfile.c \
	cli/policy/annotations.c \
	cli/policy/document.c \
	cli/policy/flags.c \
	cli/policy/json.c \
	cli/policy/plan.c \
	cli/policy/setting.c \
	cli/textfile.c

check_PROGRAMS += runaway
runaway_SOURCES = tests/walls/runaway.c
runaway_LDFLAGS = -pthread
