/* Covers /etc/resolv.conf, whose servers are out of reach and whose search list would turn one look-up into several
 * denials. Covers the host's /etc/hosts too, since the guest must ask for a name to be allowed it. */
#include "cli/warden/guest_files.h"

#include "cli/paths.h"
#include "cli/view.h"

#define RESOLVER_FILE "/etc/resolv.conf"
#define RESOLVER_LINE "nameserver 127.0.0.53\n"
/* Without a list, resolvers search the host name's domain. */
#define NO_SEARCH_LINE "search .\n"

/* The tree or tmp file system that will hold it. Parents come first. */
static const struct boot_node *holder_of(const struct boot_message *message, const char *path)
{
	const struct boot_node *found = NULL;
	for (const struct boot_node *node = message->nodes; node < message->nodes + message->node_count; node++)
		if (node->is.kind <= NODE_TMP && path_below(path, node->path))
			found = node;
	return found;
}

static void cover(struct boot_message *message, const char *path, const char *contents)
{
	APPEND(message->nodes, message->node_count) =
		(struct boot_node){ { .kind = NODE_FILE, .is_cover = true }, path, contents };
}

void add_resolver_files(struct boot_message *message)
{
	const struct boot_settings *settings = &message->settings;
	const struct boot_node *holder = holder_of(message, RESOLVER_FILE);
	/* What the user has mounted there stays. An engine's file names the engine's servers. */
	if (settings->is_container || !holder || !holder->is.is_file)
		cover(message, RESOLVER_FILE,
		      strchr(message->hostname ?: "", '.') ? RESOLVER_LINE NO_SEARCH_LINE : RESOLVER_LINE);
	holder = holder_of(message, "/etc/hosts");
	if (!settings->is_container && holder && strcmp(holder->source ?: "", "/etc") == 0)
		cover(message, "/etc/hosts", format_string(HOSTS_FILE, message->hostname));
}
