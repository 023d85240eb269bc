/* Talks to a registry: finds its scheme, answers its challenges, and explains its refusals. */
#include "cli/image/helper/registry.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define DOCKER_HUB_SERVER "registry-1.docker.io"
#define MOST_TRIES 4
#define FIRST_PAUSE_MICROSECONDS 200000
#define MANIFEST_TYPES                                                                          \
	"application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " \
	"application/vnd.docker.distribution.manifest.list.v2+json, "                           \
	"application/vnd.docker.distribution.manifest.v2+json"

struct registry registry_open(const struct image_ref *ref, struct credentials credentials)
{
	size_t length = ref->host[0] == '[' ? strcspn(ref->host, "]") + 1 : strcspn(ref->host, ":");
	bool is_loopback = is_loopback_host(format_string("%.*s", (int)length, ref->host));
	http_init(is_loopback);
	return (struct registry){ ref, credentials, "https", .may_be_plain = is_loopback };
}

/* The value of `name` in a challenge like: Bearer realm="https://a/b",service=c */
static const char *parameter(const char *challenge, const char *name)
{
	char *rest = format_string("%s", challenge + strcspn(challenge, " "));
	while (rest) {
		rest += strspn(rest, ", \t");
		const char *key = strsep(&rest, "=");
		bool is_quoted = rest && rest[0] == '"';
		rest += is_quoted;
		const char *value = strsep(&rest, is_quoted ? "\"" : ", ");
		if (value && strcasecmp(key, name) == 0)
			return value;
	}
	return NULL;
}

/* The registry's own words for a refusal, in brackets. */
static const char *explanation(const struct response *response)
{
	struct json_object *message = NULL;
	json_pointer_get(json_tokener_parse(response->body.text), "/errors/0/message", &message);
	return format_string("(HTTP %ld%s%.200s)", response->status, message ? ": " : "",
			     message ? json_object_get_string(message) : "");
}

static _Noreturn void give_up(const struct registry *registry, const struct response *response)
{
	const char *host = registry->ref->host, *why = explanation(response);
	if (response->fault)
		die("cannot get it from %s", response->cause);
	if (response->status == HTTP_NOT_FOUND)
		die("not found in the registry %s; check the name and the tag", why);
	if (response->is_foreign || (response->status != HTTP_UNAUTHORIZED && response->status != HTTP_FORBIDDEN))
		die("the registry failed %s; try again later", why);
	if (registry->credentials.user || registry->credentials.refresh_token)
		die("access is denied to your credentials %s; check the name, or run docker login %s again", why, host);
	die("access is denied %s; check the name, or run docker login %s", why, host);
}

static const char *basic_authorization(const struct credentials *credentials)
{
	return credentials->user ? http_basic(credentials->user, credentials->password) : NULL;
}

static const char *ask_for_token(const struct registry *registry, const char *challenge)
{
	const char *realm = parameter(challenge, "realm"), *service = parameter(challenge, "service");
	if (!realm)
		die("the registry asks for a token, but does not say where to get one");
	/* Whatever the challenge suggests, the token is to be good only for reading this repository. */
	const char *query =
		format_string("scope=%s", http_escape(format_string("repository:%s:pull", registry->ref->repository)));
	if (service)
		query = format_string("service=%s&%s", http_escape(service), query);
	struct request request = { .url = realm };
	if (registry->credentials.refresh_token) {
		request.form = format_string("%s&client_id=kordon&grant_type=refresh_token&refresh_token=%s", query,
					     http_escape(registry->credentials.refresh_token));
	} else {
		request.url = format_string("%s%c%s", realm, strchr(realm, '?') ? '&' : '?', query);
		request.authorization = basic_authorization(&registry->credentials);
	}
	struct response response = http_send(&request);
	if (response.fault || response.status != HTTP_OK)
		give_up(registry, &response);
	struct field answer = document_fields(response.body, NULL, "the registry's token");
	const char *token = field_string(field_of(answer, "token"), "");
	return format_string("Bearer %s",
			     token[0] ? token : field_string(field_required(field_of(answer, "access_token")), ""));
}

/* False if the response is no challenge that can be met. */
static bool log_in(struct registry *registry, const struct response *response)
{
	const char *challenge = response->challenge;
	if (response->status != HTTP_UNAUTHORIZED || response->is_foreign || !challenge)
		return false;
	if (strncasecmp(challenge, "Bearer", strlen("Bearer")) == 0)
		registry->authorization = ask_for_token(registry, challenge);
	else if (strncasecmp(challenge, "Basic", strlen("Basic")) == 0)
		registry->authorization = basic_authorization(&registry->credentials);
	return registry->authorization != NULL;
}

static struct response send_request(const struct registry *registry, const char *path, struct download *download)
{
	const struct image_ref *ref = registry->ref;
	const char *server = strcmp(ref->host, DOCKER_HUB) == 0 ? DOCKER_HUB_SERVER : ref->host;
	return http_send(&(struct request){
		.url = format_string("%s://%s/v2/%s/%s", registry->scheme, server, ref->repository, path),
		.accept = starts_with(path, "manifests/") ? MANIFEST_TYPES : NULL,
		.authorization = registry->authorization,
		.download = download,
	});
}

/* A token may expire during a pull, so any request may meet a challenge. */
static struct response try_once(struct registry *registry, const char *path, struct download *download)
{
	struct response response = send_request(registry, path, download);
	if (registry->may_be_plain && response.fault == FAULT_NOT_TLS && !response.is_foreign) {
		registry->scheme = "http";
		response = send_request(registry, path, download);
	}
	registry->may_be_plain = false;
	return log_in(registry, &response) ? send_request(registry, path, download) : response;
}

struct response registry_get(struct registry *registry, const char *path, struct download *download)
{
	for (int tries = 1;; tries++) {
		struct response response = try_once(registry, path, download);
		long status = response.fault ? 0 : response.status;
		if (status == HTTP_OK || (download && (status == HTTP_PARTIAL || status == HTTP_BAD_RANGE)))
			return response;
		bool may_pass =
			response.fault == FAULT_CUT || status == HTTP_TOO_MANY || status >= HTTP_FIRST_SERVER_ERROR;
		if (!may_pass || tries == MOST_TRIES)
			give_up(registry, &response);
		usleep(FIRST_PAUSE_MICROSECONDS << (tries - 1));
	}
}
