libcli_a_SOURCES += cli/driver/launch.c cli/driver/run.c
