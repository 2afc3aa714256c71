/* Binding one name of a regular file: takes the facts to decide.h, and carries out its verdict. */
#include "fs/volume/binding/facts.h"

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
        err = binding_next_name(b, b->own, leaving, &name);
        if (!err)
            err = entry_repoint(b->binder, &name, file_id(*copy));
    }
    intent_barrier(b->binder->journal);
    return err && err != -ENOENT ? err : file_orphan(b->own);
}

/* 1 if one of the record's names leads to another inode. A change to any of them moves ctime. */
static int has_stray_name(struct binding *b, const struct record *record)
{
    bool is_ours = has_hint_of(b->binder, record, b->node);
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

    err = binding_next_name(b, b->own, ELSEWHERE, &name);
    if (err == -ENOENT && many)
        many->surveyed = stamp_digest(b->inode);
    return err == -ENOENT ? 0 : err ? err : 1;
}

/* The name keeps its sums, and stops sharing them with names that lead to other inodes. */
static int separate(struct binding *b)
{
    struct record record = file_view(b->own).record;
    bool tied_elsewhere = is_tied_elsewhere(b->binder, b->own, b->node, b->inode);
    bool we_stay = !tied_elsewhere && (has_hint_of(b->binder, &record, b->node) ||
                                       tied_file(b->binder, b->node) == b->own);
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

/* The record of a node that is in use has met it, and may be ahead of what was seen of it. */
static void meet(const struct binding *b, struct file *file)
{
    if (tied_file(b->binder, b->node) != file)
        file_meet(file, b->inode);
}

static int keep(struct binding *b)
{
    int err = separate(b);

    meet(b, b->own);
    return err ? err : file_set_hint(b->own, node_hint(b->node));
}

/* Another file has been put at the name, so a difference is an edit, whatever the mtime says. */
static int set_apart(struct binding *b)
{
    int err = separate(b);
    struct record record = file_view(b->own).record;

    meet(b, b->own);
    if (!stamp_equal(record.stamp, stamp_of(b->inode)) && !has_hint_of(b->binder, &record, b->node))
        file_note(b->own, NOTE_TOUCHED);
    return err || !has_hint_of(b->binder, &record, b->node)
               ? err
               : file_set_hint(b->own, (struct hint){0});
}

/* ---- Taking the rival's ---- */

/* A name that has gone is forgotten. One that leads to another file keeps a copy of the sums. */
static int give_up(const struct binding *b, const struct entry *name)
{
    struct file *copy = NULL;
    int where = binding_locate(b, name);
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
        err = binding_next_name(b, b->rival, GONE | ELSEWHERE, &old);
    bool moved = !err && old.id;
    if (err && err != -ENOENT)
        return err;
    if (!names) /* no checkpoint has had a reason to sync it */
        journal_include(b->binder->journal, b->node);
    if (names && !moved)
        file_note(b->rival, NOTE_LINKED);

    meet(b, b->rival);
    b->entry.id = file_id(b->rival);
    err = entry_add(b->binder, &b->entry);
    if (!err && moved)
        err = give_up(b, &old);
    if (!err && moved)
        file_note(b->rival, NOTE_MOVED);
    intent_barrier(b->binder->journal);
    return err ? err : file_set_hint(b->rival, node_hint(b->node));
}

static int make_record(struct binder *binder, struct node *node, const struct inode *inode,
                       struct file **out)
{
    struct file *in_use = tied_without_record(binder, node);

    if (!in_use)
        return file_new(binder->files, inode, out);
    *out = file_hold(in_use);
    return file_give_record(in_use, inode);
}

int bind_new(struct binder *binder, struct node *node, const struct place *place,
             const struct inode *inode, struct file **out)
{
    int64_t parent = 0;

    *out = NULL;
    if (ruling_ignores(binder, node))
        return -EIGNORED;

    int err = place->dir ? bind_directory(binder, place->dir, &parent) : 0;
    struct change change = change_begin(binder->journal);
    if (!err)
        err = make_record(binder, node, inode, out);
    if (!err && place->dir) {
        struct entry entry = entry_make(parent, place->name, false, file_id(*out));
        journal_include(binder->journal, node);
        journal_include(binder->journal, place->dir);
        err = entry_add(binder, &entry);
        if (!err)
            err = vanished_supersede(binder, &entry);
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

static int hand_over(struct binding *b)
{
    meet(b, b->own);
    if (file_has_inherited(b->own))
        file_note(b->rival, NOTE_INHERITED);
    return binding_hand_over_sums(b);
}

static int carry_out(struct binding *b, enum verdict verdict, const struct name_facts *facts)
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
        err = facts->sums == SUMS_UNKNOWN ? hand_over(b) : 0;
        if (!err)
            err = entry_drop(b->binder, &b->entry, END_MERGED);
        return err ? err : join(b);
    case VERDICT_ADOPT:
        err = entry_drop(b->binder, &b->entry, END_ADOPTED);
        return err ? err : join(b);
    case VERDICT_TAKE_OVER:
        file_note(b->rival, NOTE_TOUCHED);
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
    if (err == -ENOENT)
        err = vanished_recall(b->binder, place, b->inode, &b->entry);

    bool respelt = err == -ENOENT;
    if (respelt)
        err = entry_respell(b->binder, place, &b->entry);
    if (err)
        return err == -ENOENT ? 0 : err;
    err = file_get(b->binder->files, b->entry.id, &b->own);
    if (!err && respelt)
        file_note(b->own, NOTE_MOVED);
    return err;
}

int bind_name(struct binder *binder, struct node *node, const struct place *place,
              const struct inode *inode, enum bind_reach reach, struct bound *bound)
{
    struct binding b = {binder, node, inode};
    struct name_facts facts;
    int err = place->dir ? find_own(&b, place) : 0;

    assert(lock_is_held(LOCK_NAMES) && !node_alias(node));
    *bound = (struct bound){0};
    if (!err)
        err = b.own || reach > BIND_OWN ? binding_gather(&b, &facts) : -ENOENT;
    if (err) {
        file_put(b.rival);
        file_put(b.own);
        return err;
    }

    enum verdict verdict = decide(&facts);
    if (verdict == VERDICT_NEW && reach == BIND_CREATE) {
        /* A catalog's last room is for deletions. With no name, a record goes at its close. */
        bool has_room = !catalog_admit(binder->catalog, DEMAND_CHANGE);
        return bind_new(binder, node, has_room ? place : &(struct place){0}, inode,
                        &bound->of_inode);
    }

    /* Keeping can mean a look at every other name, so a mere lookup leaves that to an open. */
    err = verdict == VERDICT_KEEP && reach == BIND_LOOK ? 0 : carry_out(&b, verdict, &facts);
    bool own_has_inode = verdict == VERDICT_KEEP || verdict == VERDICT_TAKE_OVER;
    if (!err)
        *bound = (struct bound){own_has_inode ? b.own : b.rival,
                                verdict == VERDICT_APART ? b.own : NULL};
    if (bound->apart)
        bound->alias =
            facts.sums == SUMS_DIFFERENT || facts.has_finding ? ALIAS_DISTINCT : ALIAS_UNSURE;
    if (b.own != bound->of_inode && b.own != bound->apart)
        file_put(b.own);
    if (b.rival != bound->of_inode)
        file_put(b.rival);
    return err;
}
