/* The warden, as the process that keeps a sandbox sees it. kordon-warden holds the host's network, the secrets'
 * values and the audit log. It trusts this process and never the sentry, and it ends with this process. */
#pragma once

#include "cli/ending.h"
#include "cli/policy/policy.h"
#include "sentry/boot/wire.h"

/* Dies on a rule, address or secret that makes no sense. */
void egress_check(const struct egress_policy *egress);

/* Before the launch. Adds to the message what the guest needs (placeholders, certificates, its resolver), and
 * starts the warden if the policy needs one; `for_sentry` then gets its descriptors. Dies on failure. */
void warden_prepare(const struct policy *policy, struct boot_message *message, struct descriptors *for_sentry);
/* After that: prints each published port that was left to the host's choice. */
void warden_say_chosen_ports(void);

/* Whether the policy restricts egress. If so, the sentry must be given no other way out, such as a resolver. */
bool warden_restricts(void);
/* If it does, swaps each of a container's packet sockets for one that leads through the warden, which lets out only
 * answers. Dies on failure. */
void warden_guard_links(int *sockets, uint32_t count);
/* The ports of -p as they were opened, each like "127.0.0.1:43211:8000/tcp". */
struct strings warden_published(void);

/* Replaces the allow and deny lists of a running sandbox, and ends the connections that they no longer allow.
 * Starts the warden if there is none yet; `control` leads to the sentry. Returns why it failed, or NULL. */
const char *warden_change_rules(const struct egress_policy *egress, int control);

/* Readable when warden_serve() has something to do. It stays the same from warden_prepare() on. */
int warden_descriptor(void);
/* Adds the new denials to `ending`. Gives REASON_VIOLATION if there were any; REASON_ERROR, with the detail set, if
 * the warden has gone or cannot write the audit log, and the sandbox has to stop; otherwise REASON_NONE. */
enum end_reason warden_serve(struct ending *ending);

/* Adds a record to the audit log, if there is one. Takes `fields`. */
void warden_record(const char *event, struct json_object *fields);
/* Once the sentry is gone: collects the last denials, closes the log and waits for the warden. */
void warden_finish(struct ending *ending);
