#include "tools/walk.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/memo.h"
#include "fs/volume/home/home.h"
#include "fs/volume/home/marker.h"
#include "fs/volume/store/descriptor.h"

int open_below(int dir_fd, const char *path, int flags)
{
    AUTO_FREE char *names = xstrdup(*path ? path : ".");
    int fd = -1;

    for (char *rest = names; rest;) {
        const char *name = strsep(&rest, "/");
        AUTO_CLOSE int above = fd;
        fd = sys_result(openat(above < 0 ? dir_fd : above, name,
                               (rest ? O_PATH | O_DIRECTORY : flags) | O_NOFOLLOW | O_CLOEXEC));
        if (fd < 0)
            break;
    }
    return fd;
}

/* Merely opening a device may do something, so the type is looked at first. */
int open_file_below(int dir_fd, const char *path)
{
    AUTO_CLOSE int fd = open_below(dir_fd, path, O_PATH);
    struct stat st;

    if (fd < 0)
        return fd;
    return fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) ? -ENOENT : fd_reopen_quietly(fd, O_RDONLY);
}

DIR *list_below(int dir_fd, const char *path)
{
    int fd = open_below(dir_fd, path, O_RDONLY | O_DIRECTORY);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (fd < 0)
        errno = -fd;
    else if (!listing)
        close(fd);
    return listing;
}

static const char *next_name(DIR *listing, bool shows_home, struct stat *st)
{
    for (const struct dirent *child; (child = readdir(listing));) {
        const char *name = child->d_name;
        bool is_hidden =
            !shows_home && !strcmp(name, HOME_NAME) && volume_is_at(dirfd(listing), "");
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && !is_hidden &&
            !fstatat(dirfd(listing), name, st, AT_SYMLINK_NOFOLLOW))
            return name;
    }
    return NULL;
}

/* The tree may hold this very volume, and closing its catalog would drop our locks on that. */
const char *next_child(DIR *listing, struct stat *st)
{
    return next_name(listing, false, st);
}

bool lists_name(int dir_fd, const char *path)
{
    AUTO_FREE char *above = path_parent(path);
    DIR *listing = list_below(dir_fd, above);
    const struct dirent *child = NULL;

    while (listing && (child = readdir(listing)) && strcmp(child->d_name, basename(path)) != 0)
        continue;

    bool found = child;
    if (listing)
        closedir(listing);
    return found && (!*above || lists_name(dir_fd, above));
}

struct walk {
    int dir_fd;
    const struct cancel *cancel;
    tree_visitor *visit;
    void *context;
    bool shows_inner_homes;
    struct memo queue; /* a path sorts after its parent's, so none is put behind the reader */
};

static int walk_directory(struct walk *w, const char *dir)
{
    DIR *listing = list_below(w->dir_fd, dir);
    bool shows_home = w->shows_inner_homes && *dir;
    struct stat st;
    int result = 0;

    if (!listing)
        return w->visit(w->context, dir, NULL);
    for (const char *name; !result && (name = next_name(listing, shows_home, &st));) {
        AUTO_FREE char *path = path_join(dir, name);
        if (S_ISDIR(st.st_mode))
            memo_put(&w->queue, memo_key("directories"), (struct note){path});
        result = w->visit(w->context, path, &st);
        result = result ? result : cancel_check(w->cancel);
    }
    closedir(listing);
    return result;
}

static int walk(struct walk *w, const char *top)
{
    AUTO_NOTE struct note dir = {0};
    int result = walk_directory(w, top);

    while (!result && memo_next(&w->queue, memo_key("directories"), &dir))
        result = walk_directory(w, dir.text);
    memo_close(&w->queue);
    return result ? result : w->queue.err;
}

int walk_below(int dir_fd, const char *top, const struct cancel *cancel, tree_visitor *visit,
               void *context)
{
    return walk(&(struct walk){dir_fd, cancel, visit, context}, top);
}

int walk_payload(int dir_fd, const char *top, const struct cancel *cancel, tree_visitor *visit,
                 void *context)
{
    return walk(&(struct walk){dir_fd, cancel, visit, context, .shows_inner_homes = true}, top);
}
