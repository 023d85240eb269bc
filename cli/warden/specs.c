/* Parses the values of the flags that set up the warden's network. */
#include "cli/warden/specs.h"

#include "cli/util.h"
#include "net/resolver.h"

#define PROTOCOL_SUFFIX_LENGTH (sizeof("/tcp") - 1)

static bool parse_port(struct cursor text, uint16_t *port)
{
	uint64_t number;
	if (!decimal_parse(text, UINT16_MAX, &number))
		return false;
	*port = (uint16_t)number;
	return true;
}

struct given_host given_host_parse(const char *spec)
{
	struct given_host host;
	struct cursor name = { (const uint8_t *)spec, strcspn(spec, ":=") };
	if (!spec[name.left] || !name_parse(name, host.name) ||
	    !address_parse(cursor_of_text(spec + name.left + 1), &host.address))
		die("--add-host %s: write NAME:ADDRESS, as in db.example:10.0.0.5", spec);
	return host;
}

struct endpoint_address resolver_parse(const char *spec)
{
	struct endpoint_address resolver = { .port = DNS_PORT };
	struct cursor host, port;
	if ((host_split(cursor_of_text(spec), &host, &port) && !parse_port(port, &resolver.port)) || !resolver.port ||
	    !address_parse(host, &resolver.address))
		die("--dns %s: write ADDRESS[:PORT], as in 10.0.0.2 or [::1]:5353", spec);
	return resolver;
}

/* [ADDRESS:]PORT */
static bool parse_listener(struct cursor text, struct endpoint_address *out)
{
	struct cursor host, port;
	out->address = ip_loopback(AF_INET);
	if (!host_split(text, &host, &port))
		return parse_port(text, &out->port);
	return address_parse(host, &out->address) && (!port.left || parse_port(port, &out->port));
}

struct published_port published_port_parse(const char *spec)
{
	struct published_port out = { 0 };
	struct cursor text = cursor_of_text(spec);
	const char *protocol = strrchr(spec, '/'), *colon = strrchr(spec, ':');
	if (is_listed(protocol, "/tcp /udp")) {
		out.is_udp = strcmp(protocol, "/udp") == 0;
		text.left -= PROTOCOL_SUFFIX_LENGTH;
	}
	struct cursor listener;
	if (!colon || !cursor_take(&text, (size_t)(colon - spec), &listener) || !cursor_skip(&text, 1) ||
	    !parse_listener(listener, &out.host) || !parse_port(text, &out.guest_port) || !out.guest_port)
		die("-p %s: write [ADDRESS:]HOSTPORT:PORT[/udp], as in 8080:80; a HOSTPORT of 0 picks a free one",
		    spec);
	return out;
}
