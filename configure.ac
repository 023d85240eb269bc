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

PKG_CHECK_MODULES([SECCOMP], [libseccomp >= 2.5])
PKG_CHECK_MODULES([ELF], [libelf])
PKG_CHECK_MODULES([CHECK], [check], [], [AC_MSG_WARN([Check is missing, so the unit tests cannot be built])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
