libsentry_a_SOURCES += \
	net/tcp/connection.c \
	net/tcp/cubic.c \
	net/tcp/direct.c \
	net/tcp/farewell.c \
	net/tcp/handshake.c \
	net/tcp/input.c \
	net/tcp/listen.c \
	net/tcp/options.c \
	net/tcp/output.c \
	net/tcp/outside.c \
	net/tcp/reassembly.c \
	net/tcp/recovery.c \
	net/tcp/report.c \
	net/tcp/ring.c \
	net/tcp/saved.c \
	net/tcp/saved_connection.c \
	net/tcp/scoreboard.c \
	net/tcp/secrets.c \
	net/tcp/segment.c \
	net/tcp/socket.c \
	net/tcp/stream.c \
	net/tcp/sysctl.c \
	net/tcp/table.c \
	net/tcp/timers.c \
	net/tcp/wire.c

guest_tests_SOURCES += tests/guest/tcp_connect.c tests/guest/tcp_stream.c
unit_tests_SOURCES += tests/unit/tcp.c tests/unit/tcp_simulation.c
