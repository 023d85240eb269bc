/* The server's policy, which no request can raise. A request chooses only a template that the server names, a lifetime
 * within --timeout and a part of the allowed hosts; nothing else of it ever reaches a policy or a command line. */
#pragma once

#include "cli/serve/request.h"

#define BASE_TEMPLATE "base"
#define CEILING_DIGEST_SIZE 65

/* Each of `templates` is [NAME=]IMAGE. Guests never see `key_file`, which may be NULL. Dies on what it cannot serve. */
void ceiling_init(struct policy policy, struct strings templates, const char *key_file);
/* As the user gave it. */
extern struct policy ceiling;

/* The policy for a new sandbox, without its rules and lifetime. NULL if there is no such template. */
struct json_object *ceiling_policy(const char *template);
/* Stands for all of that, or is "" if there is no such template. */
void ceiling_digest(const char *template, char digest[CEILING_DIGEST_SIZE]);
/* A snapshot or a fork inherits its mounts and limits, so those must be what the server would give now. */
MUST_USE bool ceiling_admits(struct request *request, struct json_object *record);
/* The part of the policy that takes the place of a snapshot's own. */
struct json_object *ceiling_policy_for_copy(void);

/* network.c */

/* What is to be recorded of `allowOut` and `denyOut` in `network`, and of the body's `allow_internet_access`. */
struct json_object *network_wanted(struct request *request, struct json_object *network);
/* Puts `allow` and `deny` in a policy, for what network_wanted() gave. */
MUST_USE bool network_rules(struct request *request, struct json_object *wanted, struct json_object *policy);
