/* Reading a copy's files and directories. */
#include "tools/ctl/from.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "common/path.h"
#include "tools/cli.h"

struct from from_open(const char *name)
{
    struct stat st;

    if (stat(name, &st) < 0 || access(name, S_ISDIR(st.st_mode) ? X_OK : R_OK) < 0)
        cli_usage_error("--from: %s: %s", quoted(name), strerror(errno));
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        cli_usage_error("--from: %s is neither a directory nor a regular file", quoted(name));
    return (struct from){name, S_ISDIR(st.st_mode),
                         .dir_fd = open(name, O_PATH | O_DIRECTORY | O_CLOEXEC),
                         .open = {{.fd = -1}, {.fd = -1}}};
}

void from_close(struct from *from)
{
    for (size_t i = 0; i < ARRAY_SIZE(from->open); i++) {
        close_if_open(&from->open[i].fd);
        free(from->open[i].path);
    }
    if (from->listing)
        closedir(from->listing);
    close_if_open(&from->dir_fd);
    memo_close(&from->memo);
    free(from->renaming.in_volume);
    free(from->renaming.in_copy);
    free(from->level.lacked);
    free(from->level.root);
    free(from->level.folder);
}

/* That a copy lacks a file is no news, but that it keeps us out is. */
static int open_at_own_path(struct from *from, const char *path)
{
    AUTO_FREE char *full = path_join(from->name, from->is_dir ? path : "");
    int fd = sys_result(open(full, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    struct stat st;

    if (fd == -ENOENT || fd == -ENOTDIR) {
        free(from->level.lacked);
        from->level.lacked = xstrdup(path);
        return -ENOENT;
    }
    from->level.had++;
    if (fd < 0)
        log_notice("%s: cannot use this copy: %s", quoted(full), strerror(-fd));
    if (fd < 0 || (!fstat(fd, &st) && !S_ISCHR(st.st_mode)))
        return fd;
    close(fd); /* it may have no end */
    return -ENOENT;
}

static ssize_t from_read(struct from *from, const char *path, bool found, uint64_t offset,
                         size_t length, void *buffer)
{
    char **opened = &from->open[found].path;
    int *fd = &from->open[found].fd;

    if (!*opened || strcmp(*opened, path) != 0) {
        close_if_open(fd);
        free(*opened);
        *opened = xstrdup(path);
        *fd = found ? open_file_below(from->dir_fd, path) : open_at_own_path(from, path);
    }
    return *fd < 0 ? *fd : pread_full(*fd, buffer, length, offset);
}

static ssize_t from_ownership(struct from *from, const char *path, bool found,
                              struct ownership *out)
{
    AUTO_CLOSE int fd = found ? open_below(from->dir_fd, path, O_PATH)
                              : openat(from->dir_fd, path, O_PATH | O_CLOEXEC);
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0 || !S_ISDIR(st.st_mode))
        return -ENOENT;
    *out = (struct ownership){st.st_mode, st.st_uid, st.st_gid};
    return sizeof(*out);
}

ssize_t from_identity(struct from *from, const char *path, struct identity *out)
{
    AUTO_CLOSE int fd = open_below(from->dir_fd, path, O_PATH);
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
        return -ENOENT;
    *out = (struct identity){st.st_dev, st.st_ino, st.st_nlink};
    return sizeof(*out);
}

static int stop_at_file(void *unused, const char *path, const struct stat *st)
{
    (void)unused, (void)path;
    return !st || S_ISREG(st->st_mode);
}

/* A directory with files in it is not empty, even if the volume has given those up since. */
static bool holds_no_file(struct from *from, const char *dir, const char *name, mode_t mode)
{
    AUTO_FREE char *path = path_join(dir, name);

    return S_ISLNK(mode) ||
           (S_ISDIR(mode) && !walk_below(from->dir_fd, path, &from->cancel, stop_at_file, NULL));
}

static void begin_listing(struct from *from, const char *path)
{
    AUTO_FREE char *full = path_join(from->name, path);

    if (from->listing)
        closedir(from->listing);
    from->listing = list_below(from->dir_fd, path);
    if (!from->listing)
        log_notice("%s: cannot look for links and empty directories here: %s", quoted(full),
                   strerror(errno));
}

static ssize_t from_list(struct from *from, const char *path, bool first, bool all,
                         struct copied_child *out)
{
    struct stat st;

    if (first)
        begin_listing(from, path);
    for (const char *name; from->listing && (name = next_child(from->listing, &st));) {
        if (!all && !holds_no_file(from, path, name, st.st_mode))
            continue;
        memset(out, 0, sizeof(*out));
        out->ownership = (struct ownership){st.st_mode, st.st_uid, st.st_gid};
        out->mtime_seconds = st.st_mtim.tv_sec;
        out->mtime_nanoseconds = st.st_mtim.tv_nsec;
        snprintf(out->name, sizeof(out->name), "%s", name);
        if (!S_ISLNK(st.st_mode) ||
            readlinkat(dirfd(from->listing), name, out->target, sizeof(out->target) - 1) > 0)
            return sizeof(*out);
    }
    return 0;
}

struct tally {
    uint64_t count, most;
};

static int count_file(void *context, const char *path, const struct stat *st)
{
    struct tally *tally = context;

    (void)path;
    tally->count += st && S_ISREG(st->st_mode) && st->st_size;
    return tally->count >= tally->most;
}

static ssize_t from_count(struct from *from, const char *path, uint64_t most, uint64_t *out)
{
    struct tally tally = {0, most};
    int result = walk_below(from->dir_fd, path, &from->cancel, count_file, &tally);

    *out = tally.count;
    return result < 0 ? result : (ssize_t)sizeof(*out);
}

static ssize_t answer_search(struct from *from, const char *volume, const char *path,
                             const struct question *question)
{
    struct probe probes[MAX_PROBES];
    size_t count = question->given / sizeof(*probes);

    if (!count || count > MAX_PROBES || question->room < PATHS_ROOM)
        return -EINVAL;
    if (!from->is_dir)
        return 0;
    memcpy(probes, question->data, count * sizeof(*probes));
    if (json_flag(question->about, "likely"))
        return from_likely(from, path, probes, count, question->data);
    if (from->level.lacked && !strcmp(from->level.lacked, path))
        level_look_above(from, volume, path, probes);
    return from_find(from, path, probes, question->data);
}

ssize_t from_answer(struct from *from, const char *volume, const struct question *question)
{
    json_object *about = question->about;
    AUTO_FREE char *path = json_name(about, "path");
    AUTO_FREE char *names = xasprintf("/%s/", path ? path : "");
    bool found = json_flag(about, "found") || from->is_mirror;
    size_t room = question->room;
    void *data = question->data;

    if (!path || *path == '/' || strstr(names, "/../"))
        return -EINVAL;
    if (json_flag(about, "directory"))
        return room < sizeof(struct ownership) ? -EINVAL : from_ownership(from, path, found, data);
    if (json_flag(about, "identity"))
        return room < sizeof(struct identity) ? -EINVAL : from_identity(from, path, data);
    if (json_flag(about, "count"))
        return room < sizeof(uint64_t)
                   ? -EINVAL
                   : from_count(from, path, (uint64_t)json_int(about, "most"), data);
    if (json_flag(about, "list"))
        return room < sizeof(struct copied_child) ? -EINVAL
                                                  : from_list(from, path, json_flag(about, "first"),
                                                              json_flag(about, "all"), data);
    if (json_flag(about, "find") || json_flag(about, "likely"))
        return answer_search(from, volume, path, question);
    return from_read(from, path, found, (uint64_t)json_int(about, "offset"), room, data);
}
