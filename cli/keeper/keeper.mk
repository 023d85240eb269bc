# The process that keeps a sandbox, and the commands for sandboxes with a name.
libcli_a_SOURCES += \
	cli/keeper/backlog.c \
	cli/keeper/clients.c \
	cli/keeper/finish.c \
	cli/keeper/held.c \
	cli/keeper/keeper.c \
	cli/keeper/saver.c \
	cli/keeper/update.c \
	cli/named/detach.c \
	cli/named/exec.c \
	cli/named/exec_streams.c \
	cli/named/logs.c \
	cli/named/plan.c \
	cli/named/pump.c \
	cli/named/record.c \
	cli/named/start.c
