/* Reading from the disk itself, since a good copy in the page cache can hide a bad disk. */
#include <fcntl.h>
#include <unistd.h>

#include "fs/volume/internal.h"
#include "fs/volume/io/io.h"

/* Waiting on `fd` itself would consume a write error that its next fsync() has to report. */
void drop_cached_pages(int fd, uint64_t offset, uint64_t length)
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

static void give_up_direct(struct handle *handle)
{
    int fd = handle->loan.fd;

    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_DIRECT);
    handle->direct = false;
}

ssize_t read_uncached(struct handle *handle, uint8_t *buffer, size_t length, uint64_t offset)
{
    bool direct = handle->direct;
    AUTO_CLOSE int own_fd = direct ? -1 : fd_reopen(handle->loan.fd, O_RDONLY | O_DIRECT);
    int fd = direct ? handle->loan.fd : own_fd;
    ssize_t count = fd < 0 ? -EINVAL : read_direct(fd, buffer, length, offset);

    if (count != -EINVAL)
        return count;
    if (direct)
        give_up_direct(handle);
    drop_cached_pages(handle->loan.fd, 0, 0); /* a range can leave large pages behind */
    return pread_full(handle->loan.fd, buffer, length, offset);
}

ssize_t read_segments(struct handle *handle, uint8_t *buffer, size_t length, uint64_t offset)
{
    return handle->direct ? read_uncached(handle, buffer, length, offset)
                          : pread_full(handle->loan.fd, buffer, length, offset);
}

uint64_t next_data_on_disk(struct handle *handle, uint64_t offset, uint64_t disk_size)
{
    off_t data = lseek(handle->loan.fd, (off_t)offset, SEEK_DATA);

    return data >= 0 ? (uint64_t)data : errno == ENXIO ? MAX(offset, disk_size) : offset;
}
