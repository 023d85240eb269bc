# It needs clang, and the flags that `./dev test fuzz` configures.
EXTRA_PROGRAMS += fuzz-sentry
fuzz_sentry_SOURCES = \
	tests/fuzz/sentry/damage.c \
	tests/fuzz/sentry/fake_platform.c \
	tests/fuzz/sentry/grammar.c \
	tests/fuzz/sentry/main.c \
	tests/fuzz/sentry/mutate.c \
	tests/fuzz/sentry/sandbox.c \
	tests/fuzz/sentry/scratch.c \
	tests/fuzz/sentry/step.c
fuzz_sentry_LDFLAGS = -fsanitize=fuzzer -pthread -Wl,--wrap=malloc,--wrap=realloc,--wrap=charge
fuzz_sentry_LDADD = libsentry.a
CLEANFILES += fuzz-sentry
