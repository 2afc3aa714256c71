/*
 * After `crcfs-ctl backup A B`, B should have A's sums and its own evidence. If it had A's times of
 * verification, it would be skipped unread; if it lost its findings, its damage would be forgotten
 * every night. A restore is the same in the other direction.
 *
 * So there are two catalogs here: the *draft*, which is coming, and the *old* one, which the tree
 * has now. The old one may be damaged, and what cannot be read of it is left behind.
 */
#include "fs/jobs/copies/handover.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "db/backups.h"
#include "db/evidence.h"
#include "db/history.h"
#include "db/parity.h"
#include "db/rules.h"
#include "db/timeline.h"

struct handover {
    const struct install *install;
    struct store store;
    struct hint marker; /* the tree's, or all zeros if it has none */
    struct catalog *draft, *old;
    struct settings settings, old_settings;
};

/* A file as one of the catalogs has it. */
struct recorded {
    struct record record; /* its id is 0 if there is none */
    struct finding finding;
};

static int load(struct catalog *catalog, int64_t id, struct recorded *file)
{
    int err = catalog_get_record(catalog, id, &file->record);

    return err ? err : catalog_get_finding(catalog, id, &file->finding);
}

static void unload(struct recorded *file)
{
    ranges_clear(&file->record.blank);
    ranges_clear(&file->finding.ranges);
}

/* Whether a catalog was last used with this very tree, and not with a copy or an original of it. */
static bool has_our_marker(const struct handover *h, const struct settings *settings)
{
    return h->install->has_marker && hint_equal(settings->marker, h->marker);
}

/* Or with the tree that had this path, which may be this one with a new marker. */
static bool is_ours(const struct handover *h, const struct settings *settings)
{
    return has_our_marker(h, settings) || !strcmp(settings->source, h->install->root);
}

/* ---- Taking out what is another tree's ---- */

/*
 * Where a file's sums are whole, a scrub will find any damage that was copied. Where they are not,
 * only the finding keeps the copy from learning the rest from bytes that are known to be wrong.
 */
static bool has_whole_sums(const struct record *record)
{
    return record->total.known && !(record->flags & RECORD_EXPECTED);
}

static int strip_record(struct handover *h, int64_t id, bool keeps_findings)
{
    struct recorded file = {0};
    struct record *record = &file.record;
    int err = load(h->draft, id, &file);
    bool drops_finding = !keeps_findings && has_whole_sums(record);
    unsigned flags = record->flags & (RECORD_MOVED | RECORD_RECOVERED);

    if (drops_finding)
        flags |= record->flags & RECORD_ROTTEN;
    if (!keeps_findings)
        flags |= record->flags & (RECORD_MENDABLE | RECORD_UNTOLD);
    if (!err && (record->verified || record->attempted || flags)) {
        record_forget_scrubs(record);
        record->flags &= ~flags;
        err = catalog_update_record(h->draft, record);
    }
    if (!err && file.finding.state && !keeps_findings) {
        file.finding.last_verified = 0;
        err = drops_finding ? catalog_drop_finding(h->draft, id)
                            : catalog_put_finding(h->draft, id, &file.finding);
    }
    unload(&file);
    return err;
}

/* Also does what a copy's first open would, so that the next backup knows the draft as ours. */
static int strip(struct handover *h, bool keeps_findings)
{
    struct settings *settings = &h->settings;
    int err = catalog_clear_scrubs(h->draft);

    if (!err && !keeps_findings)
        err = catalog_clear_history(h->draft);
    for (int64_t id = ROOT_RECORD; !err;) {
        err = catalog_next_record(h->draft, id, &id);
        if (!err)
            err = strip_record(h, id, keeps_findings);
    }
    if (err != -ENOENT)
        return err;

    settings->generation++;
    settings->marker = h->marker;
    snprintf(settings->source, sizeof(settings->source), "%s", h->install->root);
    snprintf(settings->location, sizeof(settings->location), "%s", h->install->catalog_path);
    return catalog_put_settings(h->draft, settings);
}

/* ---- Putting in what is this tree's ---- */

static bool has_same_sums(const struct record *a, const struct record *b)
{
    struct checksums of_a = record_checksums(a), of_b = record_checksums(b);

    return a->stamp.size == b->stamp.size && checksums_agree(&of_a, &of_b);
}

/* Whether the two records have the same names, so that one verification speaks for all of them. */
static bool has_same_names(const struct handover *h, const struct recorded *old,
                           const struct recorded *new)
{
    struct entry name = {0}, other;
    int64_t old_names, new_names;

    if (catalog_count_names(h->old, old->record.id, &old_names) ||
        catalog_count_names(h->draft, new->record.id, &new_names) || old_names != new_names)
        return false;
    for (int64_t i = 0; old_names > 1 && i < old_names; i++) {
        AUTO_FREE char *path = NULL;
        if (catalog_next_name(h->old, old->record.id, &name) ||
            catalog_entry_path(h->old, &name, &path) ||
            catalog_find_path(h->draft, path, false, &other) || other.id != new->record.id)
            return false;
    }
    return true;
}

/* The hint goes with the times, which hold only while the file is still that inode. */
static int keep_verification(struct handover *h, const struct recorded *old, struct recorded *new)
{
    const struct record *from = &old->record;
    struct record *to = &new->record;
    bool is_current =
        has_our_marker(h, &h->old_settings) && from->generation == h->old_settings.generation;

    if (!is_current || !from->attempted || !has_same_sums(from, to) || !has_same_names(h, old, new))
        return 0;
    to->hint = from->hint;
    to->generation = h->settings.generation;
    to->flags |= from->flags & RECORD_TOUCHED;
    to->verified = from->verified;
    to->attempted = from->attempted;
    to->resume = from->resume;
    to->begun = from->begun;
    return catalog_put_record(h->draft, to);
}

static int add_record(struct handover *h, struct record *record)
{
    int err = catalog_unused_id(h->draft, h->settings.durable_below, &record->id);

    record->hint = (struct hint){0}; /* the first use of its name gives it one */
    return err ? err : catalog_put_record(h->draft, record);
}

/* Gives the draft an entry for the file at `path`, and for any directory above that lacks one. */
static int add_name(struct handover *h, const char *path, int64_t id)
{
    AUTO_FREE char *names = xstrdup(path);
    char *rest = names, *name = strsep(&rest, "/");
    int64_t parent = ROOT_RECORD;

    for (; rest; name = strsep(&rest, "/")) {
        struct record dir = {.mode = S_IFDIR};
        int err = catalog_get_entry(h->draft, parent, name, true, &dir.id);
        if (err == -ENOENT) {
            err = add_record(h, &dir);
            if (!err)
                err = catalog_put_entry(h->draft, parent, name, true, dir.id);
        }
        if (err)
            return err;
        parent = dir.id;
    }
    return catalog_put_entry(h->draft, parent, name, false, id);
}

/* A chunk that cannot be read is left out. The record's count then makes it `unverifiable`. */
static int copy_chunks(struct handover *h, int64_t old_id, int64_t id)
{
    AUTO_FREE struct chunk *chunk = xcalloc(1, sizeof(*chunk));
    int err = 0;

    for (uint64_t number = 0; !err && !catalog_next_chunk(h->old, old_id, number, &number);
         number++)
        if (!catalog_get_chunk(h->old, old_id, number, chunk))
            err = catalog_put_chunk(h->draft, id, chunk);
    return err;
}

/* Without its old sums, a damaged file that the draft has none for would be summed as it is. */
static int keep_record(struct handover *h, const char *path, const struct recorded *old,
                       const struct recorded *new)
{
    struct record record = old->record;

    record_forget_scrubs(&record);
    record.flags |= RECORD_COPIED;
    int err = add_record(h, &record);
    if (!err)
        err = copy_chunks(h, old->record.id, record.id);
    if (!err)
        err = catalog_put_finding(h->draft, record.id, &old->finding);
    if (!err)
        err = add_name(h, path, record.id);
    if (err || !new->record.id ||
        catalog_next_name(h->draft, new->record.id, &(struct entry){0}) != -ENOENT)
        return err;
    err = catalog_drop_finding(h->draft, new->record.id);
    return err ? err : catalog_delete_record(h->draft, new->record.id);
}

/* Whether the tree still has what the finding is about: the same inode, or no file. */
static bool still_stands(const struct handover *h, const char *path, const struct recorded *old)
{
    struct inode inode;
    int err = store_stat_path(&h->store, path, &inode);

    if (err)
        return err != -ENOENT || old->finding.state == STATE_MISSING;

    /* Where the hint proves nothing, it is for a scrub to say that the file was replaced. */
    bool hint_is_proof = inode.birth && old->record.hint.birth &&
                         has_our_marker(h, &h->old_settings) &&
                         old->record.generation == h->old_settings.generation;
    return S_ISREG(inode.st.st_mode) && old->finding.state != STATE_MISSING &&
           (!hint_is_proof || hint_equal(hint_of(&inode), old->record.hint));
}

/* The finding has no record in the draft, so it passes through the root's, which never has one. */
static int close_as_replaced(struct handover *h, const char *path, const struct finding *finding)
{
    int err = catalog_put_finding(h->draft, ROOT_RECORD, finding);

    return err ? err
               : catalog_close_finding(h->draft, ROOT_RECORD, &(struct ending){path, "replaced"});
}

/* Whether a scrub would find the damage again by the draft's record alone. */
static bool would_be_found(const struct record *old, const struct record *new)
{
    bool crcs_are_blind = old->flags & RECORD_EXPECTED && old->digests.known &&
                          !known_differ(&old->total, &new->total) &&
                          !checksums_differ(&old->digests, &new->digests);

    return new->flags &RECORD_EXPECTED || (new->total.known && !crcs_are_blind);
}

static int keep_finding(struct handover *h, const char *path, const struct recorded *old,
                        struct recorded *new)
{
    bool same = has_same_sums(&old->record, &new->record);
    bool stands = same || still_stands(h, path, old);

    if (stands && !would_be_found(&old->record, &new->record) &&
        old->finding.state != STATE_MISSING)
        return keep_record(h, path, old, new);
    if (!stands || !new->record.id)
        return close_as_replaced(h, path, &old->finding);
    if (new->record.flags & RECORD_EXPECTED) /* its own finding covers all of it */
        return 0;

    new->record.flags |= RECORD_ROTTEN & old->record.flags;
    int err = catalog_update_record(h->draft, &new->record);
    return err ? err : catalog_put_finding(h->draft, new->record.id, &old->finding);
}

struct walk {
    struct handover *handover;
    int error; /* of the draft */
};

static bool is_first_name(struct catalog *catalog, const struct entry *entry)
{
    struct entry first = {0};

    return !catalog_next_name(catalog, entry->id, &first) && first.parent == entry->parent &&
           !strcmp(first.name, entry->name);
}

static int keep_file(void *context, const struct entry *entry, const char *path)
{
    struct walk *walk = context;
    struct handover *h = walk->handover;
    struct recorded old = {0}, new = {0};
    struct entry found;
    int err = 0;

    if (!entry->is_dir && !entry->damaged && !load(h->old, entry->id, &old) &&
        (old.record.attempted || old.finding.state)) {
        err = catalog_find_path(h->draft, path, false, &found);
        err = err == -ENOENT ? 0 : err ? err : load(h->draft, found.id, &new);
        if (!err && is_first_name(h->old, entry)) /* once is enough for all its links */
            err = keep_verification(h, &old, &new);
        if (!err && old.finding.state)
            err = keep_finding(h, path, &old, &new);
    }
    unload(&old);
    unload(&new);
    walk->error = err;
    return err;
}

static int keep_evidence(struct handover *h)
{
    struct walk walk = {h};
    int err = catalog_copy_history(h->old, h->draft);

    if (!err && has_our_marker(h, &h->old_settings))
        err = catalog_copy_scrubs(h->old, h->draft);
    if (err)
        return err;
    catalog_walk(h->old, "", keep_file, &walk);
    return walk.error;
}

/* Leaves h->old NULL if the tree has no catalog of its own that can be read. */
static int open_old(struct handover *h, struct error *error)
{
    const char *path = h->install->catalog_path;
    int err =
        catalog_open(h->install->dir_fd, basename(path), path, CATALOG_SCRATCH, &h->old, error);

    if (err)
        return err == -ENOSPC || err == -EDQUOT ? err : 0;
    if (catalog_get_settings(h->old, &h->old_settings) ||
        strcmp(h->old_settings.id, h->settings.id) != 0 || !is_ours(h, &h->old_settings)) {
        catalog_close(h->old);
        h->old = NULL;
    }
    return 0;
}

/*
 * The mirror and the parity belong to one set of disks too. Parity is keyed by record, and holds
 * for the draft's record if it has that id and those sums.
 */
static int hand_over_sources(struct handover *h, bool is_foreign)
{
    struct healing_settings healing, own;
    int err = catalog_get_healing(h->draft, &healing);

    if (is_foreign)
        healing_forget_places(&healing);
    if (h->old && !catalog_get_healing(h->old, &own)) {
        own.parity = own.parity ? own.parity : healing.parity;
        healing = own;
    }
    if (!err)
        err = catalog_put_healing(h->draft, &healing);
    if (!err && h->old && is_foreign)
        err = catalog_clear_stripes(h->draft);
    return err || !h->old ? err : catalog_copy_stripes(h->old, h->draft);
}

/* So does the place of its backups. */
static int hand_over_backups(struct handover *h, bool is_foreign)
{
    struct backup_settings settings;

    if (h->old && !catalog_get_backup_settings(h->old, &settings))
        return catalog_put_backup_settings(h->draft, &settings);

    int err = catalog_get_backup_settings(h->draft, &settings);
    return err || !is_foreign
               ? err
               : catalog_put_backup_settings(h->draft, &(struct backup_settings){settings.count});
}

/* A restore is asked for the sake of the sums, and must not bring back rules that were given up. */
static int keep_rules(struct handover *h)
{
    AUTO_FREE char *text = NULL;

    return !h->old || catalog_get_rules(h->old, &text) ? 0 : catalog_put_rules(h->draft, text);
}

static int hand_over(struct handover *h, bool restoring)
{
    struct rewind rewind = {catalog_moment(h->draft).time, realtime_ns() / NS_PER_S};
    bool is_foreign = !restoring || !is_ours(h, &h->settings);
    int err = hand_over_sources(h, is_foreign);

    if (!err)
        err = hand_over_backups(h, is_foreign);
    if (!err && restoring)
        err = keep_rules(h);
    if (!err)
        err = catalog_put_rewind(h->draft, restoring ? &rewind : NULL);
    if (!err && !has_our_marker(h, &h->settings))
        err = strip(h, restoring && is_ours(h, &h->settings));
    if (!err && h->old)
        err = keep_evidence(h);
    if (!err) /* a name may have another file by now than when the draft was made */
        err = catalog_renumber(h->draft);
    return err ? err : catalog_sync(h->draft);
}

int hand_over_evidence(const struct install *install, struct catalog *draft, bool restoring,
                       struct error *error)
{
    struct handover h = {install, .draft = draft};
    int err = store_open(&h.store, install->root);

    if (!err && install->has_marker)
        err = marker_identity(&h.store, &h.marker);
    if (!err)
        err = catalog_get_settings(draft, &h.settings);
    if (err)
        fail(error, err, "%s: %s", quoted(install->root), error_text(err));
    else
        err = open_old(&h, error);

    if (!err) {
        err = hand_over(&h, restoring);
        if (err)
            fail(error, err, "%s: %s", quoted(install->catalog_path), error_text(err));
    }
    if (h.old)
        catalog_close(h.old);
    store_close(&h.store);
    return err;
}
