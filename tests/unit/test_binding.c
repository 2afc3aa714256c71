/*
 * The binding decisions, over every combination of facts. A row of a table has a character for each
 * fact, in which '.' stands for any value. Each combination must match exactly one row.
 */
#include <string.h>

#include "fs/volume/binding/decide.h"
#include "tests/unit/support/expect.h"

struct row {
    const char *facts;
    int answer;
};

/* Steps `digits` to the next combination, each up to its digit in `highest`. */
static bool next_combination(char *digits, const char *highest)
{
    for (size_t i = 0; highest[i]; i++) {
        if (digits[i] < highest[i]) {
            digits[i]++;
            return true;
        }
        digits[i] = '0';
    }
    return false;
}

static bool matches(const char *pattern, const char *digits)
{
    for (; *pattern; pattern++)
        if (*pattern != ' ' && *pattern != *digits++ && *pattern != '.')
            return false;
    return !*digits;
}

static void check_table(const struct row *rows, size_t count, const char *highest,
                        int (*answer)(const int *facts))
{
    char digits[16] = "";
    int facts[sizeof(digits)];

    memset(digits, '0', strlen(highest));
    do {
        size_t matching = 0;
        int expected = -1;
        for (size_t i = 0; digits[i]; i++)
            facts[i] = digits[i] - '0';
        for (const struct row *row = rows; row < rows + count; row++) {
            matching += matches(row->facts, digits);
            expected = matches(row->facts, digits) ? row->answer : expected;
        }
        if (matching != 1 || answer(facts) != expected)
            print_error("for the facts %s:\n", digits);
        assert_int_equal(matching, 1);
        assert_int_equal(answer(facts), expected);
    } while (next_combination(digits, highest));
}

static int verdict_of(const int *f)
{
    return (int)decide(&(struct name_facts){f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7],
                                            (enum sameness)f[8], f[9], f[10], f[11]});
}

static void each_name_gets_the_verdict_of_the_table(void **state)
{
    /*
     * Has a record, has a rival, links unmatched. The inode is strange; the record knows nothing,
     * has a finding, is adoptable, is proven. Sums (0 unknown, 1 same, 2 different). The rival is
     * in use, knows nothing, has a finding.
     */
    static const struct row rows[] = {
        {"000 ..... . ...", VERDICT_NEW},
        {"001 ..... . ...", VERDICT_WAIT},
        {"01. ..... . ...", VERDICT_JOIN},

        /* A record takes an inode that has other names only once it has matched. */
        {"10. 0.... . ...", VERDICT_KEEP},
        {"10. 11... . ...", VERDICT_KEEP},
        {"10. 100.1 . ...", VERDICT_KEEP},
        {"10. 100.0 . ...", VERDICT_APART},
        {"10. 101.. . ...", VERDICT_APART},

        /* With no finding, a record that adds nothing to the rival goes. */
        {"11. .10.. . ...", VERDICT_MERGE},
        {"11. .00.. 1 ...", VERDICT_MERGE},

        /* Any other stays until it is checked, unless it is of an edit that is to be adopted. */
        {"11. .00.0 0 ...", VERDICT_APART},
        {"11. .0000 2 ...", VERDICT_APART},
        {"11. .0010 2 ...", VERDICT_ADOPT},

        /* Once it has matched, it outranks an idle rival that is empty or wrong. */
        {"11. .00.1 0 01.", VERDICT_TAKE_OVER},
        {"11. .00.1 0 00.", VERDICT_MERGE},
        {"11. .00.1 0 1..", VERDICT_MERGE},
        {"11. .00.1 2 0..", VERDICT_TAKE_OVER},
        {"11. .0001 2 1..", VERDICT_APART},
        {"11. .0011 2 1..", VERDICT_ADOPT},

        /* A finding goes only into the same finding, or by adoption. Unknown is not same. */
        {"11. ..1.. 0 ...", VERDICT_APART},
        {"11. ..1.. 1 ..0", VERDICT_APART},
        {"11. ..1.. 1 ..1", VERDICT_MERGE},
        {"11. ..10. 2 ...", VERDICT_APART},
        {"11. ..11. 2 ...", VERDICT_ADOPT},
    };

    check_table(rows, ARRAY_SIZE(rows), "111111112111", verdict_of);
}

static int is_rival(const int *f)
{
    return candidate_is_rival(
        &(struct candidate_facts){f[0], f[1], f[2], f[3], f[4], f[5], (enum first_name)f[6]});
}

static void each_candidate_is_a_rival_as_in_the_table(void **state)
{
    /*
     * Same birth, birth is known; open elsewhere, has a name here, the name has a record; same
     * stamp, first name (0 none, 1 gone, 2 replaced, 3 twin).
     */
    static const struct row rows[] = {
        {"0. ... ..", false},                      /* another inode with that number */
        {"1. 1.. ..", false}, {"1. 01. ..", true}, /* a hard link */
        {"1. 001 ..", false},                      /* renamed over a recorded name */
        {"11 000 .0", true},                       /* its name was being changed at a crash */
        {"11 000 .1", true},                       /* renamed */
        {"11 000 .2", true},                       /* moved aside */
        {"11 000 .3", false},                      /* a snapshot */
        {"10 000 11", true},                       /* renamed, as far as anyone can tell */
        {"10 000 0.", false}, {"10 000 10", false}, {"10 000 12", false}, {"10 000 13", false},
    };

    check_table(rows, ARRAY_SIZE(rows), "1111113", is_rival);
}

static void records_are_the_same_only_if_both_are_wholly_known(void **state)
{
    const struct known_sums one = {SUM_BIT(SUM_CRC32), {{1}}}, two = {SUM_BIT(SUM_CRC32), {{2}}};
    const struct file_view views[] = {
        {.record = {.stamp.size = 5, .total = one}},
        {.record = {.stamp.size = 5, .total = two}},
        {.record = {.stamp.size = 6, .total = one}},
        {.record = {.stamp.size = 5}}, /* partly recorded */
        {.record = {.stamp.size = 7}, .knows_nothing = true},
        {.record = {.stamp.size = 5, .total = one}, .condition.flags = RECORD_EXPECTED},
    };
    const char *expected[] = {"=##???", "#=#???", "##=#??", "??#???", "??????", "??????"};

    for (size_t a = 0; a < ARRAY_SIZE(views); a++)
        for (size_t b = 0; b < ARRAY_SIZE(views); b++)
            assert_int_equal("?=#"[compare_records(&views[a], &views[b])], expected[a][b]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_name_gets_the_verdict_of_the_table),
        cmocka_unit_test(each_candidate_is_a_rival_as_in_the_table),
        cmocka_unit_test(records_are_the_same_only_if_both_are_wholly_known),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
