/*
 * Where the catalog's files are, so that db/rescue.c can tell when a pool's mover has taken them.
 *
 * It looks before each commit. But a mover may copy them, and delete ours much later, when the
 * mount is idle; and a crash would then leave only the old copy. So on a pool a thread waits for
 * that.
 */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "common/hash.h"
#include "common/thread.h"
#include "fs/volume/home/opening.h"

struct watch {
    const struct home *home;
    struct filesystem fs; /* of the catalog's directory */
    int events_fd, stop_fd;
    void (*tell)(void *context); /* NULL unless the thread runs */
    void *context;
    pthread_t thread;
};

/* A pool may show the same number for a file and its copy, but the disk beneath it does not. */
static uint64_t locate_in_pool(const struct watch *watch, const char *name)
{
    AUTO_CLOSE int fd = openat(watch->home->catalog_dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FREE char *path = filesystem_ask_pool(&watch->fs, fd, "fullpath");
    struct inode inode;

    if (!path)
        return 0;
    inotify_add_watch(watch->events_fd, path, IN_ATTRIB | IN_MOVE_SELF | IN_DONT_FOLLOW);

    uint64_t place = hash_key(0, path, strlen(path));
    return store_stat(&watch->home->store, AT_FDCWD, path, &inode)
               ? place
               : hash_key(place ^ inode.st.st_ino, &inode.btime, sizeof(inode.btime));
}

static uint64_t locate(void *context, const char *name)
{
    const struct watch *watch = context;
    struct inode inode;
    int err = store_stat(&watch->home->store, watch->home->catalog_dir_fd, name, &inode);

    if (err)
        return err == -ENOENT ? 1 : PLACE_UNKNOWN;

    uint64_t beneath = watch->fs.kind == FILESYSTEM_POOL ? locate_in_pool(watch, name) : 0;
    return hash_key(inode.st.st_ino, &beneath, sizeof(beneath)) | 2;
}

void watch_open(struct home *home)
{
    struct watch *watch = home->watch = xcalloc(1, sizeof(*watch));

    *watch = (struct watch){home, .events_fd = -1, .stop_fd = -1};
    filesystem_open(&watch->fs, home->catalog_dir_fd);
    if (watch->fs.kind == FILESYSTEM_POOL) {
        watch->events_fd = inotify_init1(IN_CLOEXEC);
        watch->stop_fd = eventfd(0, EFD_CLOEXEC);
    }
    catalog_watch(home->catalog, locate, watch);
}

void watch_close(struct watch *watch)
{
    close_if_open(&watch->events_fd);
    close_if_open(&watch->stop_fd);
    filesystem_close(&watch->fs);
    free(watch);
}

static void *await_events(void *argument)
{
    struct watch *watch = argument;
    struct pollfd fds[] = {{watch->events_fd, POLLIN}, {watch->stop_fd, POLLIN}};
    char events[4096];

    while (poll(fds, ARRAY_SIZE(fds), -1) > 0 && !fds[1].revents &&
           read(watch->events_fd, events, sizeof(events)) > 0)
        watch->tell(watch->context);
    return NULL;
}

void home_start_watching(struct home *home, void (*tell)(void *context), void *context)
{
    struct watch *watch = home->watch;

    if (!watch || watch->events_fd < 0 || watch->stop_fd < 0)
        return;
    watch->tell = tell;
    watch->context = context;
    if (thread_start(&watch->thread, await_events, watch))
        watch->tell = NULL;
}

void home_stop_watching(struct home *home)
{
    struct watch *watch = home->watch;

    if (watch && watch->tell && eventfd_write(watch->stop_fd, 1) == 0)
        pthread_join(watch->thread, NULL);
}
