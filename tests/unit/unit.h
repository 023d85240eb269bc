/* Unit tests. Each runs in a process of its own, with the kernel lock held and root's credentials. */
#pragma once

#include <check.h>

void unit_register(const char *file, const TTest *test);
/* For a test of a command that leaves its memory to exit(). */
void allow_leaks(void);

/* UNIT_TEST(name) { ... } defines a Check test and adds it to its file's suite. */
#define UNIT_TEST(name)                                                        \
	static void name(int iteration);                                       \
	__attribute__((constructor)) static void register_##name(void)         \
	{                                                                      \
		static const TTest test = { #name, name, __FILE__, __LINE__ }; \
		unit_register(__FILE__, &test);                                \
	}                                                                      \
	static void name(int iteration __attribute__((unused)))
