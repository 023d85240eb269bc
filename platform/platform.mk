noinst_PROGRAMS += embed-image
embed_image_SOURCES = platform/tools/embed_image.c
embed_image_LDADD = $(ELF_LIBS)

libsentry_a_SOURCES += \
	platform/base/alloc.c \
	platform/base/cred.c \
	platform/base/events.c \
	platform/base/guarded.c \
	platform/base/hash.c \
	platform/base/host.c \
	platform/base/hostfile.c \
	platform/base/iter.c \
	platform/base/lock.c \
	platform/base/log.c \
	platform/base/memfile.c \
	platform/base/mutex.c \
	platform/base/pageset.c \
	platform/base/random.c \
	platform/base/text.c \
	platform/base/tree.c \
	platform/base/wait.c \
	platform/base/worker.c
