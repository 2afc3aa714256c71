/* The reply to STATX, which adds the birth time to that of GETATTR. libfuse 3.14 has none. */
#include <sys/sysmacros.h>

#include "fs/mount/mount.h"

/* The kernel's fuse_statx_out, which headers before Linux 6.6 lack. It ends as statx(2) has it. */
struct statx_reply {
    uint64_t valid_seconds;
    uint32_t valid_nanoseconds, flags;
    uint64_t spare[2];
    struct statx attributes;
};

_Static_assert(sizeof(struct statx_reply) == 288, "the kernel takes no other size");

static struct statx_timestamp timestamp(struct timespec time)
{
    return (struct statx_timestamp){time.tv_sec, (uint32_t)time.tv_nsec};
}

void reply_statx(fuse_req_t req, const struct fuse_entry_param *entry, struct timespec birth)
{
    const struct stat *st = &entry->attr;
    uint64_t seconds = (uint64_t)entry->attr_timeout;
    struct statx attributes = {
        .stx_mask = STATX_BASIC_STATS | (birth.tv_sec || birth.tv_nsec ? STATX_BTIME : 0),
        .stx_blksize = (uint32_t)st->st_blksize,
        .stx_nlink = (uint32_t)st->st_nlink,
        .stx_uid = st->st_uid,
        .stx_gid = st->st_gid,
        .stx_mode = (uint16_t)st->st_mode,
        .stx_ino = st->st_ino,
        .stx_size = (uint64_t)st->st_size,
        .stx_blocks = (uint64_t)st->st_blocks,
        .stx_atime = timestamp(st->st_atim),
        .stx_btime = timestamp(birth),
        .stx_ctime = timestamp(st->st_ctim),
        .stx_mtime = timestamp(st->st_mtim),
        .stx_rdev_major = major(st->st_rdev),
        .stx_rdev_minor = minor(st->st_rdev),
    };
    struct statx_reply reply = {
        .valid_seconds = seconds,
        .valid_nanoseconds = (uint32_t)((entry->attr_timeout - (double)seconds) * NS_PER_S),
        .attributes = attributes,
    };

    fuse_reply_buf(req, (const char *)&reply, sizeof(reply));
}
