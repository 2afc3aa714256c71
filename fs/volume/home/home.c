#include <string.h>

#include "db/shrink.h"
#include "fs/volume/home/backups.h"
#include "fs/volume/home/marks.h"
#include "fs/volume/home/opening.h"

/* The next owner may be waiting. What is left after this is for it to do. */
#define LAST_SHRINK (10 * NS_PER_S)

int home_open(const char *source, const struct volume_options *options, struct home **out,
              struct error *error)
{
    struct home *home = *out = xcalloc(1, sizeof(*home));

    home->options = *options;
    home->store.fs = NO_FILESYSTEM;
    home->store.root_fd = home->fd = -1;
    home->lock_fd = home->catalog_lock_fd = home->catalog_dir_fd = -1;
    home->source = realpath(source, NULL);

    int err = home->source ? store_open(&home->store, home->source) : -errno;
    if (err)
        return fail(error, err, "%s: %s", quoted(source), error_text(err));
    return opening_run(home, error);
}

bool home_shrink_catalog(struct home *home, int64_t duration_ns)
{
    int result = catalog_shrink(home->catalog, duration_ns);

    home_complain_of_catalog(home, result);
    return result > 0;
}

/* Nobody is using the volume now, so an older catalog of any size can be rewritten. */
static void shrink_at_last(struct home *home)
{
    if (catalog_is_wasteful(home->catalog))
        home_complain_of_catalog(home, catalog_make_shrinkable(home->catalog, UINT64_MAX));
    home_shrink_catalog(home, LAST_SHRINK);
}

void home_close(struct home *home)
{
    if (home->is_open && !home->failure)
        shrink_at_last(home);
    if (home->catalog)
        catalog_close(home->catalog);
    if (home->watch)
        watch_close(home->watch);
    home_unlock(home);
    close_if_open(&home->catalog_dir_fd);
    close_if_open(&home->fd);
    store_close(&home->store);
    free(home->catalog_path);
    free(home->source);
    free(home);
}

const char *home_source(const struct home *home)
{
    return home->source;
}

const char *home_catalog_path(const struct home *home)
{
    return home->catalog_path;
}

const struct volume_options *home_options(const struct home *home)
{
    return &home->options;
}

const struct settings *home_settings(const struct home *home)
{
    return &home->settings;
}

const struct store *home_store(const struct home *home)
{
    return &home->store;
}

struct catalog *home_catalog(const struct home *home)
{
    return home->catalog;
}

int home_fd(const struct home *home)
{
    return home->fd;
}

bool home_is_scratch(const struct home *home)
{
    return home->scratch;
}

bool home_is_read_only(const struct home *home)
{
    return home->options.read_only || home->scratch || home->failure;
}

const struct caller *home_owner(const struct home *home)
{
    return home->owner.uid ? &home->owner : NULL;
}

int home_fail(struct home *home, int err, const char *what)
{
    int none = 0;

    if (atomic_compare_exchange_strong(&home->failure, &none, err))
        log_error("%s: %s: %s; the volume is read-only until it is mounted again",
                  quoted(home->source), what, error_text(err));
    return err;
}

void home_complain_of_catalog(struct home *home, int err)
{
    home_note_damage(home, err);
    if (is_catalog_damage(err) && !atomic_exchange(&home->has_complained, true))
        log_error("%s: %s", quoted(home->source), home_explain(home, err).text);
}

int home_failure(const struct home *home)
{
    return home->failure;
}

bool home_is(const struct home *home, const struct inode *inode)
{
    return inode->st.st_ino == home->self.st.st_ino && inode->st.st_dev == home->self.st.st_dev;
}

bool home_has_catalog_file(const struct home *home, dev_t device, ino_t dir, const char *name)
{
    return dir == home->catalog_dir.st.st_ino && device == home->catalog_dir.st.st_dev &&
           catalog_owns_name(basename(home->catalog_path), name);
}

char *home_draft_name(const struct home *home, int64_t id)
{
    return xasprintf(HOME_NAME "-%s-%lld", home->settings.id, (long long)id);
}

bool home_has_draft(const struct home *home, const char *name)
{
    const char *rest = after_prefix(name, HOME_NAME "-");

    return rest && after_prefix(rest, home->settings.id);
}

int home_check_present(const struct home *home)
{
    const char *path = home->scratch ? HOME_NAME : MARKER_PATH;
    struct inode inode;

    return store_stat_path(&home->store, path, &inode) ? -EVANISHED : 0;
}
