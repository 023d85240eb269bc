/* Builds the sandbox's network from the cli's plan. */
#include "net/link/plan.h"

#include "net/inet/neighbour.h"

static int add_address(const struct address_plan *plan)
{
	struct interface *interface = interface_by_index(plan->interface);
	return interface ? interface_add_address(interface, &plan->address) : -ENODEV;
}

static int add_neighbour(const struct neighbour_plan *plan)
{
	struct interface *interface = interface_by_index(plan->interface);
	return interface ? neighbour_set(interface, plan->address, plan->mac, true) : -ENODEV;
}

/* The addresses have brought the routes to their prefixes already. */
static int add_routes(const struct network_plan *plan, bool with_gateway)
{
	for (const struct route *route = plan->routes; route < plan->routes + plan->route_count; route++) {
		int err = ip_is_any(route->gateway) == with_gateway ? 0 : route_add(route, ROUTE_APPEND);
		if (err < 0 && err != -EEXIST)
			return err;
	}
	return 0;
}

int network_attach(const struct network_plan *plan, const int *sockets)
{
	if (plan->link_count > LINKS_MAX || plan->address_count > PLAN_ADDRESSES_MAX ||
	    plan->route_count > PLAN_ROUTES_MAX || plan->neighbour_count > PLAN_NEIGHBOURS_MAX)
		return -EINVAL;
	int err = 0;
	for (uint32_t i = 0; i < plan->link_count && !err; i++)
		err = veth_attach(&plan->links[i], sockets[i]);
	for (uint32_t i = 0; i < plan->address_count && !err; i++)
		err = add_address(&plan->addresses[i]);
	for (uint32_t i = 0; i < plan->neighbour_count && !err; i++)
		err = add_neighbour(&plan->neighbours[i]);
	return err ?: add_routes(plan, false) ?: add_routes(plan, true);
}
