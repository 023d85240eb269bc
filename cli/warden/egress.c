/* Starts and ends the parts of the warden's network, and holds the rules. */
#include "cli/warden/egress.h"

#include <stdlib.h>

#include "cli/warden/network.h"

#define LONGEST_FAREWELL (3 * SECOND)

struct rules current_rules;
struct proxy upstream_proxy;

static int take_descriptor(struct descriptors *fds, int slot)
{
	int fd = fds->of[slot];
	fds->of[slot] = -1;
	return fd;
}

void egress_change_rules(struct field order, struct descriptors *fds)
{
	struct strings allow = field_strings(field_of(order, "allow")), deny = field_strings(field_of(order, "deny"));
	rules_free(&current_rules);
	const char *fault = rules_parse(allow, deny, &current_rules);
	if (fault)
		die("%s", fault);
	free(allow.items);
	free(deny.items);
	if (fds->of[BOOT_FD_EGRESS] >= 0)
		link_start(take_descriptor(fds, BOOT_FD_EGRESS));
	link_tell_loopback();
	streams_apply_rules();
	datagrams_apply_rules();
}

void egress_start(struct field plan, struct descriptors *fds, struct json_object *answer)
{
	/* The keeper gives no rules with a URL that makes no sense. */
	proxy_parse(field_string(field_of(plan, "https_proxy"), ""), field_string(field_of(plan, "no_proxy"), ""),
		    &upstream_proxy);
	throttle_start(field_unsigned(field_of(plan, "bandwidth"), UINT64_MAX));
	streams_start();
	resolve_start(plan);
	egress_change_rules(plan, fds);

	struct json_object *places = json_object_new_array();
	for_each_item(spec, field_of(plan, "published")) {
		char *place = publish(field_string(spec, ""));
		json_object_array_add(places, json_object_new_string(place));
		free(place);
	}
	json_object_object_add(answer, "published", places);
}

void egress_guard(struct descriptors *fds)
{
	int veth = take_descriptor(fds, BOOT_FD_LINKS);
	gate_start(veth, take_descriptor(fds, BOOT_FD_LINKS + 1));
}

static void give_up(UNUSED int fd, UNUSED short events, void *is_late)
{
	*(bool *)is_late = true;
}

void egress_finish(void)
{
	bool is_late = false;
	struct timeval patience = timeval_of(LONGEST_FAREWELL);
	struct event *timer = warden_event(-1, 0, give_up, &is_late);
	event_add(timer, &patience);
	link_catch_up();
	streams_wind_up();
	while (!is_late && streams_are_sending())
		event_base_loop(warden_loop, EVLOOP_ONCE);
	event_free(timer);
	streams_close();
	datagrams_close();
	publish_close();
}
