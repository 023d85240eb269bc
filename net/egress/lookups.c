/* Answers the guest's DNS queries. The warden is asked only whether a name is allowed and exists, and the queries for
 * one name share one request. A name has one IPv4 address, whatever the server has, and no record of another type. */
#include <strings.h>

#include "net/egress/dns.h"
#include "net/egress/internal.h"
#include "net/inet/endpoint.h"
#include "platform/base/alloc.h"
#include "platform/base/notes.h"

#define MOST_WAITING 1024
#define LONGEST_LOOKUP (2 * SECOND)

struct lookup {
	struct list node;
	struct ip_flow flow;
	struct dns_query query;
};

static struct list waiting;
static uint32_t waiting_count;

static void answer(const struct lookup *lookup, enum dns_code code, struct ip_address address)
{
	uint8_t bytes[DNS_ANSWER_MAX];
	size_t length =
		dns_format_answer(&lookup->query, code, lookup->query.type == DNS_A ? address : ip_any(AF_INET), bytes);
	udp_inject(&lookup->flow, (struct cursor){ bytes, length });
}

static bool is_below(const char *name, const char *domain)
{
	size_t length = strlen(name), suffix = strlen(domain);
	return length >= suffix && strcmp(name + length - suffix, domain) == 0 &&
	       (length == suffix || name[length - suffix - 1] == '.');
}

/* As a resolver makes of `base` with its search list. */
static bool is_searched_form(const char *name, const char *base)
{
	size_t length = strlen(base);
	return strncasecmp(name, base, length) == 0 && name[length] == '.';
}

/* Programs ask for these in passing, and mean to reach nobody. */
static bool is_idle_question(const char *name)
{
	return !name[0] || is_below(name, "in-addr.arpa") || is_below(name, "ip6.arpa") ||
	       strcasecmp(name, egress.hostname) == 0 || (!egress.has_link && is_searched_form(name, egress.hostname));
}

/* One look-up by the guest is several queries, and should be one denial. */
static void note_refusal(const struct dns_query *query)
{
	static char last[EGRESS_NAME_SIZE];
	static nanos same_until;
	bool is_related =
		is_searched_form(query->name, last) || (query->type == DNS_AAAA && strcmp(query->name, last) == 0);
	if (is_related && clock_monotonic() < same_until)
		return;
	same_until = deadline_after(LONGEST_LOOKUP);
	memcpy(last, query->name, sizeof(last));
	note_denial(NOTE_DENIED_LOOKUP, last);
}

static bool is_waiting_for(const char *name)
{
	list_for_each(&waiting, struct lookup, lookup, node)
		if (strcmp(lookup->query.name, name) == 0)
			return true;
	return false;
}

static bool wait_for_warden(const struct lookup *model)
{
	struct egress_message request = { .kind = EGRESS_LOOKUP };
	memcpy(request.name, model->query.name, sizeof(request.name));
	AUTO_FREE struct lookup *lookup = waiting_count < MOST_WAITING ? kalloc(sizeof(*lookup)) : NULL;
	if (!lookup || (!is_waiting_for(request.name) && !link_send(&request, (struct cursor){ 0 })))
		return false;
	*lookup = *model;
	list_append(&waiting, &TAKE(lookup)->node);
	waiting_count++;
	return true;
}

bool lookup_begin(const struct ip_flow *flow, struct cursor datagram, bool may_answer)
{
	struct lookup lookup = { .flow = *flow };
	if (!dns_parse_query(datagram, &lookup.query))
		return false;
	const char *name = lookup.query.name;
	enum dns_code code = DNS_NO_SUCH_NAME;
	struct ip_address address = ip_any(AF_INET);
	if (is_below(name, "localhost")) {
		code = DNS_NO_ERROR;
		address = ip_loopback(AF_INET);
	} else if (is_idle_question(name)) {
		code = DNS_NO_SUCH_NAME;
	} else if (!egress.has_link) {
		note_refusal(&lookup.query);
	} else if (lookup.query.type != DNS_A && !ip_is_any(name_find(name))) {
		code = DNS_NO_ERROR;
	} else if (wait_for_warden(&lookup)) {
		return true;
	} else {
		code = DNS_SERVER_FAILURE;
	}
	if (may_answer)
		answer(&lookup, code, address);
	return true;
}

void lookup_end(const char *name, int error)
{
	struct ip_address address = error ? ip_any(AF_INET) : name_claim(name);
	enum dns_code code = error == -ENOENT	  ? DNS_NO_SUCH_NAME
			     : ip_is_any(address) ? DNS_SERVER_FAILURE
						  : DNS_NO_ERROR;
	list_for_each(&waiting, struct lookup, lookup, node) {
		if (strcmp(lookup->query.name, name) != 0)
			continue;
		answer(lookup, code, address);
		list_remove(&lookup->node);
		waiting_count--;
		kfree(lookup);
	}
}
