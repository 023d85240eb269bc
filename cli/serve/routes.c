/* Decides whether a request may be served, and by which handler. One listener has two services: the API, for whoever
 * has the key, and what E2B calls envd, which is in one sandbox and for whoever has that sandbox's token. */
#include <sha2.h>
#include <strings.h>

#include "cli/serve/boxes.h"
#include "platform/base/host.h"

struct api_route {
	const char *method, *path; /* in which '*' is a sandbox's id, and '?' any other name */
	handler *handle;
	enum dialect dialect;
};

static void be_healthy(struct request *request)
{
	reply_json(request, MHD_HTTP_NO_CONTENT, NULL);
}

static void envd_health(struct request *request)
{
	AUTO_CLOSE int keeper = box_enter(request, request->box);
	if (keeper >= 0)
		be_healthy(request);
}

static const struct api_route api[] = {
	{ "POST", "/sandboxes", api_create, DIALECT_REST },
	{ "POST", "/v2/sandboxes", api_create, DIALECT_REST },
	{ "GET", "/sandboxes", api_list_running, DIALECT_REST },
	{ "GET", "/v2/sandboxes", api_list, DIALECT_REST },
	{ "GET", "/sandboxes/metrics", NULL, DIALECT_REST },
	{ "GET", "/sandboxes/*", api_describe, DIALECT_REST },
	{ "DELETE", "/sandboxes/*", api_kill, DIALECT_REST },
	{ "POST", "/sandboxes/*/connect", api_connect, DIALECT_REST },
	{ "POST", "/v2/sandboxes/*/connect", api_connect, DIALECT_REST },
	{ "POST", "/sandboxes/*/resume", api_resume, DIALECT_REST },
	{ "POST", "/sandboxes/*/pause", api_pause, DIALECT_REST },
	{ "POST", "/sandboxes/*/timeout", api_timeout, DIALECT_REST },
	{ "POST", "/sandboxes/*/refreshes", api_refresh, DIALECT_REST },
	{ "PUT", "/sandboxes/*/network", api_network, DIALECT_REST },
	{ "GET", "/sandboxes/*/metrics", api_usage, DIALECT_REST },
	{ "POST", "/sandboxes/*/fork", api_fork, DIALECT_REST },
	{ "POST", "/sandboxes/*/snapshots", api_snapshot, DIALECT_REST },
	{ "GET", "/snapshots", api_list_snapshots, DIALECT_REST },
	{ "DELETE", "/templates/?", api_delete_snapshot, DIALECT_REST },
	{ "GET", "/metrics", api_prometheus, DIALECT_REST },
	{ "GET", "/health", be_healthy, DIALECT_REST },
	{ 0 },
};

static const struct api_route envd[] = {
	{ "GET", "/health", envd_health, DIALECT_REST },
	{ "GET", "/files", envd_download, DIALECT_REST },
	{ "POST", "/files", envd_upload, DIALECT_UPLOAD },
	{ "POST", "/process.Process/Start", envd_start, DIALECT_STREAM },
	{ "POST", "/process.Process/Connect", envd_connect, DIALECT_STREAM },
	{ "POST", "/process.Process/List", envd_list, DIALECT_CALL },
	{ "POST", "/process.Process/Update", envd_resize, DIALECT_CALL },
	{ "POST", "/process.Process/SendInput", envd_input, DIALECT_CALL },
	{ "POST", "/process.Process/CloseStdin", envd_close_input, DIALECT_CALL },
	{ "POST", "/process.Process/SendSignal", envd_signal, DIALECT_CALL },
	{ "POST", "/process.Process/StreamInput", NULL, DIALECT_STREAM },
	{ "POST", "/filesystem.Filesystem/Stat", envd_stat, DIALECT_CALL },
	{ "POST", "/filesystem.Filesystem/MakeDir", envd_make_folder, DIALECT_CALL },
	{ "POST", "/filesystem.Filesystem/Move", envd_move, DIALECT_CALL },
	{ "POST", "/filesystem.Filesystem/ListDir", envd_list_folder, DIALECT_CALL },
	{ "POST", "/filesystem.Filesystem/Remove", envd_remove, DIALECT_CALL },
	{ "POST", "/filesystem.Filesystem/WatchDir", envd_watch, DIALECT_STREAM },
	{ "POST", "/filesystem.Filesystem/CreateWatcher", envd_create_watcher, DIALECT_CALL },
	{ "POST", "/filesystem.Filesystem/GetWatcherEvents", envd_watcher_events, DIALECT_CALL },
	{ "POST", "/filesystem.Filesystem/RemoveWatcher", envd_remove_watcher, DIALECT_CALL },
	{ 0 },
};

static bool matches(const char *pattern, const char *path, struct cursor *operand)
{
	size_t fixed = strcspn(pattern, "*?");
	if (!pattern[fixed] || strncmp(pattern, path, fixed) != 0)
		return !pattern[fixed] && strcmp(pattern, path) == 0;
	*operand = (struct cursor){ (const uint8_t *)path + fixed, strcspn(path + fixed, "/") };
	return operand->left && strcmp(pattern + fixed + 1, path + fixed + operand->left) == 0;
}

static const struct api_route *choose(struct request *request, const struct api_route *table, const char *method,
				      const char *path)
{
	for (const struct api_route *row = table; row->path; row++) {
		struct cursor operand = { (const uint8_t *)"", 0 };
		if (strcmp(row->method, method) != 0 || !matches(row->path, path, &operand))
			continue;
		request->operand = format_string("%.*s", (int)operand.left, (const char *)operand.pos);
		request->handle = row->handle;
		request->dialect = row->dialect;
		if (row->handle)
			return row;
		break;
	}
	refuse(request, MHD_HTTP_NOT_IMPLEMENTED, "%s %s is not supported by Kordon; see its api.md for what is",
	       method, path);
	return NULL;
}

static void route_api(struct request *request, const char *method, const char *path)
{
	const char *bearer = header(request, MHD_HTTP_HEADER_AUTHORIZATION) ?: "";
	const char *key = starts_with(bearer, "Bearer ") ? bearer + strlen("Bearer ") : NULL;
	if (!is_key(header(request, "X-API-Key") ?: key)) {
		refuse(request, MHD_HTTP_UNAUTHORIZED, "the key is missing or wrong; send the server's as X-API-Key");
		return;
	}
	const struct api_route *row = choose(request, api, method, path);
	if (row && strchr(row->path, '*') && !(request->box = box_find(request->operand)))
		refuse(request, MHD_HTTP_NOT_FOUND, "there is no sandbox %s", request->operand);
}

static bool is_signed_by(const struct box *box, const char *start, const char *end, const char *signature)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	AUTO_MEMORY char *text = format_string("%s%s%s", start, box->access_token, end);
	SHA2_CTX context;
	SHA256Init(&context);
	SHA256Update(&context, (const uint8_t *)text, strlen(text));
	SHA256Final(digest, &context);
	AUTO_MEMORY char *digits = base64_encode((struct cursor){ digest, sizeof(digest) });
	digits[strcspn(digits, "=")] = '\0';
	return box->access_token[0] && starts_with(signature, "v1_") &&
	       secrets_match(signature + strlen("v1_"), digits);
}

/* A signed URL does not say which sandbox it is for, so each is tried. */
static void route_signed(struct request *request, const char *method, const char *signature)
{
	const char *expiry = query(request, "signature_expiration");
	AUTO_MEMORY char *start =
		format_string("%s:%s:%s:", query(request, "path") ?: "", strcmp(method, "GET") == 0 ? "read" : "write",
			      query(request, "username") ?: "");
	AUTO_MEMORY char *end = format_string("%s%s", expiry ? ":" : "", expiry ?: "");
	struct box_list all = boxes_all();
	for (size_t i = 0; i < all.count && !request->box; i++)
		if (is_signed_by(all.items[i], start, end, signature))
			request->box = box_ref(all.items[i]);
	box_list_free(&all);
	if (!request->box)
		refuse(request, MHD_HTTP_UNAUTHORIZED, "the signature is wrong, or its sandbox has ended");
	else if (query_number(request, "signature_expiration", INT64_MAX) < (uint64_t)(wall_clock() / SECOND))
		refuse(request, MHD_HTTP_UNAUTHORIZED, "the signature has expired");
	else
		choose(request, envd, method, "/files");
}

static void check_codec(struct request *request)
{
	const char *type = header(request, MHD_HTTP_HEADER_CONTENT_TYPE) ?: "";
	const char *wanted = request->dialect == DIALECT_CALL ? "application/json" : "application/connect+json";
	if (request->dialect < DIALECT_CALL || strncasecmp(type, wanted, strlen(wanted)) == 0)
		return;
	request->dialect = DIALECT_CALL;
	refuse(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "only the JSON codec is supported; send %s", wanted);
}

static void route_envd(struct request *request, const char *method, const char *path, const char *id)
{
	if (!(request->box = box_find(id)))
		refuse(request, MHD_HTTP_BAD_GATEWAY, "there is no sandbox %s", id);
	else if (!secrets_match(header(request, "X-Access-Token"), request->box->access_token))
		refuse(request, MHD_HTTP_UNAUTHORIZED, "the sandbox's X-Access-Token is missing or wrong");
	else if (strcmp(header(request, "E2b-Sandbox-Port") ?: ENVD_PORT, ENVD_PORT) != 0)
		refuse(request, MHD_HTTP_NOT_IMPLEMENTED, "guest ports are not served here, but at PORT-%s.%s", id,
		       serving.domain);
	else if (choose(request, envd, method, path))
		check_codec(request);
}

void route(struct request *request, const char *method, const char *path)
{
	const char *host = header(request, MHD_HTTP_HEADER_HOST) ?: "", *id = header(request, "E2b-Sandbox-Id");
	const char *signature = strcmp(path, "/files") == 0 ? query(request, "signature") : NULL;
	if (!is_own_host(host))
		refuse(request, MHD_HTTP_FORBIDDEN, "this server is not the Host '%s'; --host gives it another name",
		       host);
	else if (header(request, "Origin"))
		refuse(request, MHD_HTTP_FORBIDDEN,
		       "the request has an Origin, and web pages may not call this server");
	else if (signature)
		route_signed(request, method, signature);
	else if (id)
		route_envd(request, method, path, id);
	else
		route_api(request, method, path);
}
