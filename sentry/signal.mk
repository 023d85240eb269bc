libsentry_a_SOURCES += \
	platform/base/clock.c \
	platform/base/tsc.c \
	sentry/futex/pi.c \
	sentry/futex/plain.c \
	sentry/futex/queue.c \
	sentry/futex/robust.c \
	sentry/signal/actions.c \
	sentry/signal/altstack.c \
	sentry/signal/deliver.c \
	sentry/signal/frame.c \
	sentry/signal/lifecycle.c \
	sentry/signal/mask.c \
	sentry/signal/queue.c \
	sentry/signal/send.c \
	sentry/signal/signalfd.c \
	sentry/signal/stop.c \
	sentry/sys/futex.c \
	sentry/sys/signal.c \
	sentry/sys/time.c \
	sentry/sys/timer.c \
	sentry/time/clocks.c \
	sentry/time/countdown.c \
	sentry/time/posix.c \
	sentry/time/process.c \
	sentry/time/timerfd.c \
	sentry/vdso/map.c

# The vDSO runs in guests, so it takes none of the sentry's flags, such as those for sanitizers.
VDSO_FLAGS = -DIN_VDSO -std=gnu17 $(WARNINGS) -O2 -fPIC -fno-stack-protector -fasynchronous-unwind-tables \
	-mgeneral-regs-only -ffreestanding -nostdlib -shared \
	-Wl,-soname=linux-vdso.so.1,--hash-style=both,--eh-frame-hdr,--build-id=none,--no-undefined,-Bsymbolic
VDSO_INPUTS = sentry/vdso/image.c sentry/vdso/image.lds sentry/vdso/data.h platform/base/tsc.h platform/base/clock.h \
	platform/base/host.h

generated/vdso.so: $(VDSO_INPUTS)
	$(AM_V_CCLD)$(MKDIR_P) generated && $(CC) $(AM_CPPFLAGS) $(VDSO_FLAGS) \
		-Wl,-T,$(srcdir)/sentry/vdso/image.lds -o $@ $(srcdir)/sentry/vdso/image.c
generated/vdso_image.h: generated/vdso.so embed-image$(EXEEXT)
	$(AM_V_GEN)./embed-image$(EXEEXT) vdso generated/vdso.so >$@.tmp && mv $@.tmp $@

BUILT_SOURCES += generated/vdso_image.h
CLEANFILES += generated/vdso.so generated/vdso_image.h

guest_tests_SOURCES += \
	tests/guest/clock.c \
	tests/guest/futex.c \
	tests/guest/sigframe.c \
	tests/guest/signal.c \
	tests/guest/sigstop.c \
	tests/guest/timer.c

unit_tests_SOURCES += tests/unit/tsc.c
