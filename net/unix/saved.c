/* Saves Unix sockets. A closed one is saved too while it is a peer or the sender of a packet. */
#include "net/saved.h"
#include "net/unix/internal.h"
#include "platform/base/alloc.h"

static const struct saved_member unix_members[] = {
	SAVED_NUMBER("listening", struct unix_socket, socket.listening),
	SAVED_NUMBER("closed", struct unix_socket, closed),
	SAVED_NUMBER("peer-pid", struct unix_socket, peer_pid),
	SAVED_BOUNDED("backlog", struct unix_socket, backlog, SOCKET_BACKLOG_MAX),
	SAVED_NUMBER("peek-offset", struct unix_socket, peek_offset),
	SAVED_BYTES("last-writer", struct unix_socket, last_writer),
	{ 0 },
};

static void save_packet(const struct unix_socket *self, const struct unix_packet *packet)
{
	save_begin("packet");
	save_datagram(&packet->datagram);
	save_uint("consumed", packet->consumed);
	save_uint("urgent", packet == self->urgent);
	save_link("sender", &saved_unix_socket, packet->sender);
	save_bytes("credentials", &packet->credentials, sizeof(packet->credentials));
	if (packet->files)
		save_uint("charged-user", flight_user(packet));
	for (uint32_t i = 0; packet->files && i < packet->files->count; i++)
		save_file_link("file", packet->files->files[i]);
	save_end();
}

static void save_unix(void *object)
{
	const struct unix_socket *self = object;
	save_socket(&self->socket);
	save_members(unix_members, self);
	if (self->name)
		save_bytes("name", self->name->bytes, self->name->length);
	save_uint("holds-abstract-name", self->holds_abstract_name);
	if (self->path.dentry && path_inode(&self->path)->bound_socket == self)
		save_path("path", &self->path);
	save_needed("peer-cred", &saved_cred, self->peer_cred);
	save_link("peer", &saved_unix_socket, self->peer);
	save_uint("stalled", list_linked(&self->stalled_node));
	list_for_each(&self->pending, struct unix_socket, connection, pending_node)
		save_link("pending", &saved_unix_socket, connection);
	list_for_each(&self->packets.datagrams, struct unix_packet, packet, datagram.node)
		save_packet(self, packet);
}

static void load_name(const struct record *record, struct unix_socket *self)
{
	size_t length;
	/* A path of full length has a terminator beyond it. */
	const char *name = load_bytes(record, "name", UNIX_NAME_MAX + 1, &length);
	if (!name)
		return;
	bool is_abstract = load_uint(record, "holds-abstract-name", true);
	self->path = load_optional_path(record, "path");
	LOAD_CHECK(length > 0 && !(self->closed && (is_abstract || self->path.dentry)));
	load_must(unix_take_name(self, name, (uint32_t)length, is_abstract));
	if (!self->path.dentry)
		return;
	LOAD_CHECK(!path_inode(&self->path)->bound_socket);
	path_inode(&self->path)->bound_socket = self;
}

static void *create_unix(const struct record *record)
{
	struct unix_socket *self = unix_of(load_socket(record, &saved_unix_socket, unix_create));
	load_members(record, unix_members, self);
	load_name(record, self);
	self->peer_cred = cred_ref(load_optional(record, "peer-cred", "cred"));
	LOAD_CHECK(!self->socket.listening || (self->name && self->peer_cred && !unix_is_datagram(self)));
	if (self->closed) {
		list_remove(&self->all_node);
		return self;
	}
	if (load_uint(record, "stalled", true))
		unix_stall(self);
	/* The first reference is its owner's. */
	return unix_ref(self);
}

static void load_files(const struct record *record, struct unix_socket *self, struct unix_packet *packet)
{
	size_t count = load_count(record, "file");
	if (!count)
		return;
	LOAD_CHECK(count <= BUNDLE_MAX);
	struct bundle *files = load_allocated(kalloc(sizeof(*files) + count * sizeof(struct file *)));
	load_each(record, "file", field)
		files->files[files->count++] = file_ref(load_object(field, NULL, "file"));
	load_must(flight_begin(self, packet, &files, (uint32_t)load_uint(record, "charged-user", UINT32_MAX)));
}

static void load_packet(const struct record *record, struct unix_socket *self)
{
	struct unix_packet *packet = load_datagram(record, &self->packets, sizeof(*packet));
	bool is_stream = self->socket.type == SOCK_STREAM;
	packet->consumed = (uint32_t)load_uint(record, "consumed", is_stream ? packet->datagram.length : 0);
	packet->sender = unix_ref(load_object(record, "sender", "unix-socket"));
	packet->sender->sent_cost += datagram_cost(packet->datagram.length);
	self->unread += packet_left(packet);
	load_exactly(record, "credentials", &packet->credentials, sizeof(packet->credentials));
	if (load_uint(record, "urgent", is_stream)) {
		LOAD_CHECK(packet_left(packet) == 1);
		self->urgent = packet;
	}
	load_files(record, self, packet);
}

static void link_unix(const struct record *record, void *object)
{
	struct unix_socket *self = object;
	self->peer = unix_ref(load_optional(record, "peer", "unix-socket"));
	load_each(record, "pending", field) {
		struct unix_socket *connection = load_object(field, NULL, "unix-socket");
		LOAD_CHECK(self->socket.listening && !self->closed && !list_linked(&connection->pending_node));
		list_append(&self->pending, &connection->pending_node);
		self->pending_count++;
	}
	load_each(record, "packet", field)
		load_packet(field, self);
}

static void check_peer(const struct unix_socket *self, const struct unix_socket *peer)
{
	LOAD_CHECK(peer->socket.type == self->socket.type && !self->socket.listening && !self->closed);
	if (!unix_is_datagram(self))
		LOAD_CHECK(peer->closed ? self->socket.shut == SHUT_BOTH : peer->peer == self && peer != self);
}

static void finish_unix(const struct record *record, void *object)
{
	struct unix_socket *self = object;
	if (self->peer)
		check_peer(self, self->peer);
	if (list_linked(&self->pending_node))
		LOAD_CHECK(self->peer && !self->socket.file && !unix_is_datagram(self));
	else if (self->closed)
		LOAD_CHECK(!self->packets.count && !self->socket.file);
	else
		finish_socket(record, self);
	flight_schedule_collection();
}

static void release_unix(void *self)
{
	unix_unref(self);
}

SAVED_SOCKET_TYPE(saved_unix_socket, "unix-socket", .save = save_unix, .create = create_unix, .link = link_unix,
		  .finish = finish_unix, .release = release_unix);
