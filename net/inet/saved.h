/* Saving and loading the IP layer and its sockets. */
#pragma once

#include "net/inet/endpoint.h"
#include "net/saved.h"

#define SAVED_FLOW(type, flow)                                                            \
	SAVED_BYTES("local", type, flow.local), SAVED_BYTES("remote", type, flow.remote), \
		SAVED_NUMBER("local-port", type, flow.local_port), SAVED_NUMBER("remote-port", type, flow.remote_port)

extern const struct saved_type saved_udp_socket, saved_ping_socket, saved_raw_socket;

/* saved_layer.c: interfaces, routes, settings and counts. The settings are loaded once all sockets exist. */
void save_ip_layer(void);
void load_ip_layer(const struct record *record);
void load_ip_settings(const struct record *record);

/* saved_counters.c */
void save_counters(void);
void load_counters(const struct record *record);

/* saved.c. A loaded socket has no path yet, and no port: see load_port(). */
void save_ip_socket(const struct ip_socket *ip);
struct ip_socket *load_ip_socket(const struct record *record, const struct saved_type *type);
void save_endpoint(void *object);
struct endpoint *load_endpoint(const struct record *record, const struct saved_type *type);

/* Each of these lies beside what it saves. */
void save_port(const struct ip_socket *ip);
void load_port(const struct record *record, struct port_table *table, struct ip_socket *ip);
void save_groups(const struct ip_socket *ip);
void load_groups(const struct record *record, struct ip_socket *ip);
void save_arrivals(const char *name, const struct datagram_queue *queue);
void load_arrivals(const struct record *record, const char *name, struct datagram_queue *queue);
