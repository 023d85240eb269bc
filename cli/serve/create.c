/* New sandboxes: from a template with `kordon do`, from a snapshot with `restore`, and from another with `fork`. The
 * policy goes on the command's standard input, since a command line is public. */
#include "cli/budget.h"
#include "cli/serve/boxes.h"
#include "cli/serve/ceiling.h"
#include "platform/base/host.h"

#define POLICY_ON_INPUT "--policy=/dev/stdin"
/* With this, a copy has only the network settings that it is given, and none of its origin's but the denials. */
#define OWN_NETWORK "--network=none"
#define MOST_COPIES 100

static void put_token(struct json_object *record, const char *key)
{
	char token[TOKEN_LENGTH + 1];
	random_text(token, TOKEN_LENGTH);
	put_text(record, key, token);
}

static void begin_life(struct json_object *record, int64_t seconds)
{
	put_number(record, "startedAt", (uint64_t)wall_clock());
	put_number(record, "timeout", (uint64_t)seconds);
	record_set_timeout(record, seconds);
	put_token(record, "accessToken");
	if (!bool_member(record, "allowPublicTraffic"))
		put_token(record, "trafficToken");
}

/* In whole seconds, so at least one. */
static int64_t first_timeout(struct request *request)
{
	return max(want_number(request, request->body, "timeout", LONGEST_TIMEOUT, USUAL_TIMEOUT), 1);
}

static bool launch(struct request *request, const char *const *words, struct json_object *policy,
		   struct json_object *record)
{
	int64_t seconds = number_member(record, "timeout");
	nanos lifetime = ceiling.limits.timeout ?: FOREVER;
	json_object_object_add(policy, "timeout",
			       seconds * SECOND <= lifetime ? json_object_new_int64(seconds)
							    : json_object_new_double((double)lifetime / SECOND));
	const char *text = json_text(policy, false);
	AUTO_RUN run = { .words = words, .folder = "/", .input = { (const uint8_t *)text, strlen(text) } };
	return driver_run(&run) || refuse_run(request, "start the sandbox", &run);
}

static bool has_other_denials(const struct box *box, struct json_object *policy)
{
	AUTO_JSON *state = box_state(box);
	return array_length(member(member(state, "policy"), "deny")) != array_length(member(policy, "deny"));
}

/* Takes on a sandbox that has just started, and returns its greeting. */
static struct json_object *welcome(struct request *request, const char *id, struct json_object *record,
				   struct json_object *policy, bool is_copy)
{
	begin_life(record, number_member(record, "timeout"));
	AUTO(box) *box = box_add(request, id, record);
	if (!box)
		return NULL;
	AUTO_JSON *changes = NULL;
	if (is_copy && has_other_denials(box, policy)) {
		changes = json_object_new_object();
		put_bool(changes, "reset-rules", true);
		json_object_object_add(changes, "allow", json_copy(member(policy, "allow")));
		json_object_object_add(changes, "deny", json_copy(member(policy, "deny")));
	}
	LOCKED(&box->changing);
	if ((!changes && !bool_member(record, "autoPause")) || box_update(request, box, record, changes))
		return box_greeting(box);
	box_delete(box);
	return NULL;
}

static struct json_object *record_from_body(struct request *request)
{
	struct json_object *body = request->body, *record = json_object_new_object();
	struct json_object *network = want(request, body, "network", json_type_object);
	want_only(request, body,
		  "templateID timeout metadata envVars secure allow_internet_access network autoPause "
		  "autoPauseMemory autoResume");
	want_only(request, network, "allowOut denyOut allowPublicTraffic");
	if (!want_bool(request, body, "autoPauseMemory", true))
		refuse(request, MHD_HTTP_NOT_IMPLEMENTED,
		       "a paused sandbox always keeps its memory in Kordon; leave 'autoPauseMemory' out");
	put_text(record, "templateID", want_text(request, body, "templateID") ?: BASE_TEMPLATE);
	put_number(record, "timeout", (uint64_t)first_timeout(request));
	json_merge(put_object(record, "metadata"), want_texts(request, body, "metadata", json_type_object));
	json_merge(put_object(record, "envVars"), want_variables(request, body, "envVars"));
	json_object_object_add(record, "network", network_wanted(request, network));
	put_bool(record, "allowPublicTraffic", want_bool(request, network, "allowPublicTraffic", true));
	put_bool(record, "autoPause", want_bool(request, body, "autoPause", false));
	put_bool(record, "autoResume",
		 want_bool(request, want(request, body, "autoResume", json_type_object), "enabled", false));
	return record;
}

static void note_root(struct json_object *record, const char *root)
{
	char digest[CEILING_DIGEST_SIZE];
	ceiling_digest(root, digest);
	put_text(record, "root", root);
	put_text(record, "ceiling", digest);
	struct boot_settings budget = { 0 };
	budget_apply(&ceiling.limits, &budget);
	put_number(record, "cpuCount", budget.cpus);
	put_number(record, "memoryMB", budget.memory_limit / MIB);
	put_number(record, "diskSizeMB", budget.disk_limit / MIB);
}

/* Returns the policy for it, and the snapshot's folder if the template is one. */
static struct json_object *choose_template(struct request *request, struct json_object *record, char **folder)
{
	const char *name = text_member(record, "templateID", "");
	struct json_object *policy = ceiling_policy(name);
	if (policy) {
		note_root(record, name);
		return policy;
	}
	AUTO_JSON *snapshot = snapshot_find(name, folder);
	if (!snapshot)
		refuse(request, MHD_HTTP_NOT_FOUND,
		       "there is no template or snapshot '%s'; the server's --template adds an image", name);
	if (!snapshot || !ceiling_admits(request, snapshot))
		return NULL;
	note_root(record, text_member(snapshot, "root", ""));
	struct json_object *variables = put_object(snapshot, "envVars");
	json_merge(variables, member(record, "envVars"));
	json_object_object_add(record, "envVars", json_object_get(variables));
	return ceiling_policy_for_copy();
}

void api_create(struct request *request)
{
	nanos start = host_monotonic();
	AUTO_MEMORY char *folder = NULL;
	AUTO_JSON *record = record_from_body(request);
	AUTO_JSON *policy = choose_template(request, record, &folder);
	if (!policy || !network_rules(request, member(record, "network"), policy) || !boxes_reserve(request, 1))
		return;
	char id[ID_LENGTH + 1];
	random_text(id, ID_LENGTH);
	const char *const *words =
		folder ? WORDS(OWN_NETWORK, "restore", "--detach", POLICY_ON_INPUT, "--image-path", folder, id)
		       : WORDS("do", "--detach", "--rm", POLICY_ON_INPUT, "--name", id);
	struct json_object *greeting =
		launch(request, words, policy, record) ? welcome(request, id, record, policy, folder != NULL) : NULL;
	boxes_unreserve(1);
	if (greeting) {
		metrics_count_creation(host_monotonic() - start);
		reply_json(request, MHD_HTTP_CREATED, greeting);
	}
}

static bool launch_copies(struct request *request, char (*ids)[ID_LENGTH + 1], size_t count, struct json_object *policy,
			  struct json_object *record)
{
	const char *const first[] = { OWN_NETWORK, "fork", POLICY_ON_INPUT, request->box->id };
	struct strings words = strings_of(first, ARRAY_SIZE(first));
	for (size_t i = 0; i < count; i++) {
		random_text(ids[i], ID_LENGTH);
		strings_add(&words, ids[i]);
	}
	LOCKED(&request->box->changing);
	bool has_launched = launch(request, words.items, policy, record);
	free(words.items);
	return has_launched;
}

void api_fork(struct request *request)
{
	nanos start = host_monotonic();
	size_t count = (size_t)want_number(request, request->body, "count", MOST_COPIES, 1);
	if (count == 0)
		refuse(request, MHD_HTTP_BAD_REQUEST, "'count' must be at least 1");
	AUTO_JSON *record = box_record(request->box);
	AUTO_JSON *policy = ceiling_policy_for_copy();
	put_number(record, "timeout", (uint64_t)first_timeout(request));
	if (!ceiling_admits(request, record) || !network_rules(request, member(record, "network"), policy) ||
	    !boxes_reserve(request, count))
		return;
	char ids[MOST_COPIES][ID_LENGTH + 1];
	AUTO_JSON *results = launch_copies(request, ids, count, policy, record) ? json_object_new_array() : NULL;
	for (size_t i = 0; results && i < count; i++) {
		struct json_object *result = json_object_new_object(),
				   *greeting = welcome(NULL, ids[i], record, policy, true);
		if (greeting) {
			metrics_count_creation((host_monotonic() - start) / (nanos)count);
			json_object_object_add(result, "sandbox", greeting);
		} else {
			put_number(put_object(result, "error"), "code", MHD_HTTP_INTERNAL_SERVER_ERROR);
			put_text(put_object(result, "error"), "message", "the copy failed; the server's log says why");
		}
		json_object_array_add(results, result);
	}
	boxes_unreserve(count);
	if (results)
		reply_json(request, MHD_HTTP_CREATED, TAKE(results));
}
