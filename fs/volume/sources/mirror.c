#include "fs/volume/sources/mirror.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/path.h"
#include "common/thread.h"
#include "fs/volume/sources/sources.h"

#define MAX_ERRANDS 4

#define CHECK_PATIENCE (2 * NS_PER_S)

/* How long the askers that find every thread busy wait for one, with no errand ending. */
#define TURN_PATIENCE NS_PER_S

/* After an errand that is overdue, how long no other is sent. */
#define REST (60 * NS_PER_S)

/* As an error of the root: it is the volume itself, or inside its mount. */
#define EITSELF EDEADLK

struct mirror {
    struct home *home; /* which errands do not use, since they may outlast it */
    char *source, *mountpoint;
    struct caller owner; /* with a uid of 0, the process acts as itself */

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool closed;
    unsigned running;
    int64_t last_change, rests_until;
    int trouble; /* that was logged last, or 0 */
};

struct errand {
    struct mirror *mirror;
    char *root, *path; /* no path, to look at the root alone */
    uint64_t offset;
    size_t length;

    int root_error;
    ssize_t result;
    bool done, abandoned;
    uint8_t *data;
};

struct mirror *mirror_open(struct home *home)
{
    struct mirror *mirror = xcalloc(1, sizeof(*mirror));
    const char *mountpoint = home_options(home)->mountpoint;
    const struct caller *owner = home_owner(home);

    *mirror =
        (struct mirror){home, xstrdup(home_source(home)), mountpoint ? xstrdup(mountpoint) : NULL,
                        owner ? *owner : (struct caller){0}, PTHREAD_MUTEX_INITIALIZER};
    condition_init(&mirror->changed);
    return mirror;
}

/* Unlocks it, and frees it if it is of no more use to anyone. */
static void let_go(struct mirror *mirror)
{
    bool unused = mirror->closed && !mirror->running;

    pthread_mutex_unlock(&mirror->mutex);
    if (unused) {
        free(mirror->source);
        free(mirror->mountpoint);
        free(mirror);
    }
}

void mirror_close(struct mirror *mirror)
{
    pthread_mutex_lock(&mirror->mutex);
    mirror->closed = true;
    let_go(mirror);
}

/* ---- On the errand's thread ---- */

static bool is_itself(const struct mirror *mirror, const char *root, const char *path)
{
    AUTO_FREE char *full = path_join(root, path);

    return !strcmp(root, mirror->source) ||
           (mirror->mountpoint && path_below(full, mirror->mountpoint));
}

/* The root may be a link, as "latest" often is, and may lead elsewhere from one day to the next. */
static int open_root(const struct errand *errand)
{
    const char *path = errand->path ? errand->path : "";

    if (is_itself(errand->mirror, errand->root, path))
        return -EITSELF;

    AUTO_FREE char *root = realpath(errand->root, NULL);
    if (!root)
        return -errno;
    return is_itself(errand->mirror, root, path)
               ? -EITSELF
               : sys_result(open(root, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

static ssize_t read_below(int root_fd, struct errand *errand)
{
    struct open_how how = {O_PATH | O_CLOEXEC, .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    AUTO_CLOSE int path_fd = (int)syscall(SYS_openat2, root_fd, errand->path, &how, sizeof(how));
    struct stat st;

    if (path_fd < 0 || fstat(path_fd, &st) < 0)
        return -errno;

    AUTO_CLOSE int fd = S_ISREG(st.st_mode) ? fd_reopen_quietly(path_fd, O_RDONLY) : -ENOENT;
    return fd < 0 ? fd : pread_full(fd, errand->data, errand->length, errand->offset);
}

static void errand_free(struct errand *errand)
{
    free(errand->root);
    free(errand->path);
    free(errand->data);
    free(errand);
}

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    struct mirror *mirror = errand->mirror;

    caller_become(mirror->owner.uid, mirror->owner.gid);
    int root_fd = open_root(errand);
    errand->root_error = MIN(root_fd, 0);
    errand->result =
        root_fd < 0 || !errand->path ? errand->root_error : read_below(root_fd, errand);
    close_if_open(&root_fd);

    pthread_mutex_lock(&mirror->mutex);
    errand->done = true;
    mirror->running--;
    mirror->last_change = monotonic_ns();
    mirror->rests_until = 0;
    if (errand->abandoned)
        errand_free(errand);
    pthread_cond_broadcast(&mirror->changed);
    let_go(mirror);
    return NULL;
}

/* ---- On the asker's, with the mutex held ---- */

static int send_errand(struct mirror *mirror, struct errand *errand)
{
    pthread_t thread;

    while (mirror->running == MAX_ERRANDS && monotonic_ns() < mirror->last_change + TURN_PATIENCE)
        condition_wait_until(&mirror->changed, &mirror->mutex, mirror->last_change + TURN_PATIENCE);
    if (mirror->running == MAX_ERRANDS || monotonic_ns() < mirror->rests_until)
        return -ETIMEDOUT;

    int err = thread_start(&thread, run_errand, errand);
    if (!err) {
        pthread_detach(thread);
        mirror->running++;
        mirror->last_change = monotonic_ns();
    }
    return err;
}

static void describe_trouble(const char *root, int err, struct error *error)
{
    fail(error, err,
         "%s: cannot heal from this mirror: %s; it will be tried again when it is needed",
         quoted(root),
         err == -EITSELF     ? "it is the volume itself, or inside its mount"
         : err == -ETIMEDOUT ? "it does not answer"
                             : error_text(err));
}

static void note_trouble(struct mirror *mirror, const char *root, int err)
{
    struct error error;

    if (err && err != mirror->trouble) {
        describe_trouble(root, err, &error);
        log_error("%s", error.text);
    }
    mirror->trouble = err;
}

/* Gives the error of the mirror as a whole apart, for a file that it lacks is no news. */
static ssize_t ask(struct mirror *mirror, struct errand request, int64_t patience, void *buffer,
                   int *trouble)
{
    struct errand *errand = xcalloc(1, sizeof(*errand));
    int64_t deadline = monotonic_ns() + patience;

    *errand = request;
    errand->data = xcalloc(request.length + 1, 1);
    ssize_t result = *trouble = send_errand(mirror, errand);
    while (!result && !errand->done &&
           condition_wait_until(&mirror->changed, &mirror->mutex, deadline))
        continue;
    if (!result && !errand->done) {
        errand->abandoned = true;
        mirror->rests_until = monotonic_ns() + REST;
        return *trouble = -ETIMEDOUT;
    }
    if (!result) {
        result = errand->result;
        *trouble = result == -EACCES ? -EACCES : errand->root_error;
    }
    if (result > 0)
        memcpy(buffer, errand->data, (size_t)result);
    errand_free(errand);
    return result;
}

int mirror_check(struct mirror *mirror, const char *root, bool looks, struct error *error)
{
    int err = is_itself(mirror, root, "") ? -EITSELF : 0;

    pthread_mutex_lock(&mirror->mutex);
    if (!err && looks) {
        mirror->rests_until = mirror->trouble = 0;
        ask(mirror, (struct errand){mirror, xstrdup(root)}, CHECK_PATIENCE, &(char){0}, &err);
        mirror->trouble = err; /* the caller tells of it */
    }
    pthread_mutex_unlock(&mirror->mutex);

    if (err == -EITSELF)
        return fail(error, -EINVAL,
                    "mirror: %s is the volume itself, or inside its mount; name a copy of it that "
                    "is elsewhere",
                    quoted(root));
    if (err == -ENOTDIR)
        return fail(error, err, "mirror: %s is not a directory", quoted(root));
    if (err)
        describe_trouble(root, err, error);
    return 0;
}

ssize_t mirror_read(struct mirror *mirror, const char *path, uint64_t offset, size_t length,
                    void *buffer)
{
    struct healing_settings settings = home_healing(mirror->home);
    int trouble;

    if (!*settings.mirror)
        return -ENOENT;

    struct errand request = {mirror, xstrdup(settings.mirror), xstrdup(path), offset, length};
    pthread_mutex_lock(&mirror->mutex);
    ssize_t result = ask(mirror, request, MIRROR_PATIENCE, buffer, &trouble);
    note_trouble(mirror, settings.mirror, trouble);
    pthread_mutex_unlock(&mirror->mutex);
    return result;
}
