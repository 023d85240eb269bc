/* Works out a request's user from the sandbox's plan and from its /etc/passwd and /etc/group as they are now. */
#include "cli/serve/account.h"

#include <stdio.h>

#include "cli/budget.h"
#include "cli/paths.h"
#include "cli/serve/ceiling.h"
#include "cli/users.h"
#include "platform/base/host.h"

#define DATABASE_BYTES_READ (1 * MIB)
#define MOST_GROUPS 1024
#define HIGHEST_ID (UINT32_MAX - 1)
/* E2B's templates have a user of this name, and much code asks for it. */
#define USUAL_USER "user"

/* Of a row in either file. */
enum {
	NAME,
	ID = 2,
	GROUP_OR_MEMBERS,
	HOME = 5,
	COLUMNS
};

/* A file that cannot be read is an empty one. */
static char *read_database(int keeper, const char *path)
{
	const struct files_user root = { .is.is_privileged = true };
	AUTO(files) *files = NULL;
	char *text = zeroed(1);
	if (files_connect(keeper, &root, &files) < 0 || files_open(files, path, NULL) < 0)
		return text;
	struct cursor bytes;
	for (size_t size = 0; size < DATABASE_BYTES_READ && files_read(files, size, FILES_DATA_MAX, &bytes) > 0;
	     size += bytes.left) {
		text = resize_array(text, size + bytes.left + 1, 1);
		*(char *)mempcpy(text + size, bytes.pos, bytes.left) = '\0';
	}
	return text;
}

/* Cuts the next row that has an id out of the text. Columns that it lacks are NULL. */
static bool next_row(char **rest, char *row[COLUMNS], uint32_t *id)
{
	for (char *line; (line = strsep(rest, "\n"));) {
		uint64_t number;
		for (int i = 0; i < COLUMNS; i++)
			row[i] = strsep(&line, ":");
		if (row[GROUP_OR_MEMBERS] && parse_number(row[ID], HIGHEST_ID, &number)) {
			*id = (uint32_t)number;
			return true;
		}
	}
	return false;
}

static void take_plan(struct account *account, struct json_object *plan)
{
	struct boot_settings *settings = &account->settings;
	settings->uid = (uint32_t)number_member(plan, "uid");
	settings->gid = (uint32_t)number_member(plan, "gid");
	settings->umask = (uint32_t)number_member(plan, "umask");
	settings->capabilities.bounding = (uint64_t)number_member(plan, "boundingCaps");
	budget_default_rlimits(settings->limits);
	struct json_object *groups = member(plan, "groups"), *variables = member(plan, "environment");
	for (size_t i = 0; i < array_length(groups); i++)
		APPEND(account->groups, account->group_count) =
			(uint32_t)json_object_get_int64(json_object_array_get_idx(groups, i));
	for (size_t i = 0; i < array_length(variables); i++) {
		AUTO_MEMORY char *name =
			format_string("%s", json_object_get_string(json_object_array_get_idx(variables, i)) ?: "");
		char *value = name;
		strsep(&value, "=");
		put_text(account->environment, name, value ?: "");
	}
}

static void take_groups(struct account *account, const char *name)
{
	AUTO_MEMORY char *text = read_database(account->keeper, "/etc/group");
	char *rest = text, *row[COLUMNS];
	account->group_count = 0;
	APPEND(account->groups, account->group_count) = account->settings.gid;
	for (uint32_t id; next_row(&rest, row, &id);)
		for (char *user; (user = strsep(&row[GROUP_OR_MEMBERS], ","));)
			if (strcmp(user, name) == 0 && id != account->settings.gid &&
			    account->group_count < MOST_GROUPS)
				APPEND(account->groups, account->group_count) = id;
	sort_ids(account->groups, account->group_count);
}

static bool become(struct request *request, struct account *account, const char *name, uint32_t uid, uint32_t gid,
		   const char *home)
{
	if (uid == account->settings.uid)
		return true;
	if (ceiling.user)
		return refuse(request, MHD_HTTP_FORBIDDEN, "the server's policy lets only the user %s act, not %s",
			      ceiling.user, name);
	account->settings.uid = uid;
	account->settings.gid = gid;
	take_groups(account, name);
	put_text(account->environment, "HOME", home && home[0] == '/' ? home : "/");
	put_text(account->environment, "USER", name);
	return true;
}

static bool change_user(struct request *request, struct account *account, const char *name)
{
	AUTO_MEMORY char *text = read_database(account->keeper, "/etc/passwd");
	char *rest = text, *row[COLUMNS];
	uint64_t gid;
	for (uint32_t uid; next_row(&rest, row, &uid);)
		if (strcmp(row[NAME], name) == 0 && parse_number(row[GROUP_OR_MEMBERS], HIGHEST_ID, &gid))
			return become(request, account, name, uid, (uint32_t)gid, row[HOME]);
	if (strcmp(name, "root") == 0)
		return become(request, account, name, 0, 0, "/root");
	return strcmp(name, USUAL_USER) == 0 ||
	       refuse(request, MHD_HTTP_BAD_REQUEST, "there is no user '%s' in the sandbox's /etc/passwd", name);
}

/* "" for none. A file's transfer has it in the query, which a signature covers. */
static char *user_of(struct request *request)
{
	const char *credentials = header(request, MHD_HTTP_HEADER_AUTHORIZATION) ?: "";
	if (request->dialect < DIALECT_CALL || !starts_with(credentials, "Basic "))
		return format_string("%s", query(request, "username") ?: "");
	size_t length;
	char *name = (char *)base64_decode(credentials + strlen("Basic "), &length);
	if (!name) {
		refuse(request, MHD_HTTP_BAD_REQUEST, "the user in Authorization is not in base64");
		return zeroed(1);
	}
	name[length] = '\0';
	name[strcspn(name, ":")] = '\0';
	return name;
}

static const char *home_of(const struct account *account)
{
	return text_member(account->environment, "HOME", "/");
}

struct account *account_open(struct request *request)
{
	AUTO_MEMORY char *user = user_of(request);
	if (request->has_failed)
		return NULL;
	AUTO(account) *account = zeroed(sizeof(*account));
	account->environment = json_object_new_object();
	account->keeper = box_enter(request, request->box);
	AUTO_JSON *state = account->keeper < 0 ? NULL : box_state(request->box);
	struct json_object *plan = member(state, "plan");
	if (!plan) {
		refuse(request, MHD_HTTP_BAD_GATEWAY, "the sandbox %s has ended", request->box->id);
		return NULL;
	}
	take_plan(account, plan);
	if (user[0] && !change_user(request, account, user))
		return NULL;
	struct capability_sets *sets = &account->settings.capabilities;
	sets->effective = sets->permitted = account->settings.uid == 0 ? sets->bounding : 0;
	/* The plan's own folder counts only if the policy or the image chose it. */
	account->folder = path_from("/", bool_member(plan, "createWorkdir") ? text_member(plan, "workdir", "/")
									    : home_of(account));
	return TAKE(account);
}

int account_connect(const struct account *account, struct files **out)
{
	const struct boot_settings *is = &account->settings;
	const struct files_user user = {
		{ is->uid, is->gid, is->umask, is->uid == 0 }, account->groups, account->group_count, NULL
	};
	return files_connect(account->keeper, &user, out);
}

struct account *account_open_files(struct request *request)
{
	AUTO(account) *account = account_open(request);
	int err = account ? account_connect(account, &account->files) : 0;
	return err == 0 || refuse_file(request, err, "reach", "the sandbox's files") ? TAKE(account) : NULL;
}

void account_close(struct account *account)
{
	if (!account)
		return;
	files_disconnect(account->files);
	host_close(account->keeper);
	json_object_put(account->environment);
	json_object_put(account->user_names);
	json_object_put(account->group_names);
	free(account->groups);
	free(account->folder);
	free(account);
}

char *account_path(const struct account *account, const char *path)
{
	if (path[0] == '~' && (!path[1] || path[1] == '/'))
		return path_from(home_of(account), path + 1 + strspn(path + 1, "/"));
	return path_from(account->folder, path);
}

struct number_text {
	char digits[sizeof("4294967295")];
};

static struct number_text number_text(uint32_t id)
{
	struct number_text text;
	snprintf(text.digits, sizeof(text.digits), "%u", id);
	return text;
}

static struct json_object *names_in(int keeper, const char *path)
{
	AUTO_MEMORY char *text = read_database(keeper, path);
	struct json_object *names = json_object_new_object();
	char *rest = text, *row[COLUMNS];
	for (uint32_t id; next_row(&rest, row, &id);)
		if (strlen(row[NAME]) <= NAME_MAX && !member(names, number_text(id).digits))
			put_bytes(names, number_text(id).digits, row[NAME]);
	return names;
}

void account_put_owners(struct account *account, struct json_object *entry, const struct files_info *info)
{
	if (!account->user_names) {
		account->user_names = names_in(account->keeper, "/etc/passwd");
		account->group_names = names_in(account->keeper, "/etc/group");
	}
	struct number_text uid = number_text(info->uid), gid = number_text(info->gid);
	put_text(entry, "owner", text_member(account->user_names, uid.digits, uid.digits));
	put_text(entry, "group", text_member(account->group_names, gid.digits, gid.digits));
}
