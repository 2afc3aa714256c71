/* Putting a file back segment by segment, in place or as a draft. */
#include <fcntl.h>
#include <string.h>

#include "fs/jobs/repair/inside.h"

struct own_file {
    struct volume *volume;
    const char *path;
};

static ssize_t read_own_file(void *context, uint64_t offset, size_t length, void *buffer)
{
    const struct own_file *file = context;
    AUTO_NODE struct node *node = NULL;
    struct inode inode;

    if (volume_resolve(file->volume, file->path, &node, &inode) || node_type(node) != S_IFREG)
        return -ENOENT;

    AUTO_CLOSE int fd = node_open(node, O_RDONLY, NULL, NULL);
    return fd < 0 ? fd : pread_full(fd, buffer, length, offset);
}

/* Leaves the segment's true bytes in r->buffer, or returns -EDAMAGE. */
static int find_true_bytes(struct repair *r, struct target *t, const struct bad_segment *bad)
{
    struct content *content = volume_upkeep(r->job->volume)->content;
    struct search search = content_search(content, file_id(t->file), t->handle);
    AUTO_FREE struct source *copies = xcalloc(t->donors.count + 1, sizeof(*copies));
    struct own_file lookalike = {r->job->volume, t->lookalike};
    uint64_t since = t->donors.clock;

    search.copies = copies;
    if (t->lookalike)
        copies[search.copy_count++] = (struct source){read_own_file, &lookalike};

    /* The search itself reads the mirror at the file's own path. */
    for (struct donor *donor = t->donors.items; donor < t->donors.items + t->donors.count; donor++)
        if (donor->found || donor->copy < r->given)
            copies[search.copy_count++] = (struct source){read_copy, donor};

    int err = search_segment(&search, bad, r->buffer);
    if (search.origins & FROM_COPY)
        search.origins = (search.origins & ~FROM_COPY) | donors_credit(t, since);
    t->origins |= search.origins;
    t->corrected_bits += search.corrected_bits;
    return err;
}

/* The same, but where the donors in hand fail, it has the copies searched for more. */
static int find_or_search(struct repair *r, struct target *t, const struct bad_segment *bad)
{
    struct probe probe = probe_of_segment(file_size(t->file), bad->offset, bad->length, bad->sums);
    int err = find_true_bytes(r, t, bad);

    if (err == -EDAMAGE && donors_add_other_names(r, t))
        err = find_true_bytes(r, t, bad);
    for (int64_t copy = 0; copy <= r->copies && err == -EDAMAGE && bad->sums.known; copy++) {
        int added = copy < r->copies ? donors_find(r, t, copy, probe) : donors_add_likely(r, t);
        if (added)
            err = added < 0 ? added : find_true_bytes(r, t, bad);
    }
    return err;
}

static int mend_segments(struct repair *r, struct target *t, bool writes)
{
    struct bad_segment bad = {0};

    t->segments = t->bytes = t->corrected_bits = t->unmended = t->origins = 0;
    for (;;) {
        int err = mending_next(t->mending, &bad);
        if (err)
            return err == -ENOENT ? 0 : err;
        err = job_cancelled(r->job) ? -ECANCELED : find_or_search(r, t, &bad);
        if (!err && writes)
            err = mending_put(t->mending, &bad, r->buffer);
        if (err && err != -EDAMAGE)
            return err;
        t->unmended += err != 0;
        t->segments += !err;
        t->bytes += err ? 0 : bad.length;
        if (err && t->draft)
            return 0; /* it is rebuilt whole, or not at all */
    }
}

/* No directory is made for a file that cannot be had, so then the sources are tried first. */
static int rebuild(struct repair *r, struct target *t)
{
    AUTO_FREE char *gone = volume_gone_above(r->job->volume, t->path);
    AUTO_NODE struct node *dir = NULL;
    int err = draft_check(t->draft);

    if (!err && gone)
        err = mend_segments(r, t, false);
    if (!err && !t->unmended)
        err = reach_parent(r, t, &dir);
    if (err || t->unmended)
        return err;

    err = draft_begin(t->draft, dir);
    if (!err)
        err = mend_segments(r, t, true);
    return err || t->unmended ? err
                              : draft_install(t->draft, &(struct place){dir, basename(t->path)});
}

static int mend_in_place(struct repair *r, struct target *t)
{
    int err = mend_segments(r, t, true);
    int uncommitted = mending_commit(t->mending, !err && !t->unmended);

    return err ? err : uncommitted;
}

/* An edit is undone altogether or not at all: a mixture of two versions is of use to nobody. */
static int mend(struct repair *r, struct target *t)
{
    int err = t->edited || r->dry_run ? mend_segments(r, t, false) : 0;

    if (err || r->dry_run || t->unmended)
        return err;
    return t->draft ? rebuild(r, t) : mend_in_place(r, t);
}

int mend_by_segments(struct repair *r, struct target *t)
{
    const struct upkeep *upkeep = volume_upkeep(r->job->volume);
    bool as_draft = !t->handle || node_alias(handle_node(t->handle));
    int err = as_draft ? draft_open(upkeep, file_id(t->file), t->handle, &t->draft)
                       : mending_open(upkeep->content, t->file, t->handle, &t->mending);

    if (err)
        return err;
    if (as_draft)
        t->mending = draft_mending(t->draft);
    err = mend(r, t);
    if (as_draft)
        draft_close(t->draft);
    else
        mending_close(t->mending);
    return err;
}
