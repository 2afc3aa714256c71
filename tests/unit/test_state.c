/* A record's transitions, from every condition that there is. */
#include "fs/volume/record/state.h"
#include "tests/unit/support/expect.h"

#define FLAG_SETS (2 * RECORD_INHERITED)

static const enum state findings[] = {STATE_OK, STATE_CORRUPT, STATE_MODIFIED, STATE_MISSING,
                                      STATE_UNREADABLE};

#define CONDITION_COUNT (FLAG_SETS * ARRAY_SIZE(findings))

static struct condition nth_condition(size_t n)
{
    return (struct condition){n % FLAG_SETS, findings[n / FLAG_SETS]};
}

/* Calls `check` with each transition that is allowed. One that is not must change nothing. */
static void for_each_transition(void (*check)(struct condition before, enum transition transition,
                                              struct condition after))
{
    for (size_t n = 0; n < CONDITION_COUNT; n++) {
        for (enum transition transition = 0; transition < TRANSITION_COUNT; transition++) {
            struct condition before = nth_condition(n), after = before;
            bool allowed = transition_apply(&after, transition);
            assert_int_equal(allowed, transition_is_allowed(before, transition));
            if (allowed)
                check(before, transition, after);
            else
                assert_memory_equal(&before, &after, sizeof(before));
        }
    }
}

static void check_ends(struct condition before, enum transition transition, struct condition after)
{
    bool ends = transition >= END_RESTORED, opens = !ends && transition >= FOUND_CORRUPT;

    assert_int_equal(transition_reason(transition) != NULL, ends);
    if (ends)
        assert_int_equal(after.finding, STATE_OK);
    else if (opens)
        assert_true(state_is_finding(after.finding));
    else
        assert_int_equal(after.finding, before.finding);
}

static void a_finding_ends_only_with_a_reason(void **state)
{
    for_each_transition(check_ends);
}

static void check_rot(struct condition before, enum transition transition, struct condition after)
{
    bool rotten = before.flags & RECORD_ROTTEN || transition == FOUND_CORRUPT ||
                  transition == FOUND_DISPROVED;

    assert_int_equal(!!(after.flags & RECORD_ROTTEN), rotten && transition < END_RESTORED);
    if (rotten && transition >= FOUND_CORRUPT && transition < END_RESTORED)
        assert_int_equal(after.finding,
                         transition == FOUND_MISSING ? STATE_MISSING : STATE_CORRUPT);
}

static void rot_is_remembered_for_as_long_as_its_finding(void **state)
{
    for_each_transition(check_rot);
}

static void check_doubt(struct condition before, enum transition transition, struct condition after)
{
    if (before.flags & RECORD_TOUCHED && !(after.flags & RECORD_TOUCHED)) {
        assert_int_equal(transition, NOTE_UNCHANGED);
        assert_int_equal(before.finding, STATE_OK);
    }
    if (!(before.flags & RECORD_PRISTINE) && after.flags & RECORD_PRISTINE) {
        assert_int_equal(transition, NOTE_UNCHANGED);
        assert_int_equal(before.finding, STATE_OK);
    }
    if (transition == NOTE_VERIFIED)
        assert_int_equal(before.finding, STATE_OK);
    assert_int_equal(before.flags & (RECORD_COPIED | RECORD_LINKED) & ~after.flags, 0);
}

static void a_file_with_a_finding_is_never_vouched_for(void **state)
{
    for_each_transition(check_doubt);
}

static void check_overwritten(struct condition before, enum transition transition,
                              struct condition after)
{
    if (after.flags & RECORD_OVERWRITTEN)
        assert_false(condition_may_heal(after));
    else if (before.flags & RECORD_OVERWRITTEN)
        assert_int_equal(after.finding, STATE_OK);
    if (before.flags & RECORD_OVERWRITTEN)
        assert_int_not_equal(transition, END_ADOPTED);
}

static void what_was_written_over_damage_is_neither_healed_nor_adopted(void **state)
{
    for_each_transition(check_overwritten);
}

static void no_rule_lets_a_finding_be_adopted_or_ignored(void **state)
{
    for (size_t i = 1; i < ARRAY_SIZE(findings); i++) {
        for (enum action action = 0; action < ACTION_COUNT; action++) {
            enum action in_force = action_in_force((struct condition){0, findings[i]}, action);
            assert_int_not_equal(in_force, ACTION_IGNORE);
            assert_false(action_adopts(in_force, false));
            assert_int_equal(action_in_force((struct condition){0}, action), action);
        }
    }
}

static void a_read_error_does_not_hide_an_edit(void **state)
{
    struct condition condition = {0, STATE_MODIFIED};

    assert_true(transition_apply(&condition, FOUND_UNREADABLE));
    assert_int_equal(condition.finding, STATE_MODIFIED);
}

static void a_deleted_file_stays_held_to_its_manifest(void **state)
{
    struct condition condition = {0};

    assert_true(transition_apply(&condition, FOUND_UNEXPECTED));
    assert_false(transition_apply(&condition, NOTE_MENDING));
    assert_true(transition_apply(&condition, END_DELETED));
    assert_int_equal(condition.flags, RECORD_EXPECTED);
    assert_true(transition_apply(&condition, END_REWRITTEN));
    assert_int_equal(condition.flags, 0);
}

static void a_difference_is_judged_by_the_evidence(void **state)
{
    for (size_t n = 0; n < 16 * CONDITION_COUNT; n++) {
        struct evidence evidence = {nth_condition(n / 16), n & 1, n & 2, n & 4, n & 8};
        unsigned flags = evidence.condition.flags;
        bool untouched = evidence.same_stamp && !(flags & RECORD_TOUCHED);
        bool defended =
            flags & (RECORD_ROTTEN | RECORD_MENDING | RECORD_EXPECTED | RECORD_OVERWRITTEN) ||
            (!evidence.adopts && !evidence.knows_nothing);

        assert_int_equal(evidence_judge(&evidence), untouched  ? FOUND_CORRUPT
                                                    : defended ? FOUND_MODIFIED
                                                               : END_ADOPTED);
        assert_int_equal(evidence_allows_learning(&evidence),
                         untouched && evidence.same_inode &&
                             evidence.condition.finding != STATE_MODIFIED &&
                             !(flags & RECORD_EXPECTED));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_finding_ends_only_with_a_reason),
        cmocka_unit_test(rot_is_remembered_for_as_long_as_its_finding),
        cmocka_unit_test(a_file_with_a_finding_is_never_vouched_for),
        cmocka_unit_test(what_was_written_over_damage_is_neither_healed_nor_adopted),
        cmocka_unit_test(no_rule_lets_a_finding_be_adopted_or_ignored),
        cmocka_unit_test(a_read_error_does_not_hide_an_edit),
        cmocka_unit_test(a_deleted_file_stays_held_to_its_manifest),
        cmocka_unit_test(a_difference_is_judged_by_the_evidence),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
