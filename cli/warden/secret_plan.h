/* Secrets, as the process that keeps a sandbox sees them. It reads the values from its environment for the warden
 * alone. Bad input ends the program. */
#pragma once

#include "cli/policy/policy.h"
#include "cli/warden/rules.h"
#include "sentry/boot/wire.h"

/* NAME@HOST[:PORT] */
struct secret_spec {
	const char *name, *placeholder, *host;
	struct rule rule;
};

struct secret_spec secret_spec_parse(const char *text);

/* The allow list, with the rules that the secrets imply. */
struct strings secrets_allow_list(const struct egress_policy *egress);

/* A copy of NAME=VALUE settings in which placeholders stand for the secrets' values. */
struct strings secrets_conceal_variables(const struct egress_policy *egress, struct strings variables);
/* Does that to a job's arguments and environment, and adds the variables that a guest with secrets needs. */
void secrets_plan_job(const struct egress_policy *egress, struct boot_message *message);
/* The same for a new sandbox. The message then says which certificate authority it has, so store it afterwards. */
void secrets_plan_sandbox(const struct egress_policy *egress, struct boot_message *message);

/* For a sandbox that may get another warden: its authority then comes from a seed in this private folder. */
void secrets_keep_authority_in(const char *folder);

/* These two go before and after the warden's start. The second gives the guest the certificates. */
void secrets_prepare(const struct egress_policy *egress, struct boot_message *message, struct json_object *plan,
		     struct descriptors *for_warden);
void secrets_add_files(const struct egress_policy *egress, struct field answer, struct boot_message *message);
