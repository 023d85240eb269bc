/* Lists of the Unix sockets, for tools such as ss, netstat and lsof. */
#include <inttypes.h>

#include "net/unix/internal.h"

/* As /proc/net/unix spells them. */
#define FLAG_ACCEPTS 0x10000
enum {
	STATE_UNCONNECTED = 1,
	STATE_CONNECTING = 2,
	STATE_CONNECTED = 3,
};

static struct unix_report report_of(const struct unix_socket *self)
{
	bool listening = self->socket.listening;
	struct unix_report report = {
		.socket = &self->socket,
		.connected = self->peer != NULL,
		.inode = self->path.dentry ? path_inode(&self->path) : NULL,
		.peer = self->peer ? &self->peer->socket : NULL,
		.unread = listening ? self->pending_count : unix_readable_bytes(self),
		.unsent = listening ? self->backlog : self->sent_cost,
	};
	if (self->name) {
		report.name = self->name->bytes;
		report.name_length = self->name->length;
	}
	return report;
}

void unix_report_all(void (*visit)(const struct unix_report *report, void *context), void *context)
{
	list_for_each(&unix_sockets, struct unix_socket, self, all_node) {
		struct unix_report report = report_of(self);
		visit(&report, context);
	}
}

static void show_row(const struct unix_report *report, void *context)
{
	struct text *out = context;
	const struct socket *socket = report->socket;
	int state = !socket->file ? STATE_CONNECTING : report->connected ? STATE_CONNECTED : STATE_UNCONNECTED;
	/* The first column is a kernel address, which Linux hides too. Its count is of the table, the file and a peer.
	 */
	text_printf(out, "%016X: %08X %08X %08X %04X %02X %5" PRIu64, 0, 2 + report->connected, 0,
		    socket->listening ? FLAG_ACCEPTS : 0, socket->type, state, socket_number(socket));
	if (report->name) {
		text_puts(out, " ");
		uint32_t length = report->name_length - (report->name[0] ? 1 : 0);
		for (uint32_t i = 0; i < length; i++)
			text_add(out, report->name[i] ? &report->name[i] : "@", 1);
	}
	text_puts(out, "\n");
}

void unix_show_table(struct text *out)
{
	text_puts(out, "Num       RefCount Protocol Flags    Type St Inode Path\n");
	unix_report_all(show_row, out);
}
