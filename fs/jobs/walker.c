#include "fs/jobs/walker.h"

#include <string.h>

#include "common/hash.h"
#include "common/path.h"
#include "fs/jobs/findings.h"
#include "fs/jobs/missing.h"
#include "fs/volume/binding/absence.h"
#include "fs/volume/home/marker.h"
#include "fs/volume/node/listing.h"

struct level {
    struct level *up;
    struct listing *listing;
    size_t path_length; /* of its path, with which walker.path begins */
    bool moved;
    int64_t record;
    uint64_t digest; /* of the names seen so far */
};

struct walker {
    struct job *job;
    bool counting;
    bool findings_only;
    size_t next_path;
    int64_t last_finding;
    struct level *level;
    char *path; /* of the deepest level */
    struct missing *missing;
    char *other_volume;
    uint64_t ignored;
    size_t ignored_paths; /* of the job's own */
};

/* Both directions of the comparison go by this. */
static bool is_skipped(const void *context, const char *path)
{
    const struct walker *walker = context;

    return job_excludes(walker->job, path);
}

static bool ignore(struct walker *walker, const char *path, bool is_dir)
{
    struct job *job = walker->job;

    if (!rulebook_ignores(volume_rules(job->volume), path, is_dir))
        return false;
    walker->ignored++;
    if (!walker->counting && json_flag(job->request, "verbose") &&
        json_int(job->request, "shard") <= 1)
        job_emit(job, file_event(job, path, 0, STATE_IGNORED, NULL));
    return true;
}

struct walker *walker_open(struct job *job, bool counting)
{
    struct walker *walker = xcalloc(1, sizeof(*walker));

    *walker = (struct walker){job, counting, json_flag(job->request, "findings")};
    walker->missing = missing_open(job, is_skipped, walker);
    return walker;
}

static void complain(struct walker *walker, const char *path, int err)
{
    if (!walker->counting && err != -ENOENT && err != -ESTALE) /* those have just been removed */
        job_errno(walker->job, path, err);
}

/* Unless the directory has been `listed` to its end, it is not compared. */
static void ascend(struct walker *walker, bool listed)
{
    struct level *level = walker->level;

    if (listed && level->record)
        missing_note_listing(walker->missing, level->record, level->digest);
    walker->level = level->up;
    if (level->up)
        walker->path[level->up->path_length] = '\0';
    listing_close(level->listing);
    free(level);
}

/* A copy of one that we have recorded, and that nobody uses as a volume, is our own data. */
bool is_nested_volume(struct volume *volume, int fd, const char *path)
{
    AUTO_FREE char *home = path_join(path, HOME_NAME);
    struct entry entry;

    return *path && volume_is_at(fd, "") &&
           (volume_was_opened_at(fd) || volume_find(volume, home, true, &entry));
}

static void descend(struct walker *walker, struct node *dir, const char *path)
{
    struct level *up = walker->level, level = {up, .path_length = strlen(path)};
    int err = listing_open(dir, up ? up->listing : NULL, &level.listing);

    if (!err && is_nested_volume(walker->job->volume, listing_fd(level.listing), path)) {
        if (!walker->counting)
            job_notice(walker->job, path, "skipped: it is a volume of its own");
        if (!walker->other_volume)
            walker->other_volume = xstrdup(path);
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
    AUTO_FREE char *above = path_parent(path);
    AUTO_NODE struct node *node = NULL;

    *found = (struct found_file){0};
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
    if (ignore(walker, path, node_type(node) == S_IFDIR)) {
        walker->ignored_paths++;
        return false;
    }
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
    if (child->type != S_IFDIR && child->type != S_IFREG)
        return false;

    /* The catalog is not expected to have what is ignored. */
    bool is_dir = child->type == S_IFDIR, is_left_out = is_skipped(walker, path);
    bool is_ignored = !is_left_out && ignore(walker, path, is_dir);
    if (!is_ignored || (level->record &&
                        volume_has_child(walker->job->volume, level->record, child->name, is_dir)))
        level->digest += hash_key(is_dir, child->name, strlen(child->name));
    if (is_left_out || is_ignored ||
        (!node_is_local(dir) && volume_is_fleeting(walker->job->volume, path)))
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
        if (job_included_name(job, walker->last_finding, &name, &path) ||
            is_skipped(walker, path) ||
            !(walker->findings_only || rulebook_ignores(volume_rules(job->volume), path, false)))
            continue;
        walker->ignored_paths = 0; /* something is checked, after all */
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
    return (walker->findings_only || rulebook_has(volume_rules(job->volume), ACTION_IGNORE)) &&
           next_finding(walker, found);
}

uint64_t walker_ignored(const struct walker *walker)
{
    return walker->ignored;
}

const char *walker_other_volume(const struct walker *walker)
{
    return walker->other_volume;
}

int found_file_open(struct job *job, const struct found_file *found, struct open_options options,
                    struct handle **handle)
{
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    int err = volume_lookup(job->volume, found->place.dir, found->place.name, &node, &inode);

    if (!err && node_type(node) != S_IFREG)
        err = -ENOENT;
    options.place = &found->place;
    return err ? err : volume_open_file(job->volume, node, &options, handle);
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
    free(walker->path);
    free(walker->other_volume);
    missing_close(walker->missing);
    free(walker);
}

void walker_find_missing(struct walker *walker)
{
    struct job *job = walker->job;

    if (walker->ignored_paths == job->path_count)
        job_error(job, job->paths[0], "nothing was checked, as %s", error_text(-EIGNORED));
    else if (!walker->findings_only)
        missing_find(walker->missing);
}
