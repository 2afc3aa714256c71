#include "tools/listed.h"

#include <fcntl.h>
#include <string.h>

#define MAX_BAD_LINES 100

static const char *const states[] = {"ok",      "new",     "modified",  "different",
                                     "missing", "corrupt", "unreadable"};

static bool count_file(struct session *session, json_object *event)
{
    struct listed *listed = session->context;
    const char *state = json_text(event, "state");

    json_set_int(listed->summary, "files", json_int(listed->summary, "files") + 1);
    json_set_int(listed->summary, state, json_int(listed->summary, state) + 1);
    return !listed->verbose && (!strcmp(state, "ok") || !strcmp(state, "new"));
}

static void print_file(struct session *session, json_object *event)
{
    session_print_file(session, event);
    putchar('\n');
}

static void begin_report(struct listed *listed, struct session *session)
{
    listed->summary = event_new("summary", NULL);
    json_set_int(listed->summary, "files", 0);
    for (size_t i = 0; i < ARRAY_SIZE(states); i++)
        json_set_int(listed->summary, states[i], 0);
    session->intercept = count_file;
    session->print = print_file;
    session->context = listed;
}

static void print_summary(struct listed *listed, const struct session *session)
{
    const char *separator = ": ";

    json_set_int(listed->summary, "bad_lines", listed->bad_lines);
    json_set_bool(listed->summary, "complete", listed->ended);
    if (session->json) {
        puts(json_line(listed->summary));
        return;
    }
    printf("%s %s", listed->ended ? "Checked" : "Stopped after",
           format_files(json_int(listed->summary, "files")).text);
    for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
        if (json_int(listed->summary, states[i])) {
            printf("%s%lld %s", separator, (long long)json_int(listed->summary, states[i]),
                   states[i]);
            separator = ", ";
        }
    }
    puts(".");
    session_print_maybe_cached(listed->summary);
}

bool listed_open(struct listed *listed, struct session *session, const char *manifest,
                 const char *dir)
{
    bool is_stdin = !strcmp(manifest, "-");

    *listed = (struct listed){is_stdin ? "standard input" : manifest, .parent_fd = -1};
    if (!(listed->stream = is_stdin ? stdin : fopen(manifest, "re"))) {
        log_error("%s: %s", quoted(manifest), strerror(errno));
        return false;
    }
    if ((listed->dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0) {
        log_error("%s: %s; name the directory that the manifest's names start from", quoted(dir),
                  strerror(errno));
        fclose(listed->stream);
        return false;
    }
    listed->manifest = manifest_open(listed->stream);
    listed->locator = locator_open(listed->dir_fd);
    begin_report(listed, session);
    return true;
}

static void put_down(struct listed *listed)
{
    free(listed->entry.name);
    free(listed->path);
    close_if_open(&listed->parent_fd);
    listed->entry.name = listed->path = NULL;
    listed->parent_fd = -1;
}

bool listed_next(struct listed *listed)
{
    struct error error;

    while (!listed->gave_up) {
        put_down(listed);
        int result = manifest_next(listed->manifest, &listed->entry, &error);
        if ((listed->ended = result == 0))
            break;
        if (result > 0)
            listed->parent_fd =
                locator_find(listed->locator, &listed->entry, &listed->path, &error);
        if (listed->path) {
            listed->count++;
            return true;
        }
        log_error("%s: line %llu: %s", quoted(listed->label),
                  (unsigned long long)manifest_line(listed->manifest), error.text);
        listed->bad_lines++;
        listed->gave_up = result < 0 && result != -EINVAL;
        if (!listed->count && listed->bad_lines == MAX_BAD_LINES) {
            log_error("%s: is no SFV or JSON manifest; giving up", quoted(listed->label));
            listed->gave_up = true;
        }
    }
    return false;
}

int listed_close(struct listed *listed, const struct session *session, int status)
{
    if (!listed->count && listed->ended)
        log_error("%s: lists no file, so nothing was checked", quoted(listed->label));
    if (listed->count && (status || listed->bad_lines || !session->quiet))
        print_summary(listed, session);
    json_object_put(listed->summary);
    put_down(listed);
    locator_close(listed->locator);
    manifest_close(listed->manifest);
    close_if_open(&listed->dir_fd);
    fclose(listed->stream);
    return listed->bad_lines || !listed->count ? EXIT_TROUBLE : 0;
}
