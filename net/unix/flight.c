/* Files in flight between Unix sockets: the limit on them, and the collection of sockets that only
 * each other's queues keep open.
 *
 * The collector looks at the sockets that are in flight. It subtracts from each one's references
 * those that come from the queues of the others. One that has any left is reachable, and so is all
 * that it holds. The rest can never be read again, so their packets with files are dropped. */
#include <sys/resource.h>

#include "net/unix/internal.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"
#include "platform/base/events.h"

/* Many closes in a row then cost one collection. */
#define COLLECTION_DELAY (20 * MILLISECOND)

/* Exists while its user has files in flight. */
struct flight_account {
	struct tree_node node; /* by uid */
	uint64_t files;
};

static struct tree accounts;
static struct list sockets_in_flight; /* of unix_socket.flight_node */

typedef void visitor(struct unix_socket *held);

static void visit_bundle(const struct bundle *bundle, visitor *visit)
{
	for (uint32_t i = 0; i < bundle->count; i++) {
		struct unix_socket *held = unix_of_file(bundle->files[i]);
		if (held)
			visit(held);
	}
}

static void visit_queue(struct unix_socket *holder, visitor *visit)
{
	list_for_each(&holder->carriers, struct unix_packet, packet, carrier_node)
		visit_bundle(packet->files, visit);
}

/* A listener holds what was sent on the connections that it has yet to accept. */
static void visit_held(struct unix_socket *holder, visitor *visit)
{
	visit_queue(holder, visit);
	list_for_each(&holder->pending, struct unix_socket, connection, pending_node)
		visit_queue(connection, visit);
}

static void discount(struct unix_socket *held)
{
	held->outside_refs--;
}

/* It goes to the end of the list, where the collector has yet to look. */
static void reach(struct unix_socket *held)
{
	if (held->reachable)
		return;
	held->reachable = true;
	list_remove(&held->flight_node);
	list_append(&sockets_in_flight, &held->flight_node);
}

/* Moves the unreachable sockets to `garbage`. */
static void find_garbage(struct list *garbage)
{
	list_for_each(&sockets_in_flight, struct unix_socket, self, flight_node) {
		self->outside_refs = self->socket.file->ref.count;
		self->reachable = false;
		list_remove(&self->flight_node);
		list_append(garbage, &self->flight_node);
	}
	list_for_each(garbage, struct unix_socket, self, flight_node)
		visit_held(self, discount);
	list_for_each(garbage, struct unix_socket, self, flight_node)
		if (self->outside_refs)
			reach(self);
	for (struct unix_socket *self = list_first(&sockets_in_flight, struct unix_socket, flight_node); self;
	     self = list_next(&sockets_in_flight, self, flight_node))
		visit_held(self, reach);
}

static void drop_carriers(struct unix_socket *self)
{
	for (struct unix_packet *packet; (packet = list_first(&self->carriers, struct unix_packet, carrier_node));)
		packet_drop(self, packet);
}

static void collect(void)
{
	struct list garbage = { 0 };
	find_garbage(&garbage);
	/* Others may leave the list meanwhile, as their last references go. */
	for (struct unix_socket *self; (self = list_first(&garbage, struct unix_socket, flight_node));) {
		UNUSED AUTO(file) *file = file_ref(self->socket.file);
		list_remove(&self->flight_node);
		list_append(&sockets_in_flight, &self->flight_node);
		drop_carriers(self);
		list_for_each(&self->pending, struct unix_socket, connection, pending_node)
			drop_carriers(connection);
	}
}

static void collect_on_time(UNUSED struct timer *timer)
{
	collect();
}

void flight_schedule_collection(void)
{
	static struct timer timer = { .fire = collect_on_time };
	if (!list_empty(&sockets_in_flight) && !timer_started(&timer))
		timer_start(&timer, deadline_after(COLLECTION_DELAY));
}

static struct flight_account *account_of(uint32_t uid)
{
	return tree_entry(tree_find(&accounts, uid), struct flight_account, node);
}

static bool over_limit(void)
{
	const struct flight_account *account = account_of(current->cred->uid);
	return account && account->files > caller_ops->limit(RLIMIT_NOFILE) &&
	       !cred_capable(current->cred, CAP_SYS_RESOURCE) && !cred_capable(current->cred, CAP_SYS_ADMIN);
}

int flight_admit(void)
{
	if (!over_limit())
		return 0;
	collect();
	return over_limit() ? -ETOOMANYREFS : 0;
}

static void take_off(struct unix_socket *held)
{
	static struct reclaimer reclaimer = { .shrink = collect };
	reclaimer_register(&reclaimer);
	if (COUNT_UP(held->times_in_flight) == 0)
		list_append(&sockets_in_flight, &held->flight_node);
}

static void land(struct unix_socket *held)
{
	if (COUNT_DOWN(held->times_in_flight) == 0)
		list_remove(&held->flight_node);
}

int flight_begin(struct unix_socket *target, struct unix_packet *packet, struct bundle **files, uint32_t uid)
{
	struct flight_account *account = account_of(uid) ?: kalloc(sizeof(*account));
	if (!account)
		return -ENOMEM;
	if (!tree_linked(&account->node))
		tree_insert(&accounts, &account->node, uid);
	packet->files = TAKE(*files);
	packet->account = account;
	account->files += packet->files->count;
	list_append(&target->carriers, &packet->carrier_node);
	visit_bundle(packet->files, take_off);
	return 0;
}

uint32_t flight_user(const struct unix_packet *packet)
{
	return (uint32_t)packet->account->node.key;
}

struct bundle *flight_end(struct unix_packet *packet)
{
	if (likely(!packet->files))
		return NULL;
	struct flight_account *account = TAKE(packet->account);
	account->files -= packet->files->count;
	if (!account->files) {
		tree_remove(&accounts, &account->node);
		kfree(account);
	}
	list_remove(&packet->carrier_node);
	visit_bundle(packet->files, land);
	return TAKE(packet->files);
}
