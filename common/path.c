#include "common/path.h"

#include <errno.h>
#include <string.h>

#include "common/util.h"

char *path_join(const char *dir, const char *name)
{
    size_t length = strlen(dir);
    char *path = xrealloc(NULL, length + strlen(name) + 2, 1);
    char *end = mempcpy(path, dir, length);

    if (length && *name && end[-1] != '/')
        *end++ = '/';
    memcpy(end, name, strlen(name) + 1);
    return path;
}

char *path_directory(const char *path)
{
    return xasprintf("%.*s.", (int)(basename(path) - path), path);
}

void path_trim(char *path)
{
    char *slash = strrchr(path, '/');

    *(!slash ? path : slash == path ? path + 1 : slash) = '\0';
}

char *path_parent(const char *path)
{
    char *parent = xstrdup(path);

    path_trim(parent);
    return parent;
}

const char *path_below(const char *path, const char *dir)
{
    size_t length = strlen(dir);

    if (strncmp(path, dir, length) != 0)
        return NULL;
    if (length == 0 || dir[length - 1] == '/' || !path[length])
        return path + length;
    return path[length] == '/' ? path + length + 1 : NULL;
}

char *path_normalize(const char *name, const char *separators)
{
    AUTO_FREE char *copy = xstrdup(name);
    char *path = xcalloc(strlen(name) + 1, 1), *end = path;
    bool inside = !strchr(separators, name[0]);

    for (char *rest = copy, *part; (part = strsep(&rest, separators));) {
        inside &= strcmp(part, "..") != 0;
        if (*part && strcmp(part, ".") != 0)
            end = stpcpy(end > path ? stpcpy(end, "/") : end, part);
    }
    if (inside && *path)
        return path;
    free(path);
    return NULL;
}

char *path_resolve(const char *path)
{
    char *resolved = realpath(path, NULL);

    if (resolved || (errno != ENOENT && errno != ENOTDIR) || !*path)
        return resolved;

    AUTO_FREE char *dir = xstrdup(path);
    for (char *end = dir + strlen(dir) - 1; end > dir && *end == '/'; end--)
        *end = '\0';
    AUTO_FREE char *name = xstrdup(basename(dir));
    if (!strcmp(name, ".") || !strcmp(name, ".."))
        return NULL;
    *basename(dir) = '\0';

    AUTO_FREE char *above = path_resolve(*dir ? dir : ".");
    return above ? path_join(above, name) : NULL;
}
