/*
 * A name that has come back in another spelling: with its accents apart, from a Mac, or in another
 * case on a store that ignores case. Its entry follows, if the old spelling is no longer there.
 *
 * The catalog has no index by spelling, and needs none. Its names are in order, so the search goes
 * a letter at a time, and drops a way of writing it as soon as no entry begins like that.
 */
#include <string.h>

#include "fs/volume/binding/inside.h"
#include "fs/volume/store/spelling.h"

struct search {
    struct binder *binder;
    const struct place *place;
    const struct name_table *table;
    bool any_case;
    struct entry found; /* its name is as far as the search has got */
};

static int has_prefix(struct search *s)
{
    struct entry next = entry_make(s->found.parent, s->found.name, false, 0);
    int err = s->table->next(s->binder->catalog, next.parent, &next);

    return err || after_prefix(next.name, s->found.name) ? err : -ENOENT;
}

/* -ENOENT unless there is an entry by that name, and the disk has no such name beside ours. */
static int check_whole(struct search *s)
{
    struct entry *found = &s->found;
    AUTO_FREE char *spelled = NULL;

    if (!strcmp(found->name, s->place->name))
        return -ENOENT;

    int err = s->table->get(s->binder->catalog, found);
    if (err)
        return err;
    err = node_spell(s->place->dir, found->name, &spelled);
    if (err)
        return err == -ENOENT || err == -ENAMETOOLONG ? 0 : err;
    return spelled && !strcmp(spelled, s->place->name) ? 0 : -ENOENT;
}

/* Tries each spelling of `rest` after the first `length` bytes of s->found.name. */
static int search_from(struct search *s, size_t length, const char *rest)
{
    struct spellings letter;
    int err = -ENOENT;

    if (!*rest)
        return check_whole(s);
    spellings_of_first(rest, s->any_case, &letter);
    rest += letter.length;
    for (size_t i = 0; i < letter.count && err == -ENOENT; i++) {
        size_t end = length + strlen(letter.ways[i]);
        if (end >= sizeof(s->found.name) - 1)
            continue;
        memcpy(s->found.name + length, letter.ways[i], end - length + 1);
        err = letter.count > 1 && *rest ? has_prefix(s) : 0;
        if (!err)
            err = search_from(s, end, rest);
    }
    spellings_clear(&letter);
    return err;
}

int find_other_spelling(struct binder *binder, const struct place *place,
                        const struct name_table *table, struct entry *name)
{
    struct search s = {binder, place, table, node_folds_case(place->dir), *name};
    AUTO_FREE char *other = s.any_case ? NULL : spelling_other_form(place->name);
    int err = s.any_case || other ? search_from(&s, 0, place->name) : -ENOENT;

    if (!err)
        *name = s.found;
    return err;
}

static int get_entry(struct catalog *catalog, struct entry *name)
{
    return catalog_get_entry(catalog, name->parent, name->name, name->is_dir, &name->id);
}

int entry_respell(struct binder *binder, const struct place *place, struct entry *entry)
{
    static const struct name_table table = {get_entry, catalog_next_child};
    struct entry old = *entry;
    int err = find_other_spelling(binder, place, &table, &old);

    if (err)
        return err;
    entry->id = old.id;
    journal_include(binder->journal, place->dir);
    return entry_move(binder, &old, entry);
}
