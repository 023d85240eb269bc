/* Collects arguments and environment for exec. The room that is left bounds every loop here. */
#include "sentry/exec/args.h"

#include <string.h>

/* Linux's limits: on one string, and the range of the limit on all, which follows RLIMIT_STACK. */
#define LONGEST_STRING (128 * KIB)
#define LEAST_ROOM (128 * KIB)
#define MOST_ROOM (6 * MIB)

#define POINTER_BYTES sizeof(uint64_t)

void exec_args_free(struct exec_args *args)
{
	text_free(&args->arguments.text);
	text_free(&args->environment.text);
}

static void set_room(struct exec_args *args, const struct task *t, const char *name)
{
	uint64_t share_of_stack = t->process->limits[RLIMIT_STACK].soft / 4;
	args->room = max(min(share_of_stack, MOST_ROOM), LEAST_ROOM) - (strlen(name) + 1);
}

/* Accounts for the string that was just added to the list, from `start` on. */
static int count_string(struct exec_args *args, struct string_list *list, size_t start)
{
	if (list->text.failed)
		return -ENOMEM;
	size_t size = list->text.length - start;
	if (size > LONGEST_STRING || size + POINTER_BYTES > args->room)
		return -E2BIG;
	args->room -= size + POINTER_BYTES;
	list->count++;
	return 0;
}

static int add_string(struct exec_args *args, struct string_list *list, const char *string)
{
	size_t start = list->text.length;
	text_add(&list->text, string, strlen(string) + 1);
	return count_string(args, list, start);
}

static int add_guest_string(struct exec_args *args, struct string_list *list, struct task *t, uint64_t addr)
{
	NOT_ZEROED char piece[PAGE_BYTES];
	size_t start = list->text.length;
	for (size_t done = 0; done < LONGEST_STRING; done += sizeof(piece)) {
		int64_t length = get_string(t, (gptr_str){ addr + done }, piece, sizeof(piece));
		if (length >= 0) {
			/* Another thread may be changing the string, so trust only our copy for its end. */
			text_add(&list->text, piece, strnlen(piece, (size_t)length));
			text_add(&list->text, "", 1);
			return count_string(args, list, start);
		}
		if (length != -ENAMETOOLONG || guest_read(t, addr + done, piece, sizeof(piece)) < 0)
			return -EFAULT;
		text_add(&list->text, piece, strnlen(piece, sizeof(piece)));
	}
	return -E2BIG;
}

static int add_guest_strings(struct exec_args *args, struct string_list *list, struct task *t, gptr_u64 pointers)
{
	if (!pointers.addr)
		return 0;
	for (;; pointers.addr += POINTER_BYTES) {
		uint64_t addr;
		int err = get_u64(t, pointers, &addr);
		if (err < 0 || !addr)
			return err;
		err = add_guest_string(args, list, t, addr);
		if (err < 0)
			return err;
	}
}

int exec_args_from_guest(struct exec_args *args, struct task *t, const char *name, gptr_u64 argv, gptr_u64 envp)
{
	set_room(args, t, name);
	int err = add_guest_strings(args, &args->arguments, t, argv);
	if (err == 0 && args->arguments.count == 0)
		err = add_string(args, &args->arguments, "");
	return err < 0 ? err : add_guest_strings(args, &args->environment, t, envp);
}

int exec_args_from_sentry(struct exec_args *args, const struct task *t, const char *name, char *const *argv,
			  char *const *envp)
{
	set_room(args, t, name);
	int err = 0;
	for (; err == 0 && *argv; argv++)
		err = add_string(args, &args->arguments, *argv);
	for (; err == 0 && *envp; envp++)
		err = add_string(args, &args->environment, *envp);
	return err;
}

int exec_args_replace_first(struct exec_args *args, const char *const *strings, size_t count)
{
	struct string_list *list = &args->arguments;
	AUTO_TEXT old = list->text;
	size_t first_size = strlen(old.bytes) + 1;
	*list = (struct string_list){ .count = list->count - 1 };
	args->room += first_size + POINTER_BYTES;
	for (size_t i = 0; i < count; i++) {
		int err = add_string(args, list, strings[i]);
		if (err < 0)
			return err;
	}
	text_add(&list->text, old.bytes + first_size, old.length - first_size);
	return list->text.failed ? -ENOMEM : 0;
}
