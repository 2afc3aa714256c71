/* Deferred changes: whoever asks, and whenever the clerk runs, the catalog agrees with a model. */
#include <sqlite3.h>
#include <stdio.h>

#include "db/rows.h"
#include "tests/unit/support/expect.h"
#include "tests/unit/support/random.h"
#include "tests/unit/support/scratch.h"

#define NAMES 600
#define RECORDS 400
#define FIRST_ID 2
#define STEPS 60000

struct fixture {
    struct scratch scratch;
    struct catalog *catalog;

    int64_t entries[NAMES]; /* the id at each name, or 0 */
    struct modelled {
        uint64_t size; /* 0 if there is no such record */
        uint64_t sum;  /* of its one chunk, or 0 if it has none */
        int64_t names;
    } records[FIRST_ID + RECORDS];
};

static void open_with_clerk(struct fixture *f)
{
    assert_int_equal(scratch_open(&f->scratch, &f->catalog), 0);
    catalog_start_clerk(f->catalog);
}

static int make_catalog(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));

    open_with_clerk(f);
    return 0;
}

static int remove_catalog(void **state)
{
    AUTO_FREE struct fixture *f = *state;

    return scratch_remove(&f->scratch, f->catalog);
}

static struct entry entry_at(const struct fixture *f, size_t name)
{
    struct entry entry = {ROOT_RECORD, .id = f->entries[name]};

    snprintf(entry.name, sizeof(entry.name), "%zu", name);
    return entry;
}

static void check_name(struct fixture *f, size_t name)
{
    struct entry entry = entry_at(f, name);
    int64_t id;

    assert_int_equal(catalog_get_entry(f->catalog, ROOT_RECORD, entry.name, false, &id),
                     entry.id ? 0 : -ENOENT);
    assert_int_equal(id, entry.id);
    if (id)
        assert_int_equal(catalog_find_other_name(f->catalog, &entry),
                         f->records[id].names > 1 ? 0 : -ENOENT);
}

/* One query at a time: if one runs the deferred changes, it hides that the next would not have. */
static void check_record(struct fixture *f, int64_t id, uint64_t aspect)
{
    const struct modelled *model = &f->records[id];
    struct chunk chunk = {0};
    struct record record;
    uint64_t number;
    int64_t names;

    if (aspect == 0) {
        assert_int_equal(catalog_get_record(f->catalog, id, &record), model->size ? 0 : -ECATALOG);
        assert_int_equal(record.stamp.size, model->size);
    } else if (aspect == 1) {
        assert_int_equal(catalog_count_names(f->catalog, id, &names), 0);
        assert_int_equal(names, model->names);
    } else if (aspect == 2) {
        assert_int_equal(catalog_get_chunk(f->catalog, id, 0, &chunk), model->sum ? 0 : -ENOENT);
        assert_int_equal(chunk.segments[0].sums.value[SUM_CRC32], model->sum);
    } else {
        assert_int_equal(catalog_next_chunk(f->catalog, id, 0, &number), model->sum ? 0 : -ENOENT);
    }
}

static void toggle_name(struct fixture *f, size_t name, int64_t id)
{
    struct entry entry = entry_at(f, name);

    if (entry.id) {
        assert_int_equal(catalog_delete_entry(f->catalog, &entry), 0);
        f->records[entry.id].names--;
        f->entries[name] = 0;
    } else if (f->records[id].size) {
        assert_int_equal(catalog_put_entry(f->catalog, ROOT_RECORD, entry.name, false, id), 0);
        f->records[id].names++;
        f->entries[name] = id;
    }
}

static void store_record(struct fixture *f, int64_t id, uint32_t value)
{
    struct modelled *model = &f->records[id];
    struct record record = {id, .stamp.size = value};
    struct chunk chunk = {.length = 1, .segments[0].known = SUM_BIT(SUM_CRC32)};

    assert_int_equal(
        (model->size ? catalog_update_record : catalog_put_record)(f->catalog, &record), 0);
    model->size = value;
    if (value % 2)
        return;
    model->sum = chunk.segments[0].sums.value[SUM_CRC32] = value;
    assert_int_equal(catalog_put_chunk(f->catalog, id, &chunk), 0);
}

/* One that has a name must stay whole. */
static void discard_record(struct fixture *f, int64_t id)
{
    struct modelled *model = &f->records[id];

    assert_int_equal(catalog_add_orphan(f->catalog, id), 0);
    assert_int_equal(
        catalog_discard_orphan(f->catalog, &(struct record){id, .chunk_count = model->sum != 0}),
        0);
    if (!model->names)
        *model = (struct modelled){0};
}

static void check_all(struct fixture *f)
{
    int64_t orphan;

    assert_int_equal(catalog_next_orphan(f->catalog, 0, &orphan), -ENOENT);
    for (size_t name = 0; name < NAMES; name++)
        check_name(f, name);
    for (int64_t id = FIRST_ID; id < FIRST_ID + RECORDS; id++)
        for (uint64_t aspect = 0; aspect < 4; aspect++)
            check_record(f, id, aspect);
}

static void every_query_sees_every_change_before_it(void **state)
{
    struct fixture *f = *state;
    uint64_t seed = 1;

    for (int step = 0; step < STEPS; step++) {
        size_t name = random_below(&seed, NAMES);
        int64_t id = FIRST_ID + (int64_t)random_below(&seed, RECORDS);
        bool asks = step / 5000 % 2; /* the rest of the time, changes pile up for the clerk */
        uint64_t choice = random_below(&seed, asks ? 10 : 5);

        if (choice < 2)
            toggle_name(f, name, id);
        else if (choice < 4)
            store_record(f, id, 1 + (uint32_t)random_below(&seed, INT32_MAX));
        else if (choice == 4)
            discard_record(f, id);
        else if (choice == 5)
            check_name(f, name);
        else
            check_record(f, id, choice - 6);
    }
    assert_int_equal(catalog_sync(f->catalog), 0);
    catalog_close(f->catalog);
    open_with_clerk(f);
    check_all(f);
}

static void run_elsewhere(const struct fixture *f, const char *sql)
{
    AUTO_FREE char *path = xasprintf("%s/catalog", f->scratch.dir);
    sqlite3 *db;

    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

/* To crcfs, any complaint about its own SQL is damage. */
static void no_query_gets_past_a_change_that_fails_and_none_is_lost(void **state)
{
    struct fixture *f = *state;
    const int64_t changed = FIRST_ID, changed_later = FIRST_ID + 1, untouched = FIRST_ID + 2;
    struct record record;

    for (int64_t id = changed; id <= untouched; id++)
        store_record(f, id, 2);
    assert_int_equal(catalog_sync(f->catalog), 0);
    run_elsewhere(f,
                  "CREATE TRIGGER harm BEFORE INSERT ON intent BEGIN SELECT raise(FAIL, ''); END");

    assert_int_equal(catalog_put_intent(f->catalog, &(struct intent_row){1}), 0);
    store_record(f, changed, 4);
    assert_int_equal(catalog_sync(f->catalog), -ECATALOG);
    assert_int_equal(catalog_admit(f->catalog, DEMAND_GROW), -ECATALOG);
    store_record(f, changed_later, 6);
    assert_int_equal(catalog_get_record(f->catalog, changed, &record), -ESTUCK);
    assert_int_equal(catalog_get_record(f->catalog, changed_later, &record), -ESTUCK);
    check_record(f, untouched, 0);

    run_elsewhere(f, "DROP TRIGGER harm");
    assert_int_equal(catalog_sync(f->catalog), 0);
    check_all(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(every_query_sees_every_change_before_it, make_catalog,
                                        remove_catalog),
        cmocka_unit_test_setup_teardown(no_query_gets_past_a_change_that_fails_and_none_is_lost,
                                        make_catalog, remove_catalog),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
