/* The OCI commands, with runc's flags and output. argv[0] is the command's name. */
#pragma once

#include "cli/flags.h"
#include "cli/oci/state.h"

int create_command(int argc, char **argv);
int run_command(int argc, char **argv);
int exec_command(int argc, char **argv);
int start_command(int argc, char **argv);
int kill_command(int argc, char **argv);
int delete_command(int argc, char **argv);
int pause_command(int argc, char **argv);
int resume_command(int argc, char **argv);
int wait_command(int argc, char **argv);
int update_command(int argc, char **argv);
int state_command(int argc, char **argv);
int port_command(int argc, char **argv);
int list_command(int argc, char **argv);
int ps_command(int argc, char **argv);
int events_command(int argc, char **argv);
int features_command(int argc, char **argv);
int spec_command(int argc, char **argv);

/* The rest is for the files that hold them. */

struct syntax {
	const char *operands, *summary; /* for --help */
	const struct flag *flags;
	uint32_t least, most; /* operands; flags may come between them unless there can be any number */
};
#define ANY_NUMBER UINT32_MAX

/* Parses the command line, and returns the operands. From then on a failure is reported as runc does. */
struct strings oci_operands(char **argv, const struct syntax *syntax);
/* The same, and opens the log. */
struct strings oci_begin(char **argv, const struct syntax *syntax);
void oci_open_log(void);
/* Shows and logs a failure. */
void oci_report(const char *line);

/* Opens a container that has not stopped. */
struct state oci_open_alive(const char *id);
void container_start(struct state *state);
/* A pidfd of its monitor or keeper, or -1 if that has gone. */
int container_open_monitor(const struct state *state);
/* Kills it if need be, and removes all that it has on the host. The state must be locked. */
void container_destroy(struct state *state);
