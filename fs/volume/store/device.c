#include "fs/volume/store/device.h"

#include <sys/statvfs.h>

struct disk_name store_name_disk(const struct store *store, const char *path)
{
    AUTO_FILESYSTEM struct filesystem other = NO_FILESYSTEM;
    AUTO_CLOSE int fd = store_open_path(store, path);
    const struct filesystem *fs = fd < 0 ? &other : filesystem_of(fd, &store->fs, &other);
    AUTO_CLOSE int beneath = filesystem_file_beneath(fs, fd);
    char *branch = filesystem_ask_pool(fs, fd, "basepath");
    struct disk_name name = {0};

    if (fd >= 0)
        filesystem_name_mount(beneath >= 0 ? beneath : fd, &name.disk, &name.device);
    if (branch) {
        free(name.disk);
        name.disk = branch;
    }
    return (struct disk_name){name.disk ? name.disk : xstrdup(""),
                              name.device ? name.device : xstrdup("")};
}

void disk_name_clear(struct disk_name *name)
{
    free(name->disk);
    free(name->device);
    *name = (struct disk_name){0};
}

uint64_t store_used_bytes(const struct store *store)
{
    struct statvfs space;
    struct inode root;

    if (store_stat(store, store->root_fd, "", &root) || !root.mount_root ||
        fstatvfs(store->root_fd, &space) < 0)
        return 0;
    return (space.f_blocks - space.f_bfree) * space.f_frsize;
}
