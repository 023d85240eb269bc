/* Keeps the secrets' values out of what goes to the sentry or to disk, and has the guest trust the warden. */
#include "cli/warden/secret_plan.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/random.h>

#include "cli/environment.h"
#include "cli/oci/files.h"
#include "cli/warden/orders.h"
#include "platform/base/host.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"
#define LONGEST_VALUE (16 * KIB)
/* A shorter value turns up in other text by chance. */
#define SHORTEST_TELLING_VALUE 8
#define LONGEST_BUNDLE (4 * MIB)
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"
#define SEED_FILE ".authority-seed"
#define SEED_MODE 0600
#define AUTHORITY_VARIABLE "KORDON_CA_ID"
/* Every root has a /dev in memory, so these change no image and are among no kept changes. */
#define AUTHORITY_FILE "/dev/kordon/ca.pem"
#define BUNDLE_FILE "/dev/kordon/ca-bundle.pem"

static const char *const bundle_variables[] = {
	"SSL_CERT_FILE",     "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",    "REQUESTS_CA_BUNDLE", "PIP_CERT",
	"CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",  "NIX_SSL_CERT_FILE", "DENO_CERT",	  "npm_config_cafile",
};

static const char *const system_bundles[] = {
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
};

static const char *seed_folder;

struct secret_spec secret_spec_parse(const char *text)
{
	size_t length = strspn(text, NAME_CHARACTERS);
	/* The rest is not repeated: it may be the value itself. */
	if (length == 0 || isdigit((unsigned char)text[0]) || text[length] != '@')
		die("--secret takes NAME@HOST[:PORT], where NAME is the variable that holds the value");
	struct secret_spec spec = { .name = format_string("%.*s", (int)length, text), .host = text + length + 1 };
	spec.placeholder = format_string("kordon-secret-%s-placeholder", spec.name);
	const struct rule *rule = &spec.rule;
	const char *fault = rule_parse(cursor_of_text(spec.host), &spec.rule);
	bool is_block = rule->kind == RULE_BLOCK && rule->prefix_length != ip_full_length(rule->first);
	if (!fault && (rule->kind == RULE_ANYTHING || is_block))
		fault = "a secret is for one host; write a name, *.name or an address";
	if (fault)
		die("--secret for %s: %s", spec.host, fault);
	return spec;
}

static const char *value_of(const struct secret_spec *spec)
{
	const char *name = spec->name, *value = getenv(name);
	if (!value || !*value)
		die("--secret: $%s is %s; export it before running kordon", name, value ? "empty" : "not set");
	size_t length = strlen(value);
	for (size_t i = 0; i < length; i++)
		if (iscntrl((unsigned char)value[i]))
			die("--secret: $%s holds a line break or another control character, which no header can; "
			    "remove it",
			    name);
	if (value[0] == ' ' || value[length - 1] == ' ')
		die("--secret: $%s starts or ends with a space, which a header would lose; remove it", name);
	if (length > LONGEST_VALUE)
		die("--secret: $%s is too long for a header; the most is %" PRIu64 " bytes", name, LONGEST_VALUE);
	return value;
}

struct strings secrets_allow_list(const struct egress_policy *egress)
{
	struct strings allow = strings_of(egress->allow.items, egress->allow.count);
	for (uint32_t i = 0; i < egress->secrets.count; i++)
		strings_add(&allow, secret_spec_parse(egress->secrets.items[i]).host);
	return allow;
}

static const char *replace_all(const char *text, const char *old, const char *new)
{
	const char *done = NULL;
	for (const char *found; (found = strstr(text, old)); text = found + strlen(old))
		done = format_string("%s%.*s%s", done ?: "", (int)(found - text), text, new);
	return done ? format_string("%s%s", done, text) : text;
}

static const char *conceal(const struct egress_policy *egress, const char *text)
{
	for (uint32_t i = 0; i < egress->secrets.count; i++) {
		struct secret_spec spec = secret_spec_parse(egress->secrets.items[i]);
		const char *value = getenv(spec.name) ?: "";
		if (strlen(value) >= SHORTEST_TELLING_VALUE || (*value && strcmp(text, value) == 0))
			text = replace_all(text, value, spec.placeholder);
	}
	return text;
}

struct strings secrets_conceal_variables(const struct egress_policy *egress, struct strings variables)
{
	struct strings safe = { 0 };
	for (uint32_t i = 0; i < variables.count; i++) {
		const char *setting = variables.items[i], *equals = strchrnul(setting, '=');
		strings_add(&safe, *equals ? format_string("%.*s=%s", (int)(equals - setting), setting,
							   conceal(egress, equals + 1))
					   : setting);
	}
	for (uint32_t i = 0; i < egress->secrets.count; i++) {
		struct secret_spec spec = secret_spec_parse(egress->secrets.items[i]);
		const char *prefix = format_string("%s=", spec.name);
		for (uint32_t j = 0; j < safe.count; j++)
			if (starts_with(safe.items[j], prefix))
				safe.items[j] = format_string("%s%s", prefix, spec.placeholder);
	}
	return safe;
}

void secrets_plan_job(const struct egress_policy *egress, struct boot_message *message)
{
	if (!egress->secrets.count)
		return;
	struct strings arguments = { 0 }, *environment = &message->envp;
	for (uint32_t i = 0; i < message->argv.count; i++)
		strings_add(&arguments, conceal(egress, message->argv.items[i]));
	message->argv = arguments;
	*environment = secrets_conceal_variables(egress, *environment);
	for (size_t i = 0; i < ARRAY_SIZE(bundle_variables); i++)
		environment_set(environment, format_string("%s=" BUNDLE_FILE, bundle_variables[i]));
	environment_set(environment, "NODE_EXTRA_CA_CERTS=" AUTHORITY_FILE);
	for (uint32_t i = 0; i < egress->secrets.count; i++) {
		struct secret_spec spec = secret_spec_parse(egress->secrets.items[i]);
		environment_set(environment, format_string("%s=%s", spec.name, spec.placeholder));
	}
}

void secrets_plan_sandbox(const struct egress_policy *egress, struct boot_message *message)
{
	uint64_t id;
	if (!egress->secrets.count)
		return;
	for (uint32_t i = 0; i < egress->secrets.count; i++) {
		struct secret_spec spec = secret_spec_parse(egress->secrets.items[i]);
		value_of(&spec);
	}
	secrets_plan_job(egress, message);
	must(getrandom(&id, sizeof(id), 0), "get random bytes");
	environment_set(&message->envp, format_string(AUTHORITY_VARIABLE "=%016" PRIx64, id));
}

void secrets_keep_authority_in(const char *folder)
{
	seed_folder = folder;
}

/* A container's message is made anew from its bundle each time, so its host name has to serve. */
static const char *authority_id(const struct boot_message *message)
{
	for (uint32_t i = 0; i < message->envp.count; i++)
		if (starts_with(message->envp.items[i], AUTHORITY_VARIABLE "="))
			return message->envp.items[i] + strlen(AUTHORITY_VARIABLE "=");
	return message->hostname ?: "";
}

/* Symlinks stay inside `root`, which may be an image that anyone made. NULL if it has none. */
static const char *bundle_in(const char *root)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	AUTO_CLOSE int folder = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	for (size_t i = 0; i < ARRAY_SIZE(system_bundles); i++) {
		struct stat status;
		AUTO_CLOSE int fd = strcmp(root, "/") == 0
					    ? open(system_bundles[i], (int)how.flags)
					    : (int)host_call(openat2, folder, system_bundles[i], &how, sizeof(how));
		if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
		    (uint64_t)status.st_size <= LONGEST_BUNDLE)
			return read_file(AT_FDCWD, path_through(fd, ""), NULL);
	}
	return NULL;
}

static const char *host_bundle(void)
{
	const char *own = getenv("SSL_CERT_FILE");
	return (own ? read_file(AT_FDCWD, own, NULL) : NULL) ?: bundle_in("/") ?: "";
}

void secrets_prepare(const struct egress_policy *egress, struct boot_message *message, struct json_object *plan,
		     struct descriptors *for_warden)
{
	if (!egress->secrets.count)
		return;
	secrets_plan_job(egress, message);
	struct json_object *secrets = put_object(plan, "secrets"), *values = put_object(secrets, "values");
	for (uint32_t i = 0; i < egress->secrets.count; i++) {
		struct secret_spec spec = secret_spec_parse(egress->secrets.items[i]);
		put_text(values, spec.name, value_of(&spec));
	}
	put_strings(secrets, "specs", egress->secrets);
	put_strings(secrets, "ca_files", egress->ca_files);
	put_text(secrets, "roots", host_bundle());
	put_text(secrets, "authority", authority_id(message));
	if (!seed_folder)
		return;
	const char *seed = format_string("%s/" SEED_FILE, seed_folder);
	for_warden->of[PLAN_FD_SEED] = open(seed, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, SEED_MODE);
	if (for_warden->of[PLAN_FD_SEED] < 0)
		die("cannot open %s: %m", seed);
}

static void add_file(struct boot_message *message, const char *path, const char *contents, bool is_addition)
{
	struct node_settings is = { .kind = NODE_FILE, .is_addition = is_addition, .is_renewed = true };
	APPEND(message->nodes, message->node_count) = (struct boot_node){ is, path, contents };
}

/* Only the certificates, since such a file may hold a key as well. */
static const char *with_certificates_of(const char *text, const char *file)
{
	const char *rest = read_file(AT_FDCWD, file, NULL) ?: "";
	for (const char *begin; (begin = strstr(rest, PEM_BEGIN)) && (rest = strstr(begin, PEM_END));)
		text = format_string("%s%.*s" PEM_END "\n", text, (int)(rest - begin), begin);
	return text;
}

/* A restored sandbox has these files already, perhaps with another authority, so the certificate is an addition.
 * The variables outrank a program's own settings, such as pip's --cert, so --ca-file's authorities go in too. */
void secrets_add_files(const struct egress_policy *egress, struct field answer, struct boot_message *message)
{
	const char *certificate = field_string(field_of(answer, "certificate"), NULL);
	if (!certificate)
		return;
	const struct boot_node *root = &message->nodes[0];
	const char *roots = (node_is_tree(root) ? bundle_in(root->source) : NULL) ?: bundle_in("/") ?: "";
	certificate = format_string("\n%s", certificate);
	for (uint32_t i = 0; i < egress->ca_files.count; i++)
		certificate = with_certificates_of(certificate, egress->ca_files.items[i]);
	add_file(message, AUTHORITY_FILE, "", false);
	add_file(message, AUTHORITY_FILE, certificate, true);
	add_file(message, BUNDLE_FILE, roots, false);
	add_file(message, BUNDLE_FILE, certificate, true);
	for (size_t i = 0; i < ARRAY_SIZE(system_bundles); i++)
		add_file(message, system_bundles[i], certificate, true);
}
