/*
 * Lines for whole files pass straight through. Only the files that were split are kept, to be
 * joined, and a volume has fewer of those than there are shards.
 */
#include "tools/verify/merge.h"

#include <inttypes.h>

/* When the parts of a file differ, the later of these is the file's state, as in one scrub. */
static const enum state precedence[] = {
    STATE_OK,      STATE_NEW,        STATE_MOVED,    STATE_RECOVERED,
    STATE_MISSING, STATE_UNREADABLE, STATE_MODIFIED, STATE_CORRUPT,
};

struct split_file {
    char *volume, *path;
    json_object *line; /* of the part with the gravest state so far, or NULL */
    struct ranges bad;
    uint64_t size, checked;
    bool unverifiable;
};

struct merge {
    struct session *session;
    struct sink sink;
    struct shard_output *outputs; /* by number */
    size_t count;
    int status;
    bool complete;

    json_object *correction; /* a summary that takes the parts off the counts, and adds the files */
    json_object *places;     /* in `splits`, by volume and path */
    struct split_file *splits;
    size_t split_count;
};

static enum state state_of(json_object *line)
{
    enum state state = STATE_OK;

    state_find(json_text(line, "state"), &state);
    return state;
}

static size_t rank_of(json_object *line)
{
    size_t rank = ARRAY_SIZE(precedence) - 1;

    while (rank && precedence[rank] != state_of(line))
        rank--;
    return rank;
}

static void recount(struct merge *merge, enum state state, int change)
{
    const char *keys[] = {"files", state_name(state)};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        json_set_int(merge->correction, keys[i], json_int(merge->correction, keys[i]) + change);
}

static void emit(struct merge *merge, const char *volume, json_object *line)
{
    merge->session->root = volume;
    merge->sink.emit(merge->sink.context, line);
}

static struct split_file *find_split(struct merge *merge, const char *volume, json_object *line)
{
    AUTO_FREE char *path = json_name(line, "path");
    AUTO_FREE char *key = xasprintf("%s//%s", volume, path);

    if (!json_object_object_get(merge->places, key)) {
        json_set_int(merge->places, key, (int64_t)merge->split_count);
        merge->splits = xrealloc(merge->splits, merge->split_count + 1, sizeof(*merge->splits));
        merge->splits[merge->split_count++] = (struct split_file){xstrdup(volume), xstrdup(path)};
    }
    return &merge->splits[json_int(merge->places, key)];
}

static void add_part(struct split_file *split, json_object *line, json_object *part)
{
    json_object *ranges = json_array(line, "ranges");

    if (state_of(line) == STATE_UNVERIFIABLE) {
        split->unverifiable = true;
        return;
    }
    split->size = (uint64_t)json_int(part, "of");
    split->checked += (uint64_t)json_int(part, "length");
    for (size_t i = 0; i < json_length(ranges); i++) {
        json_object *range = json_object_array_get_idx(ranges, i);
        uint64_t offset = (uint64_t)json_int(range, "offset");
        ranges_add(&split->bad, offset, offset + (uint64_t)json_int(range, "length"));
    }
    if (!split->line || rank_of(line) > rank_of(split->line)) {
        json_object_put(split->line);
        split->line = json_object_get(line);
    }
}

static void take_line(void *context, json_object *line)
{
    struct merge *merge = context;
    json_object *part = json_object_object_get(line, "part");
    AUTO_FREE char *named = json_name(line, "volume");
    const char *volume = named ? named : merge->outputs[0].volume;

    merge->session->several_volumes |= named != NULL;
    if (!part) {
        emit(merge, volume, line);
        return;
    }
    recount(merge, state_of(line), -1);
    add_part(find_split(merge, volume, line), line, part);
}

static void emit_joined(struct merge *merge, const struct split_file *split, enum state state)
{
    AUTO_JSON json_object *line =
        file_event(NULL, split->path, 0, state, &(struct finding){.ranges = split->bad});
    static const char *const kept[] = {"links", "disk", "disk_base64"};

    for (size_t i = 0; i < ARRAY_SIZE(kept) && state_is_finding(state); i++) {
        json_object *value = json_object_object_get(split->line, kept[i]);
        if (value)
            json_object_object_add(line, kept[i], json_object_get(value));
    }
    recount(merge, state, 1);
    emit(merge, split->volume, line);
}

/* Damage in one part is damage in the file. Nothing else can be said until all of it is checked. */
static void end_split(struct merge *merge, struct split_file *split)
{
    if (split->unverifiable)
        emit_joined(merge, split, STATE_UNVERIFIABLE);
    if (split->line && (state_is_finding(state_of(split->line)) || split->checked == split->size))
        emit_joined(merge, split, state_of(split->line));
    json_object_put(split->line);
    ranges_clear(&split->bad);
    free(split->path);
    free(split->volume);
}

static void reject(struct merge *merge, const struct error *error)
{
    log_error("%s", error->text);
    merge->status |= EXIT_TROUBLE;
}

static int compare_numbers(const void *left, const void *right)
{
    const struct shard_output *a = left, *b = right;

    return (a->number > b->number) - (a->number < b->number);
}

/* Whether `output` can follow `last` in one scrub. */
static int check_fit(const struct shard_output *output, const struct shard_output *last,
                     struct error *error)
{
    if (output->count != last->count)
        return fail(error, -EINVAL,
                    "%s: is one of %" PRIu64 " shards, but %s is one of %" PRIu64
                    "; give the outputs of one scrub",
                    quoted(output->file), output->count, quoted(last->file), last->count);
    if (output->plan != last->plan)
        return fail(error, -EINVAL,
                    "%s: its shard saw another catalog, other files, or other PATHs or exclusions "
                    "than that of %s; run all the shards alike, on one snapshot",
                    quoted(output->file), quoted(last->file));
    if (output->number == last->number)
        return fail(error, -EINVAL, "%s: is shard %" PRIu64 ", and so is %s; give each once",
                    quoted(output->file), output->number, quoted(last->file));
    return 0;
}

/* Keeps the outputs that are whole, and that belong with the first of those. */
static void load_outputs(struct merge *merge, char **files, size_t count)
{
    struct shard_output *outputs = merge->outputs = xcalloc(count, sizeof(*outputs));
    struct error error;
    size_t loaded = 0;

    for (size_t i = 0; i < count; i++) {
        if (shard_output_load(files[i], &outputs[loaded], &error))
            reject(merge, &error);
        else
            loaded++;
    }
    qsort(outputs, loaded, sizeof(*outputs), compare_numbers);
    for (size_t i = 0; i < loaded; i++) {
        if (merge->count && check_fit(&outputs[i], &outputs[merge->count - 1], &error)) {
            reject(merge, &error);
            shard_output_clear(&outputs[i]);
        } else {
            outputs[merge->count++] = outputs[i];
        }
    }
}

static void name_absent_shards(struct merge *merge)
{
    uint64_t all = merge->outputs[0].count, first = 1;

    for (size_t i = 0; i <= merge->count; i++) {
        uint64_t present = i < merge->count ? merge->outputs[i].number : all + 1;
        if (present == first + 1)
            log_error("shard %" PRIu64 " of %" PRIu64 " is absent; run it, and merge again", first,
                      all);
        else if (present > first)
            log_error("shards %" PRIu64 "-%" PRIu64 " of %" PRIu64
                      " are absent; run them, and merge again",
                      first, present - 1, all);
        first = present + 1;
    }
    merge->complete = merge->count == all;
}

static void take_output(struct merge *merge, const struct shard_output *output)
{
    struct error error;

    if (shard_output_replay(output, take_line, merge, &error)) {
        reject(merge, &error);
        merge->complete = false;
    }
    if (output->status & EXIT_TROUBLE)
        log_error("%s: shard %" PRIu64 " could not check all of its share; see its own messages",
                  quoted(output->file), output->number);
    merge->status |= output->status;
    emit(merge, output->volume, output->summary);
}

static void take_outputs(struct merge *merge)
{
    struct report *report = merge->session->context;
    int64_t longest = 0;

    name_absent_shards(merge);
    for (size_t i = 0; i < merge->count; i++) {
        take_output(merge, &merge->outputs[i]);
        longest = MAX(longest, merge->outputs[i].milliseconds);
    }
    for (size_t i = 0; i < merge->split_count; i++)
        end_split(merge, &merge->splits[i]);
    session_print_folders(merge->session);
    json_set_bool(merge->correction, "complete", merge->complete);
    emit(merge, NULL, merge->correction);
    report->started = monotonic_ns() - longest * NS_PER_MS;
    report->merged = true;
}

int merge_shards(struct session *session, char **files, int count)
{
    struct merge merge = {session, session_sink(session), .correction = event_new("summary", NULL),
                          .places = json_object_new_object()};

    load_outputs(&merge, files, (size_t)count);
    if (merge.count)
        take_outputs(&merge);
    else
        log_error("every shard is absent, so nothing was checked");

    for (size_t i = 0; i < merge.count; i++)
        shard_output_clear(&merge.outputs[i]);
    free(merge.outputs);
    free(merge.splits);
    json_object_put(merge.places);
    json_object_put(merge.correction);
    json_object_put(session->request);
    session->request = NULL;
    return merge.status | (merge.complete ? 0 : EXIT_TROUBLE);
}
