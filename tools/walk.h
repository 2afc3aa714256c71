/* Going through a plain tree without following a link, and with one directory open at a time. */
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include "common/cancel.h"

/* By a path of any length below `dir_fd`. The second is for reading, and only a regular file. */
int open_below(int dir_fd, const char *path, int flags);
int open_file_below(int dir_fd, const char *path);

/* NULL, with errno set, on failure. */
DIR *list_below(int dir_fd, const char *path);

/* The next name that is not ".", ".." or the home of a volume; or NULL. */
const char *next_child(DIR *listing, struct stat *st);

/* Whether the directories spell `path` just so. One that ignores case finds it by others too. */
bool lists_name(int dir_fd, const char *path);

/*
 * Visits all that is below `top`, a directory before what it holds, until `visit` returns anything
 * but 0. A directory that cannot be listed is visited once more, with no `st` and with errno set.
 */
typedef int tree_visitor(void *context, const char *path, const struct stat *st);
int walk_below(int dir_fd, const char *top, const struct cancel *cancel, tree_visitor *visit,
               void *context);

/* The same for a bag, where every file counts. It hides only the home at `dir_fd` itself. */
int walk_payload(int dir_fd, const char *top, const struct cancel *cancel, tree_visitor *visit,
                 void *context);
