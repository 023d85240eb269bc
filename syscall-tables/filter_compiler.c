/* Compiles the host allowlists with libseccomp at build time, so that no sandbox waits for it. */
#include "syscall-tables/filter_compiler.h"

#include <linux/filter.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The level that has every action, whatever the build machine's own kernel offers. */
#define SECCOMP_API_LEVEL 6

void filter_check(const char *what, int result)
{
	if (result < 0) {
		fprintf(stderr, "filter-compiler: %s: %s\n", what, strerror(-result));
		exit(EXIT_FAILURE);
	}
}

scmp_filter_ctx filter_begin(uint32_t default_action)
{
	scmp_filter_ctx filter = seccomp_init(default_action);
	filter_check("seccomp_init", filter ? 0 : -ENOMEM);
	/* int 0x80 and x32 calls: a stub hands them to the sentry, and any other process dies. */
	uint32_t foreign = default_action == SCMP_ACT_TRAP ? SCMP_ACT_TRAP : SCMP_ACT_KILL_PROCESS;
	filter_check("other architectures", seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, foreign));
	return filter;
}

void filter_end(scmp_filter_ctx filter, const char *name)
{
	FILE *program = tmpfile();
	filter_check("tmpfile", program ? 0 : -errno);
	filter_check(name, seccomp_export_bpf(filter, fileno(program)));
	seccomp_release(filter);
	rewind(program);

	unsigned count = 0;
	printf("static struct sock_filter code_%s[] = {\n", name);
	for (struct sock_filter op; fread(&op, sizeof(op), 1, program) == 1; count++)
		printf("\t{ %#x, %u, %u, %#x },\n", op.code, op.jt, op.jf, op.k);
	printf("};\nconst struct sock_fprog filter_%s = { %u, code_%s };\n", name, count, name);
	fclose(program);
}

int main(void)
{
	filter_check("seccomp_api_set", seccomp_api_set(SECCOMP_API_LEVEL));
	puts("#include <linux/filter.h>");
	compile_filters();
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
