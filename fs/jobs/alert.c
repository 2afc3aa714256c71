#include "fs/jobs/alert.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/path.h"
#include "common/text.h"
#include "common/thread.h"

#define TIMEOUT_DEFAULT 60

/* So that a folder that has vanished makes one mail. */
#define GATHER_NS NS_PER_S

/* Findings that arrive with this much waiting are only counted. */
#define BATCH_MAX (4 * MIB)

struct batch {
    char *lines;
    size_t size;
    uint64_t left_out;
};

struct alerter {
    const char *program;
    uint64_t timeout;
    bool failed; /* the thread's, until it ends */

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t thread;
    bool started, closing;
    struct batch waiting;
};

static bool is_runnable(const char *path)
{
    struct stat st;

    return !stat(path, &st) && S_ISREG(st.st_mode) && !access(path, X_OK);
}

int alert_find_program(const char *name, char **path, struct error *error)
{
    const char *search = strchr(name, '/') ? "" : getenv("PATH");
    AUTO_FREE char *dirs = xstrdup(search ? search : "/usr/bin:/bin");
    AUTO_FREE char *here = getcwd(NULL, 0);

    for (char *rest = dirs; rest;) {
        AUTO_FREE char *found = path_join(strsep(&rest, ":"), name);
        if (is_runnable(found)) {
            *path = path_join(*found == '/' || !here ? "" : here, found);
            return 0;
        }
    }
    return fail(error, -ENOENT,
                "%s is not a program that can be run; to give one arguments, put it in a script",
                quoted(name));
}

/* A file rather than a pipe, so that a program that reads nothing holds nobody up. */
static int make_input(const struct batch *batch)
{
    int fd = sys_result(memfd_create("findings", MFD_CLOEXEC));

    if (fd < 0)
        return fd;
    if (dprintf(fd, "%s", batch->lines) >= 0 &&
        (!batch->left_out || dprintf(fd, "{\"type\":\"more\",\"findings\":%llu}\n",
                                     (unsigned long long)batch->left_out) >= 0) &&
        lseek(fd, 0, SEEK_SET) == 0)
        return fd;

    int err = -errno;
    close(fd);
    return err;
}

/* In a process group of its own, to be ended with its children. Our output stays ours alone. */
static int spawn(const char *program, int input, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);

    int err = posix_spawn(pid, program, &actions, &attributes, (char *[]){(char *)program, NULL},
                          environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -err;
}

/* False if it had to be killed. */
static bool await(pid_t pid, uint64_t timeout, int *status)
{
    int64_t started = monotonic_ns();

    while (waitpid(pid, status, WNOHANG) == 0) {
        if ((uint64_t)((monotonic_ns() - started) / NS_PER_S) >= timeout) {
            kill(-pid, SIGKILL);
            waitpid(pid, status, 0);
            return false;
        }
        sleep_ms(10);
    }
    return true;
}

static bool tell(const struct alerter *alerter, const struct batch *batch)
{
    AUTO_CLOSE int input = make_input(batch);
    struct error why;
    int status = 0;
    pid_t pid;
    int err = input < 0 ? input : spawn(alerter->program, input, &pid);

    if (err)
        fail(&why, err, "cannot be run: %s", error_text(err));
    else if (!await(pid, alerter->timeout, &status))
        fail(&why, 0, "was killed after %s", format_duration(alerter->timeout).text);
    else if (WIFSIGNALED(status))
        fail(&why, 0, "died: %s", strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status))
        fail(&why, 0, "exited with status %d", WEXITSTATUS(status));
    else
        return true;
    log_error("%s: the alert program %s; crcfs-ctl findings lists what it was to tell",
              quoted(alerter->program), why.text);
    return false;
}

static void *run_alerts(void *argument)
{
    struct alerter *alerter = argument;

    pthread_mutex_lock(&alerter->mutex);
    while (alerter->waiting.size || !alerter->closing) {
        if (!alerter->waiting.size) {
            pthread_cond_wait(&alerter->changed, &alerter->mutex);
            continue;
        }
        int64_t due = monotonic_ns() + GATHER_NS;
        while (!alerter->closing && condition_wait_until(&alerter->changed, &alerter->mutex, due))
            continue;

        struct batch batch = alerter->waiting;
        alerter->waiting = (struct batch){0};
        pthread_mutex_unlock(&alerter->mutex);
        alerter->failed |= !tell(alerter, &batch);
        free(batch.lines);
        pthread_mutex_lock(&alerter->mutex);
    }
    pthread_mutex_unlock(&alerter->mutex);
    return NULL;
}

static void start_thread(struct alerter *alerter)
{
    if (!alerter->started)
        alerter->started = thread_start(&alerter->thread, run_alerts, alerter) == 0;
}

struct alerter *alerter_open(const char *program, uint64_t timeout)
{
    struct alerter *alerter = xcalloc(1, sizeof(*alerter));

    *alerter = (struct alerter){program, timeout ? timeout : TIMEOUT_DEFAULT,
                                .mutex = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&alerter->changed);
    start_thread(alerter); /* now, since a scrub's thread would hand down its low priority */
    return alerter;
}

void alerter_add(struct alerter *alerter, json_object *event)
{
    struct batch *batch = &alerter->waiting;
    const char *line = json_line(event);

    pthread_mutex_lock(&alerter->mutex);
    if (batch->size < BATCH_MAX) {
        size_t room = strlen(line) + 2;
        batch->lines = xrealloc(batch->lines, ROUND_UP(batch->size + room, 64 * KIB), 1);
        batch->size += (size_t)snprintf(batch->lines + batch->size, room, "%s\n", line);
    } else {
        batch->left_out++;
    }
    start_thread(alerter);
    pthread_cond_signal(&alerter->changed);
    pthread_mutex_unlock(&alerter->mutex);
}

bool alerter_close(struct alerter *alerter)
{
    pthread_mutex_lock(&alerter->mutex);
    alerter->closing = true;
    pthread_cond_signal(&alerter->changed);
    pthread_mutex_unlock(&alerter->mutex);
    if (alerter->started)
        pthread_join(alerter->thread, NULL);
    else
        run_alerts(alerter); /* in case no thread could be started */

    bool told = !alerter->failed;
    free(alerter);
    return told;
}
