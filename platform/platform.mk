noinst_PROGRAMS += embed-image
embed_image_SOURCES = platform/tools/embed_image.c
embed_image_LDADD = $(ELF_LIBS)

libsentry_a_SOURCES += \
	platform/base/alloc.c \
	platform/base/cred.c \
	platform/base/events.c \
	platform/base/filter.c \
	platform/base/guarded.c \
	platform/base/hash.c \
	platform/base/host.c \
	platform/base/hostfile.c \
	platform/base/iter.c \
	platform/base/lock.c \
	platform/base/log.c \
	platform/base/memfile.c \
	platform/base/mutex.c \
	platform/base/namespace.c \
	platform/base/pageset.c \
	platform/base/random.c \
	platform/base/saved/load.c \
	platform/base/saved/members.c \
	platform/base/saved/output.c \
	platform/base/saved/parse.c \
	platform/base/saved/save.c \
	platform/base/saved/types.c \
	platform/base/stats.c \
	platform/base/text.c \
	platform/base/tree.c \
	platform/base/wait.c \
	platform/base/worker.c

libsentry_a_SOURCES += platform/choice.c platform/fpu.c platform/platform.c platform/cores.c platform/spin.c

libsentry_a_SOURCES += \
	platform/trap/context.c \
	platform/trap/doorbell.c \
	platform/trap/handoff.c \
	platform/trap/hosttask.c \
	platform/trap/init.c \
	platform/trap/space.c

libsentry_a_SOURCES += \
	platform/kvm/context.c \
	platform/kvm/cpuid.c \
	platform/kvm/init.c \
	platform/kvm/machine.c \
	platform/kvm/physical.c \
	platform/kvm/pool.c \
	platform/kvm/probe.c \
	platform/kvm/registers.c \
	platform/kvm/space.c \
	platform/kvm/tables.c \
	platform/kvm/vcpu.c

ENTRY_FILES = $(srcdir)/platform/entry.h $(srcdir)/platform/entry.lds
LINK_ENTRY = $(MKDIR_P) generated && $(CC) -I$(srcdir) -nostdlib -static -Wl,--build-id=none,-e,0 \
	-Wl,-T,$(srcdir)/platform/entry.lds -o $@
STUB_CODE = $(srcdir)/platform/trap/stub_trusted.S $(srcdir)/platform/trap/stub_guest.S \
	$(srcdir)/platform/trap/stub_offers.c
STUB_CFLAGS = -std=gnu17 -D_GNU_SOURCE -Wall -Wextra $(WERROR) -O2 -fPIE -mgeneral-regs-only -fno-jump-tables \
	-fno-stack-protector -fcf-protection=none -fno-asynchronous-unwind-tables -fno-strict-aliasing

generated/stub.elf: $(STUB_CODE) $(srcdir)/platform/trap/stub_abi.h $(srcdir)/platform/offers.h $(ENTRY_FILES)
	$(AM_V_GEN)$(LINK_ENTRY) $(STUB_CFLAGS) $(STUB_CODE)
generated/stub_image.h: generated/stub.elf embed-image$(EXEEXT)
	$(AM_V_GEN)./embed-image$(EXEEXT) stub generated/stub.elf >$@.tmp && mv $@.tmp $@

generated/shim.elf: $(srcdir)/platform/kvm/shim.S $(srcdir)/platform/kvm/shim_abi.h $(ENTRY_FILES)
	$(AM_V_GEN)$(LINK_ENTRY) $(srcdir)/platform/kvm/shim.S
generated/shim_image.h: generated/shim.elf embed-image$(EXEEXT)
	$(AM_V_GEN)./embed-image$(EXEEXT) shim generated/shim.elf >$@.tmp && mv $@.tmp $@

BUILT_SOURCES += generated/stub_image.h generated/shim_image.h

check_PROGRAMS += rogue-guest
rogue_guest_SOURCES = tests/guest/main.c tests/walls/rogue_guest.c tests/walls/racing_guest.c
rogue_guest_LDFLAGS = -pthread

check_PROGRAMS += rogue-kvm-guest
rogue_kvm_guest_SOURCES = tests/guest/main.c tests/walls/rogue_kvm_guest.c
rogue_kvm_guest_LDFLAGS = -pthread

check_PROGRAMS += traveller
traveller_SOURCES = tests/kvm/traveller.c
traveller_LDFLAGS = -pthread

unit_tests_SOURCES += tests/unit/base.c tests/unit/kvm.c
