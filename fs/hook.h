/* Finds state that a module has hung on a file, by the function that frees it. */
#pragma once

#include "fs/file.h"

static inline struct file_hook *file_find_hook(struct file *file, void (*closing)(struct file_hook *, struct file *))
{
	list_for_each(&file->hooks, struct file_hook, hook, node)
		if (hook->closing == closing)
			return hook;
	return NULL;
}
