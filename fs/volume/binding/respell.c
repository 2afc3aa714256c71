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
    bool any_case;
    struct entry found; /* its name is as far as the search has got */
};

static int has_prefix(struct search *s)
{
    struct entry next = entry_make(s->found.parent, s->found.name, false, 0);
    int err = catalog_next_child(s->binder->catalog, next.parent, &next);

    return err || after_prefix(next.name, s->found.name) ? err : -ENOENT;
}

/* -ENOENT unless there is an entry by that name, and the disk has no such name beside ours. */
static int check_whole(struct search *s)
{
    struct entry *found = &s->found;
    AUTO_FREE char *spelled = NULL;

    if (!strcmp(found->name, s->place->name))
        return -ENOENT;

    int err = catalog_get_entry(s->binder->catalog, found->parent, found->name, found->is_dir,
                                &found->id);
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

int entry_respell(struct binder *binder, const struct place *place, struct entry *entry)
{
    struct search s = {binder, place, node_folds_case(place->dir), *entry};
    AUTO_FREE char *other = s.any_case ? NULL : spelling_other_form(place->name);
    AUTO_FREE char *composed = s.any_case || other ? spelling_composed(place->name) : NULL;
    int err = composed ? search_from(&s, 0, composed) : -ENOENT;

    if (err)
        return err;
    entry->id = s.found.id;
    journal_include(binder->journal, place->dir);
    return entry_move(binder, &s.found, entry);
}
