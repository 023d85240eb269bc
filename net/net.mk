libsentry_a_SOURCES += \
	net/datagram.c \
	net/families.c \
	net/message.c \
	net/options.c \
	net/socket.c \
	sentry/sys/sendrecv.c \
	sentry/sys/sockets.c
