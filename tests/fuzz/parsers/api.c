/* A target for what a client sends to kordon serve. Its bytes go through libmicrohttpd, the routes and the checks of
 * the key, as far as a handler. The sandbox is a stand-in, whose /etc/passwd and /etc/group are part of the input. */
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/serve/account.h"
#include "cli/serve/ceiling.h"
#include "cli/warden/rules.h"
#include "tests/fuzz/parsers/api.h"

#define MOST_ROUNDS 64

static struct cursor database;

static int read_piece(uint64_t offset, struct cursor *bytes)
{
	*bytes = database;
	return cursor_skip(bytes, offset) ? (int)bytes->left : 0;
}

static int touch(const void *bytes, size_t length)
{
	free(copy_of((struct cursor){ bytes, length }));
	return 0;
}

static int open_path(const char *path, struct files_info *info)
{
	ASSERT(path[0] == '/');
	if (info)
		*info = (struct files_info){ .size = database.left };
	return 0;
}

/* NOLINTBEGIN(bugprone-suspicious-include) */
#define files_connect(via, user, out) ((void)(via), (void)(user), *(out) = NULL, 0)
#define files_open(files, path, info) open_path(path, info)
#define files_read(files, offset, length, bytes) ((void)(files), (void)(length), read_piece(offset, bytes))
#define files_create(files, path, flags, mode) open_path(path, NULL)
#define files_write(files, bytes, length) touch(bytes, length)
#define files_close(files) touch("", 1)
#include "cli/serve/account.c"
#include "cli/serve/http.c"
#include "cli/serve/transfer.c"
/* NOLINTEND(bugprone-suspicious-include) */

struct policy ceiling;

struct json_object *box_state(UNUSED const struct box *box)
{
	return json_tokener_parse(JSON({ "plan" : { "uid" : 1000, "environment" : ["HOME=/home"] } }));
}

bool refuse_file(struct request *request, UNUSED int error, UNUSED const char *action, const char *path)
{
	return refuse(request, MHD_HTTP_BAD_REQUEST, "%s", path);
}

void metrics_count_answer(UNUSED unsigned status)
{
}

static void check_caller(struct request *request)
{
	ASSERT(strstr(header(request, "X-API-Key") ?: header(request, "Authorization") ?: "", SOME_KEY) ||
	       strcmp(header(request, "X-Access-Token") ?: "", SOME_TOKEN) == 0);
	ASSERT(!header(request, "Origin"));
}

static void act_as_user(struct request *request)
{
	check_caller(request);
	want_deadline(request);
	want_variables(request, want(request, request->body, "process", json_type_object), "envs");
	AUTO(account) *account = request->box ? account_open_files(request) : NULL;
	struct json_object *entry = json_object_new_object();
	if (account)
		account_put_owners(account, entry, &(struct files_info){ .uid = account->settings.uid });
	reply_json(request, MHD_HTTP_OK, entry);
}

static struct strings texts_in(struct json_object *list)
{
	struct strings texts = { 0 };
	for (size_t i = 0; i < array_length(list); i++)
		strings_add(&texts, json_object_get_string(json_object_array_get_idx(list, i)));
	return texts;
}

static void check_destination(const struct rules *ours, const struct rules *servers, struct destination to)
{
	ASSERT(rules_refuse(ours, &to) || !rules_refuse(servers, &to));
}

/* Tries each rule's own host, and one below it, at both ends of its ports. */
static void check_rules(struct json_object *policy)
{
	struct rules ours, servers;
	struct ip_address public;
	ASSERT(address_parse(bytes_of("1.2.3.4"), &public));
	ASSERT(!rules_parse(texts_in(member(policy, "allow")), texts_in(member(policy, "deny")), &ours));
	ASSERT(!rules_parse(ceiling.egress.allow, ceiling.egress.deny, &servers));
	for (uint32_t i = 0; i < 2 * ours.allow.count; i++) {
		const struct rule *rule = &ours.allow.items[i / 2];
		struct destination to = { .address = rule->kind == RULE_BLOCK ? rule->first : public,
					  .port = i % 2 ? rule->highest_port : rule->lowest_port };
		snprintf(to.name, sizeof(to.name), "%s%.200s", rule->kind == RULE_BELOW_NAME ? "a." : "",
			 rule->kind == RULE_BLOCK ? "" : rule->name);
		check_destination(&ours, &servers, to);
	}
	rules_free(&ours);
	rules_free(&servers);
}

void api_network(struct request *request)
{
	check_caller(request);
	want_only(request, request->body, "allowOut denyOut allow_internet_access");
	AUTO_JSON *wanted = network_wanted(request, request->body);
	struct json_object *policy = json_object_new_object();
	if (network_rules(request, wanted, policy))
		check_rules(policy);
	reply_json(request, MHD_HTTP_OK, policy);
}

#define STAND_IN __attribute__((alias("act_as_user")))
handler api_create STAND_IN, api_fork STAND_IN, api_connect STAND_IN, api_resume STAND_IN, api_pause STAND_IN,
	api_timeout STAND_IN, api_refresh STAND_IN, api_kill STAND_IN, api_snapshot STAND_IN,
	api_list_snapshots STAND_IN, api_delete_snapshot STAND_IN, api_usage STAND_IN, api_prometheus STAND_IN,
	envd_start STAND_IN, envd_connect STAND_IN, envd_list STAND_IN, envd_resize STAND_IN, envd_input STAND_IN,
	envd_close_input STAND_IN, envd_signal STAND_IN, envd_stat STAND_IN, envd_make_folder STAND_IN,
	envd_move STAND_IN, envd_list_folder STAND_IN, envd_remove STAND_IN, envd_watch STAND_IN,
	envd_create_watcher STAND_IN, envd_watcher_events STAND_IN, envd_remove_watcher STAND_IN;

#define AS_CLIENT "Host: localhost\r\nX-API-Key: " SOME_KEY "\r\n"
#define IN_SANDBOX "Host: [::1]:1\r\nE2b-Sandbox-Id: " SOME_ID "\r\nX-Access-Token: " SOME_TOKEN "\r\n"
#define SEED_REQUEST(line, headers, body) seed_request(line " HTTP/1.1\r\n" headers, body, sizeof(body) - 1)

static void seed_request(const char *head, const char *body, size_t length)
{
	static const char users[] = "root:x:0:0::/root:/bin/sh\napp:x:7:7::/srv:\nstaff:x:50:app,root\n";
	const char *text = format_string("%sContent-Length: %zu\r\n\r\n", head, length);
	seed_piece(users, strlen(users));
	seed_put(text, strlen(text));
	seed_put(body, length);
	seed_end();
}

static void seed_api(void)
{
	SEED_REQUEST("GET /v2/sandboxes?metadata=a%3Db%26c%3D%2520&startedAfter=2030-01-31T12:00:00.5Z&limit=1"
		     "&order=asc&state=running&nextToken=0",
		     AS_CLIENT, "");
	SEED_REQUEST("PUT /sandboxes/" SOME_ID "/network", AS_CLIENT,
		     "{\"allowOut\":[\"a.svc.test\",\"*.b.svc.test:80\",\"10.1.0.0/16\",\"[fd00::1]:443\",\"x.org\"],"
		     "\"denyOut\":[\"0.0.0.0/0\",\"@npm\"]}");
	SEED_REQUEST("POST /process.Process/Start",
		     IN_SANDBOX "Content-Type: application/connect+json\r\nConnect-Timeout-Ms: 5\r\n"
				"Authorization: Basic YXBwOg==\r\n",
		     "\0\0\0\0\36{\"process\":{\"envs\":{\"A\":\"1\"}}}");
	SEED_REQUEST(
		"POST /files?username=app", IN_SANDBOX "Content-Type: multipart/form-data; boundary=cut\r\n",
		"--cut\r\nContent-Disposition: form-data; name=\"file\"; filename=\"~/%22a\"\r\n\r\none\r\n"
		"--cut\r\nContent-Disposition: form-data; name=\"file\"; filename=\"../b\"\r\n\r\n\r\n--cut--\r\n");
	SEED_REQUEST("POST /files?path=a",
		     IN_SANDBOX "Content-Type: application/octet-stream\r\nContent-Encoding: gzip\r\n",
		     "\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\x04\0\x43\xbe\xb7\xe8\x01\0\0\0");
	SEED_REQUEST("GET /files?path=a", IN_SANDBOX, "");
	SEED_REQUEST("GET /files?path=a&signature=v1_a&signature_expiration=9", "Host: 127.0.0.1\r\n", "");
}

static void fuzz_api(struct cursor input)
{
	static const char *allowed[] = { "*.svc.test:1-1000", "10.0.0.0/8:22", "[fd00::/16]", "*:443" };
	static const char *denied[] = { "admin.svc.test" };
	static const struct sockaddr_un place = { AF_UNIX, "/socket" };
	if (!next_piece(&input, &database))
		return;
	server_begin();
	ceiling.egress.allow = (struct strings){ allowed, ARRAY_SIZE(allowed) };
	ceiling.egress.deny = (struct strings){ denied, ARRAY_SIZE(denied) };
	struct MHD_Daemon *daemon = start_daemon(0, listener_open("--listen", place.sun_path).socket);
	int client = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	ASSERT(connect(client, (const struct sockaddr *)&place, sizeof(place)) == 0);
	ASSERT(daemon && write(client, input.pos, input.left) >= 0 && shutdown(client, SHUT_WR) == 0);
	char answer[PIPE_BUF];
	for (int round = 0; round < MOST_ROUNDS && read(client, answer, sizeof(answer)) != 0; round++)
		MHD_run(daemon);
	MHD_stop_daemon(daemon);
}
FUZZ_TARGET(api)
