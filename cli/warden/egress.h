/* The warden's network, as its main sees it. The arguments are those of the orders in orders.h. */
#pragma once

#include "cli/oci/field.h"
#include "sentry/boot/wire.h"

void egress_start(struct field plan, struct descriptors *fds, struct json_object *answer);
void egress_change_rules(struct field order, struct descriptors *fds);
void egress_guard(struct descriptors *fds);
/* Runs the loop for a few seconds at most, until what the guest sent is on its way. Then ends all connections. */
void egress_finish(void);
