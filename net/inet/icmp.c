/* ICMP (RFC 792) and ICMPv6 (RFC 4443): echoes, the errors that we send, and those that we pass to
 * the transports. Redirects are ignored, since anyone on the link could send one. */
#include "net/inet/icmp.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "net/inet/endpoint.h"
#include "net/inet/internal.h"

/* An error is cut so that any link can carry it. */
#define IPV4_ERROR_BYTES_MAX 576
#define QUOTE_BYTES_MIN 8
#define IPV6_NEXT_HEADER_OFFSET 6
/* As net.ipv4.icmp_msgs_per_sec and icmp_msgs_burst. */
#define ERROR_INTERVAL MILLISECOND
#define ERROR_BURST 50

enum kind {
	KIND_OTHER,
	KIND_ECHO,
	KIND_ECHO_REPLY,
	KIND_UNREACHABLE,
	KIND_TOO_BIG,
	KIND_EXPIRED,
	KIND_BAD_HEADER
};

struct meaning {
	int error;
	bool hard;
};

/* By code, as Linux reads them. */
static const struct meaning unreachable_v4[] = {
	[ICMP_NET_UNREACH] = { ENETUNREACH, false },
	[ICMP_HOST_UNREACH] = { EHOSTUNREACH, false },
	[ICMP_PROT_UNREACH] = { ENOPROTOOPT, true },
	[ICMP_PORT_UNREACH] = { ECONNREFUSED, true },
	[ICMP_SR_FAILED] = { EOPNOTSUPP, false },
	[ICMP_NET_UNKNOWN] = { ENETUNREACH, true },
	[ICMP_HOST_UNKNOWN] = { EHOSTDOWN, true },
	[ICMP_HOST_ISOLATED] = { ENONET, true },
	[ICMP_NET_ANO] = { ENETUNREACH, true },
	[ICMP_HOST_ANO] = { EHOSTUNREACH, true },
	[ICMP_NET_UNR_TOS] = { ENETUNREACH, false },
	[ICMP_HOST_UNR_TOS] = { EHOSTUNREACH, false },
	[ICMP_PKT_FILTERED... ICMP_PREC_CUTOFF] = { EHOSTUNREACH, true },
};

static const struct meaning unreachable_v6[] = {
	[ICMP6_DST_UNREACH_NOROUTE] = { ENETUNREACH, false },
	[ICMP6_DST_UNREACH_ADMIN] = { EACCES, true },
	[ICMP6_DST_UNREACH_BEYONDSCOPE... ICMP6_DST_UNREACH_ADDR] = { EHOSTUNREACH, false },
	[ICMP6_DST_UNREACH_NOPORT] = { ECONNREFUSED, true },
	/* A source that policy refuses, and a route that rejects. */
	[5 ... 6] = { EACCES, true },
};

static enum kind kind_of(int family, const struct icmp_header *header)
{
	static const uint8_t v4[UINT8_MAX + 1] = {
		[ICMP_ECHO] = KIND_ECHO,
		[ICMP_ECHOREPLY] = KIND_ECHO_REPLY,
		[ICMP_DEST_UNREACH] = KIND_UNREACHABLE,
		[ICMP_TIME_EXCEEDED] = KIND_EXPIRED,
		[ICMP_PARAMETERPROB] = KIND_BAD_HEADER,
	};
	static const uint8_t v6[UINT8_MAX + 1] = {
		[ICMP6_ECHO_REQUEST] = KIND_ECHO,	[ICMP6_ECHO_REPLY] = KIND_ECHO_REPLY,
		[ICMP6_DST_UNREACH] = KIND_UNREACHABLE, [ICMP6_PACKET_TOO_BIG] = KIND_TOO_BIG,
		[ICMP6_TIME_EXCEEDED] = KIND_EXPIRED,	[ICMP6_PARAM_PROB] = KIND_BAD_HEADER,
	};
	if (family == AF_INET6)
		return v6[header->type];
	return header->type == ICMP_DEST_UNREACH && header->code == ICMP_FRAG_NEEDED ? KIND_TOO_BIG : v4[header->type];
}

uint8_t icmp_echo_request_type(int family)
{
	return family == AF_INET ? ICMP_ECHO : ICMP6_ECHO_REQUEST;
}

static void count(struct icmp_counters *counters, enum kind kind)
{
	counters->messages++;
	counters->echoes += kind == KIND_ECHO;
	counters->echo_replies += kind == KIND_ECHO_REPLY;
	counters->unreachables += kind == KIND_UNREACHABLE;
	counters->times_exceeded += kind == KIND_EXPIRED;
}

int icmp_output(const struct ip_path *path, struct icmp_header header, const struct iovec *body, uint32_t pieces,
		struct ip_marks marks, nanos now)
{
	int family = ip_family(path->destination);
	header.checksum = 0;
	struct packet_out packet = {
		.protocol = icmp_protocol(family),
		.marks = marks,
		.header = &header,
		.header_bytes = sizeof(header),
		.checksum_offset = offsetof(struct icmp_header, checksum),
		.payload = body,
		.pieces = pieces,
	};
	for (uint32_t i = 0; i < pieces; i++)
		packet.payload_bytes += body[i].iov_len;
	count(&counters_for(path->destination)->icmp_out, kind_of(family, &header));
	return ip_output(path, &packet, now);
}

/* From the address that `packet` was sent to, if that is ours. */
static bool find_way_back(const struct packet_in *packet, struct ip_path *path)
{
	bool ours = !packet->to_many && interface_with_address(packet->destination);
	return !ip_is_any(packet->source) &&
	       path_find(ours ? packet->destination : ip_any(AF_INET6), packet->source,
			 ip_needs_scope(packet->source) ? packet->interface->index : 0, path) == 0 &&
	       (path->kind == PATH_REMOTE || path->kind == PATH_LOCAL);
}

static void answer(const struct ip_path *path, struct icmp_header header, const struct iovec *body, uint32_t pieces,
		   nanos now)
{
	if (icmp_output(path, header, body, pieces, (struct ip_marks){ .no_discovery = true }, now) < 0)
		counters_for(path->destination)->icmp_out.errors++;
}

static bool rate_allows(nanos now)
{
	static nanos paid_until;
	if (paid_until > now + (ERROR_BURST - 1) * ERROR_INTERVAL)
		return false;
	paid_until = max(paid_until, now) + ERROR_INTERVAL;
	return true;
}

static bool is_error(const struct packet_in *packet)
{
	int family = ip_family(packet->source);
	struct cursor payload = packet->payload;
	struct icmp_header header;
	return packet->protocol == icmp_protocol(family) &&
	       (!cursor_read(&payload, &header, sizeof(header)) || kind_of(family, &header) >= KIND_UNREACHABLE);
}

static struct icmp_header header_for(int family, enum complaint complaint)
{
	bool no_host = complaint == COMPLAINT_NO_HOST, no_port = complaint == COMPLAINT_NO_PORT;
	if (family == AF_INET)
		return (struct icmp_header){ .type = ICMP_DEST_UNREACH,
					     .code = no_host   ? ICMP_HOST_UNREACH
						     : no_port ? ICMP_PORT_UNREACH
							       : ICMP_PROT_UNREACH };
	if (complaint == COMPLAINT_NO_PROTOCOL)
		return (struct icmp_header){ ICMP6_PARAM_PROB, ICMP6_PARAMPROB_NEXTHEADER,
					     .info = htonl(IPV6_NEXT_HEADER_OFFSET) };
	return (struct icmp_header){ .type = ICMP6_DST_UNREACH,
				     .code = no_host ? ICMP6_DST_UNREACH_ADDR : ICMP6_DST_UNREACH_NOPORT };
}

void icmp_complain(const struct packet_in *packet, enum complaint complaint, nanos now)
{
	struct ip_path path;
	if (packet->to_many || is_error(packet) || !find_way_back(packet, &path))
		return;
	if (path.kind != PATH_LOCAL && !rate_allows(now)) {
		counters_for(packet->source)->icmp_rate_limited++;
		return;
	}
	int family = ip_family(packet->source);
	size_t room = (family == AF_INET ? IPV4_ERROR_BYTES_MAX : IPV6_MTU_MIN) - ip_header_bytes(packet->source) -
		      sizeof(struct icmp_header);
	size_t header_bytes = min(packet->header.left, room);
	struct iovec quote[] = {
		{ (void *)packet->header.pos, header_bytes },
		{ (void *)packet->payload.pos, min(packet->payload.left, room - header_bytes) },
	};
	answer(&path, header_for(family, complaint), quote, ARRAY_SIZE(quote), now);
}

static void answer_echo(const struct packet_in *packet, struct icmp_header header, struct cursor body, nanos now)
{
	bool v4 = ip_is_v4(packet->source);
	struct ip_path path;
	/* As net.ipv4.icmp_echo_ignore_broadcasts. */
	if ((v4 && packet->to_many) || !find_way_back(packet, &path))
		return;
	header.type = v4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY;
	answer(&path, header, &(struct iovec){ (void *)body.pos, body.left }, 1, now);
}

static struct meaning meaning_of(int family, enum kind kind, uint8_t code)
{
	if (kind == KIND_TOO_BIG)
		return (struct meaning){ EMSGSIZE, false };
	if (kind == KIND_EXPIRED)
		return (struct meaning){ EHOSTUNREACH, false };
	if (kind == KIND_UNREACHABLE && family == AF_INET)
		return code < ARRAY_SIZE(unreachable_v4) ? unreachable_v4[code]
							 : (struct meaning){ EHOSTUNREACH, false };
	if (kind == KIND_UNREACHABLE && code < ARRAY_SIZE(unreachable_v6))
		return unreachable_v6[code];
	return (struct meaning){ EPROTO, true };
}

/* False unless it quotes the start of a packet that could be ours. */
static bool pass_on_error(const struct packet_in *packet, const struct icmp_header *header, struct cursor body,
			  nanos now)
{
	int family = ip_family(packet->source);
	struct packet_in quoted;
	struct fragment fragment;
	uint16_t ports[QUOTE_BYTES_MIN / sizeof(uint16_t)];
	if (packet->to_many || !ip_parse(family, body, true, &quoted, &fragment) || fragment.offset ||
	    !interface_with_address(quoted.source))
		return false;
	/* No link has seen what we sent to ourselves. */
	if (interface_with_address(quoted.destination) && !interface_with_address(packet->source))
		return false;
	struct cursor start = quoted.payload;
	if (!cursor_read(&start, ports, sizeof(ports)))
		return false;
	struct meaning meaning = meaning_of(family, kind_of(family, header), header->code);
	struct ip_error error = {
		.flow = { quoted.source, quoted.destination, ntohs(ports[0]), ntohs(ports[1]) },
		.interface = packet->interface->index,
		.quote = quoted.payload,
		.error = -meaning.error,
		.hard = meaning.hard,
		.info = family == AF_INET ? ntohs(header->sequence) : ntohl(header->info),
		.reporter = packet->source,
		.type = header->type,
		.code = header->code,
	};
	const struct ip_transport *transport = transport_for(family, quoted.protocol);
	if (transport)
		transport->error(&error, now);
	return true;
}

static bool act_on(const struct packet_in *packet, const struct icmp_header *header, struct cursor body, nanos now)
{
	int family = ip_family(packet->source);
	switch (kind_of(family, header)) {
	case KIND_OTHER:
		return family == AF_INET || ndp_input(packet, header, body, now);
	case KIND_ECHO:
		answer_echo(packet, *header, body, now);
		return true;
	case KIND_ECHO_REPLY:
		ping_deliver(packet, ntohs(header->id));
		return true;
	default:
		return pass_on_error(packet, header, body, now);
	}
}

static void icmp_input(const struct packet_in *packet, nanos now)
{
	struct version_counters *counters = counters_for(packet->source);
	/* A link vouches only for the checksums of TCP and UDP. */
	struct packet_in checked = *packet;
	checked.checksum_trusted = false;
	struct cursor body = packet->payload;
	struct icmp_header header;
	if (!cursor_read(&body, &header, sizeof(header)) || !packet_checksum_ok(&checked)) {
		count(&counters->icmp_in, KIND_OTHER);
		counters->icmp_in.errors++;
		counters->icmp_checksum_errors += packet->payload.left >= sizeof(header);
		return;
	}
	count(&counters->icmp_in, kind_of(ip_family(packet->source), &header));
	raw_deliver(packet, header.type);
	if (!act_on(packet, &header, body, now))
		counters->icmp_in.errors++;
}

static void icmp_error(const struct ip_error *error, nanos now)
{
	raw_report(error, now);
	ping_report(error, now);
}

const struct ip_transport icmp_transport = { .input = icmp_input, .error = icmp_error };
