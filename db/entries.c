/* The tree of names. A directory is stored with a "/" after it, so key order is path order. */
#include <stdio.h>

#include "common/path.h"
#include "db/query.h"
#include "db/rows.h"

struct key {
    char text[sizeof(((struct entry *)0)->name) + 1];
};

static struct key make_key(const char *name, bool is_dir)
{
    struct key key;
    char *end = mempcpy(key.text, name, strnlen(name, sizeof(key.text) - 2));

    if (is_dir)
        *end++ = '/';
    *end = '\0';
    return key;
}

static uint64_t subject_of(int64_t parent, const char *name)
{
    return SUBJECT(OF_ENTRY, hash_key((uint64_t)parent, name, strlen(name)));
}

/* In a damaged tree a search can end at an intact row of another key. Callers see to that. */
static int read_entry(void *context, const struct value *row, bool intact)
{
    struct entry *entry = context;
    const char *key = row[1].data;
    size_t length = row[1].size;

    if (row[1].type != SQLITE_TEXT || length == 0 || length >= sizeof(entry->name) ||
        strlen(key) != length)
        return -ECATALOG;
    entry->parent = row[0].number;
    entry->is_dir = key[length - 1] == '/';
    *(char *)mempcpy(entry->name, key, length - entry->is_dir) = '\0';
    entry->damaged = !intact;
    entry->id = intact ? row[2].number : 0;
    return 0;
}

int catalog_get_entry(struct catalog *catalog, int64_t parent, const char *name, bool is_dir,
                      int64_t *id)
{
    struct key key = make_key(name, is_dir);
    struct entry entry;
    int err = query_rows(catalog, "SELECT * FROM entry WHERE parent = ? AND name = ?",
                         ABOUT(subject_of(parent, key.text), INT(parent), text_value(key.text)),
                         read_entry, &entry);

    if (!err && (entry.damaged || entry.parent != parent ||
                 strcmp(make_key(entry.name, entry.is_dir).text, key.text) != 0))
        err = -ECATALOG;
    *id = err ? 0 : entry.id;
    return err;
}

int catalog_put_entry(struct catalog *catalog, int64_t parent, const char *name, bool is_dir,
                      int64_t id)
{
    struct key key = make_key(name, is_dir);

    return query_put(catalog, "REPLACE INTO entry VALUES (?, ?, ?, ?)",
                     ABOUT_BOTH(subject_of(parent, key.text), SUBJECT(OF_NAMES, id), INT(parent),
                                text_value(key.text), INT(id)));
}

/* Nobody knows which record a damaged row counts for, so that is not deferred. */
int catalog_delete_entry(struct catalog *catalog, const struct entry *entry)
{
    struct key key = make_key(entry->name, entry->is_dir);

    return query_change(catalog, "DELETE FROM entry WHERE parent = ? AND name = ?",
                        ABOUT_BOTH(entry->id ? subject_of(entry->parent, key.text) : 0,
                                   SUBJECT(OF_NAMES, entry->id), INT(entry->parent),
                                   text_value(key.text)));
}

/* As in query_next(), a step that does not advance is damage. */
static int step(struct catalog *catalog, const char *sql, int64_t id, struct entry *entry)
{
    struct key key = make_key(entry->name, entry->is_dir);
    int64_t parent = entry->parent;
    int err = query_rows(catalog, sql, VALUES(INT(id), INT(parent), text_value(key.text)),
                         read_entry, entry);

    if (err || entry->parent > parent)
        return err;
    struct key next = make_key(entry->name, entry->is_dir);
    return entry->parent == parent && strcmp(next.text, key.text) > 0 ? 0 : -ECATALOG;
}

int catalog_next_child(struct catalog *catalog, int64_t parent, struct entry *entry)
{
    int err =
        step(catalog, "SELECT * FROM entry WHERE parent = ?1 AND name > ?3 ORDER BY name LIMIT 1",
             parent, entry);

    return !err && entry->parent != parent ? -ECATALOG : err;
}

int catalog_next_name(struct catalog *catalog, int64_t id, struct entry *entry)
{
    int err = step(catalog,
                   "SELECT * FROM entry INDEXED BY entry_by_record WHERE record = ?1 AND "
                   "(parent, name) > (?2, ?3) ORDER BY parent, name LIMIT 1",
                   id, entry);

    return !err && (entry->damaged || entry->id != id) ? -ECATALOG : err;
}

int catalog_count_names(struct catalog *catalog, int64_t id, int64_t *count)
{
    return query_number(catalog, "SELECT count(*) FROM entry WHERE record = ?",
                        ABOUT(SUBJECT(OF_NAMES, id), INT(id)), count);
}

int catalog_find_other_name(struct catalog *catalog, const struct entry *entry)
{
    struct key key = make_key(entry->name, entry->is_dir);

    return query_number(catalog,
                        "SELECT 1 FROM entry WHERE record = ? AND (parent, name) <> (?, ?) LIMIT 1",
                        ABOUT(SUBJECT(OF_NAMES, entry->id), INT(entry->id), INT(entry->parent),
                              text_value(key.text)),
                        &(int64_t){0});
}

int catalog_count_files(struct catalog *catalog, int64_t below, int64_t *count)
{
    return query_number(catalog,
                        "SELECT count(*) FROM entry WHERE record < ? AND substr(name, -1) <> '/'",
                        VALUES(INT(below)), count);
}

struct digesting {
    int64_t parent;
    uint64_t sum;
    struct key last;
};

static int digest_entry(void *context, const struct value *row, bool intact)
{
    struct digesting *digest = context;
    struct entry entry;

    if (!intact || read_entry(&entry, row, intact) || entry.parent != digest->parent ||
        strcmp(row[1].data, digest->last.text) <= 0)
        return -ECATALOG;
    digest->sum += hash_key(entry.is_dir, entry.name, strlen(entry.name));
    memcpy(digest->last.text, row[1].data, row[1].size + 1);
    return 0;
}

int catalog_digest_children(struct catalog *catalog, int64_t parent, uint64_t *digest)
{
    struct digesting so_far = {parent};
    int err;

    do { /* in pages, so that a huge directory does not hold the lock for long */
        struct key after = so_far.last;
        err = query_rows(
            catalog, "SELECT * FROM entry WHERE parent = ? AND name > ? ORDER BY name LIMIT 512",
            VALUES(INT(parent), text_value(after.text)), digest_entry, &so_far);
    } while (!err);
    *digest = so_far.sum;
    return err == -ENOENT ? 0 : err;
}

/* A climb that is caught in a cycle comes back to a mark, which it moves ever less often. */
int catalog_entry_path(struct catalog *catalog, const struct entry *entry, char **path)
{
    int64_t parent = entry->parent, mark = ROOT_RECORD;
    int err = 0;

    *path = xstrdup(entry->name);
    catalog_lock(catalog);
    for (uint64_t steps = 1; parent != ROOT_RECORD && !err; steps++) {
        struct entry above = {0};
        AUTO_FREE char *below = *path;
        err = parent == mark ? -ECATALOG : catalog_next_name(catalog, parent, &above);
        *path = err ? NULL : path_join(above.name, below);
        mark = steps & (steps - 1) ? mark : parent;
        parent = above.parent;
    }
    catalog_unlock(catalog);
    return err;
}

int catalog_record_path(struct catalog *catalog, int64_t id, char **path)
{
    struct entry entry = {.parent = id == ROOT_RECORD ? ROOT_RECORD : 0};
    int err = id == ROOT_RECORD ? 0 : catalog_next_name(catalog, id, &entry);

    *path = NULL;
    return err ? err : catalog_entry_path(catalog, &entry, path);
}

int catalog_find_path(struct catalog *catalog, const char *path, bool is_dir, struct entry *entry)
{
    int err = *path || is_dir ? 0 : -ENOENT;

    *entry = (struct entry){.is_dir = true, .id = ROOT_RECORD};
    while (*path && !err) {
        int length = (int)strcspn(path, "/");
        snprintf(entry->name, sizeof(entry->name), "%.*s", length, path);
        path += length + (path[length] == '/');
        entry->parent = entry->id;
        entry->is_dir = is_dir || *path;
        err = catalog_get_entry(catalog, entry->parent, entry->name, entry->is_dir, &entry->id);
    }
    return err;
}

/* A directory that a walk is in. Trees can be too deep for recursion. */
struct level {
    int64_t dir;
    size_t path_length;
    struct entry child; /* the one in hand */
};

struct walk {
    struct level *levels;
    size_t depth;
    char *path; /* of the deepest level, or of its child */
};

/* A walk that is caught in a cycle repeats itself, and so meets the level at half its depth. */
static int descend(struct walk *walk, int64_t dir)
{
    if (walk->depth && walk->levels[walk->depth / 2].dir == dir)
        return -ECATALOG;
    walk->levels = xrealloc(walk->levels, ROUND_UP(walk->depth + 1, 16), sizeof(*walk->levels));
    walk->levels[walk->depth++] = (struct level){dir, strlen(walk->path)};
    return 0;
}

/* Takes the next entry of the deepest level, or else leaves that level. */
static int advance(struct catalog *catalog, struct walk *walk, entry_visitor *visit, void *context)
{
    struct level *level = &walk->levels[walk->depth - 1];
    struct entry *child = &level->child;
    int err = catalog_next_child(catalog, level->dir, child);

    walk->path[level->path_length] = '\0';
    if (err == -ENOENT)
        return --walk->depth ? visit(context, &level[-1].child, walk->path) : 0;
    if (err)
        return err;

    AUTO_FREE char *above = walk->path;
    walk->path = path_join(above, child->name);
    if (child->is_dir && !child->damaged)
        return descend(walk, child->id);
    return visit(context, child, walk->path);
}

int catalog_walk_below(struct catalog *catalog, int64_t dir, const char *path, entry_visitor *visit,
                       void *context)
{
    struct walk walk = {.path = xstrdup(path)};
    int err = descend(&walk, dir);

    while (!err && walk.depth)
        err = advance(catalog, &walk, visit, context);
    free(walk.levels);
    free(walk.path);
    return err;
}

int catalog_walk(struct catalog *catalog, const char *path, entry_visitor *visit, void *context)
{
    struct entry entry;
    int found = -ENOENT;

    for (int is_dir = 0; is_dir < 2; is_dir++) {
        int err = catalog_find_path(catalog, path, is_dir, &entry);
        if (err == -ENOENT)
            continue;
        if (!err && is_dir)
            err = catalog_walk_below(catalog, entry.id, path, visit, context);
        if (!err)
            err = visit(context, &entry, path);
        if (err)
            return err;
        found = 0;
    }
    return found;
}
