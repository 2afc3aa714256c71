/*
 * The kernel puts a write into its cache before it asks us, and may keep the bytes that we refuse.
 * The next open drops them in any case. This has them dropped for the handles that are open
 * already.
 *
 * Dropping a page waits, unkillably, for any request that has it locked. So it comes after the
 * reply, and leaves threads free to serve such requests. A write locks its last page if it fills
 * only part, and the page was not cached; and then it leaves nothing valid there. So a page that
 * has been dropped is not dropped again for a program that keeps trying, until it may be cached
 * again. Otherwise a daemon that was stopped meanwhile would be likely to wait for a reply of its
 * own.
 */
#include <unistd.h>

#include "fs/mount/mount.h"

/* Files may share one, which only costs a drop. */
static _Atomic uint64_t *dropped_page(struct mount *mount, fuse_ino_t ino)
{
    return &mount->dropped_pages[ino % ARRAY_SIZE(mount->dropped_pages)];
}

void refusals_note_caching(struct mount *mount, fuse_ino_t ino)
{
    if (*dropped_page(mount, ino))
        *dropped_page(mount, ino) = 0;
}

void refusals_drop(struct mount *mount, fuse_ino_t ino, struct range write, struct range refused)
{
    uint64_t page_size = (uint64_t)getpagesize(), last = ROUND_DOWN(write.end - 1, page_size);
    bool fills_last = write.start <= last && write.end == last + page_size;
    uint64_t key = fills_last ? 0 : hash_key(ino, &last, sizeof(last));

    if (atomic_exchange(dropped_page(mount, ino), key) == key && key)
        refused.end = MIN(refused.end, last);
    if (refused.start >= refused.end)
        return;
    if (++mount->dropping <= MAX_THREADS / 2)
        fuse_lowlevel_notify_inval_inode(mount->session, ino, (off_t)refused.start,
                                         (off_t)(refused.end - refused.start));
    else
        refusals_note_caching(mount, ino);
    mount->dropping--;
}
