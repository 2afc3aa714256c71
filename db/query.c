#include <endian.h>

#include "db/pending.h"

struct statement {
    struct hash_link link;
    const char *sql;
    sqlite3_stmt *handle;
    int check; /* the column of its result that holds the check value */
};

/* For a file that could not be made or extended, when SQLite has not kept the cause. */
static int guess_cause(const struct catalog *catalog)
{
    bool is_full = disk_is_nearly_full(catalog->dir_fd) || ballast_cannot_grow(&catalog->ballast);

    return is_full ? -ENOSPC : -EIO;
}

int query_errno(struct catalog *catalog, int result)
{
    int cause = sqlite3_system_errno(catalog->db);

    switch (result & 0xff) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
        return 0;
    case SQLITE_FULL:
        return -ENOSPC;
    case SQLITE_IOERR:
        if (cause == ENOSPC || cause == EDQUOT)
            return -ENOSPC;
        return result == SQLITE_IOERR_SHMSIZE ? guess_cause(catalog) : -EIO;
    case SQLITE_CANTOPEN: /* what SQLite cannot create it tries to read, which loses the cause */
        return cause && cause != ENOENT ? -cause : guess_cause(catalog);
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
        return -EBUSY;
    case SQLITE_READONLY:
        return -EROFS;
    case SQLITE_NOMEM:
        return -ENOMEM;
    default: /* our SQL is fixed, so any other complaint is about what is stored */
        return -ECATALOG;
    }
}

/* Where a table has gained no columns, that is the last. */
static int check_column(sqlite3_stmt *handle)
{
    int last = sqlite3_column_count(handle) - 1;

    for (int i = 0; i < last; i++)
        if (!sqlite3_stricmp(sqlite3_column_name(handle, i), "chk"))
            return i;
    return last;
}

static int prepare(struct catalog *catalog, const char *sql, struct statement *out)
{
    uint64_t hash = hash_key(0, &sql, sizeof(sql));

    for (struct hash_link *link = hash_find(&catalog->statements, hash); link;
         link = hash_find_next(link)) {
        struct statement *statement = container_of(link, struct statement, link);
        if (statement->sql == sql) {
            *out = *statement;
            return SQLITE_OK;
        }
    }
    int result =
        sqlite3_prepare_v3(catalog->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &out->handle, NULL);
    if (result == SQLITE_OK) {
        struct statement *statement = xcalloc(1, sizeof(*statement));
        out->sql = sql;
        out->check = check_column(out->handle);
        *statement = *out;
        hash_insert(&catalog->statements, &statement->link, hash);
    }
    return result;
}

void query_finalize_all(struct catalog *catalog)
{
    struct hash_table *table = &catalog->statements;

    for (struct hash_link *link = hash_walk(table, NULL), *next; link; link = next) {
        struct statement *statement = container_of(link, struct statement, link);
        next = hash_walk(table, link);
        sqlite3_finalize(statement->handle);
        free(statement);
    }
    hash_free(table);
}

static int bind(sqlite3_stmt *handle, int index, const struct value *value)
{
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(handle, index, value->number);
    case SQLITE_TEXT:
        return sqlite3_bind_text(handle, index, value->data, (int)value->size, SQLITE_STATIC);
    case SQLITE_BLOB:
        return sqlite3_bind_blob(handle, index, value->data, (int)value->size, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(handle, index);
    }
}

/* Takes the first step. The caller resets its handle, even after an error. */
static int start(struct catalog *catalog, const char *sql, struct values values,
                 struct statement *statement)
{
    int result = prepare(catalog, sql, statement);

    for (size_t i = 0; i < values.count && result == SQLITE_OK; i++)
        result = bind(statement->handle, (int)i + 1, &values.items[i]);
    return result == SQLITE_OK ? sqlite3_step(statement->handle) : result;
}

int query_execute(struct catalog *catalog, const char *sql, struct values values)
{
    struct statement statement = {0};
    int result = start(catalog, sql, values, &statement);

    sqlite3_reset(statement.handle);
    return result;
}

int query_script(struct catalog *catalog, const char *sql)
{
    return query_errno(catalog, sqlite3_exec(catalog->db, sql, NULL, NULL, NULL));
}

int query_change(struct catalog *catalog, const char *sql, struct values values)
{
    catalog_lock(catalog);
    int err = pending_add(catalog, sql, values);
    catalog_unlock(catalog);
    return err;
}

/* Of `count` columns, of which the last are `added`. */
static int32_t check_value(const struct value *row, size_t count, size_t added)
{
    uint64_t digests[MAX_COLUMNS];

    for (; added && row[count - 1].type == SQLITE_NULL; added--)
        count--;
    for (size_t i = 0; i < count; i++) {
        uint64_t digest = row[i].type == SQLITE_INTEGER
                              ? (uint64_t)row[i].number
                              : hash_key((uint64_t)row[i].type, row[i].data, row[i].size);
        digests[i] = htole64(digest);
    }
    return (int32_t)hash_key(0, digests, count * sizeof(digests[0]));
}

static struct values with_check(struct values row, size_t added,
                                struct value checked[static MAX_COLUMNS])
{
    memcpy(checked, row.items, row.count * sizeof(checked[0]));
    checked[row.count] = INT(check_value(row.items, row.count, added));
    row.items = checked;
    row.count++;
    return row;
}

int query_put_wider(struct catalog *catalog, const char *sql, struct values row, size_t added)
{
    struct value checked[MAX_COLUMNS];

    return query_change(catalog, sql, with_check(row, added, checked));
}

int query_put_once(struct catalog *catalog, const char *sql, struct values row)
{
    struct value checked[MAX_COLUMNS];

    return query_errno(catalog, query_execute(catalog, sql, with_check(row, 0, checked)));
}

int query_put(struct catalog *catalog, const char *sql, struct values row)
{
    return query_put_wider(catalog, sql, row, 0);
}

static struct value column(sqlite3_stmt *handle, int index)
{
    sqlite3_value *source = sqlite3_column_value(handle, index);
    struct value value = {sqlite3_value_type(source)};

    if (value.type == SQLITE_INTEGER) {
        value.number = sqlite3_value_int64(source);
    } else if (value.type != SQLITE_NULL) {
        value.data =
            value.type == SQLITE_BLOB ? sqlite3_value_blob(source) : sqlite3_value_text(source);
        value.size = (size_t)sqlite3_value_bytes(source);
    }
    return value;
}

static int read_row(const struct statement *statement, row_reader *read, void *context)
{
    struct value row[MAX_COLUMNS] = {0};
    int last = sqlite3_column_count(statement->handle) - 1, check = statement->check;

    if (last < check || last >= MAX_COLUMNS)
        return -ECATALOG;
    for (int i = 0; i <= last; i++)
        row[i == check ? last : i - (i > check)] = column(statement->handle, i);
    return read(context, row,
                row[last].number == check_value(row, (size_t)last, (size_t)(last - check)));
}

int query_rows(struct catalog *catalog, const char *sql, struct values values, row_reader *read,
               void *context)
{
    struct statement statement = {0};

    catalog_lock(catalog);
    int err = pending_prepare_query(catalog, values.subjects[0]);
    if (!err) {
        int result = start(catalog, sql, values, &statement);
        if (result == SQLITE_DONE)
            err = -ENOENT;
        while (result == SQLITE_ROW && !(err = read_row(&statement, read, context)))
            result = sqlite3_step(statement.handle);
        if (!err)
            err = query_errno(catalog, result);
    }
    sqlite3_reset(statement.handle);
    catalog_unlock(catalog);
    return err;
}

struct copying {
    struct catalog *to;
    const char *insert;
    size_t columns, added;
    int error; /* of `to` */
};

static int copy_row(void *context, const struct value *row, bool intact)
{
    struct copying *c = context;

    if (intact)
        c->error = query_put_wider(c->to, c->insert, (struct values){row, c->columns + c->added},
                                   c->added);
    return c->error;
}

int query_copy(struct catalog *from, const char *select, size_t columns, size_t added,
               struct catalog *to, const char *insert)
{
    struct copying c = {to, insert, columns, added};

    query_rows(from, select, NO_VALUES, copy_row, &c);
    return c.error;
}

static int read_number(void *number, const struct value *row, bool intact)
{
    (void)intact; /* a lone column has no check value */
    *(int64_t *)number = row[0].number;
    return row[0].type == SQLITE_NULL ? -ENOENT : row[0].type == SQLITE_INTEGER ? 0 : -ECATALOG;
}

int query_number(struct catalog *catalog, const char *sql, struct values values, int64_t *number)
{
    return query_rows(catalog, sql, values, read_number, number);
}

int query_next(struct catalog *catalog, const char *sql, struct values values, int64_t *next)
{
    int64_t after = values.items[0].number;
    int err = query_number(catalog, sql, values, next);

    return !err && *next <= after ? -ECATALOG : err;
}
