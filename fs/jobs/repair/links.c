/*
 * Which names a missing file shared its inode with.
 *
 * Names share a record only while they share an inode. So a name that is found missing *parts*: it
 * gets a copy of the record, with no hint of the inode. The original, the *keeper*, stays with the
 * names that are left, or with the last to go. The two are *alike*: both are marked as linked, and
 * have one size, sum, mtime, mode and owner. They also have one origin, unless they parted in a
 * catalog that did not keep that.
 *
 * Being alike proves nothing. After `cp -a` of a folder with hard links in it there are two such
 * keepers, and the true one may have been deleted since. A wrong link would let a write change
 * another file, so it takes a copy in which the names share an inode, or one origin and the very
 * same ctime; and no copy that keeps links may have them apart. Else the name comes back as a file
 * of its own.
 */
#include <inttypes.h>
#include <string.h>

#include "fs/jobs/repair/inside.h"

/* Of a file's names, how many are looked for in a copy. */
#define MAX_NAMES 64

static struct memo_key likeness_of(const struct record *record)
{
    return memo_key("alike %" PRIu64 " %" PRId64 " %" PRIx64 " %o %u %u", record->stamp.size,
                    record->stamp.mtime, record->total.sums.value[SUM_CRC32], record->mode,
                    record->uid, record->gid);
}

static struct memo_key record_key(int64_t id)
{
    return memo_key("names of %" PRId64, id);
}

/* With an `origin` of 0, of any. */
static struct memo_key keepers_key(const struct family *family, int64_t origin, int64_t ctime)
{
    return memo_key("keepers %s %" PRId64 " %" PRId64, family->likeness.text, origin, ctime);
}

static void note_keeper(struct repair *r, const struct family *family, const struct record *record,
                        int64_t ctime)
{
    AUTO_FREE char *id = xasprintf("%" PRId64, record->id);
    struct note note = {id, record->id};

    memo_put(&r->memo, keepers_key(family, 0, ctime), note);
    memo_put(&r->memo, keepers_key(family, record->origin ? record->origin : record->id, ctime),
             note);
}

static bool may_have_family(const struct record *record)
{
    return record->flags & RECORD_LINKED && record->total.known;
}

static int note_if_linked(void *context, const struct entry *entry, const char *path)
{
    struct repair *r = context;
    struct file *file;

    if (entry->is_dir || entry->damaged || file_get(volume_files(r->job->volume), entry->id, &file))
        return 0;

    struct file_view view = file_view(file);
    file_put(file);
    if (may_have_family(&view.record))
        memo_put(&r->memo, likeness_of(&view.record), (struct note){path, entry->id});
    return job_cancelled(r->job) ? -ECANCELED : 0;
}

/* False unless a copy has the file at this path, with other links. */
static bool key_in_copy(struct repair *r, const struct family *family, const char *path,
                        struct memo_key *key)
{
    struct identity is;

    for (int64_t copy = 0; copy < r->copies; copy++) {
        if (ask_identity(r, copy, path, &is) && is.links > 1) {
            *key = memo_key("names %s %" PRIu64 " %" PRIu64, family->likeness.text, is.device,
                            is.inode);
            return true;
        }
    }
    return false;
}

/* A keeper is filed by the ctime in its record, and by that on the disk. */
static void survey_name(struct repair *r, const struct family *family, const struct note *name)
{
    AUTO_NODE struct node *node = NULL;
    struct memo_key key;
    struct inode inode;
    struct file *file;

    if (file_get(volume_files(r->job->volume), name->number, &file))
        return;

    struct record record = file_view(file).record;
    bool present =
        !volume_resolve(r->job->volume, name->text, &node, &inode) && node_type(node) == S_IFREG;
    file_put(file);

    if (present || record.hint.inode)
        note_keeper(r, family, &record, record.stamp.ctime);
    if (!present)
        return;
    note_keeper(r, family, &record, stamp_of(&inode).ctime);
    memo_put(&r->memo, record_key(record.id), (struct note){name->text});
    memo_put(&r->memo, memo_key("present %s", family->likeness.text), (struct note){name->text});
    if (key_in_copy(r, family, name->text, &key))
        memo_put(&r->memo, key, (struct note){name->text});
}

/* All that are alike are looked at before any is repaired, since that changes hints and times. */
static int survey(struct repair *r, const struct family *family)
{
    AUTO_NOTE struct note name = {0};
    int err = memo_mark(&r->memo, memo_key("linked files"))
                  ? volume_walk(r->job->volume, "", note_if_linked, r)
                  : 0;

    if (err || !memo_mark(&r->memo, memo_key("surveyed %s", family->likeness.text)))
        return err;
    while (memo_next(&r->memo, family->likeness, &name)) {
        if (job_cancelled(r->job))
            return -ECANCELED;
        survey_name(r, family, &name);
    }
    return 0;
}

/* False if several keepers have a parted record's ctime. */
static bool key_of_keeper(struct repair *r, const struct family *family,
                          const struct record *parted, struct memo_key *key)
{
    struct memo_key keepers = keepers_key(family, parted->origin, parted->stamp.ctime);
    AUTO_NOTE struct note keeper = {0};
    bool any = memo_next(&r->memo, keepers, &keeper);

    /* With no keeper, those that went together are still a family. */
    *key = any ? record_key(keeper.number) : memo_key("names %s", keepers.text);
    return !any || !memo_next(&r->memo, keepers, &keeper);
}

int family_find(struct repair *r, const struct target *t, struct family *family)
{
    struct record record = file_view(t->file).record;

    *family = (struct family){.likeness = likeness_of(&record), .linked = may_have_family(&record)};
    if (!family->linked)
        return 0;

    int err = survey(r, family);
    if (err)
        return err;
    if (record.hint.inode)
        family->keys[family->count++] = record_key(record.id);
    if (key_in_copy(r, family, t->path, &family->keys[family->count]))
        family->count++;
    if (!record.hint.inode && key_of_keeper(r, family, &record, &family->keys[family->count]))
        family->count++;
    return 0;
}

void family_add(struct repair *r, const struct family *family, const char *path)
{
    for (size_t i = 0; i < family->count; i++) {
        struct memo_key key = memo_key("restored %s", family->keys[i].text);
        if (!memo_has(&r->memo, key))
            memo_put(&r->memo, key, (struct note){path});
    }
}

/* If neither has other links there, the copy may keep none, and so says nothing. */
static bool is_apart_in_copy(struct repair *r, const char *path, struct memo_key names,
                             int64_t copy)
{
    AUTO_NOTE struct note name = {0};
    struct identity own, other;

    if (!ask_identity(r, copy, path, &own))
        return false;
    for (int i = 0; i < MAX_NAMES && memo_next(&r->memo, names, &name); i++)
        if (ask_identity(r, copy, name.text, &other))
            return (own.links > 1 || other.links > 1) && !identity_equal(own, other);
    return false;
}

/* The names under one key share an inode, so the first speaks for all. */
static char *first_name(struct repair *r, const char *path, struct memo_key names)
{
    AUTO_NOTE struct note name = {0};

    if (!memo_next(&r->memo, names, &name))
        return NULL;
    for (int64_t copy = 0; copy < r->copies; copy++)
        if (is_apart_in_copy(r, path, names, copy))
            return NULL;
    return xstrdup(name.text);
}

char *family_relative(struct repair *r, const struct family *family, const char *path,
                      bool *restored)
{
    char *name = NULL;

    for (size_t i = 0; i < family->count && !name; i++) {
        name = first_name(r, path, memo_key("restored %s", family->keys[i].text));
        *restored = name;
        if (!name)
            name = first_name(r, path, family->keys[i]);
    }
    return name;
}

char *family_lookalike(struct repair *r, const struct family *family)
{
    AUTO_NOTE struct note name = {0};

    return family->linked &&
                   memo_next(&r->memo, memo_key("present %s", family->likeness.text), &name)
               ? xstrdup(name.text)
               : NULL;
}
