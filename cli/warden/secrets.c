/* Holds the secrets' values, and puts them in place of placeholders. */
#include "cli/warden/secrets.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <strings.h>

#include "cli/warden/authority.h"
#include "cli/warden/buffers.h"
#include "cli/warden/orders.h"
#include "cli/warden/scrub.h"
#include "cli/warden/secret_plan.h"

#define HTTPS_PORT 443
#define BASIC "Basic "
/* A head full of placeholders must not grow without bound. The rest stay as they are. */
#define MOST_FILLED_BYTES (256 * KIB)

static struct secret {
	struct secret_spec spec;
	const char *value;
} * secrets;
static uint32_t secret_count;

void secrets_start(struct field plan, struct descriptors *fds, struct json_object *answer)
{
	struct field given = field_of(plan, "secrets");
	struct rule_list hosts = { 0 };
	if (!given.value)
		return;
	for_each_item(text, field_of(given, "specs")) {
		struct secret secret = { .spec = secret_spec_parse(field_string(text, "")) };
		secret.value = field_string(field_required(field_of(field_of(given, "values"), secret.spec.name)), "");
		scrub_add(secret.value);
		APPEND(hosts.items, hosts.count) = secret.spec.rule;
		APPEND(secrets, secret_count) = secret;
	}
	const char *id = field_string(field_of(given, "authority"), "");
	put_text(answer, "certificate", authority_start(hosts, id, fds->of[PLAN_FD_SEED]));
	trust_start(field_string(field_of(given, "roots"), ""), field_strings(field_of(given, "ca_files")));
	free(hosts.items);
}

static bool names_host(const struct rule *rule, const char *host)
{
	struct ip_address address;
	if (address_parse(cursor_of_text(host), &address))
		return rule->kind == RULE_BLOCK && ip_in_prefix(address, rule->first, rule->prefix_length);
	size_t length = strlen(host), suffix = strlen(rule->name);
	if (rule->kind == RULE_BELOW_NAME)
		return length > suffix && host[length - suffix - 1] == '.' &&
		       !strcmp(host + length - suffix, rule->name);
	return rule->kind == RULE_NAME && strcmp(host, rule->name) == 0;
}

/* Whoever names port 443 means TLS, and the guest is not to choose otherwise. */
static bool applies(const struct secret *secret, const struct secret_route *route)
{
	const struct rule *rule = &secret->spec.rule;
	if (route->is_plain && (rule->lowest_port != rule->highest_port || route->port == HTTPS_PORT))
		return false;
	return route->port >= rule->lowest_port && route->port <= rule->highest_port && names_host(rule, route->host);
}

bool secrets_cover(const struct secret_route *route)
{
	for (const struct secret *secret = secrets; secret < secrets + secret_count; secret++)
		if (applies(secret, route))
			return true;
	return false;
}

static const struct secret *secret_at(const struct secret_route *route, const char *text)
{
	for (const struct secret *secret = secrets; secret < secrets + secret_count; secret++)
		if (*text == secret->spec.placeholder[0] && starts_with(text, secret->spec.placeholder) &&
		    applies(secret, route))
			return secret;
	return NULL;
}

static void note_use(struct strings *used, const char *name)
{
	for (uint32_t i = 0; i < used->count; i++)
		if (strcmp(used->items[i], name) == 0)
			return;
	strings_add(used, name);
}

/* False if it had no placeholder. */
static bool fill(const struct secret_route *route, const char *text, size_t room, struct evbuffer *out,
		 struct strings *used)
{
	const char *start = text;
	for (const char *at = text; *at;) {
		const struct secret *secret = secret_at(route, at);
		if (!secret || strlen(secret->value) > room) {
			at++;
			continue;
		}
		buffer_add(out, text, (size_t)(at - text));
		buffer_add_text(out, secret->value);
		room -= strlen(secret->value);
		note_use(used, secret->spec.name);
		text = at += strlen(secret->spec.placeholder);
	}
	buffer_add_text(out, text);
	return text != start;
}

/* False, with nothing added, if the credentials are not base64 or have no placeholder. */
static bool fill_basic(const struct secret_route *route, const char *encoded, size_t room, struct evbuffer *out,
		       struct strings *used)
{
	size_t length = strlen(encoded);
	char *credentials = warden_alloc(length + 1);
	struct evbuffer *filled = buffer_new();
	bool changed = EVP_DecodeBlock((uint8_t *)credentials, (const uint8_t *)encoded, (int)length) > 0 &&
		       fill(route, credentials, room, filled, used);
	if (changed) {
		char *again = base64_of(evbuffer_pullup(filled, -1), evbuffer_get_length(filled));
		buffer_add_text(out, BASIC);
		buffer_add_text(out, again);
		free(again);
	}
	evbuffer_free(filled);
	free(credentials);
	return changed;
}

void secrets_fill_header(const struct secret_route *route, const char *name, const char *value, struct evbuffer *out,
			 struct strings *used)
{
	size_t room = MOST_FILLED_BYTES - min(evbuffer_get_length(out), MOST_FILLED_BYTES);
	bool is_basic = strcasecmp(name, "Authorization") == 0 && strncasecmp(value, BASIC, strlen(BASIC)) == 0;
	if (!is_basic || !fill_basic(route, value + strlen(BASIC), room, out, used))
		fill(route, value, room, out, used);
}
