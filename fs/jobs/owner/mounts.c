#include "fs/jobs/owner/mounts.h"

#include <libmount/libmount.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/path.h"
#include "common/util.h"
#include "fs/volume/home/marker.h"

#define TABLE_PATH "/proc/self/mountinfo"

static bool is_made_by(struct libmnt_fs *row, uid_t user)
{
    char *value;
    size_t size;

    if (!row || mnt_fs_get_option(row, "user_id", &value, &size) || !value)
        return false;

    unsigned long maker = strtoul(value, NULL, 10);
    return maker == 0 || maker == user;
}

bool mount_is_trusted(const char *path)
{
    struct libmnt_table *table = mnt_new_table_from_file(TABLE_PATH);
    struct stat st;
    bool is_trusted =
        table && !stat(path, &st) &&
        is_made_by(mnt_table_find_devno(table, st.st_dev, MNT_ITER_FORWARD), geteuid());

    mnt_unref_table(table);
    return is_trusted;
}

static bool is_text(const char *text, const char *wanted)
{
    return text && !strcmp(text, wanted);
}

static bool is_own_type(const char *type)
{
    return is_text(type, "fuse.crcfs") || is_text(type, "fuseblk.crcfs");
}

char *mount_foreign_type(const char *path)
{
    struct libmnt_table *table = mnt_new_table_from_file(TABLE_PATH);
    struct stat st;
    struct libmnt_fs *row =
        table && !stat(path, &st) ? mnt_table_find_devno(table, st.st_dev, MNT_ITER_FORWARD) : NULL;
    const char *type = row ? mnt_fs_get_fstype(row) : NULL;
    char *foreign = type && !is_own_type(type) ? xstrdup(type) : NULL;

    mnt_unref_table(table);
    return foreign;
}

/* Anybody who may mount can give a mount any source's name. */
char *mount_of_source(const char *source)
{
    AUTO_FREE char *home = path_join(source, HOME_NAME);
    struct stat st;
    struct libmnt_table *table = lstat(home, &st) ? NULL : mnt_new_table_from_file(TABLE_PATH);
    struct libmnt_iter *rows = mnt_new_iter(MNT_ITER_FORWARD);
    char *point = NULL;

    for (struct libmnt_fs *row; table && !point && !mnt_table_next_fs(table, rows, &row);)
        if (is_own_type(mnt_fs_get_fstype(row)) && is_text(mnt_fs_get_root(row), "/") &&
            is_text(mnt_fs_get_source(row), source) && is_made_by(row, st.st_uid))
            point = xstrdup(mnt_fs_get_target(row));
    mnt_free_iter(rows);
    mnt_unref_table(table);
    return point;
}
