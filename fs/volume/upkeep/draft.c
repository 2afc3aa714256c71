/*
 * A draft is built in the directory where its file belongs, since a rename cannot take it to
 * another disk of a pool, subvolume or mount. If it needs a name there, that is hidden, and an
 * empty file in the home says so first, for the next owner to remove what a crash leaves.
 */
#include <dirent.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/volume/binding/entries.h"
#include "fs/volume/content/expected.h"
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

static int reserve_name(struct draft *draft)
{
    struct home *home = draft->upkeep->home;

    draft->name = home_draft_name(home, file_id(draft->file));
    draft->note = xasprintf(NOTE_PREFIX "%lld", (long long)file_id(draft->file));

    AUTO_CLOSE int note =
        openat(home_fd(home), draft->note, O_CREAT | O_WRONLY | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (note < 0)
        return -errno;
    unlinkat(draft->dir_fd, draft->name, 0);
    return 0;
}

/* Only a rename can replace a file. */
static int make_file(struct draft *draft)
{
    if (!draft->replaces) {
        int fd = sys_result(openat(draft->dir_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
        if (fd != -EOPNOTSUPP)
            return fd;
    }

    int err = reserve_name(draft);
    if (err)
        return err;
    return sys_result(
        openat(draft->dir_fd, draft->name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600));
}

int draft_check(struct draft *draft)
{
    return home_is_read_only(draft->upkeep->home) ? -EROFS : 0;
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

static bool is_acl(const char *name)
{
    return after_prefix(name, "system.");
}

/* Capabilities and signatures were given to other bytes. */
static bool is_carried(const char *name)
{
    return strcmp(name, "security.capability") != 0 && strcmp(name, "security.ima") != 0 &&
           strcmp(name, "security.evm") != 0;
}

/* The ACLs, or else the other attributes. Only those others may be left out for want of a right. */
static int carry_attributes(int from, int to, bool acls)
{
    AUTO_FREE char *names = xcalloc(XATTR_LIST_MAX + 1, 1);
    AUTO_FREE char *value = xcalloc(XATTR_SIZE_MAX, 1);
    ssize_t length = listxattr(fd_path(from).text, names, XATTR_LIST_MAX);

    if (length < 0)
        return errno == EOPNOTSUPP ? 0 : -errno;
    for (const char *name = names; name < names + length; name += strlen(name) + 1) {
        if (is_acl(name) != acls || !is_carried(name))
            continue;
        ssize_t size = getxattr(fd_path(from).text, name, value, XATTR_SIZE_MAX);
        int err = size < 0 ? -errno : sys_result(fsetxattr(to, name, value, (size_t)size, 0));
        bool refused = err == -EPERM || err == -EACCES || err == -EOPNOTSUPP;
        if (err && err != -ENODATA && (acls || !refused))
            return err;
    }
    return 0;
}

/* Set-id bits stay off: whoever can write to the catalog must not get them from root's repair. */
static int set_mode(struct draft *draft, mode_t mode)
{
    return fchmod(draft->fd, mode & ACCESSPERMS) < 0 && errno != EPERM ? -errno : 0;
}

static int set_owner(struct draft *draft, uid_t uid, gid_t gid)
{
    return fchown(draft->fd, uid, gid) < 0 && errno != EPERM && errno != EINVAL ? -errno : 0;
}

static int set_owner_and_mode(struct draft *draft)
{
    struct record record = file_view(draft->file).record;
    int err = set_owner(draft, record.uid, record.gid);

    return err ? err : set_mode(draft, record.mode);
}

/*
 * With an ACL, a mode's group bits are its mask, so the mode alone may let in more people than the
 * old file did. So may an ACL that the draft has from its directory. The ACL follows the other
 * attributes, since it may take away the right to set them.
 */
static int take_after(struct draft *draft, const char *name, const struct inode *wrong)
{
    AUTO_CLOSE int old = openat(draft->dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    int err = old < 0 ? -ESTALE : set_owner(draft, wrong->st.st_uid, wrong->st.st_gid);

    fremovexattr(draft->fd, "system.posix_acl_access");
    if (!err)
        err = carry_attributes(old, draft->fd, false);
    if (!err)
        err = carry_attributes(old, draft->fd, true);
    return err ? err : set_mode(draft, wrong->st.st_mode);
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

/* A file that has been rewritten since it was found `wrong` must not be lost. */
static int check_unchanged(struct draft *draft, const char *name, const struct inode *wrong)
{
    struct inode now;
    int err = store_stat(home_store(draft->upkeep->home), draft->dir_fd, name, &now);

    if (err)
        return err;
    return file_view(draft->file).record.flags & RECORD_EXPECTED &&
                   hint_equal(hint_of(&now), hint_of(wrong)) &&
                   now.st.st_size == wrong->st.st_size &&
                   stamp_of(&now).mtime == stamp_of(wrong).mtime
               ? 0
               : -ESTALE;
}

/* With the binder locked. Finds the entry, if the name is still the draft's to take. */
static int claim(struct draft *draft, const struct place *place, const struct inode *wrong,
                 struct entry *entry)
{
    struct binder *binder = draft->upkeep->binder;

    *entry = entry_make(0, place->name, false, file_id(draft->file));

    int err = bind_directory(binder, place->dir, &entry->parent);
    if (!err)
        err = entry_recheck(binder, entry);
    return err || !wrong ? err : check_unchanged(draft, place->name, wrong);
}

static int enter(struct draft *draft, const struct place *place, const struct inode *wrong)
{
    struct binder *binder = draft->upkeep->binder;
    struct entry entry;

    binder_lock(binder);
    int err = claim(draft, place, wrong, &entry);
    if (!err)
        err = give_name(draft, place->name);
    binder_unlock(binder);
    return err == -ENOENT ? -ESTALE
           : err          ? err
                          : journal_sync_node(draft->upkeep->journal, place->dir);
}

static int open_entered(struct draft *draft, const struct place *place, unsigned flags,
                        struct handle **handle)
{
    struct open_options options = {
        flags | OPEN_DAMAGED | OPEN_UNCACHED | OPEN_NOATIME | OPEN_ANY_MODE, .place = place};
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    int err = bind_lookup(draft->upkeep->binder, place->dir, place->name, &node, &inode);

    return err ? err : handle_open(draft->upkeep->content, node, &options, handle);
}

int draft_install(struct draft *draft, const struct place *place)
{
    struct handle *handle;
    int err = set_owner_and_mode(draft);

    if (!err)
        err = mending_commit(draft->mending, true);
    if (!err)
        err = enter(draft, place, NULL);
    if (!err)
        err = open_entered(draft, place, 0, &handle);
    if (err)
        return err;
    err = mending_confirm_draft(draft->mending, handle);
    handle_close(handle);
    return err;
}

/* ---- By a manifest's sum ---- */

int draft_put_unchecked(struct draft *draft, uint64_t offset, size_t length, const void *data)
{
    return pwrite_full(draft->fd, data, length, offset);
}

/* After a crash the name has the old file or the new, and the next check finds which. */
int draft_install_whole(struct draft *draft, const struct place *place, uint64_t size,
                        const struct inode *wrong, const struct cancel *cancel)
{
    struct handle *handle;
    int err = sys_result(ftruncate(draft->fd, (off_t)size));

    if (!err)
        err = expected_seal_draft(draft->upkeep->content, draft->file, draft->fd, cancel);
    if (!err)
        err = wrong ? take_after(draft, place->name, wrong) : set_owner_and_mode(draft);
    if (!err)
        err = sys_result(fsync(draft->fd));
    if (!err)
        err = enter(draft, place, wrong);
    if (!err)
        err = open_entered(draft, place, OPEN_BLINDLY, &handle);
    if (err)
        return err;
    err = expected_confirm_draft(handle);
    handle_close(handle);
    return err;
}

/* ---- As a hard link ---- */

static bool has_right_bytes(struct draft *draft, struct file *other)
{
    struct fixity own = file_fixity(draft->file), theirs = file_fixity(other);

    return !file_view(other).condition.finding && fixity_agrees(&own, &theirs);
}

/* Where each name has its own inode number, a write through one would get the other blamed. */
static int make_link(struct draft *draft, const char *name, struct node *node)
{
    const char *first = draft->name ? draft->name : name;
    struct inode inode;

    if (linkat(AT_FDCWD, fd_path(draft->fd).text, draft->dir_fd, first, AT_SYMLINK_FOLLOW) < 0)
        return -errno;
    if (!store_stat(home_store(draft->upkeep->home), draft->dir_fd, first, &inode) &&
        !node_is(node, &inode)) {
        unlinkat(draft->dir_fd, first, 0);
        return -EPERM;
    }
    return draft->name ? give_name(draft, name) : 0;
}

/* The name gives up its own record, and is bound as any new link is. */
static int join(struct draft *draft, const struct place *place, const struct entry *entry)
{
    struct binder *binder = draft->upkeep->binder;
    AUTO_NODE struct node *node = NULL;
    struct file *file = NULL;
    struct inode inode;
    int64_t names;
    int err = entry_count(binder, entry->id, &names);

    if (!err && names == 1)
        err = file_is_right(draft->file, END_REPAIRED, (struct range){0, TO_THE_END});
    if (!err)
        err = entry_drop(binder, entry, END_MERGED);
    if (!err)
        err = bind_lookup_locked(binder, place, &node, &inode);
    if (!err)
        err = bind_file(binder, node, place, &inode, true, &file);
    if (!err)
        file_note_ctime(file, &inode);
    file_put(file);
    return err;
}

/* A crash before the catalog has it leaves a name that is apart, until a check finds it right. */
static int enter_link(struct draft *draft, const struct place *place, struct handle *other,
                      const struct inode *wrong)
{
    struct binder *binder = draft->upkeep->binder;
    struct entry entry;

    binder_lock(binder);
    int err = claim(draft, place, wrong, &entry);
    if (!err && !has_right_bytes(draft, handle_file(other)))
        err = -EDAMAGE;
    if (!err)
        err = make_link(draft, place->name, handle_node(other));
    if (!err && handle_file(other) != draft->file)
        err = join(draft, place, &entry);
    binder_unlock(binder);
    return err ? err : journal_sync_node(draft->upkeep->journal, place->dir);
}

int draft_link(struct draft *draft, const struct place *place, struct node *node,
               const struct inode *wrong)
{
    struct open_options options = {OPEN_DAMAGED | OPEN_NOATIME | OPEN_ANY_MODE | OPEN_STRICTLY};
    struct handle *other;
    int err = node_alias(node) ? -EDAMAGE : draft_check(draft);

    draft->dir_fd = err ? err : node_open(place->dir, O_PATH, NULL, NULL);
    draft->fd = draft->dir_fd < 0 ? draft->dir_fd : node_open(node, O_PATH, NULL, NULL);
    err = draft->fd < 0 ? draft->fd : draft->replaces ? reserve_name(draft) : 0;
    if (!err)
        err = handle_open(draft->upkeep->content, node, &options, &other);
    if (err)
        return err;
    err = enter_link(draft, place, other, wrong);
    handle_close(other);
    return err;
}
