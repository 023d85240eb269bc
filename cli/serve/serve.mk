AM_CPPFLAGS += $(SERVE_CFLAGS)

pkglibexec_PROGRAMS += kordon-serve
kordon_serve_SOURCES = \
	cli/serve/access.c \
	cli/serve/account.c \
	cli/serve/boxes.c \
	cli/serve/ceiling.c \
	cli/serve/commands.c \
	cli/serve/common.c \
	cli/serve/create.c \
	cli/serve/feed.c \
	cli/serve/filesystem.c \
	cli/serve/head.c \
	cli/serve/http.c \
	cli/serve/input.c \
	cli/serve/jobs.c \
	cli/serve/lifecycle.c \
	cli/serve/listen.c \
	cli/serve/listing.c \
	cli/serve/main.c \
	cli/serve/metrics.c \
	cli/serve/network.c \
	cli/serve/patience.c \
	cli/serve/ports.c \
	cli/serve/reply.c \
	cli/serve/routes.c \
	cli/serve/snapshots.c \
	cli/serve/spawn.c \
	cli/serve/transfer.c \
	cli/serve/watch.c
kordon_serve_LDFLAGS = $(AM_LDFLAGS) -pie -pthread
kordon_serve_LDADD = $(kordon_LDADD) $(SERVE_LIBS)
