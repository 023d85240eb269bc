/* sock_diag: Unix sockets. */
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sys/sysmacros.h>

#include "net/netlink/internal.h"
#include "net/unix/unix.h"

/* Device numbers are in the kernel's own form here. */
#define MINOR_BITS 20

struct unix_query {
	struct abi_unix_diag_req asked;
	bool dump, found;
	struct reply *reply;
};

static void add_unix_details(struct reply *reply, const struct unix_report *report, uint32_t show)
{
	if (show & UDIAG_SHOW_NAME && report->name)
		reply_add(reply, UNIX_DIAG_NAME, report->name, report->name_length);
	if (show & UDIAG_SHOW_VFS && report->inode) {
		uint64_t dev = report->inode->sb->dev;
		uint32_t file[] = { (uint32_t)report->inode->ino, major(dev) << MINOR_BITS | minor(dev) };
		reply_add(reply, UNIX_DIAG_VFS, file, sizeof(file));
	}
	if (show & UDIAG_SHOW_PEER && report->peer)
		reply_add_u32(reply, UNIX_DIAG_PEER, (uint32_t)socket_number(report->peer));
	if (show & UDIAG_SHOW_RQLEN)
		reply_add(reply, UNIX_DIAG_RQLEN, (uint32_t[]){ report->unread, report->unsent }, 2 * sizeof(uint32_t));
	if (show & UDIAG_SHOW_UID)
		reply_add_u32(reply, UNIX_DIAG_UID, socket_owner(report->socket));
	reply_add_u8(reply, UNIX_DIAG_SHUTDOWN, report->socket->shut);
}

static void add_unix(const struct unix_report *report, void *context)
{
	struct unix_query *query = context;
	const struct socket *socket = report->socket;
	uint32_t number = (uint32_t)socket_number(socket);
	uint8_t state = socket->listening ? TCP_LISTEN : report->connected ? TCP_ESTABLISHED : TCP_CLOSE;
	if (!number || !(query->dump ? query->asked.states >> state & 1 : query->asked.number == number))
		return;
	struct abi_unix_diag_msg fixed = { AF_UNIX, socket->type, state, .number = number, .cookie = { number } };
	reply_begin(query->reply, SOCK_DIAG_BY_FAMILY, &fixed, sizeof(fixed));
	add_unix_details(query->reply, report, query->asked.show);
	query->found = true;
}

int unix_diag_serve(const struct netlink_request *request, struct reply *reply)
{
	struct unix_query query = { .dump = netlink_wants_dump(request), .reply = reply };
	struct cursor body = request->body;
	if (!cursor_read(&body, &query.asked, sizeof(query.asked)))
		return -EINVAL;
	unix_report_all(add_unix, &query);
	return query.dump || query.found ? 0 : -ENOENT;
}
