/* Inside db/: the connection, and the few ways to run SQL on it. */
#pragma once

#include <pthread.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <string.h>

#include "common/hash.h"
#include "db/ballast.h"
#include "db/timeline.h"

#define COPY_SUFFIX "-copy"

/* How long another program's lock is waited for. */
#define BUSY_TIMEOUT_MS 10000

struct clerk;
struct pending_change;
struct snapshot;

struct catalog {
    pthread_mutex_t sync_mutex; /* held across a commit and its sync; taken before `mutex` */
    pthread_mutex_t mutex;      /* recursive; guards all but the atomics */
    unsigned depth;
    atomic_uint lock_waiters;
    sqlite3 *db;
    int dir_fd;
    char *name;
    int wal_fd; /* -1 in a scratch copy, which is never synced */

    /* The database, or -1. Closing it drops SQLite's locks, so it outlasts the connection. */
    int main_fd;
    int64_t pages; /* that it had at the last commit, all with their room on the disk */
    struct ballast ballast;
    struct hash_table statements; /* by the address of their SQL */

    /* The changes of the open transaction, to run again should SQLite roll it back. */
    struct pending_change *pending, **pending_end;
    size_t pending_count, pending_bytes;
    struct pending_change *unrun; /* the first of them that is deferred still, or NULL */
    struct hash_table unrun_subjects;
    struct clerk *clerk; /* or NULL */

    file_locator *locate; /* NULL unless it is watched */
    void *locate_context;
    uint64_t places[2]; /* of the database and the WAL */

    struct snapshot *snapshot; /* that holds off WAL checkpoints, or NULL */
    bool is_shrinking, cannot_shrink;

    struct moment moment; /* of the last commit */
    bool is_witnessed;

    /* Whether these tables have had a row since this opened: 0 until that is known. */
    atomic_int findings, numbers, vanished, stripes, due;

    uint64_t committed; /* transactions so far; the open one is the next */
    _Atomic uint64_t durable;
    atomic_bool untroubled; /* growth has been admitted, and no commit has failed since */
    int commit_error;       /* of the last commit */
    int64_t retry_at;
    int final_error; /* once set, nothing commits */
};

struct value {
    int type; /* SQLITE_INTEGER, _TEXT, _BLOB or _NULL */
    int64_t number;
    const void *data;
    size_t size;
};

#define MAX_SUBJECTS 2

struct values {
    const struct value *items;
    size_t count;
    uint64_t subjects[MAX_SUBJECTS]; /* see ABOUT() */
};

#define MAX_COLUMNS 24
#define VALUES(...)                                 \
    ((struct values){(struct value[]){__VA_ARGS__}, \
                     sizeof((struct value[]){__VA_ARGS__}) / sizeof(struct value)})
#define NO_VALUES ((struct values){0})
#define INT(n) ((struct value){SQLITE_INTEGER, .number = (int64_t)(n)})

/* With a key, each of these makes a *subject*: some rows, as a query finds them. */
enum topic {
    OF_RECORD = 1, /* these by a record's id */
    OF_CHUNKS,
    OF_NAMES,
    OF_NUMBER,
    OF_ORPHAN,
    OF_FINDING,
    OF_STRIPES,
    OF_DUE,
    OF_ENTRY,  /* by a hash of its key */
    OF_INTENT, /* by its serial */
    OF_ERAS,   /* all of them */
};

#define SUBJECT(topic, key) ((uint64_t)(key) << 4 | (topic))

/*
 * As VALUES(), for a query that reads nothing but its one subject, or a change that alters no
 * subject but its one or two. That lets the change be deferred; see pending.c. Any other change
 * runs at once, which is why some topics are only ever asked about.
 */
#define ABOUT(subject, ...) ABOUT_BOTH(subject, 0, __VA_ARGS__)
#define ABOUT_BOTH(first, second, ...) with_subjects(VALUES(__VA_ARGS__), first, second)

static inline struct values with_subjects(struct values values, uint64_t first, uint64_t second)
{
    return (struct values){values.items, values.count, {first, second}};
}

static inline struct value int_or_null(int64_t number)
{
    return (struct value){number ? SQLITE_INTEGER : SQLITE_NULL, number};
}

/* These point at the bytes, and do not copy them. NULL text and an empty blob are SQL's NULL. */
static inline struct value text_value(const char *text)
{
    return (struct value){text ? SQLITE_TEXT : SQLITE_NULL, .data = text,
                          .size = text ? strlen(text) : 0};
}

static inline struct value blob_value(const void *data, size_t size)
{
    return (struct value){size ? SQLITE_BLOB : SQLITE_NULL, .data = data, .size = size};
}

/* In all of these, `sql` must be a string literal. */

/* Runs a statement that changes rows, or defers it. */
int query_change(struct catalog *catalog, const char *sql, struct values values);

/* The same, with the check value of `row` bound after it. */
int query_put(struct catalog *catalog, const char *sql, struct values row);

/*
 * For a table that has gained columns, which SQLite puts after `chk`. They are `added` to the row,
 * bound before the check value, and covered by it up to the last that is not NULL. So a row of an
 * older format, in which all are NULL, passes as it is.
 */
int query_put_wider(struct catalog *catalog, const char *sql, struct values row, size_t added);

/* As query_put(), but only into what SQLite has open: it does not stay pending. */
int query_put_once(struct catalog *catalog, const char *sql, struct values row);

/*
 * Selects whole rows, in the column order of query_put(), and hands each to `read` with whether it
 * passed its check. Any added columns follow the others, without `chk` in between. Stops when
 * `read` returns anything but 0. -ENOENT if there is no row.
 */
typedef int row_reader(void *context, const struct value *row, bool intact);
int query_rows(struct catalog *catalog, const char *sql, struct values values, row_reader *read,
               void *context);

/* Puts the intact rows that `select` gives into `to`. They have so many `columns`, and `added`. */
int query_copy(struct catalog *from, const char *select, size_t columns, size_t added,
               struct catalog *to, const char *insert);

/* Selects one integer. -ENOENT if there is no row, or it is NULL. */
int query_number(struct catalog *catalog, const char *sql, struct values values, int64_t *number);

/*
 * Selects the key that follows the first of `values`. In a damaged tree that step can go backward,
 * and a loop over it would never end, so that is -ECATALOG.
 */
int query_next(struct catalog *catalog, const char *sql, struct values values, int64_t *next);

enum {
    NO_ROWS = 1,
    SOME_ROWS,
};

/*
 * Spares the queries of a table that is nearly always empty. `sql` selects a number from any row,
 * and is run once; whoever adds a row first sets `known` to SOME_ROWS.
 */
static inline bool query_may_find(struct catalog *catalog, atomic_int *known, const char *sql)
{
    int64_t any;

    if (!*known)
        atomic_compare_exchange_strong(
            known, &(int){0},
            query_number(catalog, sql, NO_VALUES, &any) == -ENOENT ? NO_ROWS : SOME_ROWS);
    return *known == SOME_ROWS;
}

/* SQL: whether the record ?1 has gone. */
#define IS_DELETED "NOT EXISTS (SELECT 1 FROM record WHERE id = ?1)"

/* findings.c: a row_reader for the columns that `finding` and `history` share. */
int finding_from_row(void *finding, const struct value *row, bool intact);

/* An SQLite result as 0 or a negative errno. */
int query_errno(struct catalog *catalog, int result);

/* Binds, steps and resets a change. Returns SQLite's result. */
int query_execute(struct catalog *catalog, const char *sql, struct values values);

/* Runs statements, from any string, outside the pending changes. */
int query_script(struct catalog *catalog, const char *sql);

/* Empties the cache of prepared statements. */
void query_finalize_all(struct catalog *catalog);

/* check.c: runs integrity_check or quick_check. It leaves no transaction open. */
int check_pages(struct catalog *catalog, const char *pragma, row_reader *read, void *context);

/* vfs.c: what to give sqlite3_open_v2(), for a path that starts at a descriptor. */
const char *vfs_name(void);

/* transaction.c: commits what SQLite has open, once the database has the room for it. */
int transaction_commit_reserved(struct catalog *catalog);

/* With the lock held: commits what is pending, and then `sql` by itself, which may be empty. */
int transaction_commit_script(struct catalog *catalog, const char *sql);

/* Between transactions: moves the WAL into the database, durably. False if some of it is left. */
bool transaction_empty_wal(struct catalog *catalog);

/* timeline.c: on opening; in each commit, for the moment that it will be; and after each sync. */
void timeline_load(struct catalog *catalog);
int timeline_advance(struct catalog *catalog, struct moment *next);
void witness_tell(const struct catalog *catalog, struct moment durable);

/* snapshot.c: call it before a WAL checkpoint, which spoils any snapshot that is being read. */
void snapshot_overtake(struct catalog *catalog);

/* rescue.c: before a commit. */
int rescue_if_displaced(struct catalog *catalog);

/* catalog.c: to the files that have the catalog's names now. What is pending stays so. */
int catalog_reconnect(struct catalog *catalog);

/* An empty one in memory, to compare with. */
int catalog_open_model(struct catalog **out);

/* wal_index.c: before connecting. False if the index has to stay in this process's memory. */
bool wal_index_prepare(int dir_fd, const char *name);

/* schema.c: checks the format, and makes or upgrades the tables. */
int schema_prepare(struct catalog *catalog, bool create, const char *label, struct error *error);
