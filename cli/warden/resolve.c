/* Finds a name's addresses: from --add-host, from a short cache, or through c-ares. No search list is applied, so the
 * name that a resolver sees is the one that was checked. */
#include <ares.h>
#include <stdlib.h>

#include "cli/warden/network.h"
#include "platform/base/hash.h"
#include "platform/base/host.h"

#define HOSTS_PATH "/etc/hosts"
#define MOST_QUERIES 512
#define CACHED_NAMES 256
/* A connection follows its look-up at once, and should not need another. */
#define SHORTEST_LIFE (2 * SECOND)
#define LONGEST_LIFE (300 * SECOND)
#define TRY_MS 2000
#define TRIES 2

struct query {
	char name[HOST_SIZE];
	resolved *done;
	void *context;
};

struct watched_socket {
	struct list node;
	struct event *event;
};

static struct cached {
	char name[HOST_SIZE];
	struct addresses addresses;
	nanos expiry;
} cache[CACHED_NAMES];

static struct {
	struct given_host *hosts;
	uint32_t host_count, query_count;
	ares_channel channel;
	struct list sockets;
	struct event *timer;
} resolver;

static void set_timer(void)
{
	struct timeval time;
	if (ares_timeout(resolver.channel, NULL, &time))
		event_add(resolver.timer, &time);
	else
		event_del(resolver.timer);
}

static void process(int fd, short events, UNUSED void *argument)
{
	ares_process_fd(resolver.channel, events & EV_READ ? fd : ARES_SOCKET_BAD,
			events & EV_WRITE ? fd : ARES_SOCKET_BAD);
	set_timer();
}

static void watch_socket(UNUSED void *data, ares_socket_t fd, int reads, int writes)
{
	list_for_each(&resolver.sockets, struct watched_socket, watched, node) {
		if (event_get_fd(watched->event) == fd) {
			event_free(watched->event);
			list_remove(&watched->node);
			free(watched);
		}
	}
	if (!reads && !writes)
		return;
	struct watched_socket *watched = warden_alloc(sizeof(*watched));
	watched->event =
		warden_event(fd, (short)(EV_PERSIST | (reads ? EV_READ : 0) | (writes ? EV_WRITE : 0)), process, NULL);
	list_append(&resolver.sockets, &watched->node);
	event_add(watched->event, NULL);
}

static int use_servers(struct strings specs)
{
	char *list = format_string("%s", "");
	for (uint32_t i = 0; i < specs.count; i++) {
		struct endpoint_address server = resolver_parse(specs.items[i]);
		char *shorter = list;
		list = format_string("%s%s%s", shorter, i ? "," : "",
				     host_port_text(address_text(server.address).text, server.port).text);
		free(shorter);
	}
	int status = specs.count ? ares_set_servers_ports_csv(resolver.channel, list) : ARES_SUCCESS;
	free(list);
	return status;
}

void resolve_start(struct field plan)
{
	for_each_item(host, field_of(plan, "hosts"))
		APPEND(resolver.hosts, resolver.host_count) = given_host_parse(field_string(host, ""));
	struct strings servers = field_strings(field_of(plan, "resolvers"));
	struct ares_options options = { .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
					.timeout = TRY_MS,
					.tries = TRIES,
					.lookups = servers.count ? "b" : "fb",
					.sock_state_cb = watch_socket };
	int chosen = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS |
		     ARES_OPT_SOCK_STATE_CB;
	int status = ares_library_init(ARES_LIB_INIT_ALL)
			     ?: ares_init_options(&resolver.channel, &options, chosen) ?: use_servers(servers);
	if (status != ARES_SUCCESS)
		die("cannot set up the warden's resolver: %s; name a server with --dns", ares_strerror(status));
	resolver.timer = warden_event(-1, 0, process, NULL);
	warden_keep_readable(HOSTS_PATH);
}

static void add_address(struct addresses *addresses, struct ip_address address)
{
	if (addresses->count < MOST_ADDRESSES)
		addresses->items[addresses->count++] = address;
}

struct addresses resolve_given(const char *name)
{
	struct addresses addresses = { .are_given = true };
	for (uint32_t i = 0; i < resolver.host_count; i++)
		if (strcmp(resolver.hosts[i].name, name) == 0)
			add_address(&addresses, resolver.hosts[i].address);
	if (!addresses.count && strcmp(name, "localhost") == 0) {
		add_address(&addresses, ip_loopback(AF_INET));
		add_address(&addresses, ip_loopback(AF_INET6));
	}
	return addresses;
}

static struct cached *place_in_cache(const char *name)
{
	return &cache[hash_bytes(name, strlen(name), 0) % CACHED_NAMES];
}

/* Half of the room is kept for each version. Returns the shortest life among them. */
static nanos gather(const struct ares_addrinfo *info, int family, struct addresses *addresses)
{
	nanos life = LONGEST_LIFE;
	uint32_t most = addresses->count + MOST_ADDRESSES / 2;
	for (const struct ares_addrinfo_node *node = info->nodes; node && addresses->count < most;
	     node = node->ai_next) {
		struct host_address address = { 0 };
		if (node->ai_family != family)
			continue;
		memcpy(&address.in6, node->ai_addr, min((size_t)node->ai_addrlen, sizeof(address.in6)));
		add_address(addresses, endpoint_address_of(&address).address);
		life = min(life, max(node->ai_ttl * SECOND, SHORTEST_LIFE));
	}
	return life;
}

static void take_answer(void *argument, int status, UNUSED int timeouts, struct ares_addrinfo *info)
{
	struct query *query = argument;
	struct addresses addresses = { 0 };
	if (status == ARES_SUCCESS) {
		/* IPv4 first: where IPv6 is broken, it fails slowly. */
		nanos life = gather(info, AF_INET, &addresses);
		life = min(life, gather(info, AF_INET6, &addresses));
		struct cached *cached = place_in_cache(query->name);
		*cached = (struct cached){ .addresses = addresses,
					   .expiry = addresses.count ? host_monotonic() + life : 0 };
		memcpy(cached->name, query->name, sizeof(cached->name));
	}
	if (info)
		ares_freeaddrinfo(info);
	bool is_answer = status == ARES_SUCCESS || status == ARES_ENOTFOUND || status == ARES_ENODATA;
	resolver.query_count--;
	query->done(query->context, &addresses, addresses.count ? 0 : is_answer ? -ENOENT : -EAGAIN);
	free(query);
}

void resolve(const char *name, resolved *done, void *context)
{
	struct addresses known = resolve_given(name);
	const struct cached *cached = place_in_cache(name);
	if (!known.count && cached->expiry > host_monotonic() && strcmp(cached->name, name) == 0)
		known = cached->addresses;
	if (known.count || resolver.query_count == MOST_QUERIES) {
		done(context, &known, known.count ? 0 : -EAGAIN);
		return;
	}
	struct query *query = warden_alloc(sizeof(*query));
	*query = (struct query){ .done = done, .context = context };
	memcpy(query->name, name, strnlen(name, HOST_SIZE - 1));
	resolver.query_count++;
	ares_getaddrinfo(resolver.channel, name, NULL, &(struct ares_addrinfo_hints){ .ai_flags = ARES_AI_NOSORT },
			 take_answer, query);
	set_timer();
}
