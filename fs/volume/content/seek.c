/* SEEK_DATA and SEEK_HOLE, which must not lead a copier past damage. */
#include <unistd.h>

#include "fs/volume/content/inside.h"

/*
 * Sparse-aware copiers skip holes unread. One that covers only part of a segment is safe to show,
 * as the copier will read the rest. Returns the first offset that is not in such a safe hole.
 */
static off_t seek_data(struct handle *handle, uint64_t offset, uint64_t size)
{
    uint32_t segment_size = handle->segment_size;
    uint64_t data = disk_next_data(handle->backing.fd, offset, size), index = offset / segment_size;
    uint64_t end = data >= size ? DIV_ROUND_UP(size, segment_size) : data / segment_size;

    if (data > offset && disk_next_data(handle->backing.fd, index * segment_size, size) < offset)
        index++;

    int err = file_find_segment(handle->file, index, end, (struct sought){.data = true}, &index);
    return err ? err : (off_t)(index < end ? MAX(offset, index * segment_size) : data);
}

static off_t seek_locked(struct handle *handle, uint64_t offset, int whence)
{
    uint64_t size = file_size(handle->file);

    if (offset >= size)
        return -ENXIO;
    if (whence == SEEK_DATA) {
        off_t data = seek_data(handle, offset, size);
        return data >= (off_t)size ? -ENXIO : data;
    }

    off_t hole = lseek(handle->backing.fd, (off_t)offset, SEEK_HOLE);
    if (hole < 0 || hole >= (off_t)size)
        return (off_t)size;
    off_t data = seek_data(handle, (uint64_t)hole, size);
    return data < 0 ? data : data == hole ? (off_t)size : hole;
}

off_t handle_seek(struct handle *handle, uint64_t offset, int whence)
{
    if (whence != SEEK_DATA && whence != SEEK_HOLE)
        return -EINVAL;
    if (handle_goes_by_disk(handle)) {
        off_t found = lseek(handle->backing.fd, (off_t)offset, whence);
        return found < 0 ? -errno : found;
    }
    file_begin_reading(handle->file);
    off_t result = seek_locked(handle, offset, whence);
    file_end_access(handle->file);
    return result;
}
