/* Reads Docker's config.json, and asks the credential helpers that it names. */
#include "cli/image/helper/credentials.h"

#include <openssl/evp.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/image/ref.h"
#include "cli/launch.h"
#include "cli/oci/field.h"
#include "cli/oci/files.h"
#include "cli/users.h"
#include "platform/base/host.h"

#define DOCKER_HUB_KEY "https://index.docker.io/v1/"
#define TOKEN_USER "<token>"

static struct field load_config(void)
{
	const char *folder = getenv("DOCKER_CONFIG");
	if (!folder || !folder[0])
		folder = format_string("%s/.docker", user_of_caller().home ?: "");
	const char *path = format_string("%s/config.json", folder);
	size_t length = 0;
	const char *text = read_file(AT_FDCWD, path, &length);
	if (!text && errno != ENOENT && errno != ENOTDIR)
		die("cannot read %s: %m; mend that, or set DOCKER_CONFIG to another folder", path);
	return length ? field_parse(text, length, path) : (struct field){ 0 };
}

/* Keys are host names or, from older versions, URLs. */
static struct field entry_for(struct field table, const char *host)
{
	struct strings keys = field_keys(table);
	for (uint32_t i = 0; i < keys.count; i++) {
		const char *scheme_end = strstr(keys.items[i], "://");
		const char *start = scheme_end ? scheme_end + strlen("://") : keys.items[i];
		const char *name = format_string("%.*s", (int)strcspn(start, "/"), start);
		if (strcmp(is_listed(name, DOCKER_HUB_ALIASES) ? DOCKER_HUB : name, host) == 0)
			return field_of(table, keys.items[i]);
	}
	return (struct field){ 0 };
}

/* The output of `docker-credential-NAME get`, or NULL if it has nothing or is not installed. */
static const char *run_credential_helper(const char *name, const char *server)
{
	char *arguments[] = { format_string("docker-credential-%s", name), "get", NULL };
	AUTO_CLOSE int input = must(memfd_create("question", MFD_CLOEXEC), "ask for credentials");
	AUTO_CLOSE int output = must(memfd_create("answer", MFD_CLOEXEC), "ask for credentials");
	must(pwrite(input, server, strlen(server), 0), "ask for credentials");
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	int pid, error = posix_spawnp(&pid, arguments[0], &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	return error || reap_child(pid) != 0 || lseek(output, 0, SEEK_SET) < 0 ? NULL : read_to_end(output, NULL);
}

static struct credentials from_helper(const char *output)
{
	struct field answer = field_parse(output, strlen(output), "the credential helper's answer");
	const char *user = field_string(field_of(answer, "Username"), ""),
		   *secret = field_string(field_of(answer, "Secret"), "");
	if (strcmp(user, TOKEN_USER) == 0)
		return (struct credentials){ .refresh_token = secret };
	return secret[0] ? (struct credentials){ user, secret, NULL } : (struct credentials){ 0 };
}

static struct credentials from_entry(struct field entry)
{
	struct field auth = field_of(entry, "auth");
	const char *encoded = field_string(auth, ""), *token = field_string(field_of(entry, "identitytoken"), "");
	if (token[0])
		return (struct credentials){ .refresh_token = token };
	if (!encoded[0])
		return (struct credentials){ field_string(field_of(entry, "username"), NULL),
					     field_string(field_of(entry, "password"), ""), NULL };
	char *password = format_string("%s", encoded);
	int length = EVP_DecodeBlock((uint8_t *)password, (const uint8_t *)encoded, (int)strlen(encoded));
	password[max(length, 0)] = '\0';
	const char *user = strsep(&password, ":");
	if (!password)
		field_fault(auth, "is not USER:PASSWORD in base64; run docker login again");
	return (struct credentials){ user, password, NULL };
}

struct credentials credentials_find(const char *host)
{
	struct field config = load_config();
	const char *helper = field_string(entry_for(field_of(config, "credHelpers"), host), NULL)
				     ?: field_string(field_of(config, "credsStore"), "");
	const char *server = strcmp(host, DOCKER_HUB) == 0 ? DOCKER_HUB_KEY : host;
	const char *output = helper[0] && !strchr(helper, '/') ? run_credential_helper(helper, server) : NULL;
	return output ? from_helper(output) : from_entry(entry_for(field_of(config, "auths"), host));
}
