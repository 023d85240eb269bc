AC_INIT([kordon], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AS_CASE([$host], [x86_64-*linux*], [], [AC_MSG_ERROR([Kordon runs on x86-64 Linux only])])

: "${CFLAGS=-O2 -g}"
AC_PROG_CC
AM_PROG_AS
AM_PROG_AR
AC_PROG_RANLIB
AM_PATH_PYTHON([3.9])

AS_IF(["${MAKE-make}" --version 2>/dev/null | grep -q GNU], [], [AC_MSG_ERROR([GNU make is required])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors, as ./dev does])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers@<:@=LIST@:>@],
	[for tests, build with ASan and UBSan, or with those listed])])
AS_IF([test "$enable_sanitizers" = yes], [enable_sanitizers=address,undefined])
AS_IF([test "${enable_sanitizers:-no}" != no], [
	SANITIZERS="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"
], [
	STATIC_PIE=-static-pie
	AC_MSG_CHECKING([whether $CC links a static PIE])
	saved_CFLAGS=$CFLAGS
	CFLAGS="$CFLAGS -fPIE $STATIC_PIE"
	AC_LINK_IFELSE([AC_LANG_PROGRAM()], [AC_MSG_RESULT([yes])],
		[AC_MSG_FAILURE([cannot link a static PIE; install the static C library (libc6-dev or glibc-static)])])
	CFLAGS=$saved_CFLAGS

	AC_MSG_CHECKING([whether to add _FORTIFY_SOURCE])
	AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#if !defined __OPTIMIZE__ || defined _FORTIFY_SOURCE
#error it needs optimisation, and a level that is already set stays
#endif
int unused;
	]])], [FORTIFY=-D_FORTIFY_SOURCE=2; AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
])
AC_SUBST([SANITIZERS])
AC_SUBST([STATIC_PIE])
AC_SUBST([FORTIFY])

# gcc has it from 12, with a bug that tests/runner/padding.py keeps the code clear of. Before 16, clang asks for the
# second flag.
AC_MSG_CHECKING([how $CC zeroes local variables])
saved_CFLAGS=$CFLAGS
for ZEROED_LOCALS in -ftrivial-auto-var-init=zero \
	"-ftrivial-auto-var-init=zero -enable-trivial-auto-var-init-zero-knowing-it-will-be-removed-from-clang" ""; do
	CFLAGS="$saved_CFLAGS $ZEROED_LOCALS"
	AC_LINK_IFELSE([AC_LANG_PROGRAM()], [break])
done
CFLAGS=$saved_CFLAGS
AC_MSG_RESULT([${ZEROED_LOCALS:-it cannot}])
AS_IF([test -z "$ZEROED_LOCALS"], [AC_MSG_WARN([local variables will not be zeroed; use gcc 12 or clang])])
AC_SUBST([ZEROED_LOCALS])

PKG_CHECK_MODULES([SECCOMP], [libseccomp >= 2.5])
PKG_CHECK_MODULES([ELF], [libelf])
PKG_CHECK_MODULES([UNWIND], [libunwind-generic >= 1.3])
PKG_CHECK_MODULES([JSON], [json-c >= 0.15])
PKG_CHECK_MODULES([EVENT], [libevent_core >= 2.1])
PKG_CHECK_MODULES([CARES], [libcares >= 1.17])
PKG_CHECK_MODULES([IMAGE], [libcurl >= 7.62 libarchive >= 3.4 libcrypto])
PKG_CHECK_MODULES([PATCH], [libmd zlib])
PKG_CHECK_MODULES([SERVE], [libmicrohttpd >= 0.9.72 libmd zlib])
PKG_CHECK_MODULES([ZSTD], [libzstd >= 1.4])
PKG_CHECK_MODULES([CRYPTO], [libcrypto >= 3.0])
PKG_CHECK_MODULES([TLS], [libssl >= 3.0 libcrypto zlib])
PKG_CHECK_MODULES([LLHTTP], [libllhttp >= 8.1], [], [
	LLHTTP_SOURCES=/usr/share/llhttp
	LLHTTP_CFLAGS="-isystem /usr/share/include/llhttp"
	AS_IF([test -f $LLHTTP_SOURCES/llhttp.c], [], [AC_MSG_ERROR([llhttp is missing; install libllhttp-dev or node-llhttp])])
])
AC_SUBST([LLHTTP_SOURCES])
AM_CONDITIONAL([LLHTTP_FROM_SOURCE], [test -n "$LLHTTP_SOURCES"])
PKG_CHECK_MODULES([CHECK], [check], [], [AC_MSG_WARN([Check is missing, so the unit tests cannot be built])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
