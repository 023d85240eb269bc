/* Shows a list of changes as a patch, a table or JSON. */
#pragma once

#include "cli/review/compare.h"

enum show_form {
	SHOW_PATCH,
	SHOW_STAT,
	SHOW_JSON,
};

struct show_request {
	enum show_form form;
	int fd;
	bool is_terse; /* says only those omissions that the user would not expect */
};

/* Says on stderr what it leaves out. Returns why it failed, or NULL. */
const char *changes_show(struct layer *layer, const struct change_list *list, const struct show_request *request);
