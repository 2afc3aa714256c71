#include "db/query.h"
#include "db/rows.h"

int catalog_put_intent(struct catalog *catalog, const struct intent_row *intent)
{
    return query_put(catalog, "REPLACE INTO intent VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                     ABOUT(SUBJECT(OF_INTENT, intent->serial), INT(intent->serial),
                           INT(intent->kind), INT(intent->flags), INT(intent->record),
                           INT(intent->range.start), INT(intent->range.end),
                           text_value(intent->name), text_value(intent->path)));
}

int catalog_delete_intent(struct catalog *catalog, int64_t serial)
{
    return query_change(catalog, "DELETE FROM intent WHERE serial = ?",
                        ABOUT(SUBJECT(OF_INTENT, serial), INT(serial)));
}

int catalog_clear_intents(struct catalog *catalog)
{
    return query_change(catalog, "DELETE FROM intent", NO_VALUES);
}

static int read_intent(void *context, const struct value *row, bool intact)
{
    struct intent_row *intent = context;

    if (!intact || row[0].number <= intent->serial)
        return -ECATALOG;
    *intent = (struct intent_row){
        .serial = row[0].number,
        .kind = (enum intent_kind)row[1].number,
        .flags = (unsigned)row[2].number,
        .record = row[3].number,
        .range = {(uint64_t)row[4].number, (uint64_t)row[5].number},
        .name = row[6].data ? xstrdup(row[6].data) : NULL,
        .path = row[7].data ? xstrdup(row[7].data) : NULL,
    };
    return 0;
}

int catalog_next_intent(struct catalog *catalog, struct intent_row *intent)
{
    free(intent->name);
    free(intent->path);
    *intent = (struct intent_row){.serial = intent->serial};
    return query_rows(catalog, "SELECT * FROM intent WHERE serial > ? ORDER BY 1 LIMIT 1",
                      VALUES(INT(intent->serial)), read_intent, intent);
}
