/* What parity there is. making.c makes it. */
#include "fs/volume/sources/parity.h"

#include "fs/volume/sources/inside.h"

bool parity_is_made(struct sources *sources)
{
    return home_parity(sources->home) && !home_is_scratch(sources->home) &&
           !home_failure(sources->home);
}

size_t parity_stripe_memory(struct sources *sources)
{
    struct ranges all = {&(struct range){0, STRIPE_SIZE / PARITY_BLOCK}, 1};

    return layout_of(STRIPE_SIZE, &all, MAX(home_parity(sources->home), 1)).stored_size;
}

/* What the stripes were made from, with zeros between them, must add up to the file. */
int parity_coverage(struct sources *sources, struct file *file, struct coverage_memo *memo,
                    struct coverage *coverage)
{
    struct record record = file_view(file).record;
    struct known_sums whole = {record.total.known & SUMS_CRC};
    AUTO_STRIPE struct stripe stripe = {0};
    uint64_t covered = 0;
    bool usable = !(record.flags & RECORD_EXPECTED);
    int err;

    *coverage = (struct coverage){0};
    for (uint64_t next = 0;
         !(err = catalog_next_stripe(sources->catalog, record.id, next, &stripe));
         next = stripe.number + 1) {
        struct range bytes = stripe_range(stripe.number, record.stamp.size);
        bool held = packs_hold(sources->packs, stripe.extent, memo);

        coverage->bytes += held ? stripe.extent.length : 0;
        if (bytes.start == bytes.end) /* the file has shrunk */
            continue;
        usable &= held && stripe.size == bytes.end - bytes.start &&
                  stripe.percent >= home_parity(sources->home);
        known_extend(&whole, bytes.start - covered);
        known_append(&whole, &stripe.sums, bytes.end - bytes.start);
        covered = bytes.end;
    }
    known_extend(&whole, record.stamp.size - covered);
    coverage->complete = usable && (record.stamp.size == 0 || known_agree(&whole, &record.total));
    return err == -ENOENT ? 0 : err;
}

int parity_abandon(struct sources *sources, int64_t id)
{
    int err = packs_drop(sources->packs, id, 0, TO_THE_END);

    return err ? err : catalog_delete_due(sources->catalog, id);
}

void parity_evict(struct sources *sources)
{
    packs_evict(sources->packs);
}

void parity_recover(struct sources *sources)
{
    packs_recover(sources->packs);
}

int parity_tidy(struct sources *sources, bool thorough, const struct cancel *cancel)
{
    int err = 0;

    for (int64_t id = 0; thorough && !err;) {
        err = cancel_check(cancel) ? -ENOENT : catalog_next_abandoned(sources->catalog, id, &id);
        if (!err)
            err = parity_abandon(sources, id);
    }

    int untidy = packs_tidy(sources->packs, thorough, cancel);
    return err && err != -ENOENT ? err : untidy;
}
