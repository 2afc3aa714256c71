#include "tools/sum/check.h"

#include <string.h>

#include "tools/plain.h"

static void print_verdict(struct session *session, json_object *event)
{
    AUTO_FREE char *path = session_path(session, event);
    AUTO_FREE char *word = quote(path);
    const char *state = json_text(event, "state");

    printf("%s: %s\n", *word == '$' ? word : path,
           !strcmp(state, "ok")         ? "OK"
           : !strcmp(state, "modified") ? "FAILED"
           : !strcmp(state, "unlisted") ? "UNLISTED"
                                        : "FAILED open or read");
}

static void print_nothing(struct session *session, json_object *event)
{
    (void)session, (void)event;
}

static void fill_request(struct session *session, const struct check_options *options,
                         const struct pipeline_config *config)
{
    json_object *request = session->request;

    json_set_bool(request, "cached", true);
    json_set_bool(request, "verbose", !options->quiet);
    json_set_bool(request, "ignore_missing", options->ignores_missing);
    json_set_bool(request, "unlisted", options->finds_unlisted);
    json_set_text(request, "engine", engine_name(config->engine));
    json_set_int(request, "threads", config->threads);
    for (size_t i = 0; i < options->sums.count; i++)
        listed_take_sums(session, "-a", checksum_name(options->sums.ids[i]));
}

int check_manifest(const char *manifest, const struct check_options *options,
                   const struct pipeline_config *config)
{
    struct session session = session_new("check");
    struct listed listed;
    struct stat st;
    bool is_bag = !stat(manifest, &st) && S_ISDIR(st.st_mode);
    int status = EXIT_TROUBLE;

    fill_request(&session, options, config);
    session.json = options->json && !options->silent;
    session.quiet = !session.json;
    session.print = options->silent ? print_nothing : print_verdict;
    if (listed_open(&listed, &session, manifest, is_bag ? NULL : ".")) {
        listed.summary_stream = options->silent ? NULL : stderr;
        status = check_plain(&listed);
    }
    json_object_put(session.request);
    return status;
}
