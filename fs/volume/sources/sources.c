/* Opening the sources, and changing their settings. */
#include <stdio.h>
#include <string.h>

#include "fs/volume/sources/inside.h"

struct sources *sources_open(struct home *home)
{
    struct sources *sources = xcalloc(1, sizeof(*sources));

    *sources = (struct sources){home, home_catalog(home), packs_open(home), mirror_open(home),
                                PTHREAD_MUTEX_INITIALIZER};
    return sources;
}

void sources_close(struct sources *sources)
{
    mirror_close(sources->mirror);
    packs_close(sources->packs);
    free(sources);
}

/* Returns whether that has changed it. */
static bool take_path(char path[static PATH_MAX], const char *given)
{
    bool differs = strcmp(path, given) != 0;

    snprintf(path, PATH_MAX, "%s", given);
    return differs;
}

static int configure(struct sources *sources, const struct setting_changes *changes, bool insists,
                     struct error *error)
{
    struct healing_settings settings = home_healing(sources->home);
    bool had_parity = settings.parity, claims = false;
    int err = 0;

    if (changes->given & GIVEN_PARITY)
        settings.parity = changes->parity;
    if (changes->given & GIVEN_HEAL)
        settings.heal = changes->heal;
    if (changes->given & GIVEN_PARITY_DIR)
        claims = take_path(settings.parity_dir, changes->parity_dir) || insists;
    if (changes->given & GIVEN_MIRROR) {
        bool looks = take_path(settings.mirror, changes->mirror) || insists;
        err = *settings.mirror ? mirror_check(sources->mirror, settings.mirror, looks, error) : 0;
    }
    if (!err)
        err = packs_configure(sources->packs, &settings, claims, error);
    if (!err && had_parity && !settings.parity && !home_is_scratch(sources->home))
        packs_tidy(sources->packs, true, NULL);
    return err;
}

int sources_configure(struct sources *sources, const struct setting_changes *changes, bool insists,
                      struct error *error)
{
    error->text[0] = '\0';
    if (!(changes->given & GIVEN_HEALING))
        return 0;
    pthread_mutex_lock(&sources->configuring);
    int err = configure(sources, changes, insists, error);
    pthread_mutex_unlock(&sources->configuring);
    return err;
}

/* The root alone may be in the kernel's cache, so it takes a name that has to be looked up. */
bool sources_mirror_answers(struct sources *sources)
{
    return mirror_read(sources->mirror, ".crcfs-probe", 0, 0, &(char){0}) == -ENOENT;
}
