/* Starts and ends the parts of the warden's network. */
#include "cli/warden/egress.h"

void egress_start(UNUSED struct field plan, UNUSED struct descriptors *fds, UNUSED struct json_object *answer)
{
}

void egress_change_rules(UNUSED struct field order, UNUSED struct descriptors *fds)
{
}

void egress_guard(UNUSED struct descriptors *fds)
{
}

void egress_finish(void)
{
}
