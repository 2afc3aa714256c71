/* The locks that make one process the owner, and what the owner leaves in them for others. */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/volume/home/opening.h"

#define ADDRESS_SIZE 64

/* What the lock holds. It has a fixed size, so that a full disk does not matter. */
struct lock_text {
    char address[ADDRESS_SIZE];
    uint64_t home_inode;
};

/* Returns the descriptor that holds the lock. A reader of a copy only needs writers kept out. */
static int take_lock(const struct home *home, int dir_fd, const char *name)
{
    int flags = home->scratch ? O_RDONLY : O_RDWR | O_CREAT;
    int fd = sys_result(openat(dir_fd, name, flags | O_NOFOLLOW | O_CLOEXEC, 0600));

    if (fd >= 0 && flock(fd, (home->scratch ? LOCK_SH : LOCK_EX) | LOCK_NB) < 0) {
        int err = errno == EWOULDBLOCK ? -EOWNED : -errno;
        close(fd);
        return err;
    }
    return fd;
}

/* After `cp -al` two homes share their files. Even to open the catalog by the copy can ruin it. */
static bool is_linked_copy(const struct home *home)
{
    AUTO_CLOSE int fd = openat(home->fd, LOCK_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct lock_text text;
    struct stat st;

    return fd >= 0 && !fstat(fd, &st) && st.st_nlink > 1 &&
           pread_full(fd, &text, sizeof(text), 0) == sizeof(text) &&
           text.home_inode != home->self.st.st_ino;
}

int opening_lock_volume(struct opening *o)
{
    struct home *home = o->home;
    struct lock_text text = {.home_inode = home->self.st.st_ino};

    if (is_linked_copy(home))
        return fail(o->error, -EXDEV,
                    "%s: the files in its " HOME_NAME " are hard links to another volume's, as "
                    "after cp -al; replace that directory with a true copy, made with cp -a",
                    quoted(o->source));
    home->lock_fd = take_lock(home, home->fd, LOCK_NAME);
    if (home->scratch && home->lock_fd == -ENOENT)
        return 0;
    if (home->lock_fd < 0)
        return opening_fail(o, home->lock_fd, HOME_NAME "/" LOCK_NAME);

    /* A mover can put a copy of the lock in its place, but a pool's directories stay the same. */
    if (flock(home->fd, (home->scratch ? LOCK_SH : LOCK_EX) | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return opening_fail(o, -EOWNED, HOME_NAME);
    if (!home->scratch && home->store.fs.magic == BTRFS_SUPER_MAGIC) {
        overwrite_in_place(home->lock_fd);
        fallocate(home->lock_fd, 0, 0, 8 * KIB); /* or it is kept with the metadata */
    }
    snprintf(text.address, ADDRESS_SIZE, "%s", o->options->address ? o->options->address : "");
    if (!home->scratch && pwrite(home->lock_fd, &text, sizeof(text), 0) < 0)
        log_error("%s: cannot write to the lock, so tools will not find this process: %s",
                  quoted(o->source), strerror(errno));
    return 0;
}

int opening_lock_catalog(struct opening *o)
{
    struct home *home = o->home;

    if (home_is(home, &home->catalog_dir))
        return 0;

    AUTO_FREE char *lock = xasprintf("%s-lock", basename(home->catalog_path));
    home->catalog_lock_fd = take_lock(home, home->catalog_dir_fd, lock);
    if (home->catalog_lock_fd == -EOWNED)
        return fail(o->error, -EXDEV,
                    "%s: is in use by another volume, of which %s may be a copy; give it a "
                    "copy of the catalog, with db= or --db",
                    quoted(home->catalog_path), quoted(o->source));
    if (home->catalog_lock_fd < 0 && !home->scratch)
        return opening_fail(o, home->catalog_lock_fd, home->catalog_path);
    return 0;
}

void home_unlock(struct home *home)
{
    if (home->fd >= 0)
        flock(home->fd, LOCK_UN);
    close_if_open(&home->catalog_lock_fd);
    close_if_open(&home->lock_fd);
    home->catalog_lock_fd = home->lock_fd = -1;
}

char *volume_owner(const char *source)
{
    AUTO_FREE char *path = path_join(source, HOME_NAME "/" LOCK_NAME);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    char *address = xcalloc(ADDRESS_SIZE + 1, 1);

    pread_full(fd, address, ADDRESS_SIZE, 0);
    return address;
}

bool volume_was_opened_at(int dir_fd)
{
    AUTO_CLOSE int home_fd =
        openat(dir_fd, HOME_NAME, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int fd = openat(home_fd, LOCK_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct lock_text text;
    struct stat st;

    return pread_full(fd, &text, sizeof(text), 0) == sizeof(text) && fstat(home_fd, &st) == 0 &&
           text.home_inode == st.st_ino;
}
