libcli_a_SOURCES += cli/warden/secret_plan.c

AM_CPPFLAGS += $(TLS_CFLAGS) $(LLHTTP_CFLAGS)

kordon_warden_LDADD += $(TLS_LIBS) $(LLHTTP_LIBS)
kordon_warden_SOURCES += \
	cli/warden/authority.c \
	cli/warden/http.c \
	cli/warden/intercept.c \
	cli/warden/requests.c \
	cli/warden/responses.c \
	cli/warden/scrub.c \
	cli/warden/secrets.c \
	cli/warden/trust.c

unit_tests_SOURCES += cli/warden/scrub.c tests/unit/scrub.c
unit_tests_LDADD += $(CRYPTO_LIBS)

# Debian 12 has llhttp only as source files.
if LLHTTP_FROM_SOURCE
noinst_LIBRARIES += libllhttp.a
nodist_libllhttp_a_SOURCES = generated/llhttp/api.c generated/llhttp/http.c generated/llhttp/llhttp.c
libllhttp_a_CFLAGS = $(AM_CFLAGS) -w -DLLHTTP_STRICT_MODE=1
kordon_warden_LDADD += libllhttp.a

generated/llhttp/%.c: $(LLHTTP_SOURCES)/%.c
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp $< $@
endif
