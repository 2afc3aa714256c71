#include "fs/volume/store/disk.h"

#include <fcntl.h>
#include <unistd.h>

#include "crc/pipeline.h"
#include "fs/volume/store/store.h"

bool is_media_error(ssize_t err)
{
    return err == -EIO || err == -EBADMSG || err == -EUCLEAN || err == -ENODATA || err == -EILSEQ;
}

/* Waiting on `fd` itself would consume a write error that its next fsync() has to report. */
void disk_drop_cached(int fd, uint64_t offset, uint64_t length)
{
    AUTO_CLOSE int own_fd = fd_reopen(fd, O_RDONLY);

    if (own_fd >= 0)
        sync_file_range(own_fd, (off_t)offset, (off_t)length, SYNC_FILE_RANGE_WRITE_AND_WAIT);
    posix_fadvise(fd, (off_t)offset, (off_t)length, POSIX_FADV_DONTNEED);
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

ssize_t disk_read_uncached(struct backing *file, uint8_t *buffer, size_t length, uint64_t offset)
{
    bool direct = file->direct;
    AUTO_CLOSE int own_fd = direct ? -1 : fd_reopen(file->fd, O_RDONLY | O_DIRECT);
    int fd = direct ? file->fd : own_fd;
    ssize_t count = fd < 0 ? -EINVAL : read_direct(fd, buffer, length, offset);

    if (count != -EINVAL)
        return count;
    if (direct) {
        fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_DIRECT);
        file->direct = false;
    }
    disk_drop_cached(file->fd, 0, 0); /* a range can leave large pages behind */
    return pread_full(file->fd, buffer, length, offset);
}

ssize_t disk_read(struct backing *file, uint8_t *buffer, size_t length, uint64_t offset)
{
    return file->direct ? disk_read_uncached(file, buffer, length, offset)
                        : pread_full(file->fd, buffer, length, offset);
}

uint64_t disk_next_data(int fd, uint64_t offset, uint64_t size)
{
    off_t data = lseek(fd, (off_t)offset, SEEK_DATA);

    return data >= 0 ? (uint64_t)data : errno == ENXIO ? MAX(offset, size) : offset;
}
