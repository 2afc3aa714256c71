#include "tools/listed.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/hash.h"
#include "common/path.h"
#include "fs/volume/store/spelling.h"
#include "tools/walk.h"

#define MAX_BAD_NAMES 100

/* ---- The report ---- */

static const char *const states[] = {"ok",      "new",     "modified",   "different",
                                     "missing", "corrupt", "unreadable", "unlisted"};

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

static void begin_report(struct listed *listed)
{
    struct session *session = listed->session;

    listed->summary = event_new("summary", NULL);
    json_set_int(listed->summary, "files", 0);
    for (size_t i = 0; i < ARRAY_SIZE(states) - !listed->finds_unlisted; i++)
        json_set_int(listed->summary, states[i], 0);
    session->intercept = count_file;
    session->print = session->print ? session->print : print_file;
    session->context = listed;
}

static void print_summary(struct listed *listed)
{
    FILE *stream = listed->summary_stream;
    const char *separator = ": ";

    json_set_int(listed->summary, "files", json_int(listed->summary, "files") + listed->unshown);
    json_set_int(listed->summary, "ok", json_int(listed->summary, "ok") + listed->unshown);
    json_set_int(listed->summary, "bad_lines", listed->bad_lines);
    json_set_bool(listed->summary, "complete", listed->ended);
    if (listed->session->json) {
        puts(json_line(listed->summary));
        return;
    }
    if (!stream)
        return;
    fprintf(stream, "%s %s", listed->ended ? "Checked" : "Stopped after",
            format_files(json_int(listed->summary, "files")).text);
    for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
        if (json_int(listed->summary, states[i])) {
            fprintf(stream, "%s%lld %s", separator, (long long)json_int(listed->summary, states[i]),
                    states[i]);
            separator = ", ";
        }
    }
    fputs(".\n", stream);
    session_print_maybe_cached(listed->summary);
}

static void complain(void *context, const char *text)
{
    struct listed *listed = context;

    log_error("%s: %s", quoted(listed->label), text);
    listed->bad_lines++;
}

/* ---- Opening ---- */

void listed_take_sums(struct session *session, const char *option, const char *text)
{
    const char *earlier = json_text(session->request, "sum");
    AUTO_FREE char *all = earlier ? xasprintf("%s,%s", earlier, text) : xstrdup(text);

    cli_checksums(option, text, CHECKSUMS_ALL, &(struct checksum_list){0});
    json_set_text(session->request, "sum", all);
}

/* A bag's name as the directory has it, or NULL for a tag file that is not there. */
static char *from_bag(const struct listed *listed, const char *name)
{
    const char *in_payload = path_below(name, BAG_PAYLOAD);

    return listed->bag_path ? path_join(listed->bag_path, name)
           : in_payload     ? xstrdup(in_payload)
                            : NULL;
}

static char *to_bag(const struct listed *listed, const char *path)
{
    const char *in_bag = listed->bag_path ? path_below(path, listed->bag_path) : NULL;

    return in_bag ? xstrdup(in_bag) : path_join(BAG_PAYLOAD, path);
}

static bool exists(void *context, const struct manifest_entry *entry)
{
    struct listed *listed = context;
    struct manifest_entry here = *entry;
    AUTO_FREE char *name = here.name =
        S_ISDIR(listed->own.st_mode) ? from_bag(listed, entry->name) : xstrdup(entry->name);
    AUTO_FREE char *path = NULL;
    struct error error;

    return name && locator_find(listed->locator, &here, &path, &error) >= 0;
}

static bool open_directory(struct listed *listed, const char *manifest, const char *dir)
{
    AUTO_FREE char *base = dir                            ? xstrdup(dir)
                           : S_ISDIR(listed->own.st_mode) ? xstrdup(manifest)
                                                          : path_directory(manifest);

    listed->root = realpath(base, NULL);
    listed->dir_fd = listed->root ? open(listed->root, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (listed->dir_fd < 0)
        log_error("%s: %s; name the directory that the manifest's names start from", quoted(base),
                  strerror(errno));
    else
        listed->locator = locator_open(listed->dir_fd, listed->root);
    return listed->locator;
}

/* The directory holds the bag, or is a copy of it; or else it is a copy of its payload. */
static char *find_bag(const struct listed *listed, const char *manifest)
{
    AUTO_FREE char *bag = realpath(manifest, NULL);
    const char *below = bag ? path_below(bag, listed->root) : NULL;

    if (below)
        return xstrdup(below);
    if (faccessat(listed->dir_fd, BAG_DECLARATION, F_OK, 0) < 0 ||
        faccessat(fileno(listed->stream), BAG_PAYLOAD "/" BAG_DECLARATION, F_OK, 0) == 0)
        return NULL;
    return xstrdup("");
}

static bool open_reader(struct listed *listed, const char *manifest)
{
    struct manifest_options options = {listed->label, {0}, exists, complain, listed};
    const char *sums = json_text(listed->session->request, "sum");

    if (sums)
        checksum_list_parse(&options.sums, sums, CHECKSUMS_ALL);
    if (!S_ISDIR(listed->own.st_mode)) {
        listed->manifest = manifest_open(listed->stream, &options);
        return true;
    }
    listed->finds_unlisted = true;
    listed->bag_path = find_bag(listed, manifest);
    listed->bag = bag_open(fileno(listed->stream), &options);
    return listed->bag;
}

static void put_down(struct listed *listed)
{
    free(listed->entry.name);
    free(listed->path);
    listed->entry.name = listed->path = NULL;
}

static void release(struct listed *listed)
{
    put_down(listed);
    json_object_put(listed->summary);
    note_clear(&listed->put_off);
    memo_close(&listed->seen);
    if (listed->bag)
        bag_close(listed->bag);
    if (listed->manifest)
        manifest_close(listed->manifest);
    if (listed->locator)
        locator_close(listed->locator);
    close_if_open(&listed->dir_fd);
    if (listed->stream && listed->stream != stdin)
        fclose(listed->stream);
    free(listed->bag_path);
    free(listed->root);
}

bool listed_open(struct listed *listed, struct session *session, const char *manifest,
                 const char *dir)
{
    bool is_stdin = !strcmp(manifest, "-");

    *listed = (struct listed){
        .session = session,
        .label = is_stdin ? "standard input" : manifest,
        .dir_fd = -1,
        .ignores_missing = json_flag(session->request, "ignore_missing"),
        .finds_unlisted = json_flag(session->request, "unlisted"),
        .verbose = json_flag(session->request, "verbose"),
        .summary_stream = stdout,
    };
    listed->stream = is_stdin ? stdin : fopen(manifest, "re");
    if (!listed->stream || fstat(fileno(listed->stream), &listed->own) < 0) {
        log_error("%s: %s", quoted(manifest), strerror(errno));
    } else if (open_directory(listed, manifest, dir) && open_reader(listed, manifest)) {
        begin_report(listed);
        return true;
    }
    release(listed);
    return false;
}

/* ---- The files ---- */

/*
 * A list may have both README and readme. If the first has gone, the second must not be taken for
 * it. So a name that is found only in another spelling is put off until all the others are known.
 */
static void put_off(struct listed *listed)
{
    const struct manifest_entry *entry = &listed->entry;
    AUTO_JSON json_object *object = json_object_new_object();

    json_set_name(object, "name", entry->name);
    json_set_int(object, "latitude", entry->latitude);
    json_set_bool(object, "inferred", entry->inferred);
    fixity_to_json(object, &entry->fixity);

    AUTO_FREE char *text =
        xasprintf("%020llu%s", (unsigned long long)entry->line, json_line(object));
    memo_put(&listed->seen, memo_key("/put off"), (struct note){text, (int64_t)entry->line});
}

static int take_back(struct listed *listed)
{
    struct manifest_entry *entry = &listed->entry;
    struct error error;

    if (!memo_next(&listed->seen, memo_key("/put off"), &listed->put_off))
        return listed->seen.err;

    AUTO_JSON json_object *object = json_tokener_parse(strchr(listed->put_off.text, '{'));
    *entry = (struct manifest_entry){json_name(object, "name"), (uint64_t)listed->put_off.number,
                                     (enum latitude)json_int(object, "latitude"),
                                     .inferred = json_flag(object, "inferred")};
    return fixity_from_json(object, &entry->fixity, &error) ? -EPROTO : 1;
}

/* As manifest_next(). An entry that is of no file in the directory has no name. */
static int read_entry(struct listed *listed)
{
    if (listed->manifest) {
        int result = listed->is_read ? 0 : manifest_next(listed->manifest, &listed->entry);
        listed->is_read = result == 0;
        return result ? result : take_back(listed);
    }

    int result = bag_next(listed->bag, &listed->entry);
    AUTO_FREE char *in_bag = listed->entry.name;
    listed->entry.name = in_bag ? from_bag(listed, in_bag) : NULL;
    return result;
}

static struct memo_key seen_key(const char *path)
{
    AUTO_FREE char *key = spelling_key(path);

    return memo_key("%s", key);
}

static void complain_of_name(struct listed *listed, const struct error *error)
{
    AUTO_FREE char *text =
        listed->bag
            ? xstrdup(error->text)
            : xasprintf("line %llu: %s", (unsigned long long)listed->entry.line, error->text);

    complain(listed, text);
    listed->gave_up = !listed->count && listed->bad_lines >= MAX_BAD_NAMES;
    if (listed->gave_up)
        log_error("%s: none of its names so far is of use; giving up", quoted(listed->label));
}

/* By its inode; or by its name, size and time, as it may be reached through a mount, or copied. */
static bool is_own_file(const struct listed *listed, const char *path, const struct stat *st)
{
    const struct stat *own = &listed->own;
    bool is_alike = !strcmp(basename(path), basename(listed->label)) &&
                    st->st_size == own->st_size && st->st_mtim.tv_sec == own->st_mtim.tv_sec &&
                    st->st_mtim.tv_nsec == own->st_mtim.tv_nsec;

    return S_ISREG(own->st_mode) &&
           (is_alike || (st->st_dev == own->st_dev && st->st_ino == own->st_ino));
}

static bool lists_itself(const struct listed *listed)
{
    const char *name = basename(listed->path);
    struct stat st;

    return !strcmp(name, basename(listed->label)) &&
           !fstatat(listed->parent_fd, name, &st, AT_SYMLINK_NOFOLLOW) &&
           is_own_file(listed, name, &st);
}

/* Whether the file in hand, found by a name in another spelling, is some other entry's. */
static bool is_taken(struct listed *listed, int64_t claimant)
{
    AUTO_NOTE struct note note = {0};

    if (listed->bag) { /* it may list one file in two forms, so only checksums tell two apart */
        AUTO_FREE char *in_bag = to_bag(listed, listed->path);
        return bag_lists_otherwise(listed->bag, in_bag, &listed->entry.fixity.sums);
    }
    while (memo_next(&listed->seen, seen_key(listed->path), &note))
        if (!strcmp(note.text, listed->path) && note.number != claimant)
            return true;
    return false;
}

/* Notes that the entry has the file in hand. False if one with another name has it already. */
static bool claim(struct listed *listed, bool respelt)
{
    const struct manifest_entry *entry = &listed->entry;
    int64_t claimant = respelt ? (int64_t)hash_key(0, entry->name, strlen(entry->name)) : 0;
    AUTO_FREE char *other_form = spelling_other_form(listed->path);

    if (!listed->finds_unlisted && !other_form && entry->latitude != LATITUDE_CASE)
        return true;
    if (respelt && is_taken(listed, claimant))
        return false;
    memo_put(&listed->seen, seen_key(listed->path), (struct note){listed->path, claimant});
    return true;
}

/* For a file that is there. False if it is not to be checked, or not yet. */
static bool admit(struct listed *listed)
{
    bool respelt = locator_respelt(listed->locator);

    if (lists_itself(listed)) {
        log_notice("%s: line %llu: skipped, as a list cannot have its own sum",
                   quoted(listed->label), (unsigned long long)listed->entry.line);
        return false;
    }
    if (respelt && listed->manifest && !listed->is_read) {
        put_off(listed);
        return false;
    }
    if (!claim(listed, respelt)) {
        free(listed->path);
        listed->path = xstrdup(locator_respelt(listed->locator));
        listed->parent_fd = -ENOENT;
    }
    return true;
}

/* False if there is nothing to check. */
static bool locate(struct listed *listed)
{
    struct error error;

    listed->parent_fd = locator_find(listed->locator, &listed->entry, &listed->path, &error);
    if (!listed->path) {
        complain_of_name(listed, &error);
        return false;
    }
    if (listed->parent_fd >= 0 && !admit(listed))
        return false;
    if (listed->parent_fd < 0 && listed->ignores_missing) {
        listed->ignored++;
        return false;
    }
    listed->count++;
    listed->inferred += listed->entry.inferred && listed->entry.fixity.sums.known & HAVE_LOOKALIKES;
    return true;
}

bool listed_next(struct listed *listed)
{
    while (!listed->gave_up && !listed->ended) {
        put_down(listed);

        int result = read_entry(listed);
        listed->ended = result == 0;
        listed->gave_up = result < 0;
        if (listed->gave_up && listed->is_read)
            log_error("%s: cannot keep a list of its names in %s: %s", quoted(listed->label),
                      quoted(temporary_directory()), error_text(result));
        if (listed->entry.name && locate(listed))
            return true;
    }
    return false;
}

/* ---- The files that it lacks ---- */

struct searching {
    struct listed *listed;
    const char *prefix;
    struct sink sink;
};

/* A store that ignores case or form finds a file by other spellings than the one that it lists. */
static bool was_seen(struct listed *listed, const char *path)
{
    struct memo_key key = seen_key(path);
    AUTO_NOTE struct note note = {0};

    while (memo_next(&listed->seen, key, &note))
        if (!strcmp(note.text, path) || !lists_name(listed->dir_fd, note.text))
            return true;
    return false;
}

static int report_if_unlisted(void *context, const char *path, const struct stat *st)
{
    struct searching *s = context;
    struct listed *listed = s->listed;

    if (!st) {
        AUTO_FREE char *text = xasprintf("cannot look for unlisted files in %s: %s",
                                         quoted(*path ? path : "."), strerror(errno));
        complain(listed, text);
        return 0;
    }
    if (S_ISDIR(st->st_mode) || (!S_ISREG(st->st_mode) && !listed->bag))
        return 0;
    listed->payload_files++;
    listed->payload_bytes += (uint64_t)st->st_size;

    if (!is_own_file(listed, path, st) && !was_seen(listed, path) && !listed->seen.err) {
        AUTO_FREE char *full = path_join(s->prefix, path);
        json_object *event = event_new("file", full);
        json_set_text(event, "state", "unlisted");
        sink_emit(&s->sink, event);
    }
    return listed->seen.err;
}

void listed_report_unlisted(struct listed *listed, const char *prefix)
{
    if (!listed->finds_unlisted || !listed->ended)
        return;

    struct searching s = {listed, prefix, session_sink(listed->session)};
    struct cancel cancel = session_cancel(listed->session);
    AUTO_FREE char *top = listed->bag_path ? path_join(listed->bag_path, BAG_PAYLOAD) : xstrdup("");
    int err = (listed->bag ? walk_payload : walk_below)(listed->dir_fd, top, &cancel,
                                                        report_if_unlisted, &s);

    listed->ended = !err;
    if (err && err != -ECANCELED)
        log_error("%s: cannot look for unlisted files, for want of a list in %s: %s",
                  quoted(listed->label), quoted(temporary_directory()), error_text(err));
}

/* ---- The end ---- */

static void doubt_inference(const struct listed *listed)
{
    int64_t differing =
        json_int(listed->summary, "modified") + json_int(listed->summary, "different");

    if (listed->inferred >= FEW_FILES && (uint64_t)differing == listed->count)
        log_error("%s: no file matches, and only the length of its sums says what they are; they "
                  "may be of an algorithm that crcfs does not compute, such as BLAKE2",
                  quoted(listed->label));
}

int listed_close(struct listed *listed, int status)
{
    if (json_int(listed->summary, "unlisted"))
        status |= EXIT_FINDINGS;
    if (listed->bag && listed->ended && !status && !listed->bad_lines && !listed->ignored)
        bag_check_size(listed->bag, listed->payload_files, listed->payload_bytes);
    if (!listed->count && listed->ended)
        log_error("%s: lists no file%s, so nothing was checked", quoted(listed->label),
                  listed->ignored ? " that is there" : "");
    doubt_inference(listed);
    if (listed->bad_lines || !listed->count || !listed->ended)
        status |= EXIT_TROUBLE;
    if (listed->count && (status || !listed->session->quiet))
        print_summary(listed);
    release(listed);
    return status;
}
