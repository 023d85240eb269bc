libcli_a_SOURCES += \
	cli/ending.c \
	cli/ending_file.c \
	cli/outfile.c \
	cli/policy/flags.c \
	cli/policy/plan.c \
	cli/policy/setting.c
