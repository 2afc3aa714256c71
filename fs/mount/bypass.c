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

/* The kernel's handles of one file. */
struct open_file {
    struct hash_link link;
    struct node *node;
    unsigned opens, direct_writers;
};

static uint64_t node_hash(const struct node *node)
{
    return hash_key((uintptr_t)node, NULL, 0);
}

static struct open_file *find(struct mount *mount, const struct node *node)
{
    for (struct hash_link *link = hash_find(&mount->open_files, node_hash(node)); link;
         link = hash_find_next(link))
        if (container_of(link, struct open_file, link)->node == node)
            return container_of(link, struct open_file, link);
    return NULL;
}

static void forget(struct mount *mount, struct open_file *file)
{
    hash_remove(&mount->open_files, &file->link);
    free(file);
}

bool bypass_open(struct mount *mount, struct node *node, int flags)
{
    if (!mount->may_bypass)
        return false;
    pthread_mutex_lock(&mount->bypass_mutex);
    struct open_file *file = find(mount, node);
    bool direct = file ? file->direct_writers : only_fills(flags);
    if (!file) {
        file = xcalloc(1, sizeof(*file));
        file->node = node;
        hash_insert(&mount->open_files, &file->link, node_hash(node));
    }
    file->opens++;
    file->direct_writers += direct && writes(flags);
    pthread_mutex_unlock(&mount->bypass_mutex);
    return direct;
}

/* While a file has one direct writer, all its writers are. */
void bypass_close(struct mount *mount, struct node *node, int flags)
{
    if (!mount->may_bypass)
        return;
    pthread_mutex_lock(&mount->bypass_mutex);
    struct open_file *file = find(mount, node);
    file->direct_writers -= file->direct_writers && writes(flags);
    if (--file->opens == 0)
        forget(mount, file);
    pthread_mutex_unlock(&mount->bypass_mutex);
}

bool bypass_has_writer(struct mount *mount, struct node *node)
{
    pthread_mutex_lock(&mount->bypass_mutex);
    const struct open_file *file = find(mount, node);
    bool has = file && file->direct_writers;
    pthread_mutex_unlock(&mount->bypass_mutex);
    return has;
}

void bypass_end(struct mount *mount)
{
    for (struct hash_link *link; (link = hash_walk(&mount->open_files, NULL));)
        forget(mount, container_of(link, struct open_file, link));
    hash_free(&mount->open_files);
}
