/*
 * Which handles bypass the kernel's cache, under direct_writes. That halves a large write's time.
 *
 * But the kernel does not order such a write with cached reads. It shows the new size before it
 * drops the old last page, and a reader that follows the file gets that page's padding of zeros.
 * So a writer bypasses the cache only if it has a new or emptied file to itself, and whoever opens
 * the file while such a writer has it bypasses the cache too. Mappings and splicing cannot, which
 * is why this is not the default.
 */
#include <string.h>
#include <sys/utsname.h>

#include "fs/mount/mount.h"

/* Before Linux 6.19, a direct write could leave old pages in the cache for good. */
bool bypass_is_possible(void)
{
    struct utsname system;

    if (uname(&system) == 0 && strverscmp(system.release, "6.19") >= 0)
        return true;
    log_notice("direct_writes: needs Linux 6.19 or later, and is ignored");
    return false;
}

static bool writes(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY;
}

/* A handle that can read may be mapped, and a log is there to be followed. */
static bool only_fills(int flags)
{
    return (flags & (O_ACCMODE | O_APPEND)) == O_WRONLY && flags & (O_CREAT | O_TRUNC);
}

bool bypass_open(struct mount *mount, struct node *node, int flags)
{
    if (!mount->may_bypass)
        return false;
    pthread_mutex_lock(&mount->bypass_mutex);
    bool direct = node->direct_writers || (!node->opens && only_fills(flags));
    node->opens++;
    node->direct_writers += direct && writes(flags);
    pthread_mutex_unlock(&mount->bypass_mutex);
    return direct;
}

/* While a file has one direct writer, all its writers are. */
void bypass_close(struct mount *mount, struct node *node, int flags)
{
    if (!mount->may_bypass)
        return;
    pthread_mutex_lock(&mount->bypass_mutex);
    node->opens--;
    node->direct_writers -= node->direct_writers && writes(flags);
    pthread_mutex_unlock(&mount->bypass_mutex);
}
