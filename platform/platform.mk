noinst_PROGRAMS += embed-image
embed_image_SOURCES = platform/tools/embed_image.c
embed_image_LDADD = $(ELF_LIBS)
