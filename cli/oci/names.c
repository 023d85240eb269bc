/* Finds out how a container's names are to be resolved. Docker writes its files only after `create`. */
#include "cli/oci/names.h"

#include <arpa/inet.h>

#include "cli/oci/field.h"
#include "cli/oci/files.h"
#include "cli/paths.h"
#include "net/resolver.h"
#include "platform/base/host.h"

#define RESOLV_CONF "/etc/resolv.conf"

/* The IPv4 address that `text` starts with, or 0. */
static uint32_t address_at(const char *text)
{
	struct in_addr address;
	text += strspn(text, " \t");
	return inet_pton(AF_INET, format_string("%.*s", (int)strspn(text, "0123456789."), text), &address) == 1
		       ? address.s_addr
		       : 0;
}

static uint32_t first_name_server(const char *text)
{
	uint32_t address = 0;
	for (; text && *text && !address; text = strchrnul(text, '\n') + (strchr(text, '\n') != NULL))
		if (starts_with(text, "nameserver"))
			address = address_at(text + strlen("nameserver"));
	return address;
}

/* Docker 26 and later name it in a comment. Before that, --dns is only in a file beside resolv.conf. */
static uint32_t find_upstream(const char *file, const char *text)
{
	static const char comment[] = "# ExtServers: [";
	const char *listed = strstr(text, comment);
	if (listed)
		return address_at(listed + strlen(comment));
	const char *settings = read_file(AT_FDCWD, path_from(file, "../hostconfig.json"), NULL);
	struct json_object *servers = json_object_object_get(settings ? json_tokener_parse(settings) : NULL, "Dns");
	if (json_object_is_type(servers, json_type_array) && json_object_array_length(servers) > 0)
		return address_at(json_object_get_string(json_object_array_get_idx(servers, 0)) ?: "");
	/* Docker reaches a server on the host's loopback by itself. */
	uint32_t hosts = first_name_server(read_file(AT_FDCWD, RESOLV_CONF, NULL));
	return ntohl(hosts) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ? 0 : hosts;
}

int names_open_resolver(const struct boot_message *message, uint32_t *upstream)
{
	const char *file = NULL;
	for (const struct boot_node *node = message->nodes; node < message->nodes + message->node_count; node++)
		if (node_is_tree(node) && node->is.is_file && strcmp(node->path, RESOLV_CONF) == 0)
			file = node->source;
	const char *text = file ? read_file(AT_FDCWD, file, NULL) : NULL;
	struct sockaddr_in server = { AF_INET, htons(DNS_PORT), { htonl(RESOLVER_ADDRESS) }, { 0 } };
	if (!text || first_name_server(text) != server.sin_addr.s_addr)
		return -1;
	*upstream = find_upstream(file, text);
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&server, sizeof(server)) == 0)
		return fd;
	host_close(fd);
	return -1;
}
