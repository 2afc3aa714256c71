/* Faults in the C library's calls, for a test that is linked with the flags in FAULT_FLAGS. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

/* The allocation or start of a thread at which this counts down to 0 fails. 0 for none. */
extern atomic_int calls_until_failure;

/* The next file to be mapped is cut to this size, once its pages have been found cached; or -1. */
extern _Atomic off_t cut_mapped_file_to;

/* How many times a file has been mapped. */
extern atomic_uint files_mapped;

/* Makes each allocation of `attempt` fail in turn, until none is left. Returns their number. */
int fail_each_allocation(void (*attempt)(void *context), void *context);
