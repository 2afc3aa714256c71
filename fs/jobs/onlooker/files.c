/* Finding the files that an onlooker may read, and asking about them. */
#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/onlooker/inside.h"
#include "fs/jobs/owner/door.h"
#include "fs/jobs/owner/location.h"
#include "fs/volume/store/descriptor.h"

#define MAX_TRIES 8

struct walk {
    struct job *job;
    bool quiet;
    readable_visitor *visit;
    void *context;
    dev_t device;
    int64_t ignored;
};

int onlooker_ask(int fd, unsigned long question, uint64_t offset, json_object **answer)
{
    struct door_parcel parcel = {offset};
    int length = sys_result(ioctl(fd, question, &parcel));

    if (length < 0)
        return length;
    parcel.data[MIN((size_t)length, sizeof(parcel.data) - 1)] = '\0';
    *answer = json_tokener_parse(parcel.data);
    return json_object_is_type(*answer, json_type_object)
               ? -(int)MIN((uint64_t)json_int(*answer, "error"), INT16_MAX)
               : -EPROTO;
}

enum state answered_state(json_object *answer)
{
    const char *name = json_text(answer, "state");
    enum state state;

    return name && state_find(name, &state) ? state : STATE_NEW;
}

/* Merely opening a device may do something, so the type is looked at first. */
static int open_if_regular(int dir_fd, const char *name, struct stat *st)
{
    if (fstatat(dir_fd, name, st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return S_ISREG(st->st_mode)   ? door_open(dir_fd, name)
           : S_ISDIR(st->st_mode) ? -EISDIR
                                  : -ENOENT;
}

int onlooker_open(const struct onlooker *onlooker, const char *path)
{
    AUTO_FREE char *full = path_join(onlooker->mount, path);
    struct stat st;

    return open_if_regular(AT_FDCWD, full, &st);
}

void onlooker_failed(struct job *job, const char *path, int err)
{
    if (err == -ESTALE)
        job_error(job, path, "%s; " BIND_AGAIN, error_text(err));
    else
        job_errno(job, path, err);
}

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int is_child(const struct dirent *child)
{
    return strcmp(child->d_name, ".") != 0 && strcmp(child->d_name, "..") != 0;
}

static int walk_name(struct walk *walk, int dir_fd, const char *name, const char *path);

static int walk_directory(struct walk *walk, int above_fd, const char *name, const char *path)
{
    AUTO_CLOSE int fd =
        sys_result(openat(above_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    AUTO_FREE struct dirent **children = NULL;
    int count = fd < 0 ? fd : sys_result(scandirat(fd, ".", &children, is_child, by_bytes));

    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *child = children[i];
        AUTO_FREE char *below = path_join(path, child->d_name);
        int err = walk_name(walk, fd, child->d_name, below);
        if (err && err != -ENOENT && !walk->quiet) /* that has just gone, or is no regular file */
            job_errno(walk->job, below, err);
    }
    return MIN(count, 0);
}

/* Whether the daemon says that a scrub leaves it out. */
static bool pass_over(struct walk *walk, int dir_fd, const char *name, const char *path)
{
    AUTO_CLOSE int fd = openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    char why[16] = "";

    if (fd < 0 || fd_get_xattr(fd, DOOR_SKIP_XATTR, why, sizeof(why) - 1) <= 0)
        return false;

    bool is_ignored = !strcmp(why, DOOR_SKIP_IGNORED);
    walk->ignored += is_ignored;
    if (!walk->quiet && !is_ignored)
        job_notice(walk->job, path, "skipped: it is a volume of its own");
    else if (!walk->quiet && json_flag(walk->job->request, "verbose"))
        job_emit(walk->job, file_event(walk->job, path, 0, STATE_IGNORED, NULL));
    return true;
}

static int try_name(struct walk *walk, int dir_fd, const char *name, const char *path)
{
    struct readable file = {path};

    if (job_cancelled(walk->job) || job_excludes(walk->job, path))
        return 0;

    AUTO_CLOSE int fd = file.fd = open_if_regular(dir_fd, name, &file.st);
    if ((fd == -EISDIR || fd == -EACCES) && pass_over(walk, dir_fd, name, path))
        return 0;
    if (fd < 0 && fd != -EISDIR)
        return fd;
    if (dir_fd == AT_FDCWD)
        walk->device = file.st.st_dev;
    if (file.st.st_dev != walk->device) {
        if (!walk->quiet)
            job_notice(walk->job, path, "skipped: something else is mounted there");
        return 0;
    }
    if (fd == -EISDIR)
        return walk_directory(walk, dir_fd, name, path);
    return walk->visit(walk->context, &file);
}

static int walk_name(struct walk *walk, int dir_fd, const char *name, const char *path)
{
    int err = -ESTALE;

    for (int tries = 0; err == -ESTALE && tries < MAX_TRIES; tries++)
        err = try_name(walk, dir_fd, name, path);
    return err;
}

int64_t onlooker_walk(struct onlooker *onlooker, bool quiet, readable_visitor *visit, void *context)
{
    struct job *job = &onlooker->job;
    struct walk walk = {job, quiet, visit, context};

    for (size_t i = 0; i < job->path_count; i++) {
        AUTO_FREE char *full = path_join(onlooker->mount, job->paths[i]);
        int err = walk_name(&walk, AT_FDCWD, full, job->paths[i]);
        if (err == -ENOENT && !quiet)
            job_error(job, job->paths[i],
                      "no such regular file or directory, so nothing was checked");
        else if (err && !quiet)
            onlooker_failed(job, job->paths[i], err);
    }
    return walk.ignored;
}
