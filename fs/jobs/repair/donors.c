/* The files in the copies that are read for the file in hand, and the asking for more of them. */
#include <string.h>

#include "fs/jobs/repair/inside.h"
#include "fs/volume/record/segments.h"

/* Every donor is read for a segment that none has, so only the latest finds are kept. */
#define MAX_FOUND 8

json_object *question_about(const char *flag, int64_t copy, const char *path)
{
    json_object *about = json_object_new_object();

    if (flag)
        json_set_bool(about, flag, true);
    json_set_int(about, "copy", copy);
    json_set_name(about, "path", path);
    return about;
}

/* The mirror is probed at the first need, so that a repair that can do without lets it sleep. */
ssize_t ask_copy(struct repair *r, struct question question)
{
    const struct upkeep *upkeep = volume_upkeep(r->job->volume);
    const struct caller *owner = home_owner(upkeep->home);

    if (json_int(question.about, "copy") < r->given)
        return job_ask(r->job, question);
    if (!r->mirror_probed && !sources_mirror_answers(upkeep->sources))
        r->mirror = NULL;
    r->mirror_probed = true;
    if (!r->mirror) {
        json_object_put(question.about);
        return -ENOENT;
    }
    json_set_name(question.about, "mirror", r->mirror);
    if (owner) {
        json_set_int(question.about, "uid", owner->uid);
        json_set_int(question.about, "gid", owner->gid);
    }
    return job_ask(r->job, question);
}

bool ask_identity(struct repair *r, int64_t copy, const char *path, struct identity *identity)
{
    return ask_copy(r, (struct question){question_about("identity", copy, path), identity,
                                         .room = sizeof(*identity)}) == sizeof(*identity);
}

void donors_open(struct repair *r, struct target *t)
{
    struct donors *s = &t->donors;

    *s = (struct donors){xcalloc((size_t)r->copies + MAX_FOUND, sizeof(*s->items))};
    for (int64_t copy = 0; copy < r->copies; copy++)
        s->items[s->count++] = (struct donor){r, copy, xstrdup(t->path), .clock = &s->clock};
}

void donors_close(struct target *t)
{
    for (size_t i = 0; i < t->donors.count; i++)
        free(t->donors.items[i].path);
    free(t->donors.items);
    free(t->donors.origin.path);
}

ssize_t read_copy(void *context, uint64_t offset, size_t length, void *buffer)
{
    struct donor *donor = context;

    if (donor->absent)
        return -ENOENT;

    json_object *about = question_about(donor->found ? "found" : NULL, donor->copy, donor->path);
    json_set_int(about, "offset", (int64_t)offset);

    ssize_t count = ask_copy(donor->repair, (struct question){about, buffer, .room = length});
    donor->absent = count == -ENOENT;
    if (count >= 0)
        donor->turn = ++*donor->clock;
    return count;
}

static void set_origin(struct donors *s, const struct donor *donor)
{
    free(s->origin.path);
    s->origin = *donor;
    s->origin.path = xstrdup(donor->path);
}

unsigned donors_credit(struct target *t, uint64_t since)
{
    struct donors *s = &t->donors;

    for (size_t i = 0; i < s->count && s->clock > since; i++) {
        if (s->items[i].turn == s->clock) {
            set_origin(s, &s->items[i]);
            return s->origin.copy < s->origin.repair->given ? FROM_COPY : FROM_MIRROR;
        }
    }
    return FROM_COPY;
}

/* It goes ahead of the earlier finds, since it most likely has the next segment too. */
static bool add_found(struct repair *r, struct donors *s, int64_t copy, const char *path)
{
    struct donor *found = s->items + r->copies;
    size_t count = s->count - (size_t)r->copies;

    for (size_t i = 0; i < s->count; i++)
        if (s->items[i].copy == copy && !strcmp(s->items[i].path, path))
            return false;
    if (count == MAX_FOUND)
        free(found[--count].path);
    memmove(found + 1, found, count * sizeof(*found));
    *found = (struct donor){r, copy, xstrdup(path), .found = true, .clock = &s->clock};
    s->count = (size_t)r->copies + count + 1;
    return true;
}

static int search(struct repair *r, struct target *t, const char *how, int64_t copy,
                  const struct probe *probes, size_t count)
{
    AUTO_FREE char *paths = xrealloc(NULL, PATHS_ROOM + 1, 1);
    int added = 0;

    memcpy(paths, probes, count * sizeof(*probes));

    ssize_t length = ask_copy(r, (struct question){question_about(how, copy, t->path), paths,
                                                   count * sizeof(*probes), PATHS_ROOM});
    if (length < 0)
        return length == -ECANCELED ? -ECANCELED : 0;
    paths[length] = '\0';
    for (const char *path = paths; path < paths + length; path += strlen(path) + 1)
        added += add_found(r, &t->donors, copy, path);
    return added;
}

int donors_find(struct repair *r, struct target *t, int64_t copy, struct probe probe)
{
    return search(r, t, "find", copy, &probe, 1);
}

/* One for each copy, and no file that is read already under the name in hand. */
static bool add_other_name(struct repair *r, struct target *t, int64_t copy)
{
    struct identity own = {0}, other;
    AUTO_FREE char *path = NULL;
    struct entry name = {0};

    ask_identity(r, copy, t->path, &own);
    while (!volume_next_name(r->job->volume, file_id(t->file), &name, &path))
        if (ask_identity(r, copy, path, &other) && !identity_equal(own, other))
            return add_found(r, &t->donors, copy, path);
    return false;
}

int donors_add_other_names(struct repair *r, struct target *t)
{
    bool due = !t->donors.has_other_names && file_view(t->file).record.flags & RECORD_LINKED;
    int added = 0;

    t->donors.has_other_names = true;
    for (int64_t copy = 0; due && copy < r->copies && added < MAX_FOUND; copy++)
        added += add_other_name(r, t, copy);
    return added;
}

/* Of segments from its start, middle and end. Zeros would match too many other files. */
static size_t choose_probes(struct repair *r, struct file *file, struct probe probes[MAX_PROBES])
{
    uint64_t size = file_size(file), segment_size = volume_info(r->job->volume).segment_size;
    uint64_t end = DIV_ROUND_UP(size, segment_size), next = 0, index;
    size_t count = 0;

    for (uint64_t i = 0; i < MAX_PROBES && next < end; i++) {
        struct segment segment;
        uint64_t from = MAX(next, (end - 1) * i / (MAX_PROBES - 1));
        if (file_find_segment(file, from, end, (struct sought){.data = true}, &index) ||
            index >= end || file_get_segments(file, index, 1, &segment))
            break;
        uint64_t offset = index * segment_size;
        probes[count++] =
            probe_of_segment(size, offset, MIN(segment_size, size - offset), segment.sums);
        next = index + 1;
    }
    return count;
}

int donors_add_likely(struct repair *r, struct target *t)
{
    struct probe probes[MAX_PROBES];
    size_t count = t->donors.has_likely ? 0 : choose_probes(r, t->file, probes);
    int total = 0;

    t->donors.has_likely = true;
    for (int64_t copy = 0; copy < r->copies && count; copy++) {
        int added = search(r, t, "likely", copy, probes, count);
        if (added < 0)
            return added;
        total += added;
    }
    return total;
}

void donors_locate(struct repair *r, struct target *t)
{
    struct donors *s = &t->donors;
    struct probe probes[MAX_PROBES];
    struct identity identity;

    if (s->origin.path || !choose_probes(r, t->file, probes))
        return;
    for (int64_t copy = 0; copy < r->copies && !s->origin.path; copy++)
        if (ask_identity(r, copy, t->path, &identity))
            set_origin(s, &s->items[copy]);
    for (int64_t copy = 0; copy < r->copies && !s->origin.path; copy++)
        if (donors_find(r, t, copy, probes[0]) > 0)
            set_origin(s, &s->items[r->copies]);
}
