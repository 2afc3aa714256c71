/*
 * The binder's lock, and the claims that let changes to different directories overlap.
 *
 * Between a change to a directory and its entry in the catalog, the two disagree, and whoever saw
 * that would take a file for new, moved or missing. Holding the lock meanwhile would make every
 * change wait for the disk behind every other. So a change may *claim* its directories and files,
 * and let go of the lock while it works on the disk.
 *
 * Binding a name looks beyond it only at the other names of its record or its inode. So a change to
 * a file that has no other concerns nobody who keeps out of its claim. All else waits for every
 * claim to end, and while anything does, no new one is granted.
 */
#include "fs/volume/binding/inside.h"

static bool overlap(const struct claim *a, const struct claim *b)
{
    for (size_t i = 0; i < ARRAY_SIZE(a->nodes); i++)
        for (size_t j = 0; j < ARRAY_SIZE(b->nodes); j++)
            if (a->nodes[i] && a->nodes[i] == b->nodes[j])
                return true;
    return false;
}

static bool is_claimed(const struct binder *binder, const struct claim *wanted)
{
    for (const struct claim *claim = binder->claims; claim; claim = claim->next)
        if (!wanted || overlap(claim, wanted))
            return true;
    return false;
}

void binder_lock_for(struct binder *binder, const struct claim *wanted)
{
    lock_take(&binder->lock);
    while (is_claimed(binder, wanted)) {
        binder->claim_waiters++;
        pthread_cond_wait(&binder->unclaimed, &binder->lock.mutex);
        binder->claim_waiters--;
    }
}

void binder_lock(struct binder *binder)
{
    binder_lock_for(binder, NULL);
}

void binder_unlock(struct binder *binder)
{
    lock_drop(&binder->lock);
}

bool binder_has_claims(const struct binder *binder)
{
    assert(lock_is_held(LOCK_NAMES));
    return binder->claims;
}

bool binder_claim(struct binder *binder, struct claim *claim)
{
    assert(lock_is_held(LOCK_NAMES));
    if (binder->claim_waiters || is_claimed(binder, claim))
        return false;
    claim->next = binder->claims;
    binder->claims = claim;
    lock_drop(&binder->lock);
    return true;
}

void binder_end_claim(struct binder *binder, struct claim *claim)
{
    struct claim **link = &binder->claims;

    lock_take(&binder->lock);
    while (*link != claim)
        link = &(*link)->next;
    *link = claim->next;
    if (binder->claim_waiters)
        pthread_cond_broadcast(&binder->unclaimed);
}
