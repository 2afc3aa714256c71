#include "tests/unit/support/faults.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

atomic_int calls_until_failure;
_Atomic off_t cut_mapped_file_to = -1;
atomic_uint files_mapped;

static _Thread_local int mapped_fd;

static bool fails(void)
{
    int left = calls_until_failure;

    while (left && !atomic_compare_exchange_weak(&calls_until_failure, &left, left - 1))
        continue;
    return left == 1;
}

int fail_each_allocation(void (*attempt)(void *context), void *context)
{
    for (int call = 1;; call++) {
        calls_until_failure = call;
        attempt(context);
        if (atomic_exchange(&calls_until_failure, 0))
            return call - 1;
    }
}

// NOLINTBEGIN(bugprone-reserved-identifier): these names are the linker's
#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name
WRAP(malloc);
WRAP(calloc);
WRAP(reallocarray);
WRAP(posix_memalign);
WRAP(pthread_create);
WRAP(XXH3_createState);
WRAP(mmap64);
WRAP(mincore);

void *__wrap_malloc(size_t size)
{
    return fails() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return fails() ? NULL : __real_calloc(count, size);
}

void *__wrap_reallocarray(void *old, size_t count, size_t size)
{
    return fails() ? NULL : __real_reallocarray(old, count, size);
}

int __wrap_posix_memalign(void **out, size_t alignment, size_t size)
{
    return fails() ? ENOMEM : __real_posix_memalign(out, alignment, size);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    return fails() ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
}

XXH3_state_t *__wrap_XXH3_createState(void)
{
    return fails() ? NULL : __real_XXH3_createState();
}

void *__wrap_mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
    if (fails())
        return MAP_FAILED;
    mapped_fd = fd;
    files_mapped += fd >= 0;
    return __real_mmap64(address, size, protection, flags, fd, offset);
}

int __wrap_mincore(void *address, size_t size, unsigned char *pages)
{
    int result = __real_mincore(address, size, pages);
    off_t cut = atomic_exchange(&cut_mapped_file_to, -1);

    if (cut >= 0 && ftruncate(mapped_fd, cut) < 0)
        abort();
    return result;
}
// NOLINTEND(bugprone-reserved-identifier)
