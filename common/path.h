/* Paths as text. Only path_resolve() looks at a disk. */
#pragma once

/* "dir/name", or the one that is not empty. The caller frees it. */
char *path_join(const char *dir, const char *name);

/* The directory that holds `path`, as "dir/." or ".". The caller frees it. */
char *path_directory(const char *path);

/* Cuts off the last name, in place: "a/b" to "a" to "", and "/a" to "/". */
void path_trim(char *path);

/* The same, of a copy. The caller frees it. */
char *path_parent(const char *path);

/* The part of `path` below `dir`, "" if they are equal, or NULL. An empty `dir` holds all. */
const char *path_below(const char *path, const char *dir);

/*
 * `name` with slashes for any of `separators`, and without empty parts and ".". NULL if it is
 * absolute, has a "..", or has nothing left. The caller frees it.
 */
char *path_normalize(const char *name, const char *separators);

/* As realpath(), but the last parts need not exist: a missing file has a path too. */
char *path_resolve(const char *path);
