/*
 * The kernel goes by the flags of the mount that a file is reached through, so a disk that is
 * mounted nosuid would run its set-uid programs through a crcfs mount that is not. The mount
 * therefore takes the store's flags, whatever it is told: mount.fuse3 says suid and dev unasked.
 *
 * It also takes nosuid and nodev from whatever is mounted inside the source. That leaves noexec,
 * which would stop too much, and whatever is mounted later. Those are kept file by file.
 */
#include "fs/mount/restrictions.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "common/path.h"
#include "fs/volume/store/set_id.h"

static const struct restriction {
    unsigned long flag;
    const char *on, *off;
} restrictions[] = {
    {ST_NOSUID, "nosuid", "suid"},
    {ST_NODEV, "nodev", "dev"},
    {ST_NOEXEC, "noexec", "exec"},
};

bool restrictions_take(unsigned long *set, const char *option)
{
    for (size_t i = 0; i < ARRAY_SIZE(restrictions); i++) {
        const struct restriction *r = &restrictions[i];
        bool on = !strcmp(option, r->on);
        if (on || !strcmp(option, r->off)) {
            *set = on ? *set | r->flag : *set & ~r->flag;
            return true;
        }
    }
    return false;
}

struct short_text restrictions_text(unsigned long set)
{
    struct short_text list = {""};
    size_t used = 0;

    for (size_t i = 0; i < ARRAY_SIZE(restrictions); i++)
        if (set & restrictions[i].flag)
            used += (size_t)snprintf(list.text + used, sizeof(list.text) - used, "%s%s",
                                     used ? "," : "", restrictions[i].on);
    return list;
}

unsigned long restrictions_of_line(const struct mount_line *line)
{
    unsigned long set = 0;

    for (size_t i = 0; i < ARRAY_SIZE(restrictions); i++)
        if (mount_line_has(line, restrictions[i].on))
            set |= restrictions[i].flag;
    return set;
}

int restrictions_of_source(const char *source, unsigned long *set, struct error *error)
{
    struct mount_table table;
    struct statvfs fs;
    int err = sys_result(statvfs(source, &fs));

    if (err)
        return fail(error, err, "%s: %s", quoted(source), error_text(err));
    *set = fs.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC);
    err = mount_table_read(&table, error);
    for (size_t i = 0; i < table.count; i++) {
        const char *inside = path_below(table.lines[i].point, source);
        if (inside && *inside)
            *set |= restrictions_of_line(&table.lines[i]) & ~(unsigned long)ST_NOEXEC;
    }
    mount_table_free(&table);
    return err;
}

static bool grants_rights(int fd, const struct inode *inode)
{
    return has_set_id(inode) || getxattr(fd_path(fd).text, "security.capability", NULL, 0) > 0;
}

/* The kernel cannot be told to run one program without its rights, so that is refused too. */
int restrictions_check_exec(unsigned long in_force, struct node *node)
{
    struct inode inode;
    struct statvfs fs;

    if (!node_is_foreign(node))
        return 0;

    AUTO_CLOSE int fd = node_open(node, O_PATH, &inode, NULL);
    int err = fd < 0 ? fd : sys_result(fstatvfs(fd, &fs));
    if (err)
        return err;

    unsigned long lost = fs.f_flag & ~in_force;
    return lost & ST_NOEXEC || (lost & ST_NOSUID && grants_rights(fd, &inode)) ? -EACCES : 0;
}

/* The kernel opens a device without asking, by the number that it was told. */
bool restrictions_hide_device(unsigned long in_force, struct node *node)
{
    bool is_device = S_ISCHR(node_type(node)) || S_ISBLK(node_type(node));
    struct statvfs fs;

    if (!is_device || in_force & ST_NODEV || !node_is_foreign(node))
        return false;

    AUTO_CLOSE int fd = node_open(node, O_PATH, NULL, NULL);
    return fd < 0 || fstatvfs(fd, &fs) < 0 || fs.f_flag & ST_NODEV;
}
