/* Walks of trees that are hard to make through a mount. */
#include <pthread.h>
#include <string.h>

#include "db/rows.h"
#include "tests/unit/support/expect.h"
#include "tests/unit/support/scratch.h"

#define DEPTH 10000
#define SMALL_STACK (256 * KIB)

struct fixture {
    struct scratch scratch;
    struct catalog *catalog;

    int result;
    unsigned visits, misplaced;
};

static int open_catalog(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));

    return scratch_open(&f->scratch, &f->catalog);
}

static int remove_catalog(void **state)
{
    AUTO_FREE struct fixture *f = *state;

    return scratch_remove(&f->scratch, f->catalog);
}

/* The directories d, d/d and so on, with the ids that follow the root's, and a file f in each. */
static void plant_chain(struct catalog *catalog, int64_t depth)
{
    for (int64_t dir = ROOT_RECORD + 1; dir <= ROOT_RECORD + depth; dir++) {
        assert_int_equal(catalog_put_entry(catalog, dir - 1, "d", true, dir), 0);
        assert_int_equal(catalog_put_entry(catalog, dir, "f", false, dir + depth), 0);
    }
}

/* From the bottom up, each file is due and then its directory. */
static int check_visit(void *fixture, const struct entry *entry, const char *path)
{
    struct fixture *f = fixture;
    size_t depth = DEPTH - f->visits / 2, names = depth + !entry->is_dir;
    int64_t dir = ROOT_RECORD + (int64_t)depth;
    bool is_dir = f->visits++ % 2;

    f->misplaced += entry->is_dir != is_dir || entry->id != (is_dir ? dir : dir + DEPTH) ||
                    strlen(path) != 2 * names - 1 || strspn(path, "d/") < 2 * depth - 1 ||
                    strcmp(basename(path), is_dir ? "d" : "f") != 0;
    return 0;
}

static void *walk_all(void *fixture)
{
    struct fixture *f = fixture;

    f->result = catalog_walk_below(f->catalog, ROOT_RECORD, "", check_visit, f);
    return NULL;
}

static void a_very_deep_tree_is_walked_in_order_on_a_small_stack(void **state)
{
    struct fixture *f = *state;
    pthread_attr_t attributes;
    pthread_t thread;

    plant_chain(f->catalog, DEPTH);
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstacksize(&attributes, SMALL_STACK), 0);
    assert_int_equal(pthread_create(&thread, &attributes, walk_all, f), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);

    assert_int_equal(f->result, 0);
    assert_int_equal(f->visits, 2 * DEPTH);
    assert_int_equal(f->misplaced, 0);
}

static void a_cycle_of_any_length_is_damage_in_the_catalog(void **state)
{
    struct fixture *f = *state;
    const int64_t depth = 20, bottom = ROOT_RECORD + depth;

    plant_chain(f->catalog, depth);
    for (int64_t above = ROOT_RECORD; above <= bottom; above++) {
        assert_int_equal(catalog_put_entry(f->catalog, bottom, "d", true, above), 0);
        walk_all(f);
        assert_int_equal(f->result, -ECATALOG);
    }
}

static void a_very_deep_file_has_a_path_unless_there_is_a_cycle_above_it(void **state)
{
    struct fixture *f = *state;
    const int64_t top = ROOT_RECORD + 1, file = ROOT_RECORD + 2 * DEPTH;
    char *path;

    plant_chain(f->catalog, DEPTH);
    assert_int_equal(catalog_record_path(f->catalog, file, &path), 0);
    assert_int_equal(strlen(path), 2 * DEPTH + 1);
    free(path);

    assert_int_equal(catalog_delete_entry(f->catalog, &(struct entry){ROOT_RECORD, "d", true}), 0);
    assert_int_equal(catalog_put_entry(f->catalog, top + 77, "loop", true, top), 0);
    assert_int_equal(catalog_record_path(f->catalog, file, &path), -ECATALOG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_very_deep_tree_is_walked_in_order_on_a_small_stack,
                                        open_catalog, remove_catalog),
        cmocka_unit_test_setup_teardown(a_cycle_of_any_length_is_damage_in_the_catalog,
                                        open_catalog, remove_catalog),
        cmocka_unit_test_setup_teardown(
            a_very_deep_file_has_a_path_unless_there_is_a_cycle_above_it, open_catalog,
            remove_catalog),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
