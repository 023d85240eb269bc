/* The saved types that only fs/ refers to, and what their code shares. */
#pragma once

#include <linux/limits.h>

#include "fs/saved.h"

/* Files. */
extern const struct saved_type saved_path_file, saved_eventfd, saved_epoll, saved_inotify, saved_pipe_end,
	saved_pseudo_file, saved_shared_folder, saved_stream_file, saved_pty_master, saved_pty_slave;
/* Inodes. */
extern const struct saved_type saved_anonymous_inode, saved_pseudo_node, saved_tmp_node, saved_shared_node,
	saved_stream, saved_devpts_node;
/* The rest. */
extern const struct saved_type saved_dentry, saved_mount, saved_lock_set, saved_pipe, saved_tmp_fs, saved_shared_fs,
	saved_host_entry, saved_tty, saved_terminals;

/* files.c */
/* The S_IF* bits of an inode's record. */
uint32_t load_inode_type(const struct record *record);
/* What load_inode_common() does after inode_init(). */
void load_inode_attributes(const struct record *record, struct inode *inode);
/* An inode whose ops have this type. Borrowed. */
struct inode *load_inode_of(const struct record *record, const char *name, const struct saved_type *type);
/* A file that its inode's open op has set up again. */
struct file *load_reopened_file(const struct record *record);
/* One component of a path. */
const char *load_name(const struct record *record, const char *name);
/* Names a place in a message. */
const char *saved_path_text(const struct path *path, char buffer[PATH_MAX]);

/* globals.c: what saved_fs_begin() was given. */
extern struct fs_surroundings *surroundings;

/* streams.c: attaches the first job's streams and console, and returns the latter. */
struct tty *attach_standard_streams(void);

/* terminals.c: a reference to the first job's console, or NULL if the image has none. */
struct tty *take_loaded_console(void);

/* tmp.c: a regular file with no name and no contents, in a file system of its own. */
struct inode *load_nameless_file(const struct record *record, struct pageset **pages);
