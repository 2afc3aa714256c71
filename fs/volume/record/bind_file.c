#include <fcntl.h>
#include <string.h>

#include "fs/volume/internal.h"
#include "fs/volume/record/bind.h"
#include "fs/volume/record/entries.h"
#include "fs/volume/record/finding.h"

struct binding {
    struct volume *volume;
    struct node *node;
    const struct inode *inode;

    /* `parent` is 0 for a node with no name, and `id` is 0 for a name with no entry. */
    struct entry entry;
};

/* Where one of a record's names leads now. */
enum whereabouts {
    HERE = 1, /* to the inode being bound */
    ELSEWHERE = 2,
    GONE = 4,
};

static bool is_own_name(const struct binding *b, const struct entry *name)
{
    return name->parent == b->entry.parent && !strcmp(name->name, b->entry.name);
}

static int locate(const struct binding *b, const struct entry *name)
{
    struct inode inode;

    if (is_own_name(b, name))
        return HERE;

    int err = entry_stat(b->volume, name, &inode);
    if (err)
        return err == -ENOENT ? GONE : err == -EACCES ? HERE : err;
    return node_is(b->node, &inode) ? HERE : ELSEWHERE;
}

/* Steps `name` to the record's next name that is in one of the `wanted` whereabouts. */
static int next_name(const struct binding *b, int64_t id, unsigned wanted, struct entry *name)
{
    int result;

    while (!(result = catalog_next_name(b->volume->catalog, id, name))) {
        result = locate(b, name);
        if (result < 0 || (unsigned)result & wanted)
            return MIN(result, 0);
    }
    return result;
}

static bool has_our_hint(const struct binding *b, const struct record *record)
{
    return hint_equal(record->hint, b->node->hint) &&
           record->generation == b->volume->settings.generation;
}

static bool is_open_elsewhere(const struct binding *b, const struct file *file)
{
    return file->node && file->node != b->node;
}

static int take_hint(const struct binding *b, struct file *file)
{
    struct record *record = &file->ledger.record;
    int err = 0;

    file_lock(file);
    if (!has_our_hint(b, record)) {
        record->hint = b->node->hint;
        record->generation = b->volume->settings.generation;
        file->ledger.stored = false;
        file->ledger.dirty = true;
        err = ledger_flush(&file->ledger);
        intent_barrier(b->volume);
    }
    file_unlock(file);
    return err;
}

/* Whether `file`, which has our inode number, is the record of our inode. */
static int is_ours(const struct binding *b, struct file *file)
{
    struct record record = file_record(file);
    struct stamp stamp = stamp_of(b->inode);
    struct entry name = {0};
    bool certain = b->inode->birth;

    if (!S_ISREG(record.mode) || record.hint.birth != b->inode->birth || is_open_elsewhere(b, file))
        return false;

    int err = next_name(b, file->id, HERE, &name);
    if (!err && is_own_name(b, &name))
        return -ECATALOG; /* the index has the entry that the table has lost */
    if (err != -ENOENT)
        return err ? err : true;
    if (b->entry.id)
        return false; /* only a hard link outranks a name's own record */
    if (!name.id && file == b->node->kept)
        return true; /* the pin has kept our number from being used again */
    if (!certain && (record.stamp.size != stamp.size || record.stamp.mtime != stamp.mtime))
        return false;
    if (!name.id)
        return certain; /* it has no name at all */

    /* A btrfs snapshot repeats both inode number and birth time: the original is still there. */
    struct inode inode;
    err = entry_stat(b->volume, &name, &inode);
    return err == -ENOENT || (!err && certain && !hint_equal(hint_of(&inode), b->node->hint));
}

/* The record of our inode, other than the one that our name has. */
static int find_by_inode(const struct binding *b, struct file **out)
{
    int64_t id = 0;
    int err;

    if (b->node->file)
        return b->node->file->id == b->entry.id ? -ENOENT
                                                : file_get(b->volume, b->node->file->id, out);
    while (!(err = catalog_next_with_inode(b->volume->catalog, b->node->hint.inode, id, &id))) {
        struct file *file;
        if (id == b->entry.id || (err = file_get(b->volume, id, &file)) == -ECATALOG)
            continue;
        if (err)
            return err;
        int ours = is_ours(b, file);
        if (ours > 0) {
            *out = file;
            return 0;
        }
        file_put(file);
        if (ours < 0)
            return ours;
    }
    return err;
}

/* A name that has gone is forgotten. One that leads to another file keeps a copy of the sums. */
static int give_up(const struct binding *b, const struct entry *name)
{
    struct file *copy;
    int where = locate(b, name);

    if (where == GONE)
        return catalog_delete_entry(b->volume->catalog, name->parent, name->name, false);

    int err = where < 0 ? where : entry_unshare(b->volume, name, &copy);
    if (!err)
        file_put(copy);
    return err;
}

/* Our name joins the names of `file`, in place of one that the inode has left if there is one. */
static int join(struct binding *b, struct file *file)
{
    struct catalog *catalog = b->volume->catalog;
    struct entry old = {0};
    int64_t names;
    int err = catalog_count_names(catalog, file->id, &names);

    if (!err && (uint64_t)names >= b->inode->st.st_nlink)
        err = next_name(b, file->id, GONE | ELSEWHERE, &old);
    bool moved = !err && old.id;
    if (err && err != -ENOENT)
        return err;
    if (names && !moved)
        file_set_flag(file, RECORD_LINKED);

    b->entry.id = file->id;
    err = entry_put(b->volume, &b->entry);
    if (!err && moved && !(err = give_up(b, &old)))
        file_set_flag(file, RECORD_MOVED);
    intent_barrier(b->volume);
    return err ? err : take_hint(b, file);
}

static int bind_unknown_name(struct binding *b, enum bind_mode mode, const struct place *place,
                             struct file **out)
{
    int err = mode == BIND_FRESH ? -ENOENT : find_by_inode(b, out);

    if (err == -ENOENT && mode != BIND_FRESH && b->inode->st.st_nlink > 1 &&
        b->volume->has_outdated_links && !(err = bind_outdated_links(b->volume)))
        err = find_by_inode(b, out);
    if (!err)
        return place->dir ? join(b, *out) : 0;
    if (err != -ENOENT || mode == BIND_EXISTING || (err = file_new(b->volume, b->inode, out)))
        return err;

    b->entry.id = (*out)->id;
    (*out)->orphan = !place->dir;
    if (!place->dir)
        return catalog_add_orphan(b->volume->catalog, b->entry.id);
    checkpoint_include(b->node);
    checkpoint_include(place->dir);
    return entry_put(b->volume, &b->entry);
}

/* Moves the names of `file` that are in the whereabouts `leaving` to a copy of it. */
static int part(const struct binding *b, struct file *file, unsigned leaving, struct file **copy)
{
    struct entry name = {0};
    int err = file_copy(file, copy);

    while (!err && !(err = next_name(b, file->id, leaving, &name))) {
        name.id = (*copy)->id;
        err = entry_put(b->volume, &name);
    }
    file->orphan = true; /* if it has no name left */
    intent_barrier(b->volume);
    return err == -ENOENT ? catalog_add_orphan(b->volume->catalog, file->id) : err;
}

/* Our name keeps its sums, but its inode may not be the one that the record's other names have. */
static int separate(struct binding *b, struct file **file)
{
    struct record record = file_record(*file);
    struct entry name = {0};
    struct file *copy = NULL;
    bool we_stay = has_our_hint(b, &record) && !is_open_elsewhere(b, *file);
    int err = is_open_elsewhere(b, *file) ? 0 : next_name(b, (*file)->id, ELSEWHERE, &name);

    if (!err)
        err = part(b, *file, we_stay ? ELSEWHERE : HERE, &copy);
    if (copy && !we_stay) {
        file_put(*file);
        *file = copy;
    } else {
        file_put(copy);
    }
    return err && err != -ENOENT ? err : take_hint(b, *file);
}

/*
 * Our name was made a hard link to a file that has a record already. If their sums agree the two
 * records become one. If not, the name has been modified, and keeps its old sums to show it.
 */
static int merge(struct binding *b, struct file *named, struct file *owner)
{
    struct record old = file_record(named), new = file_record(owner);
    bool same = old.stamp.size == new.stamp.size && !known_differ(&old.total, &new.total);
    struct file *own;

    if (same || (b->volume->settings.adopt && !(old.flags & RECORD_ROTTEN))) {
        int err = entry_drop(b->volume, &b->entry, same ? "restored" : "adopted");
        return err ? err : join(b, owner);
    }

    int err = entry_unshare(b->volume, &b->entry, &own);
    if (err)
        return err;
    file_lock(own);
    err = finding_add(own, STATE_MODIFIED, 0, MAX(old.stamp.size, new.stamp.size));
    file_unlock(own);
    file_put(own);
    return err;
}

/* Whether `owner` has too few sums to compare with `named`. */
static bool is_outranked(struct file *owner, struct file *named)
{
    struct record weak = file_record(owner), strong = file_record(named);

    return !weak.total.known && strong.total.known && weak.stamp.size == strong.stamp.size;
}

/* The names that `owner` has for our inode go to our name's record, whose sums will decide. */
static int absorb(struct binding *b, struct file **named, struct file *owner)
{
    struct entry name = {0};
    int err = separate(b, named);

    if (!err)
        file_set_flag(*named, RECORD_LINKED);
    while (!err && !(err = next_name(b, owner->id, HERE, &name))) {
        struct entry joined = entry_make(name.parent, name.name, false, (*named)->id);
        if (!(err = entry_drop(b->volume, &name, "replaced")))
            err = entry_put(b->volume, &joined);
    }
    intent_barrier(b->volume);
    return err == -ENOENT ? 0 : err;
}

static int is_settled(const struct binding *b, struct file *file)
{
    struct record record = file_record(file);
    int64_t names = 0;

    if (b->node->file != (file->node ? file : NULL) || is_open_elsewhere(b, file) ||
        !has_our_hint(b, &record))
        return false;

    int err = record.flags & RECORD_LINKED
                  ? catalog_count_names(b->volume->catalog, file->id, &names)
                  : 0;
    return err ? err : (uint64_t)names <= b->inode->st.st_nlink;
}

static int bind_known_name(struct binding *b, struct file **out)
{
    struct file *owner;
    int err = file_get(b->volume, b->entry.id, out);

    if (err || (err = is_settled(b, *out)))
        return MIN(err, 0);

    err = b->inode->st.st_nlink > 1 || b->node->file ? find_by_inode(b, &owner) : -ENOENT;
    if (err)
        return err == -ENOENT ? separate(b, out) : err;

    bool outranked = is_outranked(owner, *out);
    if (outranked && !owner->node && !file_has_finding(owner)) {
        err = absorb(b, out, owner);
        file_put(owner);
        return err;
    }
    err = outranked ? 0 : merge(b, *out, owner); /* or our sums stay, to be compared later */
    file_put(*out);
    *out = owner;
    return err;
}

int bind_file(struct node *node, const struct place *place, const struct inode *inode,
              enum bind_mode mode, struct file **out)
{
    struct binding b = {node->tree->volume, node, inode};
    int64_t parent = 0, id = 0;
    int err = place->dir ? bind_directory(place->dir, &parent) : 0;

    *out = NULL;
    if (!err && place->dir && mode != BIND_FRESH)
        err = catalog_get_entry(b.volume->catalog, parent, place->name, false, &id);
    if (err && (err != -ENOENT || !parent))
        return err;

    b.entry = entry_make(parent, place->dir ? place->name : "", false, id);
    err = id ? bind_known_name(&b, out) : bind_unknown_name(&b, mode, place, out);
    if (err) {
        file_put(*out);
        *out = NULL;
    }
    return err;
}

int bind_wherever(struct node *node, const struct place *place, const struct inode *inode,
                  enum bind_mode mode, struct file **out)
{
    struct place now = {0};
    struct inode fresh;

    if (place->dir && node_is_at(node, place))
        return bind_file(node, place, inode, mode, out);

    AUTO_CLOSE int fd = node_open(node, O_PATH, &fresh, &now);
    int err = bind_file(node, &now, fd < 0 ? inode : &fresh, mode, out);
    place_clear(&now);
    return err;
}
