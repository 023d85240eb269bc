/* A policy: all that the user has said about one sandbox, by flags, by a file or by annotations.
 * It holds names of secrets and never their values, so it may be stored. Bad input ends the program. */
#pragma once

#include "cli/flags.h"
#include "cli/oci/field.h"

#define POLICY_FORMAT 1

/* Each list is as the user wrote it. See cli/warden/client.h. */
struct egress_policy {
	struct strings allow, deny, hosts, resolvers, ca_files, published, secrets;
	uint64_t bandwidth; /* bytes a second */
};

/* 0 means the default, which for times and output is no limit. */
struct limit_policy {
	nanos timeout, cpu_time, idle_timeout;
	uint64_t memory, disk, max_output;
	uint32_t cpus, pids;
};

enum on_violation {
	VIOLATION_LOG,
	VIOLATION_KILL,
	VIOLATION_SNAPSHOT,
};

/* Host paths in it are absolute, and NULL is absent. */
struct policy {
	const char *rootfs, *image, *workdir, *user;
	struct strings volumes;
	struct strings rules; /* each after RULE_HIDE or RULE_SHOW; these may be relative to the current folder */
	struct strings environment; /* NAME=VALUE, with --env-file read and bare names looked up */
	struct limit_policy limits;
	struct egress_policy egress;
	enum on_violation on_violation;
	const char *audit, *audit_key, *report, *diff;
};

/* A table of the flags that make a policy, followed by `others`. After they are parsed, policy_from_flags() gives
 * the policy, with --policy's file under the flags. */
const struct flag *policy_flags(const struct flag *others);
struct policy policy_from_flags(void);

/* The form of --policy's file. Relative paths start at `folder`. */
struct json_object *policy_to_json(const struct policy *policy);
struct policy policy_from_json(struct field json, const char *folder);
/* What an OCI container's annotations ask for. */
struct policy policy_from_annotations(struct field annotations);

/* Fills in the view, user, environment and budget of a sandbox that starts in the current folder.
 * `command` may be empty. */
void policy_plan(const struct policy *policy, struct strings command, struct boot_message *message);
