#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/volume/binding/entries.h"
#include "fs/volume/upkeep/upkeep.h"

struct draft {
    const struct upkeep *upkeep;
    struct file *file;
    struct mending *mending;
    bool replaces;
    int fd;
    struct short_text name; /* that `fd` has in the volume's home, if it needs one */
};

int draft_open(const struct upkeep *upkeep, int64_t id, bool replaces, struct draft **out)
{
    struct draft draft = {upkeep, .replaces = replaces, .fd = -1};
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
    if (*draft->name.text)
        unlinkat(home_fd(draft->upkeep->home), draft->name.text, 0);
    mending_close(draft->mending);
    close_if_open(&draft->fd);
    file_put(draft->file);
    free(draft);
}

struct mending *draft_mending(struct draft *draft)
{
    return draft->mending;
}

/* Only a rename can replace a file. A named draft that a crash leaves is taken over by the next. */
static int make_file(struct draft *draft)
{
    int home = home_fd(draft->upkeep->home);

    if (!draft->replaces) {
        int fd = sys_result(openat(home, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
        if (fd != -EOPNOTSUPP)
            return fd;
    }
    snprintf(draft->name.text, sizeof(draft->name.text), "draft-%lld",
             (long long)file_id(draft->file));
    unlinkat(home, draft->name.text, 0);
    return sys_result(
        openat(home, draft->name.text, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600));
}

int draft_begin(struct draft *draft)
{
    struct home *home = draft->upkeep->home;

    if (home_options(home)->read_only || home_is_scratch(home) || home_failure(home))
        return -EROFS;
    draft->fd = make_file(draft);
    mending_set_draft(draft->mending, draft->fd);
    return MIN(draft->fd, 0);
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

static int give_name(struct draft *draft, int dir_fd, const char *name)
{
    int home = home_fd(draft->upkeep->home);

    if (!*draft->name.text)
        return sys_result(
            linkat(AT_FDCWD, fd_path(draft->fd).text, dir_fd, name, AT_SYMLINK_FOLLOW));

    unsigned flags = draft->replaces ? 0 : RENAME_NOREPLACE;
    int err = sys_result(renameat2(home, draft->name.text, dir_fd, name, flags));
    return err == -EINVAL ? sys_result(linkat(home, draft->name.text, dir_fd, name, 0)) : err;
}

static int enter(struct draft *draft, const struct place *place)
{
    struct binder *binder = draft->upkeep->binder;
    struct entry entry = entry_make(0, place->name, false, file_id(draft->file));
    AUTO_CLOSE int dir_fd = node_open(place->dir, O_PATH, NULL, NULL);

    binder_lock(binder);
    int err = dir_fd < 0 ? dir_fd : bind_directory(binder, place->dir, &entry.parent);
    if (!err)
        err = entry_recheck(binder, &entry);
    if (!err)
        err = give_name(draft, dir_fd, place->name);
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
