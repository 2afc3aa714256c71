/*
 * Answering for the volume's mirror as for a copy.
 *
 * Nobody named it on the command line, so it must not hold the repair up if its server goes. Each
 * question is answered on a thread of its own. A search may rightly take hours, but it asks after
 * every file whether it is cancelled; so it is given up only when it has stopped asking.
 */
#include <fcntl.h>
#include <string.h>

#include "common/log.h"
#include "common/thread.h"
#include "fs/volume/sources/sources.h"
#include "fs/volume/store/caller.h"
#include "tools/ctl/from.h"

struct from_mirror {
    struct from from;
    char *root;
    struct caller owner; /* with a uid of 0, the process acts as itself */
    struct cancel cancel;
    bool opened, declined;
    _Atomic int64_t last_sign; /* of life */
    atomic_bool hung;          /* then all of this is left to the thread, for good */

    struct question question; /* a copy, since the thread may outlast the asker's */
    ssize_t result;
    bool done;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

static bool show_life(void *context)
{
    struct from_mirror *mirror = context;

    mirror->last_sign = monotonic_ns();
    return mirror->hung || cancel_check(&mirror->cancel);
}

static void *work(void *argument)
{
    struct from_mirror *mirror = argument;
    struct from *from = &mirror->from;

    caller_become(mirror->owner.uid, mirror->owner.gid);
    if (!mirror->opened)
        from->dir_fd = open(mirror->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    mirror->opened = true;

    ssize_t result = from->dir_fd < 0 ? -ENOENT : from_answer(from, NULL, &mirror->question);
    pthread_mutex_lock(&mirror->mutex);
    mirror->result = result;
    mirror->done = true;
    pthread_cond_signal(&mirror->changed);
    pthread_mutex_unlock(&mirror->mutex);
    return NULL;
}

static struct from_mirror *mirror_new(const char *root, struct caller owner,
                                      const struct cancel *cancel)
{
    struct from_mirror *mirror = xcalloc(1, sizeof(*mirror));

    *mirror = (struct from_mirror){.root = xstrdup(root),
                                   .owner = owner,
                                   .cancel = *cancel,
                                   .mutex = PTHREAD_MUTEX_INITIALIZER};
    mirror->from = (struct from){mirror->root,
                                 .is_dir = true,
                                 .is_mirror = true,
                                 .dir_fd = -1,
                                 .cancel = {show_life, mirror},
                                 .open = {{.fd = -1}, {.fd = -1}}};
    condition_init(&mirror->changed);
    return mirror;
}

void from_mirror_close(struct from_mirror *mirror)
{
    if (!mirror || mirror->hung)
        return;
    from_close(&mirror->from);
    free(mirror->root);
    free(mirror);
}

static bool await_answer(struct from_mirror *mirror)
{
    pthread_mutex_lock(&mirror->mutex);
    while (!mirror->done && monotonic_ns() < mirror->last_sign + MIRROR_PATIENCE)
        condition_wait_until(&mirror->changed, &mirror->mutex, mirror->last_sign + MIRROR_PATIENCE);
    mirror->hung = !mirror->done;
    pthread_mutex_unlock(&mirror->mutex);
    return !mirror->hung;
}

static ssize_t ask(struct from_mirror *mirror, const struct question *question)
{
    struct question *own = &mirror->question;
    pthread_t thread;

    *own = (struct question){NULL, xrealloc(NULL, MAX(question->given, question->room) + 1, 1),
                             question->given, question->room};
    memcpy(own->data, question->data, question->given);
    mirror->done = false;
    mirror->last_sign = monotonic_ns();
    if (json_object_deep_copy(question->about, &own->about, NULL) ||
        thread_start(&thread, work, mirror)) {
        mirror->result = -ENOMEM;
    } else if (await_answer(mirror)) {
        pthread_join(thread, NULL);
    } else {
        pthread_detach(thread);
        log_notice("%s: this mirror does not answer; going on without it", quoted(mirror->root));
        return -ENOENT;
    }
    if (mirror->result > 0)
        memcpy(question->data, own->data, (size_t)mirror->result);
    json_object_put(own->about);
    free(own->data);
    return mirror->result;
}

ssize_t from_mirror_answer(struct from_mirror **mirror, const struct question *question,
                           const struct cancel *cancel)
{
    AUTO_FREE char *root = json_name(question->about, "mirror");
    struct caller owner = {(uid_t)json_int(question->about, "uid"),
                           (gid_t)json_int(question->about, "gid")};

    if (!root)
        return -EINVAL;

    /* Each volume has its own. */
    if (!*mirror || strcmp((*mirror)->root, root) != 0 || (*mirror)->owner.uid != owner.uid) {
        from_mirror_close(*mirror);
        *mirror = mirror_new(root, owner, cancel);
    }
    if (question->foreign && !(*mirror)->declined) {
        log_notice("%s: this mirror is not searched, for another user has mounted the volume; "
                   "give it with --from",
                   quoted(root));
        (*mirror)->declined = true;
    }
    return (*mirror)->hung || question->foreign ? -ENOENT : ask(*mirror, question);
}
