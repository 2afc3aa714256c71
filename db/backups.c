#include "db/backups.h"

#include <stdio.h>

#include "db/query.h"

static int read_settings(void *context, const struct value *row, bool intact)
{
    struct backup_settings *s = context;

    if (!intact || !row[2].data || !row[3].data)
        return -ECATALOG;
    s->count = (unsigned)row[1].number;
    snprintf(s->dir, sizeof(s->dir), "%s", (const char *)row[2].data);
    snprintf(s->disk, sizeof(s->disk), "%s", (const char *)row[3].data);
    return 0;
}

int catalog_get_backup_settings(struct catalog *catalog, struct backup_settings *settings)
{
    *settings = (struct backup_settings){BACKUPS_DEFAULT};

    int err =
        query_rows(catalog, "SELECT * FROM backup_settings", NO_VALUES, read_settings, settings);
    return err == -ENOENT ? 0 : err;
}

int catalog_put_backup_settings(struct catalog *catalog, const struct backup_settings *s)
{
    return query_put(catalog, "REPLACE INTO backup_settings VALUES (?, ?, ?, ?, ?)",
                     VALUES(INT(1), INT(s->count), text_value(s->dir), text_value(s->disk)));
}
