libcli_a_SOURCES += \
	cli/image/commands.c \
	cli/image/config.c \
	cli/image/folders.c \
	cli/image/image.c \
	cli/image/progress.c \
	cli/image/prune.c \
	cli/image/pull.c \
	cli/image/ref.c \
	cli/image/store.c

libsentry_a_SOURCES += fs/host/owners.c

pkglibexec_PROGRAMS += kordon-image
kordon_image_SOURCES = \
	cli/image/helper/confine.c \
	cli/image/helper/credentials.c \
	cli/image/helper/digest.c \
	cli/image/helper/fetch.c \
	cli/image/helper/http.c \
	cli/image/helper/layer.c \
	cli/image/helper/local.c \
	cli/image/helper/main.c \
	cli/image/helper/manifest.c \
	cli/image/helper/registry.c \
	cli/image/helper/rootfs.c \
	cli/image/helper/tar.c \
	cli/image/helper/unpack.c
kordon_image_LDADD = libcli.a libsentry.a $(IMAGE_LIBS) $(JSON_LIBS)
AM_CPPFLAGS += $(IMAGE_CFLAGS)

unit_tests_SOURCES += cli/image/helper/confine.c tests/unit/image.c
unit_tests_LDADD += $(JSON_LIBS)
