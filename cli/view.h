/* What the guest of `kordon do` sees of the host: the nodes and hidden rules of its boot message. */
#pragma once

#include "cli/users.h"

#define PROJECT_IN_ROOTFS "/work"
/* Takes the host name. */
#define HOSTS_FILE "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t%s\n"

struct view_request {
	const char *rootfs; /* resolved, or NULL for the host's system folders */
	struct strings volumes; /* as the user wrote them */
	struct strings rules; /* the same, each after RULE_HIDE or RULE_SHOW */
	struct user caller, guest;
};

/* Fills in the nodes, the rules and the working folder. False if the current folder is left out. */
bool view_build(const struct view_request *request, struct boot_message *message);

/* The rest is for the files that build a view. */

struct view {
	const struct view_request *request;
	struct boot_message *message;
	const char *cwd; /* resolved */
	const char *home; /* the caller's, resolved; NULL if there is none */
	uint32_t volume_count; /* the first nodes are those of -v */
};

/* Shows a host file or folder at `path`, copy-on-write, unless it is in sight already, missing,
 * or holds the caller's home. */
void view_expose(struct view *view, const char *path);

/* Exposes the folders on the caller's PATH, with what their programs need. */
void view_add_toolchains(struct view *view);

/* Whether a host path is in /proc, /sys or /dev, which the sandbox has its own of. */
bool is_kernel_path(const char *path);
/* Whether the built-in list hides this host path or a folder above it. */
bool is_credential(const char *path);
/* Whether the first `count` of --hide and --show leave it hidden. */
bool is_hidden_by_user(const struct view *view, const char *path, uint32_t count);
/* The path that --hide or --show names, or NULL for a pattern that applies in any folder. */
const char *view_rule_path(const struct view *view, const char *argument);

/* For when home is the current folder: hides its settings, which are mostly its dot files. */
void view_hide_settings(struct view *view, const char *guest_home);
/* Brings a guest path back from among those settings. Credentials in it stay hidden. */
void view_unhide(struct view *view, const char *path);
/* Adds the built-in rules, then those of --hide and --show. The nodes must be complete. */
void view_add_rules(struct view *view);
