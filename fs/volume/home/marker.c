#include "fs/volume/home/marker.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"

#define ID_KEY "id="
#define CATALOG_KEY "\ncatalog="

struct marker marker_make(const char *id, const char *source, const char *catalog_path)
{
    const char *inside = path_below(catalog_path, source);
    const char *at_home = inside ? path_below(inside, HOME_NAME) : NULL;
    struct marker marker;

    snprintf(marker.id, sizeof(marker.id), "%s", id);
    snprintf(marker.catalog, sizeof(marker.catalog), "%s%s", inside && !at_home ? "../" : "",
             at_home  ? at_home
             : inside ? inside
                      : catalog_path);
    return marker;
}

char *marker_catalog_path(const char *source, const char *named)
{
    return named[0] == '/' ? xstrdup(named) : xasprintf("%s/" HOME_NAME "/%s", source, named);
}

int marker_read(int dir_fd, const char *path, struct marker *marker)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    char text[sizeof(ID_KEY CATALOG_KEY) + VOLUME_ID_LENGTH + PATH_MAX - 1] = "";
    const char *id = text + strlen(ID_KEY), *key = id + VOLUME_ID_LENGTH;
    const char *catalog = key + strlen(CATALOG_KEY);
    ssize_t size = fd < 0 ? -errno : pread_full(fd, text, sizeof(text) - 1, 0);

    if (size < 0)
        return (int)size;
    if (!after_prefix(text, ID_KEY) || strspn(id, "0123456789abcdef") != VOLUME_ID_LENGTH ||
        !after_prefix(key, CATALOG_KEY) || strlen(catalog) < 2 || text[size - 1] != '\n')
        return -EBADMSG;
    text[size - 1] = '\0';
    *(char *)mempcpy(marker->id, id, VOLUME_ID_LENGTH) = '\0';
    memcpy(marker->catalog, catalog, strlen(catalog) + 1);
    return 0;
}

int marker_write_as(int home_fd, const char *name, const struct marker *marker)
{
    AUTO_FREE char *draft = xasprintf("%s.new", name);
    AUTO_CLOSE int fd =
        openat(home_fd, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);

    if (fd < 0 || dprintf(fd, ID_KEY "%s" CATALOG_KEY "%s\n", marker->id, marker->catalog) < 0 ||
        fsync(fd) < 0 || renameat(home_fd, draft, home_fd, name) < 0)
        return -errno;
    return sync_directory(home_fd);
}

int marker_write(int home_fd, const struct marker *marker)
{
    return marker_write_as(home_fd, MARKER_NAME, marker);
}

int marker_identity(const struct store *store, struct hint *identity)
{
    struct inode inode;
    int err = store_stat_path(store, MARKER_PATH, &inode);

    if (!err)
        *identity = inode.birth ? hint_of(&inode) : (struct hint){0, stamp_of(&inode).ctime};
    return err;
}
