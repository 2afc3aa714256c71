/* A catalog that has gone back in time: refusing it if that was unasked, and remembering if not. */
#include <string.h>

#include "fs/volume/home/backups.h"
#include "fs/volume/home/opening.h"

/* Where scrubs have a budget none may ever cover all, but by then each file has had its turn. */
#define REMEMBERED (90 * SECONDS_PER_DAY)

static struct error describe_loss(const struct opening *o, struct moment own,
                                  struct moment witnessed)
{
    struct error text;

    fail(&text, 0, "%s: %s: it ends at %s, but had %lld more commits, until %s", quoted(o->source),
         error_text(-ELAPSED), format_time(own.time).text,
         (long long)(witnessed.commits - own.commits), format_time(witnessed.time).text);
    return text;
}

/* The way that loses less comes first. The caller frees it. */
static char *ways_on(const struct opening *o, struct moment own)
{
    AUTO_FREE char *db = o->options->db ? xasprintf(" --db %s", quoted(o->options->db)) : NULL;
    AUTO_FREE char *as_is = xasprintf("go on with it as it is: crcfs-ctl restore --as-is%s %s",
                                      db ? db : "", quoted(o->source));
    struct error restore = home_restore_advice(o->home);
    struct backup backup;

    if (!home_newest_backup(o->home, &backup))
        return xstrdup(as_is);
    return backup.time > own.time ? xasprintf("%s ; or %s", restore.text, as_is)
                                  : xasprintf("%s ; or %s", as_is, restore.text);
}

static int refuse(struct opening *o, struct moment own, struct moment witnessed)
{
    AUTO_FREE char *ways = ways_on(o, own);

    return fail(o->error, -ELAPSED,
                "%s. Its WAL was damaged or deleted, or an older file was put in its place. That "
                "says nothing against any file, and none was checked. Next, %s",
                describe_loss(o, own, witnessed).text, ways);
}

/* Scrubs and status will say that files may only be newer than the catalog. */
static int go_on(struct opening *o, struct moment own, struct moment witnessed)
{
    log_error("%s. A file that is modified or missing may only be newer than that",
              describe_loss(o, own, witnessed).text);
    return catalog_put_rewind(o->home->catalog,
                              &(struct rewind){own.time, realtime_ns() / NS_PER_S});
}

/*
 * A loss is refused, so that the user can choose what to go on with. But on a read-only medium
 * there is no choice, and in a copy of a volume the two files may just have been copied at
 * different times.
 */
int opening_hear_witness(struct opening *o, bool is_own)
{
    struct home *home = o->home;
    const char *name = basename(home->catalog_path);
    struct moment own = catalog_moment(home->catalog);
    struct moment witnessed = witness_read(home->catalog_dir_fd, name);
    bool has_lost_commits = own.commits && witnessed.commits > own.commits;

    if (has_lost_commits && is_own && !(home->scratch && o->is_on_read_only_medium))
        return refuse(o, own, witnessed);

    int err = has_lost_commits ? go_on(o, own, witnessed) : 0;
    if (!err && !home->scratch && !(is_own && own.commits))
        err = witness_dismiss(home->catalog_dir_fd, name);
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
