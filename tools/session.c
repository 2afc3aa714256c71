#include "tools/session.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "gpu/gpu.h"
#include "tools/stopping.h"

#define MAX_RANGES_SHOWN 8

static bool is_interrupted(void *context)
{
    (void)context;
    return stopping_is_asked();
}

void status_line(const char *text)
{
    static bool shown;

    if (text || shown)
        fprintf(stderr, "\r%s\033[K", text ? text : "");
    shown = text;
}

char *session_path(const struct session *session, json_object *object)
{
    AUTO_FREE char *inside = json_name(object, "path");
    AUTO_FREE char *full = path_join(session->root, inside ? inside : "");
    AUTO_FREE char *here = getcwd(NULL, 0);
    const char *below = here && here[1] ? path_below(full, here) : NULL;

    return !below    ? xstrdup(full)
           : !*below ? xstrdup(".")
                     : xasprintf("%s%s", *below == '-' ? "./" : "", below);
}

void session_print_file(const struct session *session, json_object *event)
{
    AUTO_FREE char *path = session_path(session, event);
    AUTO_FREE char *word = quote(path);
    json_object *ranges = json_array(event, "ranges");
    const char *state = json_text(event, "state");
    size_t count = strcmp(state, "missing") != 0 ? json_length(ranges) : 0;

    printf("%-10s %s", state, word);
    for (size_t i = 0; i < MIN(count, MAX_RANGES_SHOWN); i++) {
        json_object *range = json_object_array_get_idx(ranges, i);
        long long offset = json_int(range, "offset");
        printf("%s%lld-%lld", i ? ", " : "  bytes ", offset,
               offset + json_int(range, "length") - 1);
    }
    if (count > MAX_RANGES_SHOWN)
        printf(" and %zu more ranges", count - MAX_RANGES_SHOWN);

    AUTO_FREE char *disk = json_name(event, "disk");
    if (disk)
        printf("  on %s", quoted(disk));
    if (!strcmp(state, "healed"))
        printf("  from %s", json_text(event, "source"));
    if (json_flag(event, "mendable"))
        fputs("  (crcfs-ctl repair can mend it)", stdout);
}

void session_print_links(const struct session *session, json_object *event)
{
    json_object *links = json_array(event, "links");

    for (size_t i = 0; i < json_length(links); i++) {
        AUTO_FREE char *path = session_path(session, json_object_array_get_idx(links, i));
        AUTO_FREE char *word = quote(path);
        printf("%-10s %s\n", "  also", word);
    }
}

void session_print_maybe_cached(json_object *summary)
{
    int64_t count = json_int(summary, "maybe_cached");

    if (count)
        printf("%s may have come from a cache, as the store could not be made to read its disk.\n",
               format_files(count).text);
}

static void print_message(struct session *session, json_object *event)
{
    AUTO_FREE char *path = json_text(event, "path") ? session_path(session, event) : NULL;

    log_error("%s%s%s", path ? quoted(path) : "", path ? ": " : "", json_text(event, "message"));
}

/* A thousand files that went with their folder are one piece of news. */
static bool joins_folder(struct session *session, json_object *event)
{
    AUTO_FREE char *folder = json_name(event, "folder");
    AUTO_FREE char *key = folder ? path_join(session->root, folder) : NULL;

    if (!key || session->lists_each_file)
        return false;
    if (!session->folders)
        session->folders = json_object_new_object();
    if (!json_object_object_get(session->folders, key))
        json_object_object_add(session->folders, key, json_object_get(event));

    json_object *first = json_object_object_get(session->folders, key);
    json_set_name(first, "volume", session->root);
    json_set_int(first, "files", json_int(first, "files") + 1);
    return true;
}

static void print_folder(struct session *session, json_object *first)
{
    AUTO_FREE char *root = json_name(first, "volume");
    AUTO_FREE char *folder = json_name(first, "folder");

    session->root = root;
    if (json_int(first, "files") == 1) {
        session->print(session, first);
        return;
    }
    json_set_name(first, "path", folder);

    AUTO_FREE char *path = session_path(session, first);
    AUTO_FREE char *word = quote(path);
    printf("%-10s %s  the whole folder, with %s\n", json_text(first, "state"), word,
           format_files(json_int(first, "files")).text);
}

void session_print_folders(struct session *session)
{
    const char *root = session->root;

    if (!session->folders)
        return;
    json_object_object_foreach(session->folders, key, first) {
        (void)key;
        print_folder(session, first);
    }
    json_object_put(session->folders);
    session->folders = NULL;
    session->root = root;
}

static void handle_event(void *context, json_object *event)
{
    struct session *session = context;
    const char *type = json_text(event, "type");
    bool is_notice = !strcmp(type, "notice"), is_message = is_notice || !strcmp(type, "error");

    if ((is_notice && session->quiet) ||
        (!is_message && session->intercept && session->intercept(session, event)))
        return;
    status_line(NULL);
    if (is_message) {
        print_message(session, event);
    } else if (session->json) {
        if (session->several_volumes)
            json_set_name(event, "volume", session->root);
        puts(json_line(event));
    } else if (!joins_folder(session, event)) {
        session->print(session, event);
    }
    if (!cli_flush()) /* nobody is listening */
        stopping_ask();
}

static ssize_t answer(void *context, const struct question *question)
{
    struct session *session = context;

    return session->answer ? session->answer(session, question) : -EOPNOTSUPP;
}

struct sink session_sink(struct session *session)
{
    stopping_catch_signals();
    return (struct sink){handle_event, is_interrupted, session, answer};
}

struct cancel session_cancel(struct session *session)
{
    stopping_catch_signals();
    return (struct cancel){is_interrupted, session};
}

struct session session_new(const char *job)
{
    struct session session = {.options.pipeline.gpu = gpu_driver(),
                              .request = json_object_new_object()};

    stopping_guard_output();
    json_set_text(session.request, "job", job);
    return session;
}

/* Runs the job on the first location's volume, and clears the others that are in it. */
static int run_volume(struct session *session, struct location *locations, int count)
{
    json_object *paths = json_object_new_array();
    struct sink sink = session_sink(session);
    struct error error;

    for (int i = 0; i < count; i++) {
        if (!location_shares_job(&locations[0], &locations[i]))
            continue;
        json_object *item = json_object_new_object();
        json_set_name(item, "path", locations[i].path);
        json_object_array_add(paths, item);
        if (i > 0)
            location_clear(&locations[i]);
    }
    json_object_object_add(session->request, "paths", paths);
    session->root = locations[0].root;

    int result = client_run(&locations[0], &session->options, session->request, &sink, &error);
    status_line(NULL);
    session_print_folders(session);
    if (result < 0)
        log_error("%s", error.text);
    return result < 0 ? EXIT_TROUBLE : result;
}

int session_run(struct session *session, char **paths, int count)
{
    AUTO_FREE struct location *locations = xcalloc((size_t)count, sizeof(*locations));
    struct error error;
    int status = 0, first = -1;

    stopping_catch_signals();
    raise_descriptor_limit();
    for (int i = 0; i < count; i++) {
        if (location_find(paths[i], &session->options, &locations[i], &error)) {
            log_error("%s", error.text);
            status |= EXIT_TROUBLE;
            continue;
        }
        first = first < 0 ? i : first;
        session->several_volumes |= !location_shares_job(&locations[first], &locations[i]);
    }
    for (int i = 0; i < count; i++) {
        if (locations[i].root)
            status |=
                stopping_is_asked() ? EXIT_TROUBLE : run_volume(session, locations + i, count - i);
        location_clear(&locations[i]);
    }
    json_object_put(session->request);
    session->request = NULL;
    return status;
}
