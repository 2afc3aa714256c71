/*
 * To compare in both directions in bounded memory, the walker keeps no listing. It compares a
 * digest of each directory's names with the catalog's, and goes back only to those that differ.
 */
#include "fs/jobs/walker.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/findings.h"
#include "fs/volume/home/marker.h"
#include "fs/volume/record/absence.h"

/* With more directories to go back to than this, it goes back to all. */
#define MAX_SUSPECTS 65536

struct level {
    struct level *up;
    struct node *dir;
    DIR *stream;
    char *path;
    bool moved;
    int64_t record;
    uint64_t difference; /* the catalog's digest, less that of the names seen so far */
};

struct walker {
    struct job *job;
    bool counting;
    bool findings_only;
    char **globs; /* ends in NULL */
    size_t next_path;
    int64_t last_finding;
    struct level *level;
    int64_t *suspects;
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

static void ascend(struct walker *walker)
{
    struct level *level = walker->level;

    if (level->difference && level->record) {
        if (!walker->suspects)
            walker->suspects = xcalloc(MAX_SUSPECTS, sizeof(int64_t));
        if (walker->suspect_count < MAX_SUSPECTS)
            walker->suspects[walker->suspect_count++] = level->record;
    }
    walker->level = level->up;
    closedir(level->stream);
    node_put(level->dir, 1);
    free(level->path);
    free(level);
}

/* A copy of one that we have recorded, and that nobody uses as a volume, is our own data. */
static bool is_nested_volume(struct walker *walker, int fd, const char *path)
{
    AUTO_FREE char *home = path_join(path, HOME_NAME);
    struct entry entry;

    return *path && volume_is_at(fd, "") &&
           (volume_was_opened_at(fd) ||
            catalog_find_path(walker->job->catalog, home, true, &entry));
}

static void compare_with_catalog(struct walker *walker, struct level *level)
{
    int err = directory_visit(level->dir, &level->record, &level->moved);

    level->moved |= level->up && level->up->moved;
    if (err)
        complain(walker, level->path, err);
    else if (catalog_digest_children(walker->job->catalog, level->record, &level->difference))
        level->difference = 1; /* the second look will say what is wrong */
}

static void descend(struct walker *walker, struct node *dir, const char *path)
{
    int fd = node_open(dir, O_RDONLY | O_NOATIME, NULL, NULL);

    if (fd == -EPERM)
        fd = node_open(dir, O_RDONLY, NULL, NULL);

    bool nested = fd >= 0 && is_nested_volume(walker, fd, path);
    DIR *stream = fd < 0 || nested ? NULL : fdopendir(fd);
    if (nested && !walker->counting)
        job_notice(walker->job, path, "skipped: it is a volume of its own");
    else if (!stream)
        complain(walker, path, fd < 0 ? fd : -errno);
    if (!stream) {
        close_if_open(&fd);
        return;
    }

    struct level *level = xcalloc(1, sizeof(*level));
    *level = (struct level){walker->level, node_get(dir), stream, xstrdup(path)};
    walker->level = level;
    if (!walker->counting)
        compare_with_catalog(walker, level);
}

/* An error must not pass for nothing being there, or the scrub would end clean. */
static bool reach_path(struct job *job, const char *path, struct node **node)
{
    struct inode inode;
    int err = node_resolve(job->volume, path, node, &inode);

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
    if (!reach_path(job, path, &node) || node->type != S_IFREG ||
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
    if (node->type != S_IFDIR)
        return found_file_at(job, path, found);
    descend(walker, node, path);
    return false;
}

static bool visit(struct walker *walker, const struct dirent *child, struct found_file *found)
{
    struct level *level = walker->level;
    const char *name = child->d_name;
    AUTO_NODE struct node *node = NULL;
    mode_t type = DTTOIF(child->d_type);
    struct inode inode;

    if (!strcmp(name, ".") || !strcmp(name, "..") || volume_hides(level->dir, name))
        return false;

    AUTO_FREE char *path = path_join(level->path, name);
    if (type == S_IFDIR || child->d_type == DT_UNKNOWN) {
        int err = node_lookup(level->dir, name, &node, &inode);
        if (err)
            complain(walker, path, err);
        type = err ? 0 : node->type;
    }
    if (type == S_IFDIR || type == S_IFREG)
        level->difference -= hash_key(type == S_IFDIR, name, strlen(name));
    if (is_skipped(walker, path))
        return false;
    if (type == S_IFDIR)
        descend(walker, node, path);
    if (type == S_IFREG)
        *found =
            (struct found_file){{node_get(level->dir), xstrdup(name)}, xstrdup(path), level->moved};
    return type == S_IFREG;
}

static bool next_finding(struct walker *walker, struct found_file *found)
{
    struct job *job = walker->job;

    while (!catalog_next_finding(job->catalog, walker->last_finding, &walker->last_finding)) {
        AUTO_FREE char *path = NULL;
        struct entry name = {0};
        bool absent;
        if (job_included_name(job, walker->last_finding, &name, &path) || is_skipped(walker, path))
            continue;
        if (found_file_at(job, path, found))
            return true;

        int err = walker->counting ? 0 : absence_check(job->volume, &name, &absent);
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
        errno = 0;
        const struct dirent *child = readdir(walker->level->stream);
        if (child && visit(walker, child, found))
            return true;
        if (!child && errno)
            complain(walker, walker->level->path, -errno);
        if (!child)
            ascend(walker);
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
        ascend(walker);
    for (char **glob = walker->globs; *glob; glob++)
        free(*glob);
    free(walker->globs);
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

    int err = entry->damaged ? -ECATALOG : absence_check(job->volume, entry, &absent);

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
    int err =
        entry->is_dir && !entry->damaged && !all ? absence_check(job->volume, entry, &absent) : 0;

    if (!err && entry->is_dir && !entry->damaged && absent)
        err = catalog_walk_below(job->catalog, entry->id, path, check_entry, walker);
    return err ? err : check_entry(walker, entry, path);
}

static int check_children(struct walker *walker, int64_t dir)
{
    struct job *job = walker->job;
    AUTO_FREE char *dir_path = NULL;
    struct entry entry = {0};
    int err = catalog_record_path(job->catalog, dir, &dir_path);

    while (!err && !(err = catalog_next_child(job->catalog, dir, &entry))) {
        AUTO_FREE char *path = path_join(dir_path, entry.name);
        err = check_subtree(walker, &entry, path, false);
    }
    return err;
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
        int err = catalog_find_path(job->catalog, path, i % 2, &entry);
        going = carry_on(job, path, err ? err : check_subtree(walker, &entry, path, all));
    }
    for (size_t i = 0; i < walker->suspect_count && !all && going; i++)
        going = carry_on(job, "", check_children(walker, walker->suspects[i]));
}
