libsentry_a_SOURCES += \
	net/datagram.c \
	net/egress/divert.c \
	net/egress/dns.c \
	net/egress/link.c \
	net/egress/lookups.c \
	net/egress/names.c \
	net/families.c \
	net/host/buffers.c \
	net/host/options.c \
	net/host/saved.c \
	net/host/socket.c \
	net/host/transfer.c \
	net/message.c \
	net/netlink/addresses.c \
	net/netlink/dispatch.c \
	net/netlink/inet_diag.c \
	net/netlink/ioctl.c \
	net/netlink/links.c \
	net/netlink/neighbours.c \
	net/netlink/parse.c \
	net/netlink/reply.c \
	net/netlink/routes.c \
	net/netlink/socket.c \
	net/netlink/unix_diag.c \
	net/options.c \
	net/proc.c \
	net/saved.c \
	net/socket.c \
	net/tunnel.c \
	net/unix/connect.c \
	net/unix/flight.c \
	net/unix/names.c \
	net/unix/packets.c \
	net/unix/records.c \
	net/unix/report.c \
	net/unix/saved.c \
	net/unix/socket.c \
	net/unix/stream.c \
	sentry/sys/sendrecv.c \
	sentry/sys/sockets.c

guest_tests_SOURCES += tests/guest/netlink.c tests/guest/scm.c tests/guest/socket.c tests/guest/unix.c
unit_tests_SOURCES += tests/unit/netlink.c tests/unit/unix.c
