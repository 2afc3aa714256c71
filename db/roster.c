#include "db/roster.h"

#include <errno.h>
#include <sqlite3.h>

enum statement {
    ADD,
    UPDATE,
    NEXT,
    MEET,
    STATEMENT_COUNT,
};

/* The transaction never ends: what does not fit in the cache spills into the file. */
static const char tables[] =
    "PRAGMA journal_mode = OFF; BEGIN;"
    "CREATE TABLE item(path TEXT PRIMARY KEY, flags, size, cost) WITHOUT ROWID;"
    "CREATE TABLE inode(device, number, PRIMARY KEY(device, number)) WITHOUT ROWID";

static const char *const sql[STATEMENT_COUNT] = {
    [ADD] = "INSERT OR IGNORE INTO item VALUES (?, ?, ?, ?)",
    [UPDATE] = "UPDATE item SET flags = ?2, size = ?3, cost = ?4 WHERE path = ?1",
    [NEXT] = "SELECT * FROM item WHERE path > ? ORDER BY path LIMIT 1",
    [MEET] = "INSERT OR IGNORE INTO inode VALUES (?, ?)",
};

struct roster {
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENT_COUNT];
};

static int errno_of(int result)
{
    return result == SQLITE_OK ? 0 : result == SQLITE_FULL ? -ENOSPC : -EIO;
}

int roster_open(struct roster **out)
{
    struct roster *roster = *out = xcalloc(1, sizeof(*roster));
    int result = sqlite3_open("", &roster->db);

    if (result == SQLITE_OK)
        result = sqlite3_exec(roster->db, tables, NULL, NULL, NULL);
    for (size_t i = 0; i < STATEMENT_COUNT && result == SQLITE_OK; i++)
        result = sqlite3_prepare_v2(roster->db, sql[i], -1, &roster->statements[i], NULL);
    return errno_of(result);
}

void roster_close(struct roster *roster)
{
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(roster->statements[i]);
    sqlite3_close(roster->db);
    free(roster);
}

static int execute(sqlite3_stmt *statement)
{
    sqlite3_step(statement);
    return errno_of(sqlite3_reset(statement));
}

static int store(sqlite3_stmt *statement, const struct roster_item *item)
{
    sqlite3_bind_text(statement, 1, item->path, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 2, item->flags);
    sqlite3_bind_int64(statement, 3, (int64_t)item->size);
    sqlite3_bind_int64(statement, 4, (int64_t)item->cost);
    return execute(statement);
}

int roster_add(struct roster *roster, const struct roster_item *item)
{
    return store(roster->statements[ADD], item);
}

int roster_update(struct roster *roster, const struct roster_item *item)
{
    return store(roster->statements[UPDATE], item);
}

int roster_next(struct roster *roster, struct roster_item *item)
{
    sqlite3_stmt *statement = roster->statements[NEXT];
    AUTO_FREE char *last = item->path;

    *item = (struct roster_item){0};
    sqlite3_bind_text(statement, 1, last ? last : "", -1, SQLITE_STATIC);
    if (sqlite3_step(statement) == SQLITE_ROW)
        *item = (struct roster_item){
            .path = xstrdup((const char *)sqlite3_column_text(statement, 0)),
            .flags = (unsigned)sqlite3_column_int64(statement, 1),
            .size = (uint64_t)sqlite3_column_int64(statement, 2),
            .cost = (uint64_t)sqlite3_column_int64(statement, 3),
        };

    int err = errno_of(sqlite3_reset(statement));
    return err || item->path ? err : -ENOENT;
}

int roster_meet(struct roster *roster, uint64_t device, uint64_t inode, bool *first)
{
    sqlite3_stmt *statement = roster->statements[MEET];

    sqlite3_bind_int64(statement, 1, (int64_t)device);
    sqlite3_bind_int64(statement, 2, (int64_t)inode);

    int err = execute(statement);
    *first = sqlite3_changes(roster->db) > 0;
    return err;
}
