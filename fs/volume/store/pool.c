#include "fs/volume/store/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* A copy that has not changed for this long has been abandoned, and is the file from then on. */
#define STALLED_NS (3600 * NS_PER_S)

int pool_find_original(const struct store *store, int fd, const struct inode *shown,
                       original_test *is_original, const void *context)
{
    if (shown->local || realtime_ns() - stamp_of(shown).ctime > STALLED_NS)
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
