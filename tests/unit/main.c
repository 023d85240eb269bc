/* Runs the unit tests. CK_RUN_CASE=NAME picks those of tests/unit/NAME.c. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "platform/base/alloc.h"
#include "platform/base/caller.h"
#include "platform/base/lock.h"
#include "platform/base/memfile.h"
#include "tests/unit/unit.h"

static Suite *suite;
static SRunner *runner;

static void set_up(void)
{
	static struct caller root;
	kernel_lock();
	charge_set_limit(GIB);
	ck_assert_int_eq(memfile_init(), 0);
	root.cred = cred_new(NULL, NULL, 0);
	ck_assert_ptr_nonnull(root.cred);
	root.cred->effective = root.cred->permitted = root.cred->bounding = CAPS_ALL;
	current = &root;
}

void __lsan_disable(void) __attribute__((weak));

void allow_leaks(void)
{
	if (__lsan_disable)
		__lsan_disable();
}

void unit_register(const char *file, const TTest *test)
{
	static const char *last_file;
	static TCase *file_case;
	if (!suite)
		suite = suite_create("unit");
	if (!last_file || strcmp(last_file, file) != 0) {
		const char *base = strrchr(file, '/') + 1;
		file_case = tcase_create(strndup(base, strcspn(base, ".")));
		tcase_add_checked_fixture(file_case, set_up, NULL);
		tcase_set_timeout(file_case, 60);
		suite_add_tcase(suite, file_case);
		last_file = file;
	}
	tcase_add_test(file_case, test);
}

int main(void)
{
	runner = srunner_create(suite);
	srunner_run_all(runner, CK_ENV);
	int failed = srunner_ntests_failed(runner);
	printf("%d passed, %d failed\n", srunner_ntests_run(runner) - failed, failed);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
