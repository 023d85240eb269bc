/* The snapshots that clients have taken. Each is in a folder with a random name, beside the server's record of it. */
#include <dirent.h>
#include <inttypes.h>

#include "cli/oci/files.h"
#include "cli/oci/state.h"
#include "cli/serve/boxes.h"
#include "cli/serve/ceiling.h"

#define USUAL_PAGE 100

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct json_object *records; /* by name; each has its `folder` too */
static size_t under_way;
static const char *home;

/* Takes the record. Of two with one name, the older is removed. */
static void enlist(struct json_object *record, const char *folder)
{
	AUTO_JSON *older = record;
	AUTO_MEMORY char *name = format_string("%s", text_member(record, "name", ""));
	put_text(record, "folder", folder);
	pthread_mutex_lock(&lock);
	if (number_member(member(records, name), "createdAt") <= number_member(record, "createdAt")) {
		older = json_object_get(member(records, name));
		json_object_object_add(records, name, record);
	}
	pthread_mutex_unlock(&lock);
	if (older)
		folder_remove(text_member(older, "folder", ""));
}

void snapshots_init(void)
{
	records = json_object_new_object();
	home = format_string("%s/snapshots", serving.folder);
	DIR *listing = make_folders(home, STATE_FOLDER_MODE) ? opendir(home) : NULL;
	if (!listing)
		die("cannot open %s: %m", home);
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (strlen(entry->d_name) != ID_LENGTH)
			continue;
		AUTO_MEMORY char *folder = format_string("%s/%s", home, entry->d_name);
		struct json_object *record = stored_load(folder);
		if (record)
			enlist(record, folder);
		else
			folder_remove(folder);
	}
	closedir(listing);
}

struct json_object *snapshot_find(const char *name, char **folder)
{
	LOCKED(&lock);
	struct json_object *record = json_copy(member(records, name));
	if (record)
		*folder = format_string("%s", text_member(record, "folder", ""));
	return record;
}

size_t snapshots_count(void)
{
	LOCKED(&lock);
	return (size_t)json_object_object_length(records);
}

static bool is_template(const char *name)
{
	char digest[CEILING_DIGEST_SIZE];
	ceiling_digest(name, digest);
	return digest[0];
}

static bool reserve(struct request *request, const char *name)
{
	if (!state_id_is_valid(name))
		return refuse(request, MHD_HTTP_BAD_REQUEST, "a snapshot's name may have letters, digits and _ + - .");
	if (is_template(name))
		return refuse(request, MHD_HTTP_CONFLICT, "'%s' is one of the server's templates; choose another name",
			      name);
	LOCKED(&lock);
	if ((size_t)json_object_object_length(records) + under_way - !!member(records, name) >= serving.most_snapshots)
		return refuse(request, MHD_HTTP_TOO_MANY_REQUESTS,
			      "the server's --max-snapshots is %" PRIu64 "; delete some first", serving.most_snapshots);
	under_way++;
	return true;
}

static struct json_object *describe(const char *name)
{
	struct json_object *info = json_object_new_object();
	put_text(info, "snapshotID", name);
	put_strings(info, "names", (struct strings){ &name, 1 });
	return info;
}

static bool take(struct request *request, const char *name, const char *folder)
{
	static const char *const inherited[] = { "root", "ceiling", "envVars" };
	struct box *box = request->box;
	LOCKED(&box->changing);
	AUTO_RUN run = { .words = WORDS("checkpoint", "--leave-running", "--image-path", folder, box->id) };
	if (!driver_run(&run))
		return refuse_run(request, "take the snapshot", &run);
	AUTO_JSON *of_box = box_record(box);
	AUTO_JSON *record = json_object_new_object();
	put_text(record, "name", name);
	put_text(record, "sandboxID", box->id);
	put_number(record, "createdAt", (uint64_t)wall_clock());
	for (size_t i = 0; i < ARRAY_SIZE(inherited); i++)
		json_object_object_add(record, inherited[i], json_copy(member(of_box, inherited[i])));
	if (!stored_save(folder, record) || !stored_flush(folder))
		return refuse(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "cannot write the snapshot's record: %m");
	enlist(TAKE(record), folder);
	return true;
}

void api_snapshot(struct request *request)
{
	char id[ID_LENGTH + 1];
	random_text(id, ID_LENGTH);
	const char *name = want_text(request, request->body, "name") ?: id;
	want_only(request, request->body, "name");
	if (request->has_failed || !reserve(request, name))
		return;
	AUTO_MEMORY char *folder = format_string("%s/%s", home, id);
	if (take(request, name, folder))
		reply_json(request, MHD_HTTP_CREATED, describe(name));
	else
		folder_remove(folder);
	LOCKED(&lock);
	under_way--;
}

void api_list_snapshots(struct request *request)
{
	const char *sandbox = query(request, "sandboxID"), *wanted = query(request, "name"), *name;
	struct json_object *record;
	AUTO_JSON *items = json_object_new_array();
	LOCKED(&lock);
	for_each_member(name, record, records) {
		if ((sandbox && strcmp(sandbox, text_member(record, "sandboxID", "")) != 0) ||
		    (wanted && strcmp(wanted, name) != 0))
			continue;
		struct json_object *item = describe(name);
		AUTO_MEMORY char *place = format_string("%020" PRId64 "%s", number_member(record, "createdAt"), name);
		put_text(item, "order", place);
		json_object_array_add(items, item);
	}
	reply_page(request, items, false, USUAL_PAGE);
}

void api_delete_snapshot(struct request *request)
{
	const char *name = request->operand;
	pthread_mutex_lock(&lock);
	AUTO_JSON *record = json_copy(member(records, name));
	json_object_object_del(records, name);
	pthread_mutex_unlock(&lock);
	if (record) {
		folder_remove(text_member(record, "folder", ""));
		reply_json(request, MHD_HTTP_NO_CONTENT, NULL);
	} else if (is_template(name)) {
		refuse(request, MHD_HTTP_FORBIDDEN, "'%s' is one of the server's templates, not a snapshot", name);
	} else {
		refuse(request, MHD_HTTP_NOT_FOUND, "there is no snapshot '%s'", name);
	}
}
