/* The rules of --allow and --deny, and what they say of a name or an address. docs/egress.md has the syntax.
 * Nothing is allowed unless a rule says so, and deny wins. Names are as name_parse() gives them. */
#pragma once

#include "cli/util.h"
#include "cli/warden/hosts.h"

enum rule_kind {
	RULE_NAME,
	RULE_BELOW_NAME, /* *.name */
	RULE_BLOCK,
	RULE_ANYTHING,
};

struct rule {
	enum rule_kind kind;
	char name[HOST_SIZE];
	struct ip_address first;
	uint8_t prefix_length;
	uint16_t lowest_port, highest_port;
};

struct rule_list {
	struct rule *items;
	uint32_t count;
};

struct rules {
	struct rule_list allow, deny;
};

/* Returns what is wrong with it, or NULL. */
const char *rule_parse(struct cursor text, struct rule *rule);
/* The same for whole lists, in which presets may stand. Free the rules whatever the result. */
const char *rules_parse(struct strings allow, struct strings deny, struct rules *rules);
void rules_free(struct rules *rules);

/* Where the guest wants to go. */
struct destination {
	char name[HOST_SIZE]; /* empty if it gave an address */
	struct ip_address address;
	uint16_t port;
	bool address_is_given; /* by --add-host, so the user vouches for it */
};

/* NAME:PORT, or ADDRESS:PORT without a name. */
struct host_text destination_text(const struct destination *to);

/* Each of these returns why not, or NULL. */

/* The answer when no rule applies. */
extern const char no_rule_allows[];

/* Whether any port is allowed, without which the name must not reach a resolver. */
const char *rules_refuse_lookup(const struct rules *rules, const char *name);
/* What can be said before the name's address is known. */
const char *rules_refuse_name(const struct rules *rules, const char *name, uint16_t port);
const char *rules_refuse(const struct rules *rules, const struct destination *to);
/* `host` is a TLS server name or a Host header that was sent there, or is empty if a TLS hello had none. */
const char *rules_refuse_claim(const struct rules *rules, const struct destination *to, struct cursor host);

/* Whether a rule lists the address, or a block that holds it, at any port. */
bool rules_list_address(const struct rules *rules, struct ip_address address);
bool rules_list_loopback(const struct rules *rules, int family);
/* Whether one of them has its name, or without a name its address. Port 0 is only in a rule for all ports. */
bool rule_list_covers(struct rule_list list, const struct destination *to);

/* In presets.c. The rules that "@name" stands for, parted by spaces, or NULL. */
const char *preset_find(const char *name);
char *preset_names(void);
