/* What a guest may ask of a host socket. The sentry's filter is built from these same lists. */
#pragma once

#include <linux/netlink.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>

/* Options whose values hold no pointer, and that attach no program or module to the socket. */
#define HOST_SOCKET_OPTIONS                                                                                       \
	SO_REUSEADDR, SO_REUSEPORT, SO_KEEPALIVE, SO_BROADCAST, SO_DONTROUTE, SO_OOBINLINE, SO_SNDBUF, SO_RCVBUF, \
		SO_PRIORITY, SO_BINDTODEVICE, SO_TIMESTAMP, SO_TIMESTAMPNS, SO_RXQ_OVFL, SO_ERROR
#define HOST_IP_OPTIONS                                                                                            \
	IP_TOS, IP_TTL, IP_PKTINFO, IP_MTU_DISCOVER, IP_RECVERR, IP_RECVTTL, IP_RECVTOS, IP_MTU, IP_FREEBIND,      \
		IP_RECVORIGDSTADDR, IP_BIND_ADDRESS_NO_PORT, IP_MULTICAST_IF, IP_MULTICAST_TTL, IP_MULTICAST_LOOP, \
		IP_MULTICAST_ALL, IP_ADD_MEMBERSHIP, IP_DROP_MEMBERSHIP, IP_RETOPTS
#define HOST_IPV6_OPTIONS                                                                                         \
	IPV6_V6ONLY, IPV6_UNICAST_HOPS, IPV6_TCLASS, IPV6_RECVTCLASS, IPV6_RECVPKTINFO, IPV6_RECVHOPLIMIT,        \
		IPV6_RECVERR, IPV6_MTU_DISCOVER, IPV6_MTU, IPV6_DONTFRAG, IPV6_MULTICAST_IF, IPV6_MULTICAST_HOPS, \
		IPV6_MULTICAST_LOOP, IPV6_JOIN_GROUP, IPV6_LEAVE_GROUP
#define HOST_TCP_OPTIONS                                                                                      \
	TCP_NODELAY, TCP_MAXSEG, TCP_CORK, TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT, TCP_SYNCNT, TCP_LINGER2, \
		TCP_DEFER_ACCEPT, TCP_WINDOW_CLAMP, TCP_INFO, TCP_QUICKACK, TCP_USER_TIMEOUT, TCP_NOTSENT_LOWAT
#define HOST_UDP_OPTIONS UDP_CORK
#define HOST_NETLINK_OPTIONS \
	NETLINK_PKTINFO, NETLINK_NO_ENOBUFS, NETLINK_CAP_ACK, NETLINK_EXT_ACK, NETLINK_GET_STRICT_CHK

/* Ioctls that give an int, and those that fill in an ifreq. None changes anything. */
#define HOST_COUNT_IOCTLS SIOCINQ, SIOCOUTQ, SIOCOUTQNSD, SIOCATMARK
#define HOST_INTERFACE_IOCTLS                                                                                 \
	SIOCGIFNAME, SIOCGIFINDEX, SIOCGIFFLAGS, SIOCGIFADDR, SIOCGIFDSTADDR, SIOCGIFBRDADDR, SIOCGIFNETMASK, \
		SIOCGIFMETRIC, SIOCGIFMTU, SIOCGIFHWADDR, SIOCGIFTXQLEN

/* Every socket is made non-blocking. */
#define HOST_SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define HOST_STREAM_PROTOCOLS 0, IPPROTO_TCP
#define HOST_DATAGRAM_PROTOCOLS 0, IPPROTO_UDP, IPPROTO_ICMP, IPPROTO_ICMPV6

#define IS_ONE_OF(value, ...)                                                      \
	({                                                                         \
		static const long listed_[] = { __VA_ARGS__ };                     \
		bool found_ = false;                                               \
		for (size_t i_ = 0; i_ < sizeof(listed_) / sizeof(*listed_); i_++) \
			found_ |= listed_[i_] == (value);                          \
		found_;                                                            \
	})
