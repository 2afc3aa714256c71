/*
 * A draft is built in the directory where its file belongs, since a rename cannot take it to
 * another disk of a pool, subvolume or mount. If it needs a name there, that is hidden, and an
 * empty file in the home says so first, for the next owner to remove what a crash leaves.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/volume/binding/entries.h"
#include "fs/volume/upkeep/upkeep.h"

#define NOTE_PREFIX "draft-"

struct draft {
    const struct upkeep *upkeep;
    struct file *file;
    struct mending *mending;
    bool replaces;
    int dir_fd, fd;
    char *name, *note; /* NULL unless `fd` needs a name */
};

int draft_open(const struct upkeep *upkeep, int64_t id, bool replaces, struct draft **out)
{
    struct draft draft = {upkeep, .replaces = replaces, .dir_fd = -1, .fd = -1};
    int err = file_get(upkeep->files, id, &draft.file);

    if (!err)
        err = mending_open(upkeep->content, draft.file, NULL, &draft.mending);
    if (err) {
        file_put(draft.file);
        return err;
    }
    *out = xcalloc(1, sizeof(**out));
    **out = draft;
    return 0;
}

void draft_close(struct draft *draft)
{
    mending_close(draft->mending);
    close_if_open(&draft->fd);
    if (draft->name && (unlinkat(draft->dir_fd, draft->name, 0) == 0 || errno == ENOENT))
        unlinkat(home_fd(draft->upkeep->home), draft->note, 0);
    close_if_open(&draft->dir_fd);
    free(draft->name);
    free(draft->note);
    file_put(draft->file);
    free(draft);
}

struct mending *draft_mending(struct draft *draft)
{
    return draft->mending;
}

/* Only a rename can replace a file. */
static int make_file(struct draft *draft)
{
    struct home *home = draft->upkeep->home;

    if (!draft->replaces) {
        int fd = sys_result(openat(draft->dir_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
        if (fd != -EOPNOTSUPP)
            return fd;
    }
    draft->name = home_draft_name(home, file_id(draft->file));
    draft->note = xasprintf(NOTE_PREFIX "%lld", (long long)file_id(draft->file));

    AUTO_CLOSE int note =
        openat(home_fd(home), draft->note, O_CREAT | O_WRONLY | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (note < 0)
        return -errno;
    unlinkat(draft->dir_fd, draft->name, 0);
    return sys_result(
        openat(draft->dir_fd, draft->name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600));
}

int draft_check(struct draft *draft)
{
    struct home *home = draft->upkeep->home;

    return home_options(home)->read_only || home_is_scratch(home) || home_failure(home) ? -EROFS
                                                                                        : 0;
}

int draft_begin(struct draft *draft, struct node *dir)
{
    int err = draft_check(draft);

    draft->dir_fd = err ? err : node_open(dir, O_PATH, NULL, NULL);
    draft->fd = draft->dir_fd < 0 ? draft->dir_fd : make_file(draft);
    mending_set_draft(draft->mending, draft->fd);
    return MIN(draft->fd, 0);
}

static void remove_leftover(const struct upkeep *upkeep, int64_t id)
{
    AUTO_FREE char *name = home_draft_name(upkeep->home, id);
    struct entry entry = {0};

    while (!catalog_next_name(home_catalog(upkeep->home), id, &entry)) {
        AUTO_FREE char *path = NULL;
        AUTO_NODE struct node *dir = NULL;
        struct inode inode;
        if (catalog_record_path(home_catalog(upkeep->home), entry.parent, &path) ||
            bind_resolve(upkeep->binder, path, &dir, &inode))
            continue;
        AUTO_CLOSE int dir_fd = node_open(dir, O_PATH, NULL, NULL);
        unlinkat(dir_fd, name, 0);
    }
}

void drafts_remove_leftovers(const struct upkeep *upkeep)
{
    int home = home_fd(upkeep->home);
    DIR *stream = home_is_scratch(upkeep->home) ? NULL : opendir(fd_path(home).text);

    for (const struct dirent *note; stream && (note = readdir(stream));) {
        const char *number = after_prefix(note->d_name, NOTE_PREFIX);
        uint64_t id;
        if (number && parse_number(number, &id)) {
            remove_leftover(upkeep, (int64_t)id);
            unlinkat(home, note->d_name, 0);
        }
    }
    if (stream)
        closedir(stream);
}

/* Set-id bits stay off: whoever can write to the catalog must not get them from root's repair. */
static int set_owner_and_mode(struct draft *draft)
{
    struct record record = file_view(draft->file).record;

    if (fchown(draft->fd, record.uid, record.gid) < 0 && errno != EPERM && errno != EINVAL)
        return -errno;
    if (fchmod(draft->fd, record.mode & ACCESSPERMS) < 0 && errno != EPERM)
        return -errno;
    return 0;
}

static int give_name(struct draft *draft, const char *name)
{
    int dir_fd = draft->dir_fd;

    if (!draft->name)
        return sys_result(
            linkat(AT_FDCWD, fd_path(draft->fd).text, dir_fd, name, AT_SYMLINK_FOLLOW));

    unsigned flags = draft->replaces ? 0 : RENAME_NOREPLACE;
    int err = sys_result(renameat2(dir_fd, draft->name, dir_fd, name, flags));
    if (err != -EINVAL)
        return err;

    /* The store knows no flags. The kernel has seen that the name is free before asking it. */
    return sys_result(renameat(dir_fd, draft->name, dir_fd, name));
}

static int enter(struct draft *draft, const struct place *place)
{
    struct binder *binder = draft->upkeep->binder;
    struct entry entry = entry_make(0, place->name, false, file_id(draft->file));

    binder_lock(binder);
    int err = bind_directory(binder, place->dir, &entry.parent);
    if (!err)
        err = entry_recheck(binder, &entry);
    if (!err)
        err = give_name(draft, place->name);
    binder_unlock(binder);
    return err == -ENOENT ? -ESTALE
           : err          ? err
                          : journal_sync_node(draft->upkeep->journal, place->dir);
}

int draft_install(struct draft *draft, const struct place *place)
{
    struct open_options options = {OPEN_DAMAGED | OPEN_UNCACHED | OPEN_NOATIME | OPEN_ANY_MODE,
                                   .place = place};
    AUTO_NODE struct node *node = NULL;
    struct handle *handle;
    struct inode inode;
    int err = set_owner_and_mode(draft);

    if (!err)
        err = mending_commit(draft->mending, true);
    if (!err)
        err = enter(draft, place);
    if (!err)
        err = bind_lookup(draft->upkeep->binder, place->dir, place->name, &node, &inode);
    if (!err)
        err = handle_open(draft->upkeep->content, node, &options, &handle);
    if (err)
        return err;
    err = mending_confirm_draft(draft->mending, handle);
    handle_close(handle);
    return err;
}
