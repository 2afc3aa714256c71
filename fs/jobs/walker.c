/*
 * To compare in both directions in bounded memory, the walker keeps no listing. It compares a
 * digest of each directory's names with the catalog's, and goes back only to those that differ.
 */
#include "fs/jobs/walker.h"

#include <fnmatch.h>
#include <string.h>

#include "common/hash.h"
#include "common/path.h"
#include "fs/jobs/findings.h"
#include "fs/volume/binding/absence.h"
#include "fs/volume/home/marker.h"
#include "fs/volume/node/listing.h"

/* With more directories to go back to than this, it goes back to all. */
#define MAX_SUSPECTS 65536

struct level {
    struct level *up;
    struct listing *listing;
    size_t path_length; /* of its path, with which walker.path begins */
    bool moved;
    int64_t record;
    uint64_t digest; /* of the names seen so far */
};

/* A directory whose names on the disk were not those in the catalog. */
struct suspect {
    int64_t record;
    uint64_t digest;
};

struct walker {
    struct job *job;
    bool counting;
    bool findings_only;
    char **globs; /* ends in NULL */
    size_t next_path;
    int64_t last_finding;
    struct level *level;
    char *path; /* of the deepest level */
    struct suspect *suspects;
    size_t suspect_count;
};

struct walker *walker_open(struct job *job, bool counting)
{
    struct walker *walker = xcalloc(1, sizeof(*walker));
    json_object *globs = json_array(job->request, "exclude");

    *walker = (struct walker){job, counting, json_flag(job->request, "findings"),
                              xcalloc(json_length(globs) + 1, sizeof(char *))};
    for (size_t i = 0, count = 0; i < json_length(globs); i++) {
        char *glob = json_name(json_object_array_get_idx(globs, i), "glob");
        if (glob)
            walker->globs[count++] = glob;
    }
    return walker;
}

/* A glob matches whole names, from any depth unless it starts with a slash, and all below them. */
static bool glob_matches(const char *glob, const char *path)
{
    bool anchored = *glob == '/';

    while (fnmatch(glob + anchored, path, FNM_PATHNAME | FNM_LEADING_DIR) != 0) {
        const char *slash = strchr(path, '/');
        if (anchored || !slash)
            return false;
        path = slash + 1;
    }
    return true;
}

/* Both directions of the comparison go by this. */
static bool is_skipped(const struct walker *walker, const char *path)
{
    for (char **glob = walker->globs; *glob && *path; glob++)
        if (glob_matches(*glob, path))
            return true;
    return false;
}

static void complain(struct walker *walker, const char *path, int err)
{
    if (!walker->counting && err != -ENOENT && err != -ESTALE) /* those have just been removed */
        job_errno(walker->job, path, err);
}

/* If the catalog cannot say, the second look will tell what is wrong. */
static bool differs(struct walker *walker, struct suspect dir)
{
    uint64_t recorded;

    return volume_digest_children(walker->job->volume, dir.record, &recorded) ||
           recorded != dir.digest;
}

/* Unless the directory has been `listed` to its end, it is not compared. */
static void ascend(struct walker *walker, bool listed)
{
    struct level *level = walker->level;
    struct suspect dir = {level->record, level->digest};

    if (listed && dir.record && walker->suspect_count < MAX_SUSPECTS && differs(walker, dir)) {
        if (!walker->suspects)
            walker->suspects = xcalloc(MAX_SUSPECTS, sizeof(dir));
        walker->suspects[walker->suspect_count++] = dir;
    }
    walker->level = level->up;
    if (level->up)
        walker->path[level->up->path_length] = '\0';
    listing_close(level->listing);
    free(level);
}

/* A copy of one that we have recorded, and that nobody uses as a volume, is our own data. */
static bool is_nested_volume(struct walker *walker, int fd, const char *path)
{
    AUTO_FREE char *home = path_join(path, HOME_NAME);
    struct entry entry;

    return *path && volume_is_at(fd, "") &&
           (volume_was_opened_at(fd) || volume_find(walker->job->volume, home, true, &entry));
}

static void descend(struct walker *walker, struct node *dir, const char *path)
{
    struct level *up = walker->level, level = {up, .path_length = strlen(path)};
    int err = listing_open(dir, up ? up->listing : NULL, &level.listing);

    if (!err && is_nested_volume(walker, listing_fd(level.listing), path)) {
        if (!walker->counting)
            job_notice(walker->job, path, "skipped: it is a volume of its own");
        listing_close(level.listing);
        return;
    }
    if (!err && !walker->counting)
        err = bind_visit_directory(volume_binder(walker->job->volume), dir, &level.record,
                                   &level.moved);
    if (err)
        complain(walker, path, err);
    if (!level.listing)
        return;

    level.moved |= up && up->moved;
    walker->level = xcalloc(1, sizeof(level));
    *walker->level = level;
    free(walker->path);
    walker->path = xstrdup(path);
}

/* An error must not pass for nothing being there, or the scrub would end clean. */
static bool reach_path(struct job *job, const char *path, struct node **node)
{
    struct inode inode;
    int err = volume_resolve(job->volume, path, node, &inode);

    if (err && err != -ENOENT && err != -ESTALE)
        job_errno(job, path, err);
    return !err;
}

bool found_file_at(struct job *job, const char *path, struct found_file *found)
{
    AUTO_FREE char *above = xstrdup(path);
    AUTO_NODE struct node *node = NULL;

    *found = (struct found_file){0};
    path_trim(above);
    if (!reach_path(job, path, &node) || node_type(node) != S_IFREG ||
        !reach_path(job, above, &found->place.dir))
        return false;
    found->place.name = xstrdup(basename(path));
    found->path = xstrdup(path);
    return true;
}

static bool start_path(struct walker *walker, const char *path, struct found_file *found)
{
    struct job *job = walker->job;
    AUTO_NODE struct node *node = NULL;

    if ((!walker->counting && !job_path_exists(job, path)) || walker->findings_only ||
        is_skipped(walker, path) || !reach_path(job, path, &node))
        return false;
    if (node_type(node) != S_IFDIR)
        return found_file_at(job, path, found);
    descend(walker, node, path);
    return false;
}

static bool visit(struct walker *walker, struct child *child, struct found_file *found)
{
    struct level *level = walker->level;
    struct node *dir = listing_dir(level->listing);
    AUTO_FREE char *path = path_join(walker->path, child->name);
    AUTO_NODE struct node *node = NULL;
    struct inode inode;

    if (child->type == S_IFDIR || !child->type) {
        int err = node_lookup(dir, child->name, &node, &inode);
        if (err)
            complain(walker, path, err);
        child->type = err ? 0 : node_type(node);
    }
    if (child->type == S_IFDIR || child->type == S_IFREG)
        level->digest += hash_key(child->type == S_IFDIR, child->name, strlen(child->name));
    if (is_skipped(walker, path))
        return false;
    if (child->type == S_IFDIR)
        descend(walker, node, path);
    if (child->type == S_IFREG)
        *found =
            (struct found_file){{node_get(dir), xstrdup(child->name)}, xstrdup(path), level->moved};
    return child->type == S_IFREG;
}

static bool next_finding(struct walker *walker, struct found_file *found)
{
    struct job *job = walker->job;

    while (!volume_next_finding(job->volume, walker->last_finding, &walker->last_finding)) {
        AUTO_FREE char *path = NULL;
        struct entry name = {0};
        bool absent;
        if (job_included_name(job, walker->last_finding, &name, &path) || is_skipped(walker, path))
            continue;
        if (found_file_at(job, path, found))
            return true;

        int err = walker->counting ? 0 : absence_check(volume_binder(job->volume), &name, &absent);
        if (err)
            complain(walker, path, err);
    }
    return false;
}

bool walker_next(struct walker *walker, struct found_file *found)
{
    struct job *job = walker->job;

    *found = (struct found_file){0};
    while (walker->level || walker->next_path < job->path_count) {
        if (!walker->level) {
            if (start_path(walker, job->paths[walker->next_path++], found))
                return true;
            continue;
        }

        struct child child;
        int result = listing_next(walker->level->listing, &child);
        if (result > 0 && visit(walker, &child, found))
            return true;
        if (result < 0)
            complain(walker, walker->path, result);
        if (result <= 0)
            ascend(walker, true);
    }
    return walker->findings_only && next_finding(walker, found);
}

void found_file_clear(struct found_file *found)
{
    place_clear(&found->place);
    free(found->path);
    found->path = NULL;
}

void walker_close(struct walker *walker)
{
    while (walker->level)
        ascend(walker, false);
    for (char **glob = walker->globs; *glob; glob++)
        free(*glob);
    free(walker->globs);
    free(walker->path);
    free(walker->suspects);
    free(walker);
}

/* ---- The second look ---- */

static int check_entry(void *context, const struct entry *entry, const char *path)
{
    const struct walker *walker = context;
    struct job *job = walker->job;
    bool absent;

    if (is_skipped(walker, path))
        return 0;

    int err =
        entry->damaged ? -ECATALOG : absence_check(volume_binder(job->volume), entry, &absent);

    if (err && err != -EVANISHED)
        job_errno(job, path, err);
    return err == -EVANISHED ? err : job_cancelled(job) ? -ECANCELED : 0;
}

/* A directory on the disk has had its own turn. Below one that has gone, all is checked. */
static int check_subtree(struct walker *walker, const struct entry *entry, const char *path,
                         bool all)
{
    struct job *job = walker->job;
    bool absent = all;
    int err = entry->is_dir && !entry->damaged && !all
                  ? absence_check(volume_binder(job->volume), entry, &absent)
                  : 0;

    if (!err && entry->is_dir && !entry->damaged && absent)
        err = volume_walk_below(job->volume, entry->id, path, check_entry, walker);
    return err ? err : check_entry(walker, entry, path);
}

static int check_child(void *walker, const struct entry *entry, const char *path)
{
    return check_subtree(walker, entry, path, false);
}

/* Most differed only by files that were still being recorded. */
static int check_suspect(struct walker *walker, struct suspect dir)
{
    return differs(walker, dir)
               ? volume_walk_children(walker->job->volume, dir.record, check_child, walker)
               : 0;
}

static bool carry_on(struct job *job, const char *path, int err)
{
    if (err && err != -ENOENT && err != -ECANCELED)
        job_errno(job, path, err);
    return err != -EVANISHED && err != -ECANCELED;
}

void walker_find_missing(struct walker *walker)
{
    struct job *job = walker->job;
    bool all = walker->suspect_count == MAX_SUSPECTS, going = !walker->findings_only;

    for (size_t i = 0; i < 2 * job->path_count && going; i++) {
        const char *path = job->paths[i / 2];
        struct entry entry;
        int err = volume_find(job->volume, path, i % 2, &entry);
        going = carry_on(job, path, err ? err : check_subtree(walker, &entry, path, all));
    }
    for (size_t i = 0; i < walker->suspect_count && !all && going; i++)
        going = carry_on(job, "", check_suspect(walker, walker->suspects[i]));
}
