#include "fs/volume/binding/facts.h"

#include <string.h>

#include "fs/volume/record/segments.h"

static bool is_own_name(const struct binding *b, const struct entry *name)
{
    return name->parent == b->entry.parent && !strcmp(name->name, b->entry.name);
}

int binding_locate(const struct binding *b, const struct entry *name)
{
    struct inode inode;

    if (is_own_name(b, name))
        return HERE;

    int err = entry_stat(b->binder, name, &inode);
    if (err)
        return err == -ENOENT ? GONE : err == -EACCES ? HERE : err;
    return node_is(b->node, &inode) ? HERE : ELSEWHERE;
}

int binding_next_name(const struct binding *b, struct file *file, unsigned wanted,
                      struct entry *name)
{
    for (;;) {
        int err = catalog_next_name(b->binder->catalog, file_id(file), name);
        int where = err ? err : binding_locate(b, name);
        if (where < 0 || (unsigned)where & wanted)
            return MIN(where, 0);
    }
}

bool has_hint_of(const struct binder *binder, const struct record *record, const struct node *node)
{
    return hint_equal(record->hint, node_hint(node)) &&
           record->generation == home_settings(binder->home)->generation;
}

static enum first_name find_first_name(const struct binding *b, struct file *file)
{
    struct entry name = {0};
    struct inode inode;
    int err = catalog_next_name(b->binder->catalog, file_id(file), &name);

    if (err == -ENOENT)
        return FIRST_NAME_NONE;
    err = err ? err : entry_stat(b->binder, &name, &inode);
    if (err == -ENOENT)
        return entry_is_near(b->binder, &name, b->node) ? FIRST_NAME_GONE : FIRST_NAME_TWIN;
    return err || hint_equal(hint_of(&inode), node_hint(b->node)) ? FIRST_NAME_TWIN
                                                                  : FIRST_NAME_REPLACED;
}

/* `claim` is 0 unless it is a rival, and otherwise higher for better evidence. */
static int weigh_candidate(const struct binding *b, struct file *file, int *claim)
{
    struct record record = file_view(file).record;
    struct stamp stamp = stamp_of(b->inode);
    struct entry name = {0};
    struct candidate_facts facts = {
        .same_birth = S_ISREG(record.mode) && record.hint.birth == b->inode->birth,
        .birth_is_known = b->inode->birth,
        .open_elsewhere = is_tied_elsewhere(b->binder, file, b->node, b->inode),
        .name_has_record = b->own,
        .same_stamp = record.stamp.size == stamp.size && record.stamp.mtime == stamp.mtime,
    };
    int err = facts.same_birth ? binding_next_name(b, file, HERE, &name) : -ENOENT;

    if (!err && is_own_name(b, &name))
        return -ECATALOG; /* the index has the entry that the table has lost */
    if (err && err != -ENOENT)
        return err;
    facts.has_name_here = !err;
    if (facts.same_birth && !facts.has_name_here)
        facts.first_name = find_first_name(b, file);
    *claim = candidate_is_rival(&facts) ? 1 + facts.same_stamp + 2 * facts.has_name_here : 0;
    return 0;
}

/* The node itself knows its record while it is in use, and after that has lost its last name. */
static struct file *file_of_node(const struct binding *b)
{
    struct file *file = tied_file(b->binder, b->node);
    int64_t names;

    if (file || b->own)
        return file;
    file = node_kept(b->node);
    return file && !entry_count(b->binder, file_id(file), &names) && !names ? file : NULL;
}

static int find_rival(struct binding *b)
{
    struct file *file = file_of_node(b);

    if (file && file != b->own)
        b->rival = file_hold(file);
    if (file || (b->own && b->inode->st.st_nlink == 1))
        return 0;

    /* After `mv other file`, both records have this hint. */
    int best = 0, err = 0;
    for (int64_t id = 0; !err;) {
        int claim = 0;
        err = catalog_next_with_inode(b->binder->catalog, b->inode->st.st_ino, id, &id);
        if (err || id == b->entry.id)
            continue;
        err = file_get(b->binder->files, id, &file);
        if (err) {
            err = err == -ECATALOG ? 0 : err;
            continue;
        }
        err = weigh_candidate(b, file, &claim);
        file_put(claim > best ? b->rival : file);
        if (claim > best)
            b->rival = file;
        best = MAX(best, claim);
    }
    return err == -ENOENT ? 0 : err;
}

/* Steps [*from, *from + *count) to the next run of segments that begins with a recorded one. */
static int next_recorded(const struct binding *b, uint64_t *from, size_t *count,
                         struct segment segments[static CHUNK_SEGMENTS])
{
    uint64_t end = DIV_ROUND_UP(file_size(b->own), home_settings(b->binder->home)->segment_size);
    int err =
        file_find_segment(b->own, *from + *count, end, (struct sought){.recorded = true}, from);

    *count = err ? 0 : MIN(CHUNK_SEGMENTS, end - MIN(*from, end));
    return err ? err : file_get_segments(b->own, *from, *count, segments);
}

/* For two records of one size, of which one is only partly known. */
static int compare_segments(const struct binding *b, enum sameness *sameness)
{
    struct segment own[CHUNK_SEGMENTS], rival[CHUNK_SEGMENTS];
    uint64_t from = 0;
    size_t count = 0;
    int err;

    *sameness = SUMS_SAME;
    do {
        err = next_recorded(b, &from, &count, own);
        if (!err)
            err = file_get_segments(b->rival, from, count, rival);
        for (size_t i = 0; i < count && !err && *sameness != SUMS_DIFFERENT; i++)
            if (known_differ(&own[i].sums, &rival[i].sums))
                *sameness = SUMS_DIFFERENT;
            else if (own[i].sums.known && !rival[i].sums.known)
                *sameness = SUMS_UNKNOWN;
    } while (!err && count && *sameness != SUMS_DIFFERENT);
    return err;
}

int binding_hand_over_sums(const struct binding *b)
{
    struct sighting sighting = {stamp_of(b->inode), *b->inode};
    struct segment segments[CHUNK_SEGMENTS];
    uint64_t from = 0;
    size_t count = 0;
    int err = 0;

    if (file_size(b->rival) != sighting.recorded.size)
        return 0;
    do {
        err = next_recorded(b, &from, &count, segments);
        if (!err && count)
            err = file_learn(b->rival, &sighting, from, count, segments);
    } while (!err && count);
    return err;
}

/*
 * In a copy of the volume every inode is new, so there it shows nothing. Of the record's other
 * names one is looked at, to tell links that were restored together from one that was replaced.
 */
static int is_strange(const struct binding *b, const struct record *record, bool *strange)
{
    struct entry other = {0};
    int64_t names;

    if (b->inode->st.st_nlink == 1 || hint_equal(record->hint, node_hint(b->node)) ||
        record->generation != home_settings(b->binder->home)->generation ||
        tied_file(b->binder, b->node) == b->own)
        return 0;

    int err = entry_count(b->binder, record->id, &names);
    *strange = !err && (uint64_t)names < b->inode->st.st_nlink;
    if (err || *strange)
        return err;
    do
        err = catalog_next_name(b->binder->catalog, record->id, &other);
    while (!err && is_own_name(b, &other));
    *strange = !err && binding_locate(b, &other) != HERE;
    return err;
}

int binding_gather(struct binding *b, struct name_facts *facts)
{
    int err = find_rival(b);

    *facts = (struct name_facts){b->own, b->rival,
                                 b->inode->st.st_nlink > 1 && b->binder->links_unmatched};
    if (err || !b->own)
        return err;

    struct file_view own = file_view(b->own);
    bool is_contested = b->rival || b->inode->st.st_nlink > 1;
    enum action action =
        is_contested ? ruling_of_entry(b->binder, b->own, &b->entry) : ACTION_PROTECT;
    bool is_ignored = action == ACTION_IGNORE; /* its sums may be of any earlier version */

    facts->knows_nothing = own.knows_nothing || is_ignored;
    facts->has_finding = own.condition.finding;
    facts->adoptable = action_adopts(action, home_settings(b->binder->home)->adopt) &&
                       transition_is_allowed(own.condition, END_ADOPTED);
    facts->proven = !(own.condition.flags & RECORD_TOUCHED) &&
                    stamp_equal(own.record.stamp, stamp_of(b->inode));
    if (!b->rival)
        return is_strange(b, &own.record, &facts->inode_is_strange);

    struct file_view rival = file_view(b->rival);
    facts->sums = is_ignored ? SUMS_DIFFERENT : compare_records(&own, &rival);
    facts->rival_in_use = tied_file(b->binder, b->node);
    facts->rival_knows_nothing = rival.knows_nothing;
    facts->rival_has_finding = rival.condition.finding;
    return facts->sums == SUMS_UNKNOWN && has_own_sums(&own) && has_own_sums(&rival)
               ? compare_segments(b, &facts->sums)
               : 0;
}
