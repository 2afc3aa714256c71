#include "common/path.h"

#include <string.h>

#include "common/util.h"

char *path_join(const char *dir, const char *name)
{
    bool slash = *dir && *name && dir[strlen(dir) - 1] != '/';

    return xasprintf("%s%s%s", dir, slash ? "/" : "", name);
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

const char *path_below(const char *path, const char *dir)
{
    size_t length = strlen(dir);

    if (strncmp(path, dir, length) != 0)
        return NULL;
    if (length == 0 || dir[length - 1] == '/' || !path[length])
        return path + length;
    return path[length] == '/' ? path + length + 1 : NULL;
}
