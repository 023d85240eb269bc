/* A job: one command that the cli has asked for, with the socket on which it is controlled.
 * The sandbox lasts as long as its first job. Others come from `exec`, or are a pod's members. */
#pragma once

#include "platform/base/events.h"
#include "sentry/boot/boot.h"
#include "sentry/boot/wire.h"
#include "sentry/init.h"

struct job {
	struct boot_file boot;
	struct descriptors fds; /* those that it still owns */
	struct host_watch watch;
	struct caller caller; /* who sets it up */
	struct command command;
	struct container *container;
	struct tty *console;
	struct inode *project;
	bool is_first, has_ended;
};

/* Starts the first job, on the descriptors that the sentry was given. Takes those of the trees. */
void job_start_first(const struct boot_file *boot, int *tree_fds);
/* Starts another, in the container of `beside` unless its message has nodes. Takes the descriptors. */
void job_spawn(struct job *beside, struct descriptors *fds);

/* Adds to a REPORT_ENDED or REPORT_USAGE what --report and the closing line need. */
void job_add_figures(const struct job *job, struct control_report *report);

/* Sends REPORT_CHANGED on the first job's socket at the next change to a file. */
void job_watch_changes(void);

/* Obeys the commands on the job's socket from now on. */
MUST_USE int job_listen(struct job *job);

/* The caller owns it from now on. */
int job_take_descriptor(struct job *job, int slot);

/* In place of setting the first job up: makes its container and its processes from the image. */
MUST_USE int job_restore(struct job *job, int *tree_fds);
/* Serves COMMAND_CHECKPOINT, and takes the descriptors if it can. */
void job_checkpoint(const struct job *job, struct descriptors *fds);
