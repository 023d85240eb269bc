/* How the servers drive sandboxes: by running the commands of `kordon`, so that all share one code path.
 * After driver_init() any thread may call these, and none ends the program unless memory runs out. */
#pragma once

#include "cli/files/client.h"
#include "cli/oci/requests.h"
#include "cli/util.h"

/* In `kordon`: becomes a server, which learns where this program is and gets the whole command line. */
_Noreturn void driver_become(const char *helper);
/* In the server. Takes argv as driver_become() gave it, and returns the words after the program's name, without the
 * command's. Call driver_take_globals() once those are parsed. */
char **driver_init(char **argv, const char *command);
void driver_take_globals(void);

/* Starts `kordon WORDS...` in a session of its own, on these streams; -1 means /dev/null. `words` ends with NULL.
 * `folder` may be NULL. Returns the pid or -errno. */
MUST_USE int driver_spawn(const char *const *words, const int streams[STREAM_COUNT], const char *folder);

/* What a command wrote to one stream: all of it, or its start and its end. */
struct capture {
	size_t limit; /* the caller's; 0 for DRIVER_USUAL_LIMIT */
	char *bytes; /* terminated */
	size_t length;
	uint64_t dropped; /* bytes, from the middle */
};
#define DRIVER_USUAL_LIMIT (16 * MIB)

struct driver_run {
	/* Given. All but the words may be zeroed. */
	const char *const *words;
	const char *folder;
	struct cursor input;
	/* While it runs, this is called whenever `watched` is readable. It gives true to have the command killed. */
	bool (*interrupts)(void);
	const int *watched; /* -1 for none at present */
	/* Results. */
	struct capture output, errors;
	int exit_code; /* as a shell gives it */
	bool was_interrupted;
};

/* Runs it to its end, and returns whether it succeeded. */
bool driver_run(struct driver_run *run);
/* Its last line of error, without the program's name. */
const char *driver_failure(struct driver_run *run);
void driver_run_free(struct driver_run *run);
#define AUTO_RUN __attribute__((cleanup(driver_run_free))) struct driver_run
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* The folder that holds the named sandboxes. */
const char *driver_root(void);
/* A connection to a named sandbox's keeper, or -errno. */
MUST_USE int driver_connect(const char *name);
MUST_USE int driver_files(const char *name, const struct files_user *user, struct files **out);
/* Makes a request on such a connection. `fds` may be NULL. Gives 0, or -errno with the cause in the reply's `failure`:
 * -EPIPE if the sandbox has ended, and -EINVAL if its keeper refuses. */
int driver_ask(int keeper, struct control_command request, const struct descriptors *fds, struct monitor_reply *reply);
