/* Binding one name of a regular file: gathers the facts, asks decide.h, and carries that out. */
#include <string.h>

#include "fs/volume/binding/decide.h"
#include "fs/volume/binding/inside.h"

struct binding {
    struct binder *binder;
    struct node *node;
    const struct inode *inode;
    struct entry
        entry; /* `parent` is 0 for a node with no name, and `id` for a name with no entry */
    struct file *own, *rival;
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

    int err = entry_stat(b->binder, name, &inode);
    if (err)
        return err == -ENOENT ? GONE : err == -EACCES ? HERE : err;
    return node_is(b->node, &inode) ? HERE : ELSEWHERE;
}

/* Steps `name` to the record's next name that is in one of the `wanted` whereabouts. */
static int next_name(const struct binding *b, struct file *file, unsigned wanted,
                     struct entry *name)
{
    for (;;) {
        int err = catalog_next_name(b->binder->catalog, file_id(file), name);
        int where = err ? err : locate(b, name);
        if (where < 0 || (unsigned)where & wanted)
            return MIN(where, 0);
    }
}

static bool has_our_hint(const struct binding *b, const struct record *record)
{
    return hint_equal(record->hint, node_hint(b->node)) &&
           record->generation == home_settings(b->binder->home)->generation;
}

/* ---- The facts ---- */

static enum first_name find_first_name(const struct binding *b, struct file *file)
{
    struct entry name = {0};
    struct inode inode;
    int err = catalog_next_name(b->binder->catalog, file_id(file), &name);

    if (err == -ENOENT)
        return FIRST_NAME_NONE;
    err = err ? err : entry_stat(b->binder, &name, &inode);
    if (err == -ENOENT)
        return FIRST_NAME_GONE;
    return err || hint_equal(hint_of(&inode), node_hint(b->node)) ? FIRST_NAME_TWIN
                                                                  : FIRST_NAME_REPLACED;
}

static int weigh_candidate(const struct binding *b, struct file *file, bool *is_rival)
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
    int err = facts.same_birth ? next_name(b, file, HERE, &name) : -ENOENT;

    if (!err && is_own_name(b, &name))
        return -ECATALOG; /* the index has the entry that the table has lost */
    if (err && err != -ENOENT)
        return err;
    facts.has_name_here = !err;
    if (facts.same_birth && !facts.has_name_here)
        facts.first_name = find_first_name(b, file);
    *is_rival = candidate_is_rival(&facts);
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

    for (int64_t id = 0; !b->rival;) {
        int err = catalog_next_with_inode(b->binder->catalog, b->inode->st.st_ino, id, &id);
        if (err)
            return err == -ENOENT ? 0 : err;
        if (id == b->entry.id)
            continue;
        err = file_get(b->binder->files, id, &file);
        if (err == -ECATALOG)
            continue;
        if (err)
            return err;

        bool is_rival = false;
        err = weigh_candidate(b, file, &is_rival);
        if (is_rival)
            b->rival = file;
        else
            file_put(file);
        if (err)
            return err;
    }
    return 0;
}

static struct name_facts facts_of(const struct binding *b)
{
    struct name_facts facts = {b->own, b->rival,
                               b->inode->st.st_nlink > 1 && b->binder->links_unmatched};

    if (!b->own || !b->rival)
        return facts;

    struct file_view own = file_view(b->own), rival = file_view(b->rival);
    facts.sums = compare_records(&own, &rival);
    facts.knows_nothing = own.knows_nothing;
    facts.has_finding = own.condition.finding;
    facts.adoptable =
        home_settings(b->binder->home)->adopt && transition_is_allowed(own.condition, END_ADOPTED);
    facts.proven = !(own.condition.flags & RECORD_TOUCHED) &&
                   stamp_equal(own.record.stamp, stamp_of(b->inode));
    facts.rival_in_use = tied_file(b->binder, b->node);
    facts.rival_knows_nothing = rival.knows_nothing;
    facts.rival_has_finding = rival.condition.finding;
    return facts;
}

/* ---- Keeping the name's own record ---- */

/* Moves the names of b->own that are in the whereabouts `leaving` to a copy of it. */
static int part(struct binding *b, enum whereabouts leaving, struct file **copy)
{
    uint64_t left = leaving == HERE ? b->inode->st.st_nlink - 1 : UINT64_MAX;
    struct entry name = {0};
    int err = file_copy(b->own, copy);

    if (!err && leaving == HERE)
        err = entry_repoint(b->binder, &b->entry, file_id(*copy));
    for (; !err && left; left--) {
        err = next_name(b, b->own, leaving, &name);
        if (!err)
            err = entry_repoint(b->binder, &name, file_id(*copy));
    }
    intent_barrier(b->binder->journal);
    return err && err != -ENOENT ? err : file_orphan(b->own);
}

/* 1 if one of the record's names leads to another inode. A change to any of them moves ctime. */
static int has_stray_name(struct binding *b, const struct record *record)
{
    bool is_ours = has_our_hint(b, record);
    struct entry name = {0};
    int64_t names;

    if (is_ours && !(record->flags & RECORD_LINKED))
        return 0;

    int err = entry_count(b->binder, record->id, &names);
    struct link_count *many = link_count_of(b->binder, record->id);
    if (err || (many && many->surveyed == stamp_digest(b->inode) && is_ours))
        return err;
    if (is_ours && (uint64_t)names <= b->inode->st.st_nlink &&
        record->stamp.ctime == stamp_of(b->inode).ctime)
        return 0;

    err = next_name(b, b->own, ELSEWHERE, &name);
    if (err == -ENOENT && many)
        many->surveyed = stamp_digest(b->inode);
    return err == -ENOENT ? 0 : err ? err : 1;
}

/* The name keeps its sums, and stops sharing them with names that lead to other inodes. */
static int separate(struct binding *b)
{
    struct record record = file_view(b->own).record;
    bool tied_elsewhere = is_tied_elsewhere(b->binder, b->own, b->node, b->inode);
    bool we_stay =
        !tied_elsewhere && (has_our_hint(b, &record) || tied_file(b->binder, b->node) == b->own);
    int must_part = tied_elsewhere ? 1 : has_stray_name(b, &record);
    struct file *copy = NULL;

    if (must_part <= 0)
        return must_part;

    int err = part(b, we_stay ? ELSEWHERE : HERE, &copy);
    if (copy && !we_stay) {
        file_put(b->own);
        b->own = copy;
    } else {
        file_put(copy);
    }
    return err;
}

static int keep(struct binding *b)
{
    int err = separate(b);

    return err ? err : file_set_hint(b->own, node_hint(b->node));
}

/* Another file has been put at the name, so a difference is an edit, whatever the mtime says. */
static int set_apart(struct binding *b)
{
    int err = separate(b);
    struct record record = file_view(b->own).record;

    if (!stamp_equal(record.stamp, stamp_of(b->inode)) && !has_our_hint(b, &record))
        file_note(b->own, NOTE_TOUCHED);
    return err || !has_our_hint(b, &record) ? err : file_set_hint(b->own, (struct hint){0});
}

/* ---- Taking the rival's ---- */

/* A name that has gone is forgotten. One that leads to another file keeps a copy of the sums. */
static int give_up(const struct binding *b, const struct entry *name)
{
    struct file *copy = NULL;
    int where = locate(b, name);
    int err = where < 0       ? where
              : where == GONE ? entry_remove(b->binder, name)
                              : entry_unshare(b->binder, name, &copy);

    file_put(copy);
    return err;
}

/* Our name joins the rival's, in place of one that the inode has left if there is one. */
static int join(struct binding *b)
{
    struct entry old = {0};
    int64_t names = 0;
    int err = entry_count(b->binder, file_id(b->rival), &names);

    if (!err && (uint64_t)names >= b->inode->st.st_nlink)
        err = next_name(b, b->rival, GONE | ELSEWHERE, &old);
    bool moved = !err && old.id;
    if (err && err != -ENOENT)
        return err;
    if (!names) /* no checkpoint has had a reason to sync it */
        journal_include(b->binder->journal, b->node);
    if (names && !moved)
        file_note(b->rival, NOTE_LINKED);

    b->entry.id = file_id(b->rival);
    err = entry_add(b->binder, &b->entry);
    if (!err && moved)
        err = give_up(b, &old);
    if (!err && moved)
        file_note(b->rival, NOTE_MOVED);
    intent_barrier(b->binder->journal);
    return err ? err : file_set_hint(b->rival, node_hint(b->node));
}

int bind_new(struct binder *binder, struct node *node, const struct place *place,
             const struct inode *inode, struct file **out)
{
    int64_t parent = 0;
    int err = place->dir ? bind_directory(binder, place->dir, &parent) : 0;
    struct change change = change_begin(binder->journal);

    *out = NULL;
    if (!err)
        err = file_new(binder->files, inode, out);
    if (!err && place->dir) {
        struct entry entry = entry_make(parent, place->name, false, file_id(*out));
        journal_include(binder->journal, node);
        journal_include(binder->journal, place->dir);
        err = entry_add(binder, &entry);
    } else if (!err) {
        err = file_orphan(*out);
    }
    change_end(change);
    if (err) {
        file_put(*out);
        *out = NULL;
    }
    return err;
}

static int carry_out(struct binding *b, enum verdict verdict)
{
    int err;

    switch (verdict) {
    case VERDICT_NEW:
        return -ENOENT;
    case VERDICT_WAIT:
        return -EUNMATCHED;
    case VERDICT_KEEP:
        return keep(b);
    case VERDICT_JOIN:
        return b->entry.parent ? join(b) : 0;
    case VERDICT_MERGE:
    case VERDICT_ADOPT:
        err = entry_drop(b->binder, &b->entry, verdict == VERDICT_MERGE ? END_MERGED : END_ADOPTED);
        return err ? err : join(b);
    case VERDICT_TAKE_OVER:
        err = file_set_hint(b->rival, (struct hint){0});
        return err ? err : keep(b);
    case VERDICT_APART:
        break;
    }
    return set_apart(b);
}

static int find_own(struct binding *b, const struct place *place)
{
    int64_t parent;
    int err = bind_directory(b->binder, place->dir, &parent);

    if (err)
        return err;
    b->entry = entry_make(parent, place->name, false, 0);
    err = catalog_get_entry(b->binder->catalog, parent, place->name, false, &b->entry.id);
    return err == -ENOENT ? 0 : err ? err : file_get(b->binder->files, b->entry.id, &b->own);
}

int bind_name(struct binder *binder, struct node *node, const struct place *place,
              const struct inode *inode, enum bind_reach reach, struct bound *bound)
{
    struct binding b = {binder, node, inode};
    int err = place->dir ? find_own(&b, place) : 0;

    assert(lock_is_held(LOCK_NAMES) && !node_is_alias(node));
    *bound = (struct bound){0};
    if (!err)
        err = b.own || reach != BIND_OWN ? find_rival(&b) : -ENOENT;
    if (err) {
        file_put(b.own);
        return err;
    }

    struct name_facts facts = facts_of(&b);
    enum verdict verdict = decide(&facts);
    if (verdict == VERDICT_NEW && reach == BIND_CREATE) {
        /* A catalog's last room is kept for deletions. With no name, a record goes when it is
         * closed. */
        bool has_room = !catalog_admit(binder->catalog, DEMAND_CHANGE);
        return bind_new(binder, node, has_room ? place : &(struct place){0}, inode,
                        &bound->of_inode);
    }

    err = carry_out(&b, verdict);
    bool own_has_inode = verdict == VERDICT_KEEP || verdict == VERDICT_TAKE_OVER;
    if (!err)
        *bound = (struct bound){own_has_inode ? b.own : b.rival,
                                verdict == VERDICT_APART ? b.own : NULL};
    if (b.own != bound->of_inode && b.own != bound->apart)
        file_put(b.own);
    if (b.rival != bound->of_inode)
        file_put(b.rival);
    return err;
}
