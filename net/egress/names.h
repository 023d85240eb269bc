/* The addresses that stand for names. A guest may keep them, so a snapshot does. */
#pragma once

#include "net/inet/address.h"
#include "platform/base/saved.h"

/* "Any" if there is none. */
struct ip_address name_find(const char *text);
/* Makes one if need be. "Any" without memory. */
struct ip_address name_claim(const char *text);
/* NULL if it stands for none. */
const char *name_at(struct ip_address address);

/* There is one, and any address will do for it. */
extern const struct saved_type saved_egress_names;
