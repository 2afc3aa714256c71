#include "tools/verify/plain.h"

#include <fcntl.h>
#include <string.h>

#include "common/path.h"
#include "fs/volume/content/expected.h"
#include "tools/listed.h"

/* Returns the state of the file in hand, or a negative errno. */
static int check_file(const struct listed *listed, struct pipeline *pipeline,
                      const struct sink *sink)
{
    struct known_sums actual = {listed->entry.sums.known};
    uint64_t size = 0;

    if (listed->parent_fd < 0)
        return STATE_MISSING;

    AUTO_CLOSE int fd = openat(listed->parent_fd, basename(listed->path),
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    int err = fd < 0
                  ? -errno
                  : sum_unrecorded(fd, pipeline, &(struct cancel){sink->cancelled, sink->context},
                                   &actual, &size);
    if (err)
        return err == -EIO ? STATE_UNREADABLE : err;
    return manifest_agrees(&listed->entry, &actual, size) ? STATE_OK : STATE_MODIFIED;
}

static int check_files(struct session *session, struct listed *listed, struct pipeline *pipeline)
{
    struct sink sink = session_sink(session);
    int status = 0;

    while (!sink.cancelled(session) && listed_next(listed)) {
        int result = check_file(listed, pipeline, &sink);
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
    struct pipeline *pipeline;
    struct listed listed;
    struct error error;
    int status = EXIT_TROUBLE;

    if (engine)
        engine_find(engine, &config.engine);
    config.threads = (unsigned)json_int(session->request, "threads");
    if (pipeline_open(&config, &pipeline, &error)) {
        log_error("%s", error.text);
        return status;
    }
    if (listed_open(&listed, session, manifest, base)) {
        listed.verbose = json_flag(session->request, "verbose");
        session->root = root;
        status = check_files(session, &listed, pipeline);
        status |= listed_close(&listed, session, status);
    }
    pipeline_close(pipeline);
    return status;
}
