/*
 * To compare in both directions in bounded memory, a scrub keeps no listing. It compares a digest
 * of each directory's names with the catalog's, and goes back only to those that differ.
 */
#include "fs/jobs/missing.h"

#include "fs/volume/binding/absence.h"

/* With more directories to go back to than this, it goes back to all. */
#define MAX_SUSPECTS 65536

/* A directory whose names on the disk were not those in the catalog. */
struct suspect {
    int64_t record;
    uint64_t digest;
};

/* What has vanished, counted before any of it is adopted. */
struct census {
    int64_t files, adoptable, last_parent;
    char *lost_mount;
};

struct missing {
    struct job *job;
    path_test *skips;
    const void *context;
    int64_t first_new_id;
    struct suspect *suspects;
    size_t suspect_count;
    bool holds_back;       /* from adopting, since a disk may be absent */
    struct census *census; /* while this is set, nothing is changed or reported */
};

struct missing *missing_open(struct job *job, path_test *skips, const void *context)
{
    struct missing *missing = xcalloc(1, sizeof(*missing));

    *missing = (struct missing){job, skips, context, volume_next_id(job->volume)};
    return missing;
}

void missing_close(struct missing *missing)
{
    free(missing->suspects);
    free(missing);
}

/* If the catalog cannot say, the second look will tell what is wrong. */
static bool differs(struct missing *m, struct suspect dir)
{
    uint64_t recorded;

    return volume_digest_children(m->job->volume, dir.record, &recorded) || recorded != dir.digest;
}

void missing_note_listing(struct missing *missing, int64_t record, uint64_t digest)
{
    struct suspect dir = {record, digest};

    if (missing->suspect_count == MAX_SUSPECTS || !differs(missing, dir))
        return;
    if (!missing->suspects)
        missing->suspects = xcalloc(MAX_SUSPECTS, sizeof(dir));
    missing->suspects[missing->suspect_count++] = dir;
}

static int look(struct missing *m, const struct entry *entry, const char *path, bool *absent)
{
    struct binder *binder = volume_binder(m->job->volume);
    struct census *census = m->census;

    if (!census)
        return absence_check(binder, entry, absent);

    int err = absence_look(binder, entry, absent);
    if (err || !*absent || entry->is_dir)
        return err;
    census->files++;
    if (!volume_adopts(m->job->volume, path))
        return 0;
    census->adoptable++;
    if (!census->lost_mount && entry->parent != census->last_parent)
        absence_find_lost_mount(binder, entry->parent, &census->lost_mount);
    census->last_parent = entry->parent;
    return 0;
}

static bool is_passed_over(struct missing *m, const struct entry *entry, const char *path)
{
    struct volume *volume = m->job->volume;

    if (m->skips(m->context, path))
        return true;
    if (m->census) /* ignored files come and go */
        return !entry->is_dir && rulebook_ignores(volume_rules(volume), path, false);
    return m->holds_back && !entry->damaged && (entry->is_dir || volume_adopts(volume, path));
}

static int check_entry(void *context, const struct entry *entry, const char *path)
{
    struct missing *m = context;
    bool absent;

    if (is_passed_over(m, entry, path))
        return 0;

    int err = entry->damaged ? -ECATALOG : look(m, entry, path, &absent);
    if (err && err != -EVANISHED && !m->census)
        job_errno(m->job, path, err);
    return err == -EVANISHED ? err : job_cancelled(m->job) ? -ECANCELED : 0;
}

/* A directory on the disk has had its own turn. Below one that has gone, all is checked. */
static int check_subtree(struct missing *m, const struct entry *entry, const char *path, bool all)
{
    bool absent = all;
    int err = entry->is_dir && !entry->damaged && !all ? look(m, entry, path, &absent) : 0;

    if (!err && entry->is_dir && !entry->damaged && absent)
        err = volume_walk_below(m->job->volume, entry->id, path, check_entry, m);
    return err ? err : check_entry(m, entry, path);
}

static int check_child(void *missing, const struct entry *entry, const char *path)
{
    return check_subtree(missing, entry, path, false);
}

/* Most differed only by files that were still being recorded. */
static int check_suspect(struct missing *m, struct suspect dir)
{
    return differs(m, dir) ? volume_walk_children(m->job->volume, dir.record, check_child, m) : 0;
}

static bool carry_on(struct missing *m, const char *path, int err)
{
    if (err && err != -ENOENT && err != -ECANCELED && !m->census)
        job_errno(m->job, path, err);
    return err != -EVANISHED && err != -ECANCELED;
}

static void go_back(struct missing *m)
{
    struct job *job = m->job;
    bool all = m->suspect_count == MAX_SUSPECTS, going = true;

    for (size_t i = 0; i < 2 * job->path_count && going; i++) {
        const char *path = job->paths[i / 2];
        struct entry entry;
        int err = volume_find(job->volume, path, i % 2, &entry);
        going = carry_on(m, path, err ? err : check_subtree(m, &entry, path, all));
    }
    for (size_t i = 0; i < m->suspect_count && !all && going; i++)
        going = carry_on(m, "", check_suspect(m, m->suspects[i]));
}

#define ADVICE                                                                                     \
    "so no removal was adopted; put them back with crcfs-ctl repair --state missing --from COPY, " \
    "or if they are meant to be gone, run crcfs-ctl accept on it"

static bool may_adopt(struct missing *m)
{
    struct census census = {0};
    int64_t recorded = 0;

    m->census = &census;
    go_back(m);
    m->census = NULL;

    AUTO_FREE char *lost_mount = census.lost_mount;
    int err = census.adoptable ? volume_count_files(m->job->volume, m->first_new_id, &recorded) : 0;
    bool is_most = census.adoptable && census.files > recorded / 2;
    if (err)
        job_errno(m->job, "", err);
    else if (lost_mount)
        job_error(m->job, lost_mount,
                  "files have vanished with the file system that was mounted here, " ADVICE);
    else if (is_most)
        job_error(m->job, "", "%lld of its %s have vanished, as if a disk were absent, " ADVICE,
                  (long long)census.files, format_files(recorded).text);
    return !err && !lost_mount && !is_most;
}

void missing_find(struct missing *missing)
{
    struct job *job = missing->job;

    missing->holds_back = volume_adopts_any(job->volume) && !may_adopt(missing);

    /* First, for their directories to go. */
    int err = missing->holds_back ? 0 : absence_expire(volume_binder(job->volume));
    if (err)
        job_errno(job, "", err);
    go_back(missing);
}
