/* Pairing a volume with its catalog: a new one, its own, or a copy's. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "common/path.h"
#include "db/evidence.h"
#include "fs/volume/home/opening.h"

static int fail_copied(struct opening *o, const struct settings *settings)
{
    return fail(o->error, -EXDEV,
                "%s: is a copy of the volume %s, and names the same catalog, %s; give it a copy "
                "of the catalog, with db= or --db. If the volume has moved and the original is "
                "gone, name that catalog itself",
                quoted(o->source), quoted(settings->source), quoted(o->home->catalog_path));
}

/* Two volumes that share a catalog would each report the other's changes as damage. */
static int refuse_copy(struct opening *o, const struct settings *settings, bool same_marker)
{
    AUTO_FREE char *original = path_join(settings->source, MARKER_PATH);
    struct marker marker;
    struct stat st, root;

    if (o->home->scratch || !strcmp(settings->source, o->source) ||
        strcmp(settings->location, o->home->catalog_path) != 0)
        return 0;
    bool found = !stat(settings->source, &st) && !fstat(o->store->root_fd, &root);
    if (found && st.st_dev == root.st_dev && st.st_ino == root.st_ino)
        return 0;
    if (!marker_read(AT_FDCWD, original, &marker) && !strcmp(marker.id, settings->id))
        return fail_copied(o, settings);
    return same_marker || o->options->db ? 0 : fail_copied(o, settings);
}

static int load_settings(struct opening *o, struct catalog *catalog, struct settings *settings,
                         bool *created)
{
    const struct volume_options *options = o->options;
    int err = catalog_get_settings(catalog, settings);

    *created = err == -ENOENT && !o->had_marker;
    if (*created && !options->create)
        return opening_fail_no_catalog(o);
    if (*created) {
        *settings = (struct settings){
            .segment_size = options->segment_size ? options->segment_size : SEGMENT_SIZE_DEFAULT,
            .sums = SUMS_DEFAULT,
            .durable_below = ROOT_RECORD + 1,
        };
        snprintf(settings->id, sizeof(settings->id), "%016llx%016llx",
                 (unsigned long long)random_number(), (unsigned long long)random_number());
        return 0;
    }
    if (err)
        return opening_fail(o, err == -ENOENT ? -ECATALOG : err, o->home->catalog_path);
    if (o->had_marker && strcmp(o->marker.id, settings->id) != 0)
        return fail(o->error, -EXDEV, "%s: is the catalog of another volume, %s, not of %s",
                    quoted(o->home->catalog_path), quoted(settings->source), quoted(o->source));
    if (options->segment_size && options->segment_size != settings->segment_size)
        return fail(o->error, -EINVAL,
                    "%s: its segments are %s, fixed when the catalog was created; leave that "
                    "option out",
                    quoted(o->source), format_size(settings->segment_size).text);
    return 0;
}

static void apply_options(const struct opening *o, struct settings *settings)
{
    settings_apply(settings, &o->options->changes);
    snprintf(settings->source, sizeof(settings->source), "%s", o->source);
    snprintf(settings->location, sizeof(settings->location), "%s", o->home->catalog_path);
}

static int save_settings(struct opening *o, struct catalog *catalog,
                         const struct settings *settings)
{
    int err = catalog_put_settings(catalog, settings);

    if (!err)
        err = catalog_sync(catalog);
    return err ? opening_fail(o, err, o->home->catalog_path) : 0;
}

static int update_marker(struct opening *o, const struct settings *settings)
{
    struct marker marker = marker_make(settings->id, o->source, o->home->catalog_path);

    if (o->home->scratch || (o->had_marker && (!o->options->db || !o->options->keep_db ||
                                               !strcmp(marker.catalog, o->marker.catalog))))
        return 0;

    int err = marker_write(o->home->fd, &marker);
    if (!err)
        err = sync_directory(o->store->root_fd);
    return err ? opening_fail(o, err, MARKER_PATH) : 0;
}

/* A tree that has taken the original's path has taken its place, as after a move to a new disk. */
static int disown_places(struct opening *o, const struct settings *original)
{
    struct healing_settings healing = home_healing(o->home);

    if (!strcmp(original->source, o->source))
        return 0;

    int err = home_disown_backups(o->home, o->error);
    if (err || !(*healing.mirror || *healing.parity_dir))
        return err;
    if (!o->home->scratch)
        log_notice("%s: is a copy of %s, and so does without that volume's mirror and parity_dir; "
                   "crcfs-ctl set gives it its own",
                   quoted(o->source), quoted(original->source));
    healing_forget_places(&healing);
    err = home_set_healing(o->home, &healing);
    return err ? opening_fail(o, err, o->home->catalog_path) : 0;
}

/* The catalog is durable before the marker that names it, so a crash leaves no orphan marker. */
int opening_establish(struct opening *o, struct catalog *catalog, struct settings *settings)
{
    struct hint identity = {0};
    bool created;
    int err = load_settings(o, catalog, settings, &created);

    if (err)
        return err;
    marker_identity(o->store, &identity);
    bool same_marker = o->had_marker && hint_equal(identity, settings->marker);
    home_load_healing(o->home);
    err = created ? 0 : refuse_copy(o, settings, same_marker);
    if (!err)
        err = opening_hear_witness(o, same_marker);
    if (!err && !created && !same_marker)
        err = disown_places(o, settings);
    if (err)
        return err;

    struct settings before = *settings;
    apply_options(o, settings);
    settings->generation += !created && !same_marker;
    if (created)
        err = save_settings(o, catalog, settings);
    else if (!same_marker)
        catalog_clear_scrubs(catalog); /* the original's; damage there must not stop the open */
    if (!err)
        err = update_marker(o, settings);
    if (err)
        return err;
    if (created)
        log_notice("created the catalog %s", quoted(o->home->catalog_path));

    marker_identity(o->store, &settings->marker);
    bool changed = !hint_equal(before.marker, settings->marker) || before.sums != settings->sums ||
                   before.adopt != settings->adopt ||
                   strcmp(before.source, settings->source) != 0 ||
                   strcmp(before.location, settings->location) != 0;
    return changed ? save_settings(o, catalog, settings) : 0;
}
