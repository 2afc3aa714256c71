/* How long work finds out, between its steps, that nobody wants it any more. */
#pragma once

#include <errno.h>
#include <stdbool.h>

struct cancel {
    bool (*is_due)(void *context);
    void *context;
};

/* -ECANCELED, or 0 to go on. With NULL, or all zeros, the work is never cancelled. */
static inline int cancel_check(const struct cancel *cancel)
{
    return cancel && cancel->is_due && cancel->is_due(cancel->context) ? -ECANCELED : 0;
}
