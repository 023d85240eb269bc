/* Who a request acts as in its sandbox, and its way to the files there. */
#pragma once

#include "cli/serve/boxes.h"

struct account {
	int keeper; /* a connection, which shows that the sandbox is in use */
	struct boot_settings settings; /* of a job */
	uint32_t *groups, group_count;
	char *folder; /* where relative paths start */
	struct json_object *environment; /* values by name */
	/* After account_open_files(). */
	struct files *files;
	struct json_object *user_names, *group_names; /* by number */
};

/* account.c */

/* For the user that the request names, or the sandbox's own. NULL if it is refused. */
struct account *account_open(struct request *request);
struct account *account_open_files(struct request *request);
void account_close(struct account *account);
DEFINE_AUTO(account, account_close)

/* Another session. */
MUST_USE int account_connect(const struct account *account, struct files **out);
/* Absolute; "~" is home. The caller frees it. */
char *account_path(const struct account *account, const char *path);
/* Adds `owner` and `group`. */
void account_put_owners(struct account *account, struct json_object *entry, const struct files_info *info);

/* filesystem.c */

/* For what a files_*() call gave. */
bool refuse_file(struct request *request, int error, const char *action, const char *path);
/* E2B's EntryInfo. */
MUST_USE int entry_describe(struct account *account, const char *path, struct json_object **entry);
/* The body's `key` as by account_path(), or NULL if the request has failed. */
char *want_path(struct request *request, const struct account *account, const char *key);
