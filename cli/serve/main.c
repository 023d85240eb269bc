/* kordon-serve's command line, and its start. */
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/globals.h"
#include "cli/oci/files.h"
#include "cli/oci/state.h"
#include "cli/reports.h"
#include "cli/serve/boxes.h"
#include "cli/serve/ceiling.h"

/* Guests start with the same limit, and some programs close every descriptor up to it. */
#define WANTED_DESCRIPTORS 65536u

struct serve_settings serving;

static const char usage[] =
	"Usage: kordon serve [flags]\n\n"
	"Serves the HTTP API that E2B's SDKs speak. The flags of kordon do are each sandbox's policy, which no\n"
	"request can raise. The key comes from --key-file or $E2B_API_KEY; with neither, one is made.\n";

static struct {
	const char *listen, *guest_listen, *key_file, *patience, *most_sandboxes, *most_snapshots;
	struct strings templates;
} options = { .listen = "127.0.0.1:7420", .patience = "30s", .most_sandboxes = "2000", .most_snapshots = "100" };

static const struct flag flags[] = {
	{ "listen", 0, FLAG_VALUE, "PLACE", "ADDRESS:PORT or a socket's path; default: 127.0.0.1:7420",
	  .value = &options.listen },
	{ "guest-listen", 0, FLAG_VALUE, "PLACE", "the same for guest ports; default: the next port",
	  .value = &options.guest_listen },
	{ "domain", 0, FLAG_VALUE, "NAME[:PORT]", "clients find guest ports at PORT-ID.NAME",
	  .value = &serving.domain },
	{ "host", 0, FLAG_VALUE, "NAME", "a name by which clients call the server", .values = &serving.hosts },
	{ "key-file", 0, FLAG_VALUE, "FILE", "holds the key that clients must send", .value = &options.key_file },
	{ "template", 0, FLAG_VALUE, "[NAME=]REF", "an image that clients may ask for", .values = &options.templates },
	{ "max-sandboxes", 0, FLAG_VALUE, "N", "default: 2000", .value = &options.most_sandboxes },
	{ "max-snapshots", 0, FLAG_VALUE, "N", "default: 100", .value = &options.most_snapshots },
	{ "client-timeout", 0, FLAG_VALUE, "TIME", "how long to wait for a request; default: 30s",
	  .value = &options.patience },
	{ 0 },
};

static void take_limits(void)
{
	if (!parse_number(options.most_sandboxes, INT32_MAX, &serving.most_sandboxes) ||
	    !parse_number(options.most_snapshots, INT32_MAX, &serving.most_snapshots))
		die("--max-sandboxes and --max-snapshots each take a whole number");
	if (!parse_duration(options.patience, &serving.patience) || serving.patience < MILLISECOND ||
	    serving.patience > FOREVER / 4)
		die("--client-timeout %s is not a time above 0; write one like 30s", options.patience);
	struct rlimit files;
	must(getrlimit(RLIMIT_NOFILE, &files), "find your resource limits");
	files.rlim_cur = max(files.rlim_cur, min(files.rlim_max, WANTED_DESCRIPTORS));
	setrlimit(RLIMIT_NOFILE, &files);
}

/* Guests cannot see either place, and no sandbox can have such a name. */
static void claim_folder(void)
{
	const char *home = globals.root ? NULL : state_home();
	serving.folder = home ? format_string("%s/serve", home) : format_string("%s/@serve", driver_root());
	int fd = make_folders(serving.folder, STATE_FOLDER_MODE) ? open(serving.folder, O_RDONLY | O_CLOEXEC) : -1;
	if (fd < 0)
		die("cannot create the state folder %s: %m; choose another with --root", serving.folder);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		die("another kordon serve is using %s; stop it, or give this one its own --root", serving.folder);
}

/* As a container's first process it inherits the keepers, and must bury them. */
static void leave_a_reaper(const sigset_t *endings)
{
	sigset_t heeded = *endings;
	sigaddset(&heeded, SIGCHLD);
	sigprocmask(SIG_BLOCK, &heeded, NULL);
	int server = must(fork(), "start the server");
	while (server) {
		int signo = sigwaitinfo(&heeded, NULL);
		if (signo > 0 && signo != SIGCHLD)
			kill(server, signo);
		for (int status, pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
			if (pid == server)
				_exit(exit_code_of(status));
	}
}

static const char *url_of(struct listener listener)
{
	return format_string("%s%s", listener.port ? "http://" : "", listener.place);
}

int main(UNUSED int argc, char **argv)
{
	key_take_variable();
	char **rest = command_flags(driver_init(argv, "serve"), "kordon serve", policy_flags(flags), usage);
	if (rest[0])
		die("kordon serve runs no command of its own; leave out '%s'", rest[0]);
	driver_take_globals();
	take_limits();
	claim_folder();
	const char *key_file = key_load(options.key_file);
	ceiling_init(policy_from_flags(), options.templates, options.key_file);
	struct listener api = listener_open("--listen", options.listen);
	struct listener ports =
		listener_open("--guest-listen", options.guest_listen ?: listener_beside(options.listen));
	serving.domain = serving.domain ?: ports.port ? format_string("localhost:%u", ports.port) : "localhost";

	sigset_t endings;
	sigemptyset(&endings);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGINT);
	sigprocmask(SIG_BLOCK, &endings, NULL);
	if (getpid() == 1)
		leave_a_reaper(&endings);
	snapshots_init();
	boxes_init();
	patience_init();
	ports_start(ports.socket);
	http_start(api.socket);
	say("serving at %s with the key in %s; guest ports are at %s", url_of(api), key_file ?: "$E2B_API_KEY",
	    url_of(ports));
	while (sigwaitinfo(&endings, NULL) < 0)
		;
	/* All that must last is stored already, and the sandboxes go on. */
	_exit(EXIT_SUCCESS);
}
