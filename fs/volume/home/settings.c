/* The settings of an open volume, which can change while it is in use. */
#include <string.h>

#include "fs/volume/home/opening.h"

void settings_apply(struct settings *settings, const struct setting_changes *changes)
{
    const sum_set xxh3 = SUM_BIT(SUM_XXH3);

    if (changes->sums)
        settings->sums = changes->sums | (settings->sums & xxh3);
    if (changes->compare)
        settings->sums = (settings->sums & ~xxh3) | (changes->compare == CHOICE_ON ? xxh3 : 0);
    if (changes->given & GIVEN_DIGESTS)
        settings->digests = changes->digests;
    if (changes->adopt)
        settings->adopt = changes->adopt == CHOICE_ON;
}

int home_change_settings(struct home *home, const struct setting_changes *changes)
{
    catalog_lock(home->catalog);
    struct settings settings = home->settings;
    settings_apply(&settings, changes);

    int err = catalog_put_settings(home->catalog, &settings);
    if (!err)
        settings_apply(&home->settings, changes);
    catalog_unlock(home->catalog);
    return err ? err : catalog_sync(home->catalog);
}

int home_save_progress(struct home *home, int64_t durable_below)
{
    struct hint marker = home->settings.marker;

    if (!home->scratch) /* if a mover has put a copy in its place, the volume is still no copy */
        marker_identity(&home->store, &marker);
    if (durable_below == home->settings.durable_below && hint_equal(marker, home->settings.marker))
        return 0;

    catalog_lock(home->catalog);
    struct settings settings = home->settings;
    settings.durable_below = durable_below;
    settings.marker = marker;

    int err = catalog_put_settings(home->catalog, &settings);
    if (!err) {
        home->settings.durable_below = durable_below;
        home->settings.marker = marker;
    }
    catalog_unlock(home->catalog);
    return err;
}

static void take_healing(struct home *home, const struct healing_settings *settings)
{
    home->healing = *settings;
    home->parity = settings->parity;
    home->has_sources = settings->parity || *settings->mirror;
    home->heal_mode = home->has_sources ? settings->heal : HEAL_NO;
}

/* The files can be checked without these, so damage to them must not keep the volume shut. */
void home_load_healing(struct home *home)
{
    struct healing_settings settings;
    int err = catalog_get_healing(home->catalog, &settings);

    if (err)
        log_error("%s: cannot read its settings for parity and the mirror (%s), so it will not "
                  "heal; give them again with crcfs-ctl set",
                  quoted(home->source), error_text(err));
    take_healing(home, &settings);
}

int home_set_healing(struct home *home, const struct healing_settings *settings)
{
    const struct healing_settings *now = &home->healing;

    catalog_lock(home->catalog);
    bool same = now->parity == settings->parity && now->heal == settings->heal &&
                !strcmp(now->parity_dir, settings->parity_dir) &&
                !strcmp(now->parity_disk, settings->parity_disk) &&
                !strcmp(now->mirror, settings->mirror);
    int err = same ? 0 : catalog_put_healing(home->catalog, settings);
    if (!err)
        take_healing(home, settings);
    catalog_unlock(home->catalog);
    return err || same ? err : catalog_sync(home->catalog);
}

struct healing_settings home_healing(const struct home *home)
{
    catalog_lock(home->catalog);
    struct healing_settings settings = home->healing;
    catalog_unlock(home->catalog);
    return settings;
}

unsigned home_parity(const struct home *home)
{
    return home->parity;
}

bool home_has_sources(const struct home *home)
{
    return home->has_sources;
}

enum heal_mode home_heal_mode(const struct home *home)
{
    return home->heal_mode;
}
