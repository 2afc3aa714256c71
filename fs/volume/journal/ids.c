/* The ids of records. Those that one owner gives out are an *era*, and share a random salt. */
#include "fs/volume/journal/inside.h"

/* If the era cannot be stored, the next owner finds another salt, and old handles are stale. */
int64_t journal_new_id(struct journal *journal)
{
    assert(lock_is_held(LOCK_NAMES));
    if (journal->next_id == journal->era_from)
        catalog_begin_era(journal->catalog, journal->era_from, journal->salt);
    return journal->next_id++;
}

int64_t journal_next_id(const struct journal *journal)
{
    return journal->next_id;
}

int64_t journal_provisional_from(const struct journal *journal)
{
    return journal->provisional_from;
}

int journal_salt(struct journal *journal, int64_t id, uint64_t *salt)
{
    struct era *seen = &journal->seen;
    bool is_known = id >= journal->era_from || (id >= seen->first && id <= seen->last);
    int err = is_known ? 0 : catalog_get_era(journal->catalog, id, seen);

    assert(lock_is_held(LOCK_NAMES));
    *salt = id >= journal->era_from ? journal->salt : seen->salt;
    return err;
}
