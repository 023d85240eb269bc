/* The hidden list: the credentials that a guest does not see unless the user shows them.
 * The last rule that matches a path, or a folder above it, decides. Rules are matched against guest paths, so one that
 * names a host path is carried into each mount. */
#include <fnmatch.h>
#include <stdlib.h>

#include "cli/globals.h"
#include "cli/oci/state.h"
#include "cli/paths.h"
#include "cli/view.h"

/* Hidden wherever they are. */
static const char *const secret_names[] = {
	".ssh",
	".gnupg",
	".aws",
	".azure",
	".kube",
	".oci",
	".password-store",
	".mozilla",
	".thunderbird",
	".config/gcloud",
	".config/gh",
	".config/hub",
	".config/rclone",
	".config/op",
	".config/sops",
	".config/google-chrome",
	".config/chromium",
	".local/share/keyrings",
	".local/state/kordon",
	".docker/config.json",
	".cargo/credentials*",
	".gem/credentials",
	".m2/settings.xml",
	".gradle/gradle.properties",
	".terraform.d",
	".netrc",
	".git-credentials",
	".npmrc",
	".pypirc",
	".pgpass",
	".my.cnf",
	".s3cfg",
	".boto",
	".vault-token",
	".htpasswd",
	".Xauthority",
	".*_history",
	".env",
	".env.*",
	".envrc",
	"*.tfstate",
	"*.tfstate.backup",
	"id_rsa",
	"id_dsa",
	"id_ecdsa",
	"id_ecdsa_sk",
	"id_ed25519",
	"id_ed25519_sk",
	"ssh_host_*_key",
	"*.key",
	"*key.pem",
	"priv*.pem",
	"*.p12",
	"*.pfx",
	"*.ppk",
	"*.kdbx",
	"*.keytab",
};

/* What those patterns catch by mistake: templates, public keys and the keys of test suites. */
static const char *const harmless_names[] = {
	".env.example",	  ".env.sample",    ".env.template",  ".env.dist",	"root.key",
	"*pub*.key",	  "*pub*key.pem",   "test/*key.pem",  "tests/*key.pem", "certdata/*",
	"testdata/*.key", "testdata/*.pem", "fixtures/*.key", "fixtures/*.pem",
};

/* The host's own. An image's files of the same names are left in sight. */
static const char *const secret_paths[] = {
	"/etc/shadow*",
	"/etc/gshadow*",
	"/etc/security/opasswd",
	"/etc/sudoers*",
	"/etc/ssl/private",
	"/etc/pki/tls/private",
	"/etc/letsencrypt",
	"/etc/wireguard",
	"/etc/openvpn",
	"/etc/ipsec.secrets",
	"/etc/wpa_supplicant",
	"/etc/NetworkManager/system-connections",
	"/etc/netplan",
	"/etc/ppp",
	"/etc/kubernetes",
	"/etc/rancher",
	"/etc/credstore*",
	"/etc/apt/auth.conf*",
	"/etc/mysql/debian.cnf",
	"/etc/environment",
	"/var/cache/debconf/passwords.dat",
	"/var/backups",
	"/run/secrets",
	"/run/credentials",
};

/* Not credentials, but no guest's business when a mount happens to hold them. */
static const char *const host_only_paths[] = { "/proc", "/sys", "/dev", "/run/user" };

/* Below the caller's home, when that is the current folder. */
static const char *const private_in_home[] = { ".*", "snap" };

static bool matches_any(const char *const patterns[], size_t count, const char *text)
{
	for (size_t i = 0; i < count; i++)
		if (fnmatch(patterns[i], text, FNM_PATHNAME) == 0)
			return true;
	return false;
}

static bool end_matches_any(const char *const patterns[], size_t count, const char *path)
{
	const char *last = strrchr(path, '/');
	for (const char *slash = path; slash; slash = slash == last ? NULL : strchr(slash + 1, '/'))
		if (matches_any(patterns, count, slash + 1))
			return true;
	return false;
}

static bool is_folder(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* A folder named .env is a Python environment. */
static bool is_python_environment(const char *path)
{
	return strcmp(strrchr(path, '/'), "/.env") == 0 && is_folder(path);
}

bool is_credential(const char *path)
{
	for (; strcmp(path, "/") != 0; path = path_parent(path)) {
		if (matches_any(secret_paths, ARRAY_SIZE(secret_paths), path))
			return true;
		if (end_matches_any(secret_names, ARRAY_SIZE(secret_names), path) &&
		    !end_matches_any(harmless_names, ARRAY_SIZE(harmless_names), path) && !is_python_environment(path))
			return true;
	}
	return false;
}

static void add_rule(struct view *view, char sign, const char *pattern)
{
	strings_add(&view->message->rules, format_string("%c%s", sign, pattern));
}

/* Adds the rule wherever a mount, other than an image, puts this host path. */
static void add_host_rule(struct view *view, char sign, const char *path)
{
	for (uint32_t i = 0; i < view->message->node_count; i++) {
		const struct boot_node *node = &view->message->nodes[i];
		const char *rest = node_is_tree(node) ? path_below(path, node->source) : NULL;
		bool is_image = strcmp(node->path, "/") == 0 && rest && strcmp(node->source, "/") != 0;
		if (rest && *rest && !is_image)
			add_rule(view, sign, path_from(node->path, rest));
	}
}

const char *view_rule_path(const struct view *view, const char *argument)
{
	if (!argument[0])
		die("--hide and --show need a path");
	if (!strchr(argument, '/') && strpbrk(argument, "*?"))
		return NULL;
	if (view->home && starts_with(argument, "~/"))
		return path_from(view->home, argument + strlen("~/"));
	return path_from(view->cwd, argument);
}

bool is_hidden_by_user(const struct view *view, const char *path, uint32_t count)
{
	while (count-- > 0) {
		const char *rule = view->request->rules.items[count];
		const char *pattern = view_rule_path(view, rule + 1);
		if (pattern && fnmatch(pattern, path, FNM_PATHNAME | FNM_LEADING_DIR | FNM_NOESCAPE) == 0)
			return rule[0] == RULE_HIDE;
	}
	return false;
}

void view_hide_settings(struct view *view, const char *guest_home)
{
	for (size_t i = 0; i < ARRAY_SIZE(private_in_home); i++)
		add_rule(view, RULE_HIDE, path_from(guest_home, private_in_home[i]));
}

void view_unhide(struct view *view, const char *path)
{
	add_rule(view, RULE_SHOW, path);
}

/* The path may be the guest's or the host's. To show a folder that nothing hides would show the
 * credentials in it, which the user has not asked for. */
static void add_user_path(struct view *view, uint32_t index, const char *path)
{
	char sign = view->request->rules.items[index][0];
	bool is_pattern = strpbrk(path, "*?") != NULL;
	if (sign == RULE_SHOW && !is_pattern && !is_credential(path) && !is_hidden_by_user(view, path, index) &&
	    is_folder(path))
		return;
	if (strcmp(path, "/") == 0)
		die("--hide cannot hide all of /; use --rootfs for another root");
	add_rule(view, sign, path);
	add_host_rule(view, sign, path);
}

/* A symlink stands for its target as well. */
static void add_user_rule(struct view *view, uint32_t index)
{
	const char *rule = view->request->rules.items[index];
	const char *path = view_rule_path(view, rule + 1);
	if (!path) {
		strings_add(&view->message->rules, rule);
		return;
	}
	add_user_path(view, index, path);
	const char *target = realpath(path, NULL);
	if (target && strcmp(target, path) != 0)
		add_user_path(view, index, target);
}

/* It holds other sandboxes' environments and changes. */
static void hide_state(struct view *view, const char *folder)
{
	if (folder)
		add_host_rule(view, RULE_HIDE, realpath(folder, NULL) ?: path_from(view->cwd, folder));
}

static void add_built_in_rules(struct view *view)
{
	for (size_t i = 0; i < ARRAY_SIZE(secret_names); i++)
		add_rule(view, RULE_HIDE, secret_names[i]);
	for (size_t i = 0; i < ARRAY_SIZE(harmless_names); i++)
		add_rule(view, RULE_SHOW, harmless_names[i]);
	for (size_t i = 0; i < ARRAY_SIZE(secret_paths); i++)
		add_host_rule(view, RULE_HIDE, secret_paths[i]);
	for (size_t i = 0; i < ARRAY_SIZE(host_only_paths); i++)
		add_host_rule(view, RULE_HIDE, host_only_paths[i]);
	hide_state(view, globals.root);
	hide_state(view, state_home());

	const char *environment = path_from(view->cwd, ".env");
	if (is_python_environment(environment))
		add_host_rule(view, RULE_SHOW, environment);
}

void view_add_rules(struct view *view)
{
	const struct boot_node *nodes = view->message->nodes;
	for (uint32_t i = 0; i < view->volume_count; i++)
		view_unhide(view, nodes[i].path);
	add_built_in_rules(view);
	for (uint32_t i = 0; i < view->message->node_count; i++) {
		/* To mount a credential by name is to ask for it. */
		bool asked_for =
			i < view->volume_count && (is_credential(nodes[i].source) || is_credential(nodes[i].path));
		if (asked_for || (node_is_tree(&nodes[i]) && is_python_environment(nodes[i].source)))
			add_rule(view, RULE_SHOW, nodes[i].path);
	}
	for (uint32_t i = 0; i < view->request->rules.count; i++)
		add_user_rule(view, i);
}
