#include <string.h>

#include "fs/volume/journal/inside.h"

#define MISSES_FOR_DIRECTORY 16
#define MISSES_FOR_SUBTREE 32

struct intent {
    struct hash_link link;
    struct intent_row row;
    uint64_t ticket;      /* of the commit that holds the row */
    uint64_t wide_ticket; /* or the wide intent that stood in for it, if one did */
    uint64_t epoch;       /* of its last use */
    uint64_t lowest;      /* byte, in that epoch */
};

static uint64_t intent_hash(enum intent_kind kind, int64_t record, const char *name)
{
    return hash_key((uint64_t)record << 3 | kind, name, name ? strlen(name) : 0);
}

static void count_wide(struct intents *intents, const struct intent_row *row, int step)
{
    intents->wide_count += intent_is_wide(row) ? (size_t)step : 0;
    intents->wide_content_count += row->flags & INTENT_CONTENT ? (size_t)step : 0;
}

static bool covers(const struct intent_row *row, const struct intent_row *wanted)
{
    return row->kind == wanted->kind && row->record == wanted->record &&
           !(wanted->flags & ~row->flags) && row->range.start <= wanted->range.start &&
           row->range.end >= wanted->range.end &&
           (!wanted->name || !strcmp(row->name, wanted->name));
}

static struct intent *use(const struct intents *intents, struct intent *intent, uint64_t start)
{
    intent->lowest = intent->epoch == intents->epoch ? MIN(intent->lowest, start) : start;
    intent->epoch = intents->epoch;
    return intent;
}

static struct intent *find(const struct intents *intents, const struct intent_row *wanted)
{
    uint64_t hash = intent_hash(wanted->kind, wanted->record, wanted->name);

    for (struct hash_link *link = hash_find(&intents->table, hash); link;
         link = hash_find_next(link)) {
        struct intent *intent = container_of(link, struct intent, link);
        if (covers(&intent->row, wanted))
            return use(intents, intent, wanted->range.start);
    }
    return NULL;
}

static int add(struct journal *journal, struct intent_row row, struct intent **out)
{
    struct intents *intents = &journal->intents;

    row.serial = ++intents->last_serial;
    int err = catalog_put_intent(journal->catalog, &row);
    if (err)
        return err;

    struct intent *intent = *out = xcalloc(1, sizeof(*intent));
    row.name = row.name ? xstrdup(row.name) : NULL;
    row.path = NULL;
    *intent = (struct intent){.row = row, .epoch = intents->epoch, .lowest = row.range.start};
    intent->ticket = intent->wide_ticket = catalog_ticket(journal->catalog);
    hash_insert(&intents->table, &intent->link, intent_hash(row.kind, row.record, row.name));
    count_wide(intents, &row, 1);
    return 0;
}

static struct intent *find_wide(const struct intents *intents, const int64_t *ancestry,
                                size_t count, unsigned flags)
{
    struct intent_row wanted = {.kind = INTENT_DIRECTORY, .flags = flags, .record = ancestry[0]};
    struct intent *wide = intents->wide_count ? find(intents, &wanted) : NULL;

    wanted.kind = INTENT_SUBTREE;
    for (size_t i = 0; i < count && intents->wide_count && !wide; i++) {
        wanted.record = ancestry[i];
        wide = find(intents, &wanted);
    }
    return wide;
}

/* Narrows intents.common to the ancestors that it shares with `ancestry`. */
static void note_miss(struct intents *intents, const int64_t *ancestry, size_t count)
{
    size_t first = 0;

    for (; first < count && intents->misses; first++) {
        bool shared = false;
        for (size_t i = 0; i < intents->common_count; i++)
            shared |= intents->common[i] == ancestry[first];
        if (shared)
            break;
    }
    if (first == count)
        first = 0;
    intents->common_count = count - first;
    memcpy(intents->common, ancestry + first, intents->common_count * sizeof(*ancestry));
    intents->misses++;
}

/* Counts a wait that a wide intent would have saved, and makes one if there have been enough. */
static int miss_wide(struct journal *journal, const int64_t *ancestry, size_t count, unsigned flags)
{
    struct intents *intents = &journal->intents;
    struct intent *wide;

    note_miss(intents, ancestry, count);
    if (intents->misses <= MISSES_FOR_DIRECTORY)
        return 0;
    bool subtree = intents->misses > MISSES_FOR_SUBTREE;
    return add(journal,
               (struct intent_row){.kind = subtree ? INTENT_SUBTREE : INTENT_DIRECTORY,
                                   .flags = flags,
                                   .record = subtree ? intents->common[0] : ancestry[0],
                                   .range.end = home_settings(journal->home)->generation},
               &wide);
}

/* As add(), but a wide intent over `node` may stand in. */
static int add_under_wide(struct journal *journal, struct node *node, struct intent_row row,
                          struct intent **out)
{
    unsigned flags = row.kind == INTENT_BYTES ? INTENT_CONTENT : 0;
    int64_t ancestry[ANCESTRY_MAX];
    size_t count = journal->intents.moving ? 0 : node_ancestry(node, ancestry);
    struct intent *wide = count ? find_wide(&journal->intents, ancestry, count, flags) : NULL;

    row.flags |= wide ? INTENT_WIDE_BORN : 0;
    int err = add(journal, row, out);
    if (!err && wide)
        (*out)->wide_ticket = wide->ticket;
    return err || wide || !count ? err : miss_wide(journal, ancestry, count, flags);
}

static void raise_ticket(const struct intents *intents, const struct intent *intent,
                         bool may_be_wide, uint64_t *ticket)
{
    uint64_t needed = may_be_wide ? intent->wide_ticket : intent->ticket;

    *ticket = MAX(*ticket, MAX(needed, intents->barrier));
}

int intent_cover_name(struct journal *journal, struct node *dir, int64_t dir_record,
                      const char *name, bool may_be_wide, uint64_t *ticket)
{
    struct intents *intents = &journal->intents;
    AUTO_FREE char *path = node_path(dir);
    struct intent_row row = {
        .kind = INTENT_NAME, .record = dir_record, .name = (char *)name, .path = path};
    int err = 0;

    lock_take(&intents->lock);
    struct intent *intent = find(intents, &row);
    if (!intent)
        err = may_be_wide ? add_under_wide(journal, dir, row, &intent) : add(journal, row, &intent);
    if (!err)
        raise_ticket(intents, intent, may_be_wide, ticket);
    lock_drop(&intents->lock);
    return err;
}

/* With an intent that waited, the catalog on disk may show the file as large, or not as it is. */
static bool has_only_wide_born(const struct intents *intents, int64_t record)
{
    for (struct hash_link *link =
             hash_find(&intents->table, intent_hash(INTENT_BYTES, record, NULL));
         link; link = hash_find_next(link))
        if (!(container_of(link, struct intent, link)->row.flags & INTENT_WIDE_BORN))
            return false;
    return true;
}

int intent_cover_bytes(struct journal *journal, struct node *node, struct byte_cover *cover,
                       uint64_t *ticket)
{
    struct intents *intents = &journal->intents;
    struct intent_row row = {.kind = INTENT_BYTES,
                             .record = cover->record,
                             .range = cover->needed,
                             .path = (char *)cover->outcome};
    int err = 0;

    lock_take(&intents->lock);
    struct intent *intent = cover->outcome ? NULL : find(intents, &row);
    cover->missed = !intent;
    if (!intent) {
        bool may_be_wide = cover->may_be_wide && has_only_wide_born(intents, cover->record);
        row.range = cover->padded;
        err =
            may_be_wide ? add_under_wide(journal, node, row, &intent) : add(journal, row, &intent);
    }
    if (!err)
        raise_ticket(intents, intent, cover->may_be_wide, ticket);
    lock_drop(&intents->lock);
    return err;
}

int intent_cover_stamp(struct journal *journal, int64_t record, bool insist, uint64_t *ticket)
{
    struct intents *intents = &journal->intents;
    struct intent_row row = {.kind = INTENT_BYTES, .record = record};

    lock_take(&intents->lock);
    struct intent *intent = find(intents, &row);
    int err = intent ? 0 : add(journal, row, &intent);

    /* A wide intent that is written later cannot commit sooner. */
    if (!err && (insist || intents->wide_content_count))
        raise_ticket(intents, intent, true, ticket);
    *ticket = MAX(*ticket, intents->barrier);
    lock_drop(&intents->lock);
    return err;
}

bool intent_is_in_flight(struct journal *journal, int64_t record, uint64_t size)
{
    struct intents *intents = &journal->intents;

    lock_take(&intents->lock);
    bool in_flight = (intents->wide_content_count && size <= WIDE_FILE_SIZE) ||
                     hash_find(&intents->table, intent_hash(INTENT_BYTES, record, NULL));
    lock_drop(&intents->lock);
    return in_flight;
}

void intent_heed_barrier(struct journal *journal, uint64_t *ticket)
{
    lock_take(&journal->intents.lock);
    *ticket = MAX(*ticket, journal->intents.barrier);
    lock_drop(&journal->intents.lock);
}

void intent_barrier(struct journal *journal)
{
    lock_take(&journal->intents.lock);
    journal->intents.barrier = catalog_ticket(journal->catalog);
    lock_drop(&journal->intents.lock);
    journal_request(journal);
}

int intent_begin_move(struct journal *journal, const char *from, const char *to, uint64_t inode,
                      bool exchange, int64_t *serial)
{
    lock_take(&journal->intents.lock);
    journal->intents.moving = true;
    *serial = ++journal->intents.last_serial;
    lock_drop(&journal->intents.lock);

    struct intent_row row = {*serial,
                             INTENT_MOVE,
                             exchange ? INTENT_EXCHANGE : 0,
                             .range = {inode, home_settings(journal->home)->generation},
                             .name = (char *)from,
                             .path = (char *)to};
    int err = catalog_put_intent(journal->catalog, &row);
    return err ? err : catalog_sync(journal->catalog);
}

void intent_end_move(struct journal *journal)
{
    lock_take(&journal->intents.lock);
    journal->intents.moving = false;
    journal->intents.barrier = catalog_ticket(journal->catalog);
    lock_drop(&journal->intents.lock);
}

void intents_snapshot(struct intents *intents)
{
    lock_take(&intents->lock);
    intents->epoch++;
    intents->misses = 0;
    lock_drop(&intents->lock);
}

static void forget(struct intents *intents, struct intent *intent)
{
    count_wide(intents, &intent->row, -1);
    hash_remove(&intents->table, &intent->link);
    free(intent->row.name);
    free(intent);
}

static int retire(struct journal *journal, struct intent *intent)
{
    struct intent_row narrowed = intent->row;
    int err = 0;

    if (intent->epoch != journal->intents.epoch) {
        err = catalog_delete_intent(journal->catalog, intent->row.serial);
        if (!err)
            forget(&journal->intents, intent);
    } else if (narrowed.range.end == TO_THE_END && intent->lowest > narrowed.range.start) {
        narrowed.range.start = intent->lowest; /* a growing file is not read again from its start */
        err = catalog_put_intent(journal->catalog, &narrowed);
        if (!err)
            intent->row = narrowed;
    }
    return err;
}

int intents_retire(struct journal *journal)
{
    struct intents *intents = &journal->intents;
    int err = 0;

    lock_take(&intents->lock);
    for (struct hash_link *link = hash_walk(&intents->table, NULL), *next; link && !err;
         link = next) {
        next = hash_walk(&intents->table, link);
        err = retire(journal, container_of(link, struct intent, link));
    }
    intents->barrier = catalog_ticket(journal->catalog);
    lock_drop(&intents->lock);
    return err;
}

size_t intents_count(struct intents *intents)
{
    lock_take(&intents->lock);
    size_t count = intents->table.count;
    lock_drop(&intents->lock);
    return count;
}

void intents_free(struct intents *intents)
{
    for (struct hash_link *link = hash_walk(&intents->table, NULL), *next; link; link = next) {
        next = hash_walk(&intents->table, link);
        forget(intents, container_of(link, struct intent, link));
    }
    hash_free(&intents->table);
}
