# The commands and the folder of snapshots.
libcli_a_SOURCES += \
	cli/snapshot/capture.c \
	cli/snapshot/checkpoint.c \
	cli/snapshot/fork.c \
	cli/snapshot/grants.c \
	cli/snapshot/ledger.c \
	cli/snapshot/read.c \
	cli/snapshot/restore.c \
	cli/snapshot/sink.c \
	cli/snapshot/write.c

kordon_LDADD += $(ZSTD_LIBS)
unit_tests_LDADD += $(ZSTD_LIBS)
