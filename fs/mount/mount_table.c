#include "fs/mount/mount_table.h"

#include <libmount/libmount.h>
#include <string.h>

#define TABLE_PATH "/proc/self/mountinfo"

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

int mount_table_read(struct mount_table *table, struct error *error)
{
    *table = (struct mount_table){.rows = mnt_new_table_from_file(TABLE_PATH)};
    if (!table->rows)
        return fail(error, -EIO, TABLE_PATH ": cannot be read; crcfs needs /proc");

    struct libmnt_iter *rows = mnt_new_iter(MNT_ITER_FORWARD);
    table->lines = xcalloc((size_t)mnt_table_get_nents(table->rows) + 1, sizeof(*table->lines));
    for (struct libmnt_fs *row; mnt_table_next_fs(table->rows, rows, &row) == 0;)
        table->lines[table->count++] = (struct mount_line){
            .device = mnt_fs_get_devno(row),
            .point = mnt_fs_get_target(row),
            .type = mnt_fs_get_fstype(row),
            .source = or_empty(mnt_fs_get_source(row)),
            .options = or_empty(mnt_fs_get_vfs_options(row)),
            .fs_options = or_empty(mnt_fs_get_fs_options(row)),
        };
    mnt_free_iter(rows);
    return 0;
}

void mount_table_free(struct mount_table *table)
{
    free(table->lines);
    mnt_unref_table(table->rows);
}

bool mount_line_has(const struct mount_line *line, const char *option)
{
    AUTO_FREE char *all = xasprintf(",%s,%s,", line->options, line->fs_options);
    AUTO_FREE char *wanted = xasprintf(",%s,", option);

    return strstr(all, wanted);
}
