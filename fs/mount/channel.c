/*
 * libfuse 3.14 drops some flags from its reply to INIT, has no names for others, and refuses
 * TMPFILE and STATX. All that is made up for here, in the kernel's own terms, so that every version
 * of libfuse behaves the same.
 */
#include <linux/fuse.h>

#include "fs/mount/mount.h"

/* Headers before Linux 6.6 lack this. */
#define DIRECT_IO_ALLOW_MMAP (1ULL << 36)

/*
 * The volume sees to it that a change clears set-id bits and capabilities. KILLPRIV_V2 says so, and
 * saves a GETXATTR before each write and a GETATTR before each chown. ALLOW_MMAP is for the
 * readers that bypass.c keeps out of the cache.
 */
#define WANTED \
    (FUSE_PARALLEL_DIROPS | FUSE_HANDLE_KILLPRIV_V2 | FUSE_INIT_EXT | DIRECT_IO_ALLOW_MMAP)

/* libfuse serves a request on the thread that read it, before that reads another. */
static _Thread_local uint32_t opcode_as_sent;

uint32_t channel_opcode(void)
{
    return opcode_as_sent;
}

/* A request that libfuse may not know passes for an older one that starts with the same fields. */
static void disguise(struct fuse_in_header *header)
{
    opcode_as_sent = header->opcode;
    if (header->opcode == OPCODE_TMPFILE)
        header->opcode = FUSE_CREATE;
    else if (header->opcode == OPCODE_STATX)
        header->opcode = FUSE_GETATTR;
}

static ssize_t receive(int fd, void *buffer, size_t size, void *context)
{
    struct mount *mount = context;
    struct channel *channel = &mount->channel;
    struct fuse_in_header *header = buffer;
    ssize_t length = listener_read(mount->listener, fd, buffer, size);

    if (length > 0 && header->opcode == FUSE_INIT) {
        const struct fuse_init_in *init = (const void *)(header + 1);

        channel->offered = init->flags;
        if (init->flags & FUSE_INIT_EXT)
            channel->offered |= (uint64_t)init->flags2 << 32;
        channel->initializing = true;
    }
    if (length > 0)
        disguise(header);
    return length;
}

static ssize_t reply(int fd, struct iovec *parts, int count, void *context)
{
    struct mount *mount = context;
    struct channel *channel = &mount->channel;

    if (channel->initializing && count == 2 && parts[1].iov_len >= sizeof(struct fuse_init_out)) {
        struct fuse_init_out *init = parts[1].iov_base;

        init->flags |= (uint32_t)(channel->offered & WANTED);
        init->flags2 |= (uint32_t)((channel->offered & WANTED) >> 32);
        channel->initializing = false;
    }
    return listener_reply(mount->listener, fd, parts, count);
}

int channel_attach(struct mount *mount)
{
    static const struct fuse_custom_io io = {.writev = reply, .read = receive};

    return fuse_session_custom_io(mount->session, &io, fuse_session_fd(mount->session));
}
