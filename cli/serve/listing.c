/* Describes and lists sandboxes. */
#include <inttypes.h>
#include <time.h>

#include "cli/serve/boxes.h"

#define USUAL_PAGE 100

static void copy_members(struct json_object *to, struct json_object *from, const char *keys)
{
	const char *key;
	struct json_object *value;
	for_each_member(key, value, from)
		if (is_listed(key, keys))
			json_object_object_add(to, key, json_object_get(value));
}

static struct json_object *identity_of(const struct box *box, struct json_object *record)
{
	struct json_object *identity = json_object_new_object();
	put_text(identity, "sandboxID", box->id);
	put_text(identity, "clientID", "kordon");
	put_text(identity, "envdVersion", ENVD_VERSION);
	put_text(identity, "domain", serving.domain);
	copy_members(identity, record, "templateID");
	return identity;
}

struct json_object *box_greeting(struct box *box)
{
	AUTO_JSON *record = box_record(box);
	struct json_object *greeting = identity_of(box, record);
	put_text(greeting, "envdAccessToken", box->access_token);
	if (box->traffic_token[0])
		put_text(greeting, "trafficAccessToken", box->traffic_token);
	return greeting;
}

static void copy_date(struct json_object *to, struct json_object *from, const char *key)
{
	nanos time = number_member(from, key);
	put_date(to, key, time / SECOND, (uint32_t)(time % SECOND));
}

static struct json_object *summary_of(const struct box *box, struct json_object *record)
{
	struct json_object *summary = identity_of(box, record);
	copy_members(summary, record, "metadata cpuCount memoryMB diskSizeMB");
	copy_date(summary, record, "startedAt");
	copy_date(summary, record, "endAt");
	put_text(summary, "state", READ_ONCE(box->is_paused) ? "paused" : "running");
	return summary;
}

void api_describe(struct request *request)
{
	AUTO_JSON *record = box_record(request->box);
	struct json_object *detail = summary_of(request->box, record), *lifecycle = put_object(detail, "lifecycle");
	put_text(detail, "envdAccessToken", request->box->access_token);
	copy_members(detail, member(record, "network"), "allowInternetAccess");
	copy_members(put_object(detail, "network"), member(record, "network"), "allowOut denyOut");
	copy_members(put_object(detail, "network"), record, "allowPublicTraffic");
	copy_members(lifecycle, record, "autoResume");
	put_text(lifecycle, "onTimeout", bool_member(record, "autoPause") ? "pause" : "kill");
	reply_json(request, MHD_HTTP_OK, detail);
}

static const char *order_of(struct json_object *item)
{
	return text_member(item, "order", "");
}

static int compare_items(const void *a, const void *b)
{
	return strcmp(order_of(*(struct json_object *const *)a), order_of(*(struct json_object *const *)b));
}

void reply_page(struct request *request, struct json_object *items, bool ascends, uint64_t usual_limit)
{
	uint64_t limit = max(query_number(request, "limit", usual_limit), 1u);
	const char *first = query(request, "nextToken") ?: "", *next = NULL;
	struct json_object *page = json_object_new_array();
	size_t count = array_length(items);
	json_object_array_sort(items, compare_items);
	for (size_t i = 0; i < count && !next; i++) {
		struct json_object *item = json_object_array_get_idx(items, ascends ? i : count - 1 - i);
		int place = strcmp(order_of(item), first);
		if (first[0] && (ascends ? place < 0 : place > 0))
			continue;
		if (array_length(page) == limit) {
			next = order_of(item);
		} else {
			json_object_object_del(item, "order");
			json_object_array_add(page, json_object_get(item));
		}
	}
	reply_json(request, MHD_HTTP_OK, page);
	if (next && !request->has_failed)
		MHD_add_response_header(request->response, "X-Next-Token", next);
}

/* The SDKs encode each name and value twice. */
static char *decode_twice(char *text)
{
	for (char *plus = text; (plus = strchr(plus, '+'));)
		*plus = ' ';
	MHD_http_unescape(text);
	MHD_http_unescape(text);
	return text;
}

static struct json_object *wanted_metadata(struct request *request)
{
	struct json_object *wanted = json_object_new_object();
	AUTO_MEMORY char *text = format_string("%s", query(request, "metadata") ?: "");
	for (char *rest = text, *value; (value = strsep(&rest, "&"));) {
		char *key = strsep(&value, "=");
		if (value)
			put_text(wanted, decode_twice(key), decode_twice(value));
		else if (key[0])
			refuse(request, MHD_HTTP_BAD_REQUEST, "'metadata' must be like user=abc&app=prod");
	}
	return wanted;
}

static nanos wanted_start(struct request *request)
{
	const char *text = query(request, "startedAfter");
	if (!text)
		return 0;
	struct tm parts = { 0 };
	char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
	double fraction = rest && *rest == '.' ? strtod(rest, &rest) : 0;
	if (!rest || fraction >= 1 || !(rest = strptime(rest, "%z", &parts)) || *rest) {
		refuse(request, MHD_HTTP_BAD_REQUEST, "'startedAfter' must be a time like 2030-01-31T12:00:00Z");
		return 0;
	}
	int64_t offset = parts.tm_gmtoff, seconds = timegm(&parts) - offset;
	return min(max(seconds, 0), FOREVER / SECOND - 1) * SECOND + (nanos)(fraction * SECOND);
}

static bool has_metadata(struct json_object *record, struct json_object *wanted)
{
	const char *key;
	struct json_object *value;
	for_each_member(key, value, wanted)
		if (!json_object_equal(member(member(record, "metadata"), key), value))
			return false;
	return true;
}

static void list(struct request *request, const char *states, uint64_t usual_limit)
{
	AUTO_JSON *metadata = wanted_metadata(request);
	AUTO_JSON *items = json_object_new_array();
	const char *template = query(request, "template"), *order = query(request, "order") ?: "desc";
	nanos earliest = wanted_start(request);
	if (!is_listed(order, "asc desc") || !is_listed(states, "running paused running,paused paused,running"))
		refuse(request, MHD_HTTP_BAD_REQUEST, "'order' is asc or desc, and 'state' running, paused or both");
	struct box_list all = boxes_all();
	for (size_t i = 0; i < all.count; i++) {
		struct box *box = all.items[i];
		AUTO_JSON *record = box_record(box);
		AUTO_JSON *item = summary_of(box, record);
		nanos start = number_member(record, "startedAt");
		AUTO_MEMORY char *place = format_string("%020" PRId64 "%s", start, box->id);
		put_text(item, "order", place);
		if (strstr(states, text_member(item, "state", "")) && start >= earliest &&
		    has_metadata(record, metadata) &&
		    (!template || strcmp(template, text_member(record, "templateID", "")) == 0))
			json_object_array_add(items, TAKE(item));
	}
	box_list_free(&all);
	reply_page(request, items, strcmp(order, "asc") == 0, usual_limit);
}

void api_list(struct request *request)
{
	list(request, query(request, "state") ?: "running,paused", USUAL_PAGE);
}

void api_list_running(struct request *request)
{
	list(request, "running", UINT64_MAX);
}
