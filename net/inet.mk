libsentry_a_SOURCES += \
	net/inet/address.c \
	net/inet/arrivals.c \
	net/inet/checksum.c \
	net/inet/endpoint.c \
	net/inet/groups.c \
	net/inet/header.c \
	net/inet/icmp.c \
	net/inet/input.c \
	net/inet/interface.c \
	net/inet/ndp.c \
	net/inet/neighbour.c \
	net/inet/options.c \
	net/inet/output.c \
	net/inet/path.c \
	net/inet/ping.c \
	net/inet/ports.c \
	net/inet/protocols.c \
	net/inet/raw.c \
	net/inet/reassembly.c \
	net/inet/report.c \
	net/inet/route.c \
	net/inet/saved.c \
	net/inet/saved_counters.c \
	net/inet/saved_layer.c \
	net/inet/socket.c \
	net/inet/statistics.c \
	net/inet/sysctl.c \
	net/inet/sysfs.c \
	net/inet/udp.c \
	net/link/arp.c \
	net/link/ethernet.c \
	net/link/frame.c \
	net/link/loopback.c \
	net/link/pcap.c \
	net/link/plan.c \
	net/link/veth.c

guest_tests_SOURCES += tests/guest/icmp.c tests/guest/udp.c
unit_tests_SOURCES += tests/unit/fake_link.c tests/unit/ip.c

# It needs clang, and the flags that `./dev test fuzz` configures.
EXTRA_PROGRAMS = fuzz-packets
fuzz_packets_SOURCES = tests/fuzz/packets.c tests/unit/fake_link.c
fuzz_packets_LDFLAGS = -fsanitize=fuzzer -pthread
fuzz_packets_LDADD = libsentry.a
CLEANFILES += fuzz-packets
