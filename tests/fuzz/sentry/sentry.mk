# It needs clang, and the flags that `./dev test fuzz` configures.
EXTRA_PROGRAMS += fuzz-sentry
fuzz_sentry_SOURCES = \
	tests/fuzz/sentry/damage.c \
	tests/fuzz/sentry/failures.c \
	tests/fuzz/sentry/fake_platform.c \
	tests/fuzz/sentry/grammar.c \
	tests/fuzz/sentry/main.c \
	tests/fuzz/sentry/mutate.c \
	tests/fuzz/sentry/sandbox.c \
	tests/fuzz/sentry/scratch.c \
	tests/fuzz/sentry/step.c
UNTRACED = cmp4 cmp8 const_cmp4 const_cmp8
fuzz_sentry_LDFLAGS = -fsanitize=fuzzer -pthread -Wl,--wrap=malloc,--wrap=realloc,--wrap=charge,--wrap=log_line \
	-Wl,--wrap=kernel_unlock $(UNTRACED:%=-Wl,--wrap=__sanitizer_cov_trace_%)
fuzz_sentry_LDADD = libsentry.a
CLEANFILES += fuzz-sentry
