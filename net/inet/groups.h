/* Membership of multicast groups. It decides what we take in, but is not announced: there is no IGMP or MLD. */
#pragma once

#include "net/inet/socket.h"

/* An `interface` of 0 is the one that the group's route leads to. */
MUST_USE int group_join(struct ip_socket *ip, struct ip_address group, uint32_t interface);
MUST_USE int group_leave(struct ip_socket *ip, struct ip_address group, uint32_t interface);
void groups_leave_all(struct ip_socket *ip);

/* Whether any socket, or the stack itself, belongs to it on this interface. */
bool group_is_heard(const struct interface *interface, struct ip_address group);
/* Whether a packet for a group that is heard should go to this socket. */
bool group_is_wanted(const struct ip_socket *ip, struct ip_address group, uint32_t interface);
