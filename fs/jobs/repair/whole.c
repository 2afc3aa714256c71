/*
 * Putting back a file that is held to a sum of the whole: a manifest's, or its own digest.
 *
 * That sum says nothing of a part, nor even of the size. So a copy is taken whole into a draft,
 * which gets the name only if what the disk then holds has the sum. Until then the file that is
 * there, which may be all that is left of it, is not touched.
 */
#include <string.h>

#include "common/path.h"
#include "crc/stream.h"
#include "fs/jobs/repair/inside.h"

static int copy_donor(struct repair *r, struct donor *donor, struct draft *draft,
                      struct stream *stream)
{
    for (ssize_t count = HANDLE_MAX_IO; count == HANDLE_MAX_IO;) {
        uint64_t offset = stream_size(stream);
        count =
            job_cancelled(r->job) ? -ECANCELED : read_copy(donor, offset, HANDLE_MAX_IO, r->buffer);
        if (count < 0)
            return count == -ECANCELED ? -ECANCELED : -EDAMAGE;

        size_t length = (size_t)count;
        int err = draft && !all_zeros(r->buffer, length)
                      ? draft_put_unchecked(draft, offset, length, r->buffer)
                      : 0;
        if (err)
            return err;
        stream_add(stream, r->buffer, length);
    }
    return 0;
}

/* Into the draft, if there is one. -EDAMAGE if the donor cannot be read, or has another sum. */
static int read_donor(struct repair *r, struct target *t, struct donor *donor, struct draft *draft)
{
    struct fixity expected = file_fixity(t->file);
    struct stream *stream = stream_open(expected.sums.known, NULL);
    int err = copy_donor(r, donor, draft, stream);
    struct fixity actual = stream_fixity(stream);

    stream_close(stream);
    t->bytes = actual.size;
    if (err || !fixity_agrees(&actual, &expected))
        return err ? err : -EDAMAGE;
    t->origins = donors_credit(t, 0);
    return 0;
}

static int resolve_parent(struct repair *r, const char *path, struct node **dir)
{
    AUTO_FREE char *above = path_parent(path);
    struct inode inode;

    return volume_resolve(r->job->volume, above, dir, &inode);
}

/* The draft is to have the name `path`, at which stands the file `wrong`, unless that is NULL. */
static int take_donor(struct repair *r, struct target *t, struct donor *donor, const char *path,
                      const struct inode *wrong)
{
    AUTO_FREE char *gone = volume_gone_above(r->job->volume, t->path);
    AUTO_NODE struct node *dir = NULL;
    struct draft *draft;
    int err = r->dry_run || gone ? read_donor(r, t, donor, NULL) : 0;

    if (err || r->dry_run)
        return err;
    err = draft_open(volume_upkeep(r->job->volume), file_id(t->file), wrong, &draft);
    if (err)
        return err;
    err = draft_check(draft);
    if (!err)
        err = wrong ? resolve_parent(r, path, &dir) : reach_parent(r, t, &dir);
    if (!err)
        err = draft_begin(draft, dir);
    if (!err)
        err = read_donor(r, t, donor, draft);
    if (!err)
        err = draft_install_whole(draft, &(struct place){dir, basename(path)}, t->bytes, wrong,
                                  &r->job->cancel);
    draft_close(draft);
    return err;
}

static int try_donors(struct repair *r, struct target *t, const char *path,
                      const struct inode *wrong)
{
    struct probe probe = {file_size(t->file), 0, TO_THE_END, file_fixity(t->file).sums};
    int err = -EDAMAGE;

    donors_add_other_names(r, t);
    for (size_t i = 0; i < t->donors.count && err == -EDAMAGE; i++)
        err = take_donor(r, t, &t->donors.items[i], path, wrong);
    for (int64_t copy = 0; copy < r->copies && err == -EDAMAGE; copy++) {
        int added = donors_find(r, t, copy, probe);
        if (added)
            err = added < 0 ? added : take_donor(r, t, &t->donors.items[r->copies], path, wrong);
    }
    return err;
}

static int relink(struct repair *r, struct target *t, const char *path, struct node *right,
                  const struct inode *wrong)
{
    AUTO_NODE struct node *dir = NULL;
    struct draft *draft;
    int err = resolve_parent(r, path, &dir);

    if (!err)
        err = draft_open(volume_upkeep(r->job->volume), file_id(t->file), true, &draft);
    if (err)
        return err;
    err = draft_link(draft, &(struct place){dir, basename(path)}, right, wrong);
    draft_close(draft);
    return err;
}

/* Steps to the next name of the record, besides the one in hand, that leads to the wrong file. */
static bool next_other_name(struct repair *r, const struct target *t, const struct inode *wrong,
                            struct entry *name, char **path)
{
    while (!volume_next_name(r->job->volume, file_id(t->file), name, path)) {
        AUTO_NODE struct node *node = NULL;
        struct inode inode;
        if (strcmp(*path, t->path) != 0 && !volume_resolve(r->job->volume, *path, &node, &inode) &&
            hint_equal(hint_of(&inode), hint_of(wrong)))
            return true;
    }
    return false;
}

/*
 * The draft takes one name, and the others are linked to it. The name in hand goes last, since it
 * may be the only one that a copy knows: a repair that is killed can then be run again.
 */
static int replace_names(struct repair *r, struct target *t, const struct inode *wrong)
{
    AUTO_NODE struct node *right = NULL;
    AUTO_FREE char *path = NULL;
    struct entry name = {0};
    struct inode inode;

    if (!wrong || r->dry_run || !next_other_name(r, t, wrong, &name, &path))
        return try_donors(r, t, t->path, wrong);

    int err = try_donors(r, t, path, wrong);
    if (!err)
        err = volume_resolve(r->job->volume, path, &right, &inode);
    while (!err && next_other_name(r, t, wrong, &name, &path))
        err = relink(r, t, path, right, wrong);
    return err ? err : relink(r, t, t->path, right, wrong);
}

int mend_by_total(struct repair *r, struct target *t)
{
    struct inode inode;
    const struct inode *wrong = t->handle ? &inode : NULL;
    int err = t->handle ? handle_stat(t->handle, &inode) : 0;

    if (err)
        return err;
    if (t->handle)
        handle_close(t->handle); /* or the record would stay with the inode that is replaced */
    t->handle = NULL;

    err = replace_names(r, t, wrong);
    t->unmended = err == -EDAMAGE;
    if (err)
        return t->unmended ? 0 : err;
    t->segments = DIV_ROUND_UP(t->bytes, volume_info(r->job->volume).segment_size);
    return 0;
}
