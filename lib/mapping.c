/*
 * A mapped page that has been truncated away, or cannot be read, raises SIGBUS. The handler jumps
 * out of the sum, which holds no lock or memory. Any other SIGBUS goes where it went before.
 */
#include "lib/mapping.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct guard {
    const char *data;
    size_t size;
    sigjmp_buf escape;
};

/* A key, since a thread's first use of a library's thread-local variable may allocate. */
static pthread_key_t current_guard;
static struct sigaction earlier;
static bool installed;

static void pass_on(int number, siginfo_t *info, void *context)
{
    bool is_fault = info->si_code > 0;

    if (earlier.sa_handler == SIG_IGN && !is_fault)
        return;
    if (earlier.sa_handler == SIG_IGN || earlier.sa_handler == SIG_DFL) {
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    if (earlier.sa_flags & SA_RESETHAND)
        signal(number, SIG_DFL);
    if (earlier.sa_flags & SA_SIGINFO)
        earlier.sa_sigaction(number, info, context);
    else
        earlier.sa_handler(number);
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    struct guard *guard = pthread_getspecific(current_guard);

    if (guard && info->si_code > 0 &&
        (uintptr_t)info->si_addr - (uintptr_t)guard->data < guard->size)
        siglongjmp(guard->escape, 1);
    pass_on(number, info, context);
}

static void install(void)
{
    struct sigaction action = {.sa_sigaction = on_bus_error};

    if (pthread_key_create(&current_guard, NULL) || sigaction(SIGBUS, NULL, &earlier))
        return;
    action.sa_mask = earlier.sa_mask;
    action.sa_flags = SA_SIGINFO | (earlier.sa_flags & (SA_ONSTACK | SA_RESTART | SA_NODEFER));
    installed = sigaction(SIGBUS, &action, NULL) == 0;
}

bool mapping_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, install);
    return installed;
}

/* The program may have installed its own since. */
static bool handler_is_ours(void)
{
    struct sigaction now;

    return sigaction(SIGBUS, NULL, &now) == 0 && now.sa_sigaction == on_bus_error;
}

static bool sum_or_escape(struct guard *guard, sum_set set, struct sums *sums)
{
    if (sigsetjmp(guard->escape, 0))
        return false;
    if (pthread_setspecific(current_guard, guard))
        return false;
    *sums = sums_compute(set, guard->data, guard->size);
    return true;
}

/* A fault kills the process if its signal is blocked, as the caller's may be. */
static bool sum_guarded(const char *data, size_t size, sum_set set, struct sums *sums)
{
    struct guard guard = {data, size};
    sigset_t bus, before;

    sigemptyset(&bus);
    sigaddset(&bus, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &bus, &before);
    bool summed = sum_or_escape(&guard, set, sums);
    pthread_setspecific(current_guard, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return summed;
}

bool mapping_sum(int fd, uint64_t offset, size_t size, sum_set set, struct sums *sums)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), lead = offset % page, length = lead + size;
    unsigned char is_cached = 0;
    struct stat st;

    if (!handler_is_ours())
        return false;
    char *start = mmap(NULL, length, PROT_READ, MAP_SHARED, fd, (off_t)(offset - lead));
    if (start == MAP_FAILED)
        return false;

    /* The last page stands for all, as read-ahead brings it last. */
    bool summed = mincore(start + ROUND_DOWN(length - 1, page), 1, &is_cached) == 0 &&
                  is_cached & 1 && sum_guarded(start + lead, size, set, sums);
    munmap(start, length);

    /* What is cut from within the last page reads as zeros, with no signal. */
    return summed && fstat(fd, &st) == 0 && (uint64_t)st.st_size >= offset + size;
}
