/*
 * A tool that is told to stop must still end its job in good order, so the signal only sets a flag.
 * But in `crcfs-verify -v | less`, the thread that should see the flag may be asleep in a write to
 * a full pipe, and it need not be the thread that gets the signal.
 *
 * So output to anything but a file never sleeps in write(). It waits in poll(), with an eye on the
 * flag. Once that is set, the reader has a moment to take the last words, and then they are lost.
 */
#include "tools/stopping.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util.h"
#include "tools/cli.h"

#define LOOK_MS 100
#define LAST_WORDS_NS NS_PER_S

struct outlet {
    int fd;
    bool is_given_up; /* for good, or the output would have a gap in its middle */
};

static _Atomic int64_t asked_at; /* by monotonic_ns(), or 0 */

void stopping_ask(void)
{
    atomic_compare_exchange_strong(&asked_at, &(int64_t){0}, monotonic_ns());
}

bool stopping_is_asked(void)
{
    return asked_at;
}

static bool await_room(struct outlet *outlet)
{
    while (!outlet->is_given_up && poll(&(struct pollfd){outlet->fd, POLLOUT}, 1, LOOK_MS) <= 0)
        outlet->is_given_up = asked_at && monotonic_ns() > asked_at + LAST_WORDS_NS;
    if (outlet->is_given_up)
        errno = ECANCELED;
    return !outlet->is_given_up;
}

/* A pipe that has any room has it for PIPE_BUF bytes. A short count tells stdio of an error. */
static ssize_t write_out(void *context, const char *data, size_t size)
{
    struct outlet *outlet = context;
    size_t done = 0;

    while (done < size && await_room(outlet)) {
        ssize_t count = write(outlet->fd, data + done, MIN(size - done, PIPE_BUF));
        if (count < 0 && errno != EINTR && errno != EAGAIN)
            break;
        done += (size_t)MAX(count, 0);
    }
    if (done < size && outlet->fd == STDOUT_FILENO)
        cli_output_failed(errno);
    return (ssize_t)done;
}

static void replace_stream(FILE **stream, struct outlet *outlet, int buffering)
{
    struct stat st;

    if (fstat(outlet->fd, &st) < 0 || S_ISREG(st.st_mode) || fflush(*stream) || ferror(*stream))
        return;

    FILE *own = fopencookie(outlet, "w", (cookie_io_functions_t){.write = write_out});
    if (own && !setvbuf(own, NULL, buffering, 0))
        *stream = own;
}

void stopping_guard_output(void)
{
    static atomic_flag is_guarded;
    static struct outlet output = {STDOUT_FILENO}, errors = {STDERR_FILENO};

    if (atomic_flag_test_and_set(&is_guarded))
        return;
    replace_stream(&stdout, &output, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF);
    replace_stream(&stderr, &errors, _IONBF);
}

/* A signal ends a wait for input. The alarm ends one that begins later. */
static void take_signal(int number)
{
    (void)number;
    stopping_ask();
    alarm(1);
}

/* Without SA_RESTART, so that waits do end. Under nohup, SIGHUP stays ignored. */
void stopping_catch_signals(void)
{
    struct sigaction action = {.sa_handler = take_signal, .sa_flags = (int)SA_RESETHAND}, before;
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = take_signal}, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        if (!sigaction(signals[i], NULL, &before) &&
            (before.sa_handler != SIG_IGN || signals[i] != SIGHUP))
            sigaction(signals[i], &action, NULL);
    signal(SIGPIPE, SIG_IGN);
}
