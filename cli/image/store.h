/* The image store: a folder that only its user can enter. docs/images.md gives the layout.
 * All appears in it by a rename, and all locks are flock()s, so a run may be killed at any moment. */
#pragma once

#include "cli/image/ref.h"
#include "cli/oci/field.h"

#define STORE_FORMAT 1
#define STORE_FOLDER_MODE 0700
#define STORE_FILE_MODE 0600

/* In an image's folder. */
#define IMAGE_ROOT "rootfs"
#define IMAGE_CONFIG "config.json"
#define IMAGE_FACTS "image.json"

struct store {
	const char *path; /* resolved */
	int fd;
};

/* The caller's store, which is made if it is missing. */
struct store store_open(void);
/* The store that an image's root folder lies in, and its id. False for any other folder. */
bool store_around(const char *root, struct store *store, const char **id);

/* Waits for a lock on `fd`. With LOCK_NB, false if it is taken. */
bool store_lock(int fd, int operation);

/* These two are relative to the store. Each takes a checked digest. */
char *store_image_folder(const char *id);
char *store_blob_file(const char *digest);

/* The ids of all its images. */
struct strings store_ids(const struct store *store);
/* The id that a user's 12 or more digits stand for, or NULL. */
const char *store_find_id(const struct store *store, const char *text);
/* Keeps an image from being removed while the result is open. -1 if it is not there. */
int store_hold(const struct store *store, const char *id);

/* A name or a pin: either ties a string to an image. */
struct record {
	const char *key; /* the name, or the path of the pin's holder */
	const char *id;
	const char *source; /* of a name: the digest that the registry gave it, or the state of its file */
};

#define NAMES "names"
#define PINS "pins"

/* A file name that stands for `key`. */
char *store_file_name(const char *key);
/* `kind` is NAMES or PINS. */
bool record_read(const struct store *store, const char *kind, const char *key, struct record *record);
void record_write(const struct store *store, const char *kind, const struct record *record);
void record_remove(const struct store *store, const char *kind, const char *key);
/* Sorted by key, and ended by one that has none. */
struct record *record_list(const struct store *store, const char *kind);

/* A JSON file of the store. It has no value if the file is missing, or was left empty by a crash. */
struct field store_read(const struct store *store, const char *name);
