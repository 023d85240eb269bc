/* TCP's part of /proc/sys/net/ipv4. The values state how it always behaves. */
#include "net/tcp/protocol.h"
#include "net/tcp/socket.h"
#include "platform/base/text.h"

#define FIXED(name, value) PSEUDO_FILE(name, .fixed = value "\n")

PSEUDO_LINE(show_fin_timeout, "%d", tcp_default_settings.orphan_patience)
PSEUDO_LINE(show_keepalive_interval, "%d", tcp_default_settings.keepalive_interval)
PSEUDO_LINE(show_keepalive_probes, "%d", tcp_default_settings.keepalive_probes)
PSEUDO_LINE(show_keepalive_idle, "%d", tcp_default_settings.keepalive_idle)
PSEUDO_LINE(show_backlog_max, "%d", SOCKET_BACKLOG_MAX)
PSEUDO_LINE(show_time_waits_max, "%d", TCP_TIME_WAITS_MAX)
PSEUDO_LINE(show_retries, "%d", TCP_RETRIES)
PSEUDO_LINE(show_syn_retries, "%d", tcp_default_settings.syn_retries)
PSEUDO_LINE(show_syn_ack_retries, "%d", TCP_SYN_ACK_RETRIES)
PSEUDO_LINE(show_receive_buffer, "%lu\t%u\t%u", PAGE_BYTES, TCP_RECEIVE_BUFFER_DEFAULT, TCP_RECEIVE_BUFFER_MAX)
PSEUDO_LINE(show_send_buffer, "%lu\t%u\t%u", PAGE_BYTES, TCP_SEND_BUFFER_DEFAULT, TCP_SEND_BUFFER_MAX)

const struct pseudo_entry tcp_sysctls[] = {
	FIXED("tcp_available_congestion_control", TCP_CONGESTION_NAME),
	FIXED("tcp_congestion_control", TCP_CONGESTION_NAME),
	FIXED("tcp_dsack", "1"),
	FIXED("tcp_ecn", "0"),
	FIXED("tcp_fastopen", "0"),
	PSEUDO_FILE("tcp_fin_timeout", .show = show_fin_timeout),
	PSEUDO_FILE("tcp_keepalive_intvl", .show = show_keepalive_interval),
	PSEUDO_FILE("tcp_keepalive_probes", .show = show_keepalive_probes),
	PSEUDO_FILE("tcp_keepalive_time", .show = show_keepalive_idle),
	PSEUDO_FILE("tcp_max_syn_backlog", .show = show_backlog_max),
	PSEUDO_FILE("tcp_max_tw_buckets", .show = show_time_waits_max),
	FIXED("tcp_moderate_rcvbuf", "1"),
	FIXED("tcp_mtu_probing", "0"),
	PSEUDO_FILE("tcp_retries2", .show = show_retries),
	PSEUDO_FILE("tcp_rmem", .show = show_receive_buffer),
	FIXED("tcp_sack", "1"),
	FIXED("tcp_slow_start_after_idle", "1"),
	PSEUDO_FILE("tcp_syn_retries", .show = show_syn_retries),
	PSEUDO_FILE("tcp_synack_retries", .show = show_syn_ack_retries),
	FIXED("tcp_syncookies", "1"),
	FIXED("tcp_timestamps", "1"),
	FIXED("tcp_window_scaling", "1"),
	PSEUDO_FILE("tcp_wmem", .show = show_send_buffer),
	{ 0 },
};
