#include "tools/verify/plain.h"

#include <fcntl.h>
#include <string.h>

#include "common/path.h"
#include "fs/volume/content/expected.h"
#include "fs/volume/store/cache.h"
#include "tools/listed.h"

struct checking {
    struct listed listed;
    struct store store;
    struct pipeline *pipeline;
};

static int open_listed(const struct listed *listed)
{
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int fd = sys_result(openat(listed->parent_fd, basename(listed->path), flags | O_NOATIME));

    return fd == -EPERM ? sys_result(openat(listed->parent_fd, basename(listed->path), flags)) : fd;
}

/* Returns the state of the file in hand, or a negative errno. */
static int check_file(struct checking *c, const struct sink *sink)
{
    struct known_sums actual = {c->listed.entry.sums.known};
    json_object *summary = c->listed.summary;
    uint64_t size = 0;

    if (c->listed.parent_fd < 0)
        return STATE_MISSING;

    AUTO_CLOSE int fd = open_listed(&c->listed);
    if (fd >= 0 && !cache_evict(&c->store, fd))
        json_set_int(summary, "maybe_cached", json_int(summary, "maybe_cached") + 1);

    struct cancel cancel = {sink->cancelled, sink->context};
    int err = fd < 0 ? fd : sum_unrecorded(fd, c->pipeline, &cancel, &actual, &size);
    if (err)
        return err == -EIO ? STATE_UNREADABLE : err;
    return manifest_agrees(&c->listed.entry, &actual, size) ? STATE_OK : STATE_MODIFIED;
}

static int check_files(struct session *session, struct checking *c)
{
    struct listed *listed = &c->listed;
    struct sink sink = session_sink(session);
    int status = 0;

    while (!sink.cancelled(session) && listed_next(listed)) {
        int result = check_file(c, &sink);
        AUTO_JSON json_object *event = event_new(result < 0 ? "error" : "file", listed->path);
        if (result < 0)
            json_set_text(event, "message", strerror(-result));
        else
            json_set_text(event, "state", state_name((enum state)result));
        sink.emit(session, event);
        status |= result < 0 ? EXIT_TROUBLE : result != STATE_OK ? EXIT_FINDINGS : 0;
    }
    return status | (sink.cancelled(session) ? EXIT_TROUBLE : 0);
}

int verify_plain(struct session *session, const char *manifest, const char *dir)
{
    AUTO_FREE char *base = dir ? xstrdup(dir) : path_directory(manifest);
    AUTO_FREE char *root = realpath(base, NULL);
    struct pipeline_config config = session->options.pipeline;
    const char *engine = json_text(session->request, "engine");
    struct checking c;
    struct error error;
    int status = EXIT_TROUBLE;

    if (engine)
        engine_find(engine, &config.engine);
    config.threads = (unsigned)json_int(session->request, "threads");
    if (pipeline_open(&config, &c.pipeline, &error)) {
        log_error("%s", error.text);
        return status;
    }
    store_open(&c.store, base); /* without it, each file's file system is looked up */
    cache_evict_device(&c.store);
    if (listed_open(&c.listed, session, manifest, base)) {
        c.listed.verbose = json_flag(session->request, "verbose");
        session->root = root;
        json_set_int(c.listed.summary, "maybe_cached", 0);
        status = check_files(session, &c);
        status |= listed_close(&c.listed, session, status);
    }
    store_close(&c.store);
    pipeline_close(c.pipeline);
    return status;
}
