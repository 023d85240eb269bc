/* Reads the proxy's variables as curl does, and words its CONNECT requests. */
#include "cli/warden/proxy.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define HTTP_PORT 80
#define SCHEME "http://"
#define STATUS_DIGITS 3
#define BASE64_BITS 6

static char *base64(const uint8_t *bytes, size_t length)
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	size_t size = (length + 2) / 3 * 4;
	char *text = resize_array(NULL, size + 1, 1);
	for (size_t i = 0; i < size; i++) {
		size_t bit = i * BASE64_BITS, at = bit / 8;
		unsigned pair = (at < length ? bytes[at] : 0) << 8 | (at + 1 < length ? bytes[at + 1] : 0);
		text[i] = (char)(at < length ? digits[pair >> (16 - BASE64_BITS - bit % 8) & 0x3f] : '=');
	}
	text[size] = '\0';
	return text;
}

/* Of USER[:PASSWORD], with percent signs as in a URL. */
static char *authorization_for(const char *text, size_t length)
{
	uint8_t *plain = resize_array(NULL, length + 1, 1);
	size_t count = 0;
	for (size_t i = 0; i < length; i++) {
		bool is_escape = text[i] == '%' && i + 2 < length && isxdigit(text[i + 1]) && isxdigit(text[i + 2]);
		plain[count++] =
			(uint8_t)(is_escape ? strtol((char[]){ text[i + 1], text[i + 2], 0 }, NULL, 16) : text[i]);
		i += is_escape ? 2 : 0;
	}
	if (!memchr(text, ':', length))
		plain[count++] = ':';
	char *encoded = base64(plain, count), *line = format_string("Proxy-Authorization: Basic %s\r\n", encoded);
	free(encoded);
	free(plain);
	return line;
}

/* A name stands for all below it too. What makes no sense is passed over, as other programs do. */
static void parse_exceptions(const char *list, struct rule_list *exceptions)
{
	for (size_t length; (length = strcspn(list += strspn(list, ", \t"), ", \t")) > 0; list += length) {
		size_t dot = list[0] == '.';
		struct rule rule;
		if (rule_parse((struct cursor){ (const uint8_t *)list + dot, length - dot }, &rule))
			continue;
		APPEND(exceptions->items, exceptions->count) = rule;
		if (rule.kind == RULE_NAME || rule.kind == RULE_BELOW_NAME) {
			rule.kind = rule.kind == RULE_NAME ? RULE_BELOW_NAME : RULE_NAME;
			APPEND(exceptions->items, exceptions->count) = rule;
		}
	}
}

const char *proxy_parse(const char *url, const char *no_proxy, struct proxy *proxy)
{
	*proxy = (struct proxy){ 0 };
	if (strncasecmp(url, SCHEME, strlen(SCHEME)) == 0)
		url += strlen(SCHEME);
	else if (strstr(url, "://"))
		return "only an http:// proxy can be used";
	const char *at = strrchr(url, '@'), *start = at ? at + 1 : url;
	struct cursor host, port;
	uint64_t number = HTTP_PORT;
	if (host_split((struct cursor){ (const uint8_t *)start, strcspn(start, "/") }, &host, &port) &&
	    (!decimal_parse(port, UINT16_MAX, &number) || !number))
		return "its port must be a number from 1 to 65535";
	if (!address_parse(host, &proxy->place.address) && !name_parse(host, proxy->place.name))
		return "its host is neither a name nor an address";
	proxy->place.port = (uint16_t)number;
	proxy->authorization = at ? authorization_for(url, (size_t)(at - url)) : format_string("%s", "");
	parse_exceptions(no_proxy, &proxy->exceptions);
	return NULL;
}

bool proxy_is_for(const struct proxy *proxy, const struct destination *to)
{
	if (!proxy->place.port || (to->name[0] ? strcmp(to->name, "localhost") == 0 : ip_is_loopback(to->address)))
		return false;
	return !rule_list_covers(proxy->exceptions, to);
}

char *proxy_request(const struct proxy *proxy, const struct destination *to)
{
	struct host_text target = destination_text(to);
	return format_string("CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", target.text, target.text,
			     proxy->authorization);
}

unsigned proxy_status(struct cursor head)
{
	struct cursor version, digits;
	uint64_t status;
	bool is_http = cursor_take(&head, strlen("HTTP/1.x "), &version) &&
		       memcmp(version.pos, "HTTP/1.", strlen("HTTP/1.")) == 0 &&
		       cursor_take(&head, STATUS_DIGITS, &digits) && decimal_parse(digits, UINT16_MAX, &status);
	return is_http ? (unsigned)status : 0;
}
