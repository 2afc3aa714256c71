#include <string.h>

#include "fs/volume/internal.h"

#define MISSES_FOR_DIRECTORY 16
#define MISSES_FOR_SUBTREE 32
#define NO_TICKET UINT64_MAX

struct intent {
    struct hash_link link;
    struct intent_row row;
    uint64_t ticket;      /* of the commit that holds the row */
    uint64_t wide_ticket; /* of the wide intent that stood in for it, or NO_TICKET */
    uint64_t epoch;       /* of its last use */
    uint64_t lowest;      /* byte, in that epoch */
};

static uint64_t intent_hash(enum intent_kind kind, int64_t record, const char *name)
{
    return hash_key((uint64_t)record << 3 | kind, name, name ? strlen(name) : 0);
}

static bool is_wide(const struct intent_row *row)
{
    return row->kind == INTENT_DIRECTORY || row->kind == INTENT_SUBTREE;
}

static bool covers(const struct intent_row *row, const struct intent_row *wanted)
{
    return row->kind == wanted->kind && row->record == wanted->record &&
           !(wanted->flags & ~row->flags) && row->range.start <= wanted->range.start &&
           row->range.end >= wanted->range.end && (!row->name || !strcmp(row->name, wanted->name));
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

static int add(struct volume *volume, struct intent_row row, struct intent **out)
{
    struct intents *intents = &volume->intents;

    row.serial = ++intents->last_serial;
    int err = catalog_put_intent(volume->catalog, &row);
    if (err)
        return err;

    struct intent *intent = *out = xcalloc(1, sizeof(*intent));
    row.name = row.name ? xstrdup(row.name) : NULL;
    row.path = NULL;
    *intent = (struct intent){.row = row,
                              .ticket = catalog_ticket(volume->catalog),
                              .wide_ticket = NO_TICKET,
                              .epoch = intents->epoch,
                              .lowest = row.range.start};
    hash_insert(&intents->table, &intent->link, intent_hash(row.kind, row.record, row.name));
    intents->wide_count += is_wide(&row);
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

/* Lets a wide intent stand in for `intent`, or counts the miss and perhaps makes one. */
static int seek_wide(struct volume *volume, struct node *node, unsigned flags,
                     struct intent *intent)
{
    struct intents *intents = &volume->intents;
    int64_t ancestry[ANCESTRY_MAX];
    size_t count = intents->moving ? 0 : node_ancestry(node, ancestry);
    struct intent *wide = count ? find_wide(intents, ancestry, count, flags) : NULL;

    if (wide)
        intent->wide_ticket = wide->ticket;
    if (wide || !count)
        return 0;

    note_miss(intents, ancestry, count);
    if (intents->misses <= MISSES_FOR_DIRECTORY)
        return 0;
    bool subtree = intents->misses > MISSES_FOR_SUBTREE;
    return add(volume,
               (struct intent_row){.kind = subtree ? INTENT_SUBTREE : INTENT_DIRECTORY,
                                   .flags = flags,
                                   .record = subtree ? intents->common[0] : ancestry[0]},
               &wide);
}

static void raise_ticket(const struct intents *intents, const struct intent *intent, unsigned flags,
                         uint64_t *ticket)
{
    uint64_t needed =
        flags & COVER_WIDE ? MIN(intent->ticket, intent->wide_ticket) : intent->ticket;

    *ticket = MAX(*ticket, MAX(needed, intents->barrier));
}

int intent_cover_name(struct node *dir, int64_t dir_record, const char *name, unsigned flags,
                      uint64_t *ticket)
{
    struct volume *volume = dir->tree->volume;
    struct intents *intents = &volume->intents;
    AUTO_FREE char *path = node_path(dir);
    struct intent_row row = {
        .kind = INTENT_NAME, .record = dir_record, .name = (char *)name, .path = path};
    int err = 0;

    pthread_mutex_lock(&intents->mutex);
    struct intent *intent = find(intents, &row);
    if (!intent && !(err = add(volume, row, &intent)) && flags & COVER_WIDE)
        err = seek_wide(volume, dir, 0, intent);
    if (!err)
        raise_ticket(intents, intent, flags, ticket);
    pthread_mutex_unlock(&intents->mutex);
    return err;
}

/* With an intent that waited, the catalog on disk may show the file as large, or not as it is. */
static bool has_only_wide_born(const struct intents *intents, int64_t record)
{
    for (struct hash_link *link =
             hash_find(&intents->table, intent_hash(INTENT_BYTES, record, NULL));
         link; link = hash_find_next(link))
        if (container_of(link, struct intent, link)->wide_ticket == NO_TICKET)
            return false;
    return true;
}

int intent_cover_bytes(struct node *node, int64_t record, struct range needed, struct range padded,
                       unsigned flags, uint64_t *ticket, bool *missed)
{
    struct volume *volume = node->tree->volume;
    struct intents *intents = &volume->intents;
    struct intent_row row = {.kind = INTENT_BYTES,
                             .flags = flags & COVER_REPLACES ? INTENT_REPLACES : 0,
                             .record = record,
                             .range = needed};
    int err = 0;

    pthread_mutex_lock(&intents->mutex);
    struct intent *intent = find(intents, &row);
    *missed = !intent;
    if (!intent) {
        bool may_be_wide = flags & COVER_WIDE && has_only_wide_born(intents, record);
        row.range = padded;
        if (!(err = add(volume, row, &intent)) && may_be_wide)
            err = seek_wide(volume, node, INTENT_CONTENT, intent);
    }
    if (!err)
        raise_ticket(intents, intent, flags, ticket);
    pthread_mutex_unlock(&intents->mutex);
    return err;
}

void intent_barrier(struct volume *volume)
{
    pthread_mutex_lock(&volume->intents.mutex);
    volume->intents.barrier = catalog_ticket(volume->catalog);
    pthread_mutex_unlock(&volume->intents.mutex);
    checkpoint_request(volume);
}

int intent_begin_move(struct volume *volume, const char *from, const char *to, uint64_t inode,
                      bool exchange, int64_t *serial)
{
    pthread_mutex_lock(&volume->intents.mutex);
    volume->intents.moving = true;
    *serial = ++volume->intents.last_serial;
    pthread_mutex_unlock(&volume->intents.mutex);

    struct intent_row row = {*serial,
                             INTENT_MOVE,
                             exchange ? INTENT_EXCHANGE : 0,
                             .range.start = inode,
                             .name = (char *)from,
                             .path = (char *)to};
    int err = catalog_put_intent(volume->catalog, &row);
    return err ? err : catalog_wait(volume->catalog, catalog_ticket(volume->catalog));
}

void intent_end_move(struct volume *volume)
{
    pthread_mutex_lock(&volume->intents.mutex);
    volume->intents.moving = false;
    volume->intents.barrier = catalog_ticket(volume->catalog);
    pthread_mutex_unlock(&volume->intents.mutex);
}

void intents_snapshot(struct volume *volume)
{
    pthread_mutex_lock(&volume->intents.mutex);
    volume->intents.epoch++;
    volume->intents.misses = 0;
    pthread_mutex_unlock(&volume->intents.mutex);
}

static void forget(struct intents *intents, struct intent *intent)
{
    intents->wide_count -= is_wide(&intent->row);
    hash_remove(&intents->table, &intent->link);
    free(intent->row.name);
    free(intent);
}

static int retire(struct volume *volume, struct intent *intent)
{
    struct intent_row narrowed = intent->row;
    int err = 0;

    if (intent->epoch != volume->intents.epoch) {
        if (!(err = catalog_delete_intent(volume->catalog, intent->row.serial)))
            forget(&volume->intents, intent);
    } else if (narrowed.range.end == TO_THE_END && intent->lowest > narrowed.range.start) {
        narrowed.range.start = intent->lowest; /* a growing file is not read again from its start */
        if (!(err = catalog_put_intent(volume->catalog, &narrowed)))
            intent->row = narrowed;
    }
    return err;
}

int intents_retire(struct volume *volume)
{
    struct intents *intents = &volume->intents;
    int err = 0;

    pthread_mutex_lock(&intents->mutex);
    for (struct hash_link *link = hash_walk(&intents->table, NULL), *next; link && !err;
         link = next) {
        next = hash_walk(&intents->table, link);
        err = retire(volume, container_of(link, struct intent, link));
    }
    intents->barrier = catalog_ticket(volume->catalog);
    pthread_mutex_unlock(&intents->mutex);
    return err;
}

size_t intents_count(struct volume *volume)
{
    pthread_mutex_lock(&volume->intents.mutex);
    size_t count = volume->intents.table.count;
    pthread_mutex_unlock(&volume->intents.mutex);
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
