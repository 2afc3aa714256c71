#include "fs/volume/record/state.h"

#include <string.h>

struct step {
    bool needs_finding, needs_no_finding;
    unsigned forbidden_by; /* flags */
    unsigned sets, clears;
    enum state opens;   /* the kind of finding, unless a graver one stays; see kind_after() */
    const char *reason; /* if it ends any finding */
};

#define OF_THE_DAMAGE (RECORD_ROTTEN | RECORD_MENDABLE | RECORD_UNTOLD)
#define OF_THE_FINDING (OF_THE_DAMAGE | RECORD_EXPECTED | RECORD_UNCOMPARED | RECORD_OVERWRITTEN)

/*
 * A record that loses its name may still be open, so it stays held to a manifest's sum. Adoption
 * follows edits, and so must not take in rot, half a repair, or a file that a manifest rejects.
 */
static const struct step steps[TRANSITION_COUNT] = {
    [NOTE_TOUCHED] = {.sets = RECORD_TOUCHED, .clears = RECORD_PRISTINE},
    [NOTE_HANDLED] = {.clears = RECORD_PRISTINE},
    [NOTE_UNCHANGED] = {.needs_no_finding = true,
                        .sets = RECORD_PRISTINE,
                        .clears = RECORD_TOUCHED | RECORD_OVERWRITTEN | RECORD_INHERITED},
    [NOTE_INHERITED] = {.sets = RECORD_INHERITED},
    [NOTE_MOVED] = {.sets = RECORD_MOVED},
    [NOTE_LINKED] = {.sets = RECORD_LINKED},
    [NOTE_COPIED] = {.sets = RECORD_COPIED},
    [NOTE_RECOVERED] = {.sets = RECORD_RECOVERED},
    [NOTE_VERIFIED] = {.needs_no_finding = true,
                       .clears =
                           RECORD_MOVED | RECORD_RECOVERED | RECORD_UNCOMPARED | RECORD_INHERITED},
    [NOTE_MENDING] = {.forbidden_by = RECORD_EXPECTED, .sets = RECORD_MENDING},
    [NOTE_MENDED] = {.clears = RECORD_MENDING},
    [NOTE_MENDABLE] = {.needs_finding = true, .sets = RECORD_MENDABLE},
    [NOTE_UNMENDABLE] = {.clears = RECORD_MENDABLE},
    [NOTE_UNTOLD] = {.needs_finding = true, .sets = RECORD_UNTOLD},
    [NOTE_TOLD] = {.clears = RECORD_UNTOLD},
    [NOTE_AWAITED] = {.sets = RECORD_AWAITED},
    [NOTE_UNAWAITED] = {.clears = RECORD_AWAITED},
    [NOTE_UNCOMPARED] = {.needs_no_finding = true, .sets = RECORD_UNCOMPARED},
    [NOTE_COMPARED] = {.clears = RECORD_UNCOMPARED},
    [NOTE_UNWRITTEN] = {.sets = RECORD_UNWRITTEN},
    [NOTE_WRITTEN] = {.clears = RECORD_AWAITED | RECORD_UNCOMPARED | RECORD_UNWRITTEN},
    [NOTE_OVERWRITTEN] = {.sets = RECORD_OVERWRITTEN, .clears = RECORD_MENDABLE},

    [FOUND_CORRUPT] = {.opens = STATE_CORRUPT, .sets = RECORD_ROTTEN},
    [FOUND_MODIFIED] = {.opens = STATE_MODIFIED, .clears = RECORD_MENDABLE},
    [FOUND_UNREADABLE] = {.opens = STATE_UNREADABLE},
    [FOUND_MISSING] = {.opens = STATE_MISSING, .clears = RECORD_MENDABLE},
    [FOUND_UNEXPECTED] = {.opens = STATE_MODIFIED, .sets = RECORD_EXPECTED},
    [FOUND_DISPROVED] = {.opens = STATE_CORRUPT, .sets = RECORD_ROTTEN | RECORD_EXPECTED},

    [END_RESTORED] = {.reason = "restored", .clears = OF_THE_FINDING},
    [END_REWRITTEN] = {.reason = "rewritten", .clears = OF_THE_FINDING},
    [END_REPAIRED] = {.reason = "repaired", .clears = OF_THE_FINDING},
    [END_HEALED] = {.reason = "healed", .clears = OF_THE_FINDING},

    [END_ACCEPTED] = {.reason = "accepted", .clears = OF_THE_FINDING},
    [END_ADOPTED] = {.reason = "adopted",
                     .forbidden_by =
                         RECORD_ROTTEN | RECORD_EXPECTED | RECORD_MENDING | RECORD_OVERWRITTEN,
                     .clears = OF_THE_DAMAGE},
    [END_DELETED] = {.reason = "deleted", .clears = OF_THE_DAMAGE},
    [END_REPLACED] = {.reason = "replaced", .clears = OF_THE_DAMAGE},
    [END_MERGED] = {.reason = "restored", .clears = OF_THE_DAMAGE},
    [END_DROPPED] = {.reason = "recovered", .clears = OF_THE_DAMAGE},
};

/* Rot is never renamed as something milder, nor does a read error hide an edit. */
static enum state kind_after(struct condition condition, enum state found)
{
    if (found == STATE_MISSING)
        return found;
    if (condition.flags & RECORD_ROTTEN)
        return STATE_CORRUPT;
    return found == STATE_UNREADABLE && condition.finding == STATE_MODIFIED ? STATE_MODIFIED
                                                                            : found;
}

bool transition_is_allowed(struct condition condition, enum transition transition)
{
    const struct step *step = &steps[transition];

    return !(condition.flags & step->forbidden_by) &&
           !(condition.finding ? step->needs_no_finding : step->needs_finding);
}

bool transition_apply(struct condition *condition, enum transition transition)
{
    const struct step *step = &steps[transition];

    if (!transition_is_allowed(*condition, transition))
        return false;
    if (step->opens)
        condition->finding = kind_after(*condition, step->opens);
    if (step->reason)
        condition->finding = STATE_OK;
    condition->flags = (condition->flags & ~step->clears) | step->sets;
    return true;
}

const char *transition_reason(enum transition transition)
{
    return steps[transition].reason;
}

bool condition_may_heal(struct condition condition)
{
    return state_is_damage(condition.finding) &&
           !(condition.flags & (RECORD_EXPECTED | RECORD_OVERWRITTEN | RECORD_INHERITED));
}

enum action action_in_force(struct condition condition, enum action action)
{
    return condition.finding && action_excuses_changes(action) ? ACTION_PROTECT : action;
}

bool action_adopts(enum action action, bool setting)
{
    return action == ACTION_ADOPT || (setting && action != ACTION_IGNORE);
}

bool evidence_of_edit(const struct evidence *evidence)
{
    return !evidence->same_stamp || evidence->condition.flags & RECORD_TOUCHED;
}

/* A file with no sums has no version to defend, so it is adopted under any setting. */
enum transition evidence_judge(const struct evidence *evidence)
{
    if (!evidence_of_edit(evidence))
        return FOUND_CORRUPT;
    if ((evidence->adopts || evidence->knows_nothing) &&
        transition_is_allowed(evidence->condition, END_ADOPTED))
        return END_ADOPTED;
    return FOUND_MODIFIED;
}

bool evidence_allows_learning(const struct evidence *evidence)
{
    return evidence->same_inode && !evidence_of_edit(evidence) &&
           evidence->condition.finding != STATE_MODIFIED &&
           !(evidence->condition.flags & RECORD_EXPECTED);
}

enum state record_state(const struct record *record)
{
    if (record->flags & RECORD_RECOVERED)
        return STATE_RECOVERED;
    if (record->flags & RECORD_MOVED)
        return STATE_MOVED;
    return record->total.known ? STATE_OK : STATE_NEW;
}

static const char *const state_names[STATE_COUNT] = {
    [STATE_OK] = "ok",
    [STATE_NEW] = "new",
    [STATE_MOVED] = "moved",
    [STATE_RECOVERED] = "recovered",
    [STATE_CORRUPT] = "corrupt",
    [STATE_MODIFIED] = "modified",
    [STATE_MISSING] = "missing",
    [STATE_UNREADABLE] = "unreadable",
    [STATE_UNVERIFIABLE] = "unverifiable",
    [STATE_HEALED] = "healed",
    [STATE_IGNORED] = "ignored",
};

const char *state_name(enum state state)
{
    return state_names[state];
}

bool state_find(const char *name, enum state *state)
{
    for (*state = 0; *state < STATE_COUNT; ++*state)
        if (!strcmp(name, state_names[*state]))
            return true;
    return false;
}

bool state_is_finding(enum state state)
{
    return state >= STATE_CORRUPT && state <= STATE_UNREADABLE;
}

bool state_is_damage(enum state state)
{
    return state == STATE_CORRUPT || state == STATE_UNREADABLE;
}
