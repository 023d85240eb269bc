/* Whole folders. No symlink is followed. On failure these leave the cause in errno. */
#pragma once

#include "cli/util.h"

/* How many folders deep an image may be. */
#define DEEPEST_FOLDER 256

int open_folder(int parent, const char *name);
/* The names in it, sorted. None if it cannot be read. */
struct strings list_folder(int parent, const char *name);
/* Removes a file, or a folder with all in it. A missing one is no failure. */
bool remove_tree(int parent, const char *name);
