#include "fs/volume/store/disk.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "crc/pipeline.h"
#include "fs/volume/store/cache.h"

bool is_media_error(ssize_t err)
{
    return err == -EIO || err == -EBADMSG || err == -EUCLEAN || err == -ENODATA || err == -EILSEQ;
}

/* -EINVAL where the store wants another alignment, or no O_DIRECT after all. */
static ssize_t read_direct(int fd, uint8_t *buffer, size_t length, uint64_t offset)
{
    size_t padded = ROUND_UP(length, PIPELINE_BUFFER_ALIGN), done = 0;

    while (done < length && done % PIPELINE_BUFFER_ALIGN == 0) {
        ssize_t count = pread(fd, buffer + done, padded - done, (off_t)(offset + done));
        if (count == 0)
            return (ssize_t)done;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return -errno;
    }
    return done < length ? -EINVAL : (ssize_t)length;
}

/* Clearing the flag would not do: a pool has passed it on to the file beneath. */
static int give_up_direct(struct backing *file)
{
    AUTO_CLOSE int fd = fd_reopen_quietly(file->fd, O_RDONLY);
    int err = fd < 0 ? fd : MIN(sys_result(dup3(fd, file->fd, O_CLOEXEC)), 0);

    if (!err)
        file->direct = false;
    return err;
}

/* Through a descriptor that has O_DIRECT, or else after the cache has been dropped. */
static ssize_t read_by(struct backing *file, int fd, uint8_t *buffer, size_t length,
                       uint64_t offset)
{
    ssize_t count = fd < 0 ? -EINVAL : read_direct(fd, buffer, length, offset);

    if (count != -EINVAL)
        return count;

    int err = fd == file->fd ? give_up_direct(file) : 0;
    if (err)
        return err;
    cache_evict(file->store, file->fd);
    return pread_full(file->fd, buffer, length, offset);
}

ssize_t disk_read(struct backing *file, uint8_t *buffer, size_t length, uint64_t offset)
{
    return file->direct ? read_by(file, file->fd, buffer, length, offset)
                        : pread_full(file->fd, buffer, length, offset);
}

ssize_t disk_read_uncached(struct backing *file, uint8_t *buffer, size_t length, uint64_t offset)
{
    bool direct = file->direct;
    AUTO_CLOSE int own_fd = direct ? -1 : fd_reopen_quietly(file->fd, O_DIRECT);

    if (!file->honours_direct)
        cache_evict(file->store, file->fd); /* a range can leave large pages behind */
    return read_by(file, direct ? file->fd : own_fd, buffer, length, offset);
}

ssize_t disk_read_sectors(struct backing *file, uint8_t *buffer, size_t length, uint64_t offset,
                          struct ranges *lost)
{
    ssize_t count = disk_read_uncached(file, buffer, length, offset);

    if (is_media_error(count)) {
        count = 0;
        for (size_t at = 0; at < length && (size_t)count == at; at += SECTOR_SIZE) {
            size_t size = MIN(SECTOR_SIZE, length - at);
            ssize_t got = disk_read_uncached(file, buffer + at, size, offset + at);
            if (got < 0 && !is_media_error(got))
                return got;
            if (got < 0) {
                memset(buffer + at, 0, size);
                ranges_add(lost, offset + at, offset + at + size);
            }
            count += got < 0 ? (ssize_t)size : got;
        }
    }
    if (count >= 0)
        memset(buffer + count, 0, length - (size_t)count);
    return count;
}

bool disk_get_past_cache(struct backing *file)
{
    return (file->direct && file->honours_direct) || cache_evict(file->store, file->fd);
}

uint64_t disk_next_data(int fd, uint64_t offset, uint64_t size)
{
    off_t data = lseek(fd, (off_t)offset, SEEK_DATA);

    return data >= 0 ? (uint64_t)data : errno == ENXIO ? MAX(offset, size) : offset;
}
