/*
 * Making what the catalog has no record of: directories and symbolic links.
 *
 * Each is made by its bare name, in a directory that was reached by its node and so through no
 * link, with a call that fails if the name is taken. Nothing is done to it that follows a link.
 */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/repair/inside.h"

static void apply_ownership(struct repair *r, int fd, const char *path,
                            const struct ownership *model)
{
    if (fd < 0 || fchown(fd, model->uid, model->gid) < 0 ||
        fchmod(fd, (model->mode & ALLPERMS) | S_IRWXU) < 0)
        job_notice(r->job, path, "made it anew, but only for this user: %s",
                   error_text(fd < 0 ? fd : -errno));
}

int make_directory(struct repair *r, struct node *parent, const char *path,
                   const struct ownership *model)
{
    AUTO_CLOSE int parent_fd = node_open(parent, O_RDONLY, NULL, NULL);
    struct stat st;

    if (parent_fd < 0 || fstat(parent_fd, &st) < 0)
        return parent_fd < 0 ? parent_fd : -errno;
    if (mkdirat(parent_fd, basename(path), BARE_MODE) < 0)
        return -errno;

    AUTO_CLOSE int fd = sys_result(
        openat(parent_fd, basename(path), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    apply_ownership(r, fd, path,
                    model ? model : &(struct ownership){BARE_MODE, st.st_uid, st.st_gid});
    return sync_directory(parent_fd);
}

static int open_directory(struct repair *r, const char *path, struct node **dir)
{
    struct inode inode;
    int err = volume_resolve(r->job->volume, path, dir, &inode);

    return err                          ? err
           : node_type(*dir) == S_IFDIR ? node_open(*dir, O_RDONLY, NULL, NULL)
                                        : -ENOTDIR;
}

void shape_directory(struct repair *r, const char *path, const struct ownership *model)
{
    AUTO_NODE struct node *dir = NULL;
    AUTO_CLOSE int fd = open_directory(r, path, &dir);

    apply_ownership(r, fd, path, model);
}

bool copied_next(struct repair *r, struct copied_listing *listing)
{
    struct copied_child *child = &listing->child;
    json_object *about = question_about("list", listing->copy, listing->path);

    json_set_bool(about, "all", listing->all);
    json_set_bool(about, "first", !listing->begun);
    listing->begun = true;
    if (ask_copy(r, (struct question){about, child, 0, sizeof(*child)}) != sizeof(*child))
        return false;
    child->name[sizeof(child->name) - 1] = child->target[sizeof(child->target) - 1] = '\0';
    return *child->name && !strchr(child->name, '/') && strcmp(child->name, ".") != 0 &&
           strcmp(child->name, "..") != 0;
}

/* Its owner and mtime are kept where they can be; the link serves without them. */
static int make_symlink(int dir_fd, const struct copied_child *child)
{
    struct timespec mtime = {child->mtime_seconds, child->mtime_nanoseconds};
    struct stat st;

    if (symlinkat(child->target, dir_fd, child->name) < 0)
        return -errno;
    utimensat(dir_fd, child->name, (struct timespec[]){mtime, mtime}, AT_SYMLINK_NOFOLLOW);

    /* By a descriptor, lest another file be given the name meanwhile, and then the owner. */
    AUTO_CLOSE int fd = openat(dir_fd, child->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && !fstat(fd, &st) && S_ISLNK(st.st_mode) &&
        fchownat(fd, "", child->ownership.uid, child->ownership.gid, AT_EMPTY_PATH) < 0 &&
        errno != EPERM && errno != EINVAL)
        return -errno;
    return 0;
}

static int stop_at_file(void *unused, const struct entry *entry, const char *path)
{
    (void)unused, (void)path;
    return !entry->is_dir;
}

/* -EEXIST if the name is taken, or is kept for recorded files, whether they come back or not. */
static int make_child(struct repair *r, struct node *dir, int dir_fd, const char *path,
                      const struct copied_child *child)
{
    AUTO_NODE struct node *present = NULL;
    struct inode inode;

    if (!volume_resolve(r->job->volume, path, &present, &inode) ||
        volume_walk(r->job->volume, path, stop_at_file, NULL) > 0 ||
        node_hides(dir ? dir : volume_root(r->job->volume), child->name))
        return -EEXIST;
    if (r->dry_run)
        return memo_mark(&r->memo, memo_key("furnished %s", path)) ? 0 : -EEXIST;
    return S_ISDIR(child->ownership.mode) ? make_directory(r, dir, path, &child->ownership)
                                          : make_symlink(dir_fd, child);
}

static void tell_made(struct repair *r, const char *path, const struct copied_child *child)
{
    json_object *event = event_new("recreated", path);

    json_set_text(event, "kind", S_ISDIR(child->ownership.mode) ? "directory" : "symlink");
    if (!S_ISDIR(child->ownership.mode))
        json_set_name(event, "target", child->target);
    json_set_bool(event, "dry_run", r->dry_run);
    job_emit(r->job, event);
}

/* The directories that it makes go into `queue`, each by its path below `top`. */
static int furnish_one(struct repair *r, const char *top, const char *below,
                       struct copied_listing *listing, struct memo_key queue)
{
    AUTO_FREE char *folder = path_join(top, below);
    AUTO_NODE struct node *dir = NULL;
    AUTO_CLOSE int fd = r->dry_run ? -1 : open_directory(r, folder, &dir);
    bool any = false;

    if (fd < 0 && !r->dry_run)
        return fd;
    while (copied_next(r, listing)) {
        AUTO_FREE char *path = path_join(folder, listing->child.name);
        int err = make_child(r, dir, fd, path, &listing->child);
        if (err && err != -EEXIST)
            job_error(r->job, path, "cannot make it again: %s", error_text(err));
        if (err)
            continue;
        any = true;
        tell_made(r, path, &listing->child);
        if (S_ISDIR(listing->child.ownership.mode))
            memo_put(&r->memo, queue, (struct note){path_below(path, top)});
    }
    return any && !r->dry_run ? sync_directory(fd) : 0;
}

void furnish(struct repair *r, const char *folder, int64_t copy, const char *there)
{
    struct memo_key queue = memo_key("to furnish %lld %s", (long long)copy, folder);
    AUTO_NOTE struct note below = {0};

    memo_put(&r->memo, queue, (struct note){""});
    while (!job_cancelled(r->job) && memo_next(&r->memo, queue, &below)) {
        AUTO_FREE char *model = path_join(there, below.text);
        int err = furnish_one(r, folder, below.text, &(struct copied_listing){copy, model}, queue);
        if (err)
            job_error(r->job, folder, "cannot bring back its links and empty directories: %s",
                      error_text(err));
    }
}
