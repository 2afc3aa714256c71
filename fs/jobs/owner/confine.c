#include "fs/jobs/owner/confine.h"

#include <string.h>

#include "common/path.h"
#include "fs/jobs/dispatch.h"

/* The members of an event, other than "path", that hold a path of the volume. */
static const char *const other_paths[] = {"path_now", "linked_to", "folder"};

/*
 * The other members whose text a part may see, besides checksums. Any that is not listed is taken
 * out, so a new one tells nothing until it is added here. Numbers and flags name nothing, and pass.
 */
static const char *const plain_texts[] = {
    "action",
    "checksums",
    "digest",
    "digests",
    "engine",
    "etag",
    "heal",
    "holds",
    "kernel",
    "kind",
    "map",
    "message",
    "month",
    "outside",
    "reason",
    "source",
    "state",
    "sums",
    "type",
    /* times */
    "closed",
    "ended",
    "first_seen",
    "last_verified",
    "latest",
    "oldest_verified",
    "recorded",
    "restored",
    "restored_to",
    "started",
    "time",
    "verified",
    "written",
};

/* These come from the tool's own copy, and so may hold any bytes. */
static const char *const tools_names[] = {"target", "found_as"};

struct filter {
    const struct confinement *part;
    const struct job_kind *kind;
    const struct sink *tool;
    bool told_of_mirror;
};

void confinement_clear(struct confinement *part)
{
    free(part->top);
    free(part->name);
    *part = (struct confinement){0};
}

/* With NULL, removes the member. Either way the bytes of the old name go too. */
static void replace_name(json_object *object, const char *key, const char *name)
{
    AUTO_FREE char *raw_key = xasprintf("%s_base64", key);

    json_object_object_del(object, raw_key);
    if (name)
        json_set_name(object, key, name);
    else
        json_object_object_del(object, key);
}

/* Moves the path in a member from below one place to below another. False if it is elsewhere. */
static bool move_path(json_object *object, const char *key, const char *from, const char *to)
{
    AUTO_FREE char *path = json_name(object, key);
    const char *below = path ? path_below(path, from) : NULL;
    AUTO_FREE char *moved = below ? path_join(to, below) : NULL;

    if (moved)
        replace_name(object, key, moved);
    return moved;
}

/* ---- From the tool ---- */

static bool take_path(const struct confinement *part, json_object *object, const char *key)
{
    AUTO_FREE char *path = json_name(object, key);
    AUTO_FREE char *plain = path && *path ? path_normalize(path, "/") : NULL;

    return path && !strcmp(path, plain ? plain : "") &&
           move_path(object, key, part->name, part->top);
}

bool confine_request(const struct confinement *part, json_object *request)
{
    json_object *paths = json_array(request, "paths");
    bool is_inside = true;

    for (size_t i = 0; i < json_length(paths); i++)
        is_inside &= take_path(part, json_object_array_get_idx(paths, i), "path");
    if (!take_path(part, request, "skip"))
        replace_name(request, "skip", NULL);
    replace_name(request, "top", part->top);
    replace_name(request, "top_name", part->name);
    return is_inside;
}

/* ---- To the tool ---- */

static bool give_path(const struct confinement *part, json_object *object, const char *key)
{
    return move_path(object, key, part->top, part->name);
}

/* Whether a word of it starts with a slash, perhaps after a quote. */
static bool has_absolute_path(json_object *value)
{
    const char *text =
        json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";

    for (const char *slash = text; (slash = strchr(slash, '/')); slash++)
        if (slash == text || strchr(" '=(", slash[-1]))
            return true;
    return false;
}

/* A member such as "path_base64" or "crc32_base64" goes with the one that it is named for. */
static bool is_named_for(const char *key, const char *name)
{
    const char *rest = after_prefix(key, name);

    return rest && (!*rest || !strcmp(rest, "_base64"));
}

static bool is_listed(const char *key, const char *const *names, size_t count)
{
    while (count && !is_named_for(key, names[count - 1]))
        count--;
    return count;
}

/* For once the paths have been rewritten. */
static bool may_show_text(const char *key, json_object *text)
{
    checksum_id id;

    if (is_named_for(key, "path") || is_listed(key, other_paths, ARRAY_SIZE(other_paths)) ||
        is_listed(key, tools_names, ARRAY_SIZE(tools_names)) ||
        checksum_find(key, strcspn(key, "_"), &id))
        return true;
    return is_listed(key, plain_texts, ARRAY_SIZE(plain_texts)) && !has_absolute_path(text);
}

/* What concerns a directory above the part, as a scrub of it all does, concerns the part. */
static bool give_subject(const struct confinement *part, json_object *object)
{
    AUTO_FREE char *path = json_name(object, "path");
    AUTO_FREE char *path_now = json_name(object, "path_now");

    if (path && !path_below(path, part->top) && path_now) /* it has been moved in since */
        replace_name(object, "path", path_now);
    else if (path && path_below(part->top, path))
        replace_name(object, "path", part->top);
    return !path || give_path(part, object, "path");
}

static bool give_value(const struct confinement *part, const char *key, json_object *value);

static void give_members(const struct confinement *part, json_object *object)
{
    for (size_t i = 0; i < ARRAY_SIZE(other_paths); i++)
        if (!give_path(part, object, other_paths[i]))
            replace_name(object, other_paths[i], NULL);
    if (has_absolute_path(json_object_object_get(object, "message")))
        replace_name(object, "message",
                     "there is more to say, of something outside this bind mount; to see it, run "
                     "this on the volume's mountpoint or source");
    if (has_absolute_path(json_object_object_get(object, "source")))
        replace_name(object, "source", NULL); /* a status's; in other events it is a word */
    json_object_object_foreach(object, key, value) {
        if (!give_value(part, key, value))
            json_object_object_del(object, key);
    }
}

/* False if it is about something outside the part, or is a list of nothing else. */
static bool give_value(const struct confinement *part, const char *key, json_object *value)
{
    if (json_object_is_type(value, json_type_array)) {
        size_t count = json_length(value);
        for (size_t i = count; i--;)
            if (!give_value(part, key, json_object_array_get_idx(value, i)))
                json_object_array_del_idx(value, i, 1);
        return !count || json_length(value);
    }
    if (!json_object_is_type(value, json_type_object))
        return !json_object_is_type(value, json_type_string) || may_show_text(key, value);
    if (!give_subject(part, value))
        return false;
    give_members(part, value);
    return true;
}

bool confine_event(const struct confinement *part, json_object *event)
{
    const char *type = json_text(event, "type");
    bool is_error = type && !strcmp(type, "error");
    AUTO_FREE char *path = json_name(event, "path");

    if (is_error && path && !path_below(path, part->top)) /* or the job would fail without a word */
        replace_name(event, "path", part->top);
    return give_value(part, "", event);
}

static void emit(void *context, json_object *event)
{
    const struct filter *filter = context;
    bool is_relative = filter->kind->has_relative_events && !json_text(event, "message");

    if (is_relative || confine_event(filter->part, event))
        filter->tool->emit(filter->tool->context, event);
}

static bool is_cancelled(void *context)
{
    const struct filter *filter = context;

    return filter->tool->cancelled(filter->tool->context);
}

/* A copy that the tool names is one of the part. The mirror is outside it, and is not searched. */
static ssize_t ask(void *context, const struct question *question)
{
    struct filter *filter = context;
    json_object *about = question->about;
    bool is_of_volume = json_text(about, "path") && !json_flag(about, "found") &&
                        !filter->kind->has_relative_questions;

    if (json_text(about, "mirror") && !filter->told_of_mirror) {
        json_object *event = event_new("notice", NULL);
        json_set_text(event, "message",
                      "the volume's mirror is not searched through a bind mount of a part");
        sink_emit(filter->tool, event);
        filter->told_of_mirror = true;
    }
    if (json_text(about, "mirror") || (is_of_volume && !give_path(filter->part, about, "path")))
        return -ENOENT;
    return filter->tool->answer(filter->tool->context, question);
}

static int refuse(const struct sink *sink, const char *why)
{
    json_object *event = event_new("error", "");

    json_set_text(event, "message", why);
    sink_emit(sink, event);
    return JOB_TROUBLE;
}

int confined_run(struct volume *volume, const char *mountpoint, const struct confinement *part,
                 json_object *request, const struct sink *sink)
{
    struct filter filter = {part, job_find(json_text(request, "job")), sink};

    if (part->is_read_only && filter.kind && filter.kind->decides && filter.kind->decides(request))
        return refuse(sink, "is a read-only mount, and this command can change the volume; run it "
                            "on a mount that can be written, or on the source");
    if (!part->top)
        return job_run(volume, mountpoint, request, sink);
    if (!filter.kind || !filter.kind->works_on_part || json_text(request, "db"))
        return refuse(sink, "is a bind mount of part of a volume, and this concerns the whole; run "
                            "it on the volume's mountpoint or source");
    if (!confine_request(part, request))
        return refuse(sink, "the request has a path that leads out of this bind mount");
    return job_run(volume, mountpoint, request, &(struct sink){emit, is_cancelled, &filter, ask});
}
