# It needs clang, and the flags that `./dev test fuzz` configures.
EXTRA_PROGRAMS += fuzz-parsers
CLEANFILES += fuzz-parsers
fuzz_parsers_SOURCES = \
	cli/audit/line.c \
	cli/audit/show.c \
	cli/audit/verify.c \
	cli/image/helper/digest.c \
	cli/image/helper/layer.c \
	cli/image/helper/local.c \
	cli/image/helper/manifest.c \
	cli/image/helper/rootfs.c \
	cli/mcp/result.c \
	cli/mcp/tools.c \
	cli/serve/access.c \
	cli/serve/common.c \
	cli/serve/head.c \
	cli/serve/input.c \
	cli/serve/listen.c \
	cli/serve/listing.c \
	cli/serve/network.c \
	cli/serve/patience.c \
	cli/serve/reply.c \
	cli/serve/routes.c \
	cli/warden/http.c \
	cli/warden/requests.c \
	cli/warden/responses.c \
	cli/warden/scrub.c \
	cli/warden/secrets.c \
	tests/fuzz/parsers/api.c \
	tests/fuzz/parsers/audit.c \
	tests/fuzz/parsers/broker.c \
	tests/fuzz/parsers/changes.c \
	tests/fuzz/parsers/files.c \
	tests/fuzz/parsers/guest_ports.c \
	tests/fuzz/parsers/images.c \
	tests/fuzz/parsers/main.c \
	tests/fuzz/parsers/mcp.c \
	tests/fuzz/parsers/messages.c \
	tests/fuzz/parsers/programs.c \
	tests/fuzz/parsers/resolver.c \
	tests/fuzz/parsers/secrets.c \
	tests/fuzz/parsers/settings.c \
	tests/fuzz/parsers/snapshots.c \
	tests/fuzz/parsers/sockets.c \
	tests/fuzz/parsers/terminal.c \
	tests/fuzz/parsers/walls.c \
	tests/unit/fake_link.c
fuzz_parsers_LDFLAGS = -fsanitize=fuzzer -pthread
fuzz_parsers_LDADD = libcli.a libsentry.a $(JSON_LIBS) $(SECCOMP_LIBS) $(ZSTD_LIBS) $(PATCH_LIBS) $(IMAGE_LIBS) \
	$(EVENT_LIBS) $(TLS_LIBS) $(CRYPTO_LIBS) $(LLHTTP_LIBS) $(SERVE_LIBS)
if LLHTTP_FROM_SOURCE
fuzz_parsers_LDADD += libllhttp.a
endif
