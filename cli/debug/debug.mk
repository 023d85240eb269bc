libcli_a_SOURCES += cli/debug/command.c
