#include "fs/volume/store/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* A copy that has not changed for this long has been abandoned, and is the file from then on. */
#define STALLED_NS (3600 * NS_PER_S)

static bool is_fresh(const struct inode *inode)
{
    return realtime_ns() - stamp_of(inode).ctime <= STALLED_NS;
}

int pool_find_original(const struct store *store, int fd, const struct inode *shown,
                       original_test *is_original, const void *context)
{
    if (shown->local || !is_fresh(shown))
        return -ENOENT;

    AUTO_FILESYSTEM struct filesystem foreign = NO_FILESYSTEM;
    const struct filesystem *fs =
        shown->foreign ? filesystem_of(fd, &store->fs, &foreign) : &store->fs;
    AUTO_FREE char *paths = filesystem_ask_pool(fs, fd, "allpaths");

    /* The first is the one that is shown. */
    for (const char *path = paths; path && *(path += strlen(path) + 1);) {
        int other_fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct inode other;
        if (other_fd >= 0 && !store_stat(store, other_fd, "", &other) &&
            S_ISREG(other.st.st_mode) && is_original(context, shown, &other))
            return other_fd;
        close_if_open(&other_fd);
    }
    return -ENOENT;
}

/* That is .NAME.XXXXXX, with no second dot if NAME starts with one. */
bool pool_is_named_as_copy(const struct store *store, const char *path, struct inode *original)
{
    const char *name = basename(path);
    int length = (int)strlen(name) - (int)strlen(".XXXXXX"), above = (int)(name - path);

    if (length < 2 || name[0] != '.' || name[length] != '.')
        return false;
    for (int skipped = 0; skipped < 2; skipped++) {
        AUTO_FREE char *other =
            xasprintf("%.*s%.*s", above, path, length - skipped, name + skipped);
        if (!store_stat_path(store, other, original) && S_ISREG(original->st.st_mode))
            return !original->local;
    }
    return false;
}

bool pool_is_unfinished_copy(const struct store *store, const char *path)
{
    struct inode original, copy;

    return store->fs.kind == FILESYSTEM_POOL && pool_is_named_as_copy(store, path, &original) &&
           !store_stat_path(store, path, &copy) && is_fresh(&copy) &&
           copy.st.st_size <= original.st.st_size;
}
