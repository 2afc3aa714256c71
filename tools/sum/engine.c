#include "tools/sum/engine.h"

static void log_text(void *context, const char *text)
{
    (void)context;
    log_error("%s", text);
}

struct crcfs_engine *engine_open(enum engine kind, unsigned threads, uint64_t flags)
{
    struct crcfs_options options = {sizeof(options), kind, threads, flags, log_text};
    struct crcfs_engine *engine;

    return crcfs_open(&options, &engine) < 0 ? NULL : engine;
}
