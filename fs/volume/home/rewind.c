/* A catalog that has gone back in time: refusing it if that was unasked, and remembering if not. */
#include <string.h>

#include "fs/volume/home/backups.h"
#include "fs/volume/home/opening.h"

/* Where scrubs have a budget none may ever cover all, but by then each file has had its turn. */
#define REMEMBERED (90 * 24 * 3600LL)

static int refuse(struct opening *o, struct moment own, struct moment witnessed)
{
    struct backup backup;
    bool has_backup = home_newest_backup(o->home, &backup);
    AUTO_FREE char *db = o->options->db ? xasprintf(" --db %s", quoted(o->options->db)) : NULL;
    AUTO_FREE char *as_is = xasprintf("go on with it as it is: crcfs-ctl restore --as-is%s %s",
                                      db ? db : "", quoted(o->source));
    AUTO_FREE char *advice = has_backup ? xstrdup(home_restore_advice(o->home).text) : NULL;
    bool prefers_backup = has_backup && backup.time > own.time;

    return fail(o->error, -ELAPSED,
                "%s: %s: it ends at %s, but had changes until %s. Its WAL was damaged or deleted, "
                "or an older file was put in its place. That says nothing against any file, and "
                "none was checked. Next, %s%s%s",
                quoted(o->source), error_text(-ELAPSED), format_time(own.time).text,
                format_time(witnessed.time).text, prefers_backup ? advice : as_is,
                has_backup ? " ; or " : "",
                prefers_backup ? as_is
                : has_backup   ? advice
                               : "");
}

/*
 * In a copy of a volume the witness is not heard: the two files may have been copied at different
 * times, or come from different trees.
 */
int opening_hear_witness(struct opening *o, bool is_own)
{
    struct home *home = o->home;
    const char *name = basename(home->catalog_path);
    struct moment own = catalog_moment(home->catalog);
    struct moment witnessed = witness_read(home->catalog_dir_fd, name);

    if (is_own && own.commits)
        return witnessed.commits > own.commits ? refuse(o, own, witnessed) : 0;

    int err = home->scratch ? 0 : witness_dismiss(home->catalog_dir_fd, name);
    return err ? opening_fail(o, err, home->catalog_path) : 0;
}

bool home_was_rewound(const struct home *home, struct rewind *rewind)
{
    return !catalog_get_rewind(home->catalog, rewind) &&
           realtime_ns() / NS_PER_S - rewind->at < REMEMBERED;
}

void home_forget_rewind(struct home *home)
{
    if (!catalog_get_rewind(home->catalog, &(struct rewind){0}))
        catalog_put_rewind(home->catalog, NULL);
}
