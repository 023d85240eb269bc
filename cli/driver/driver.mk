libcli_a_SOURCES += cli/driver/ask.c cli/driver/base64.c cli/driver/launch.c cli/driver/run.c cli/driver/text.c
