/* What a record concludes from what it is told. The catalog is real, and the file is imaginary. */
#include <ftw.h>
#include <stdio.h>

#include "fs/volume/binding/bind.h"
#include "fs/volume/record/segments.h"
#include "fs/volume/volume.h"
#include "tests/unit/support/expect.h"

#define SEGMENT SEGMENT_SIZE_MIN
#define SEGMENTS 50000

struct fixture {
    char dir[32];
    struct volume *volume;
    struct file *file;
    struct inode inode; /* as it was recorded */
};

static int make_record(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));
    struct volume_options options = {.create = true, .segment_size = SEGMENT};
    struct error error;

    *f = (struct fixture){"/tmp/crcfs-test-XXXXXX"};
    f->inode.st =
        (struct stat){.st_mode = S_IFREG, .st_size = SEGMENTS * SEGMENT, .st_mtim = {1000}};
    log_errors_only();
    assert_non_null(mkdtemp(f->dir));
    assert_int_equal(volume_open(f->dir, &options, &f->volume, &error), 0);
    binder_lock(volume_binder(f->volume));
    assert_int_equal(file_new(volume_files(f->volume), &f->inode, &f->file), 0);
    binder_unlock(volume_binder(f->volume));
    file_begin_writing(f->file);
    return 0;
}

static int remove_one(const char *path, const struct stat *st, int type, struct FTW *where)
{
    return remove(path);
}

static int remove_record(void **state)
{
    AUTO_FREE struct fixture *f = *state;

    file_end_access(f->file);
    file_put(f->file);
    return volume_close(f->volume) || nftw(f->dir, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

static struct known_sums sums_of(uint64_t value)
{
    return (struct known_sums){SUMS_DEFAULT, {{value, value}}};
}

static struct range bytes_of(uint64_t index)
{
    return (struct range){index * SEGMENT, (index + 1) * SEGMENT};
}

static struct segment segment_at(const struct fixture *f, uint64_t index)
{
    struct segment segment;

    assert_int_equal(file_get_segments(f->file, index, 1, &segment), 0);
    return segment;
}

static struct sighting sighting_of(const struct fixture *f, const struct inode *inode)
{
    return (struct sighting){file_view(f->file).record.stamp, *inode};
}

/* Has the record learn data at `index`, and a hole after it. Returns how many it then knows. */
static int learn_two(const struct fixture *f, struct sighting sighting, uint64_t index)
{
    assert_int_equal(file_learn(f->file, &sighting, index, 1, &(struct segment){sums_of(7)}), 0);
    assert_int_equal(file_learn_hole(f->file, &sighting, index + 1, index + 2), 0);
    return !!segment_at(f, index).sums.known + !!segment_at(f, index + 1).sums.known;
}

static struct inode edited(const struct fixture *f)
{
    struct inode inode = f->inode;

    inode.st.st_mtim.tv_sec++;
    return inode;
}

static void nothing_is_learnt_from_another_version(void **state)
{
    struct fixture *f = *state;
    struct inode other = edited(f);

    assert_int_equal(learn_two(f, sighting_of(f, &f->inode), 0), 2);
    assert_int_equal(learn_two(f, sighting_of(f, &other), 10), 0);
    assert_int_equal(file_differs(f->file, &other, bytes_of(0)), -EDAMAGE);
    assert_int_equal(learn_two(f, sighting_of(f, &f->inode), 10), 0);

    file_vouch(f->file, &other); /* which a finding forbids */
    assert_int_equal(file_is_right(f->file, END_RESTORED, bytes_of(0)), 0);
    assert_int_equal(learn_two(f, sighting_of(f, &other), 10), 0);
    assert_int_equal(learn_two(f, sighting_of(f, &f->inode), 10), 2);
}

static void what_was_read_before_a_new_stamp_is_not_learnt_under_it(void **state)
{
    struct fixture *f = *state;
    struct inode other = edited(f);
    struct sighting early = sighting_of(f, &other);

    assert_int_equal(file_observe(f->file, &other), 0);
    assert_int_equal(learn_two(f, early, 0), 0);
    assert_int_equal(learn_two(f, sighting_of(f, &other), 0), 2);
}

static void our_own_change_does_not_hide_an_edit(void **state)
{
    struct fixture *f = *state;
    struct inode other = edited(f);

    assert_int_equal(learn_two(f, sighting_of(f, &f->inode), 0), 2);
    assert_int_equal(file_before_change(f->file, &other), 0);
    file_after_change(f->file, &other);
    assert_int_equal(learn_two(f, sighting_of(f, &other), 10), 0);
    file_vouch(f->file, &other);
    assert_int_equal(learn_two(f, sighting_of(f, &other), 10), 2);
}

/* Every second segment is bad, which is more ranges than a finding keeps apart. */
static void only_its_own_bytes_replace_a_bad_segment_however_many_there_are(void **state)
{
    struct fixture *f = *state;
    struct sighting sighting = sighting_of(f, &f->inode);
    struct known_sums on_disk = sums_of(9);

    assert_int_equal(file_learn_hole(f->file, &sighting, 0, SEGMENTS), 0);
    for (uint64_t index = 0; index < SEGMENTS; index += 2)
        assert_int_equal(file_differs(f->file, &f->inode, bytes_of(index)), -EDAMAGE);

    struct file_status status = file_status(f->file);
    assert_in_range(status.finding.ranges.count, 5000, SEGMENTS / 2 - 1);
    ranges_clear(&status.finding.ranges);

    for (uint64_t index = 0; index < SEGMENTS; index += 2) {
        assert_int_equal(file_resum(f->file, index, index + 1, &on_disk, WARRANT_IN_FLIGHT), 0);
        struct segment segment = segment_at(f, index);
        assert_true(segment.bad && known_differ(&segment.sums, &on_disk));
    }
    for (uint64_t index = SEGMENTS - 1000; index < SEGMENTS; index += 3) {
        assert_int_equal(file_resum(f->file, index, index + 1, &on_disk, WARRANT_OWN), 0);
        struct segment segment = segment_at(f, index);
        assert_false(known_differ(&segment.sums, &on_disk));
    }
    for (uint64_t index = 0; index < SEGMENTS; index++) {
        assert_int_equal(file_view(f->file).condition.finding,
                         index < SEGMENTS - 1 ? STATE_CORRUPT : STATE_OK);
        assert_int_equal(file_is_right(f->file, END_RESTORED, bytes_of(index)), 0);
    }
}

static void a_size_that_is_in_dispute_is_taken_only_as_a_changes_own(void **state)
{
    struct fixture *f = *state;
    struct inode shortened = edited(f);

    shortened.st.st_size = 0;
    assert_int_equal(learn_two(f, sighting_of(f, &f->inode), 0), 2);
    assert_int_equal(file_observe(f->file, &shortened), -EDAMAGE);
    assert_int_equal(file_resum_size(f->file, 0, WARRANT_IN_FLIGHT), 0);
    assert_int_equal(file_view(f->file).condition.finding, STATE_MODIFIED);
    assert_int_equal(file_size(f->file), SEGMENTS * SEGMENT);
    assert_int_equal(file_resum_size(f->file, 0, WARRANT_OWN), 0);
    assert_int_equal(file_view(f->file).condition.finding, STATE_OK);
    assert_int_equal(file_size(f->file), 0);
}

#define ON_A_RECORD(test) cmocka_unit_test_setup_teardown(test, make_record, remove_record)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_A_RECORD(nothing_is_learnt_from_another_version),
        ON_A_RECORD(what_was_read_before_a_new_stamp_is_not_learnt_under_it),
        ON_A_RECORD(our_own_change_does_not_hide_an_edit),
        ON_A_RECORD(only_its_own_bytes_replace_a_bad_segment_however_many_there_are),
        ON_A_RECORD(a_size_that_is_in_dispute_is_taken_only_as_a_changes_own),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
