/*
 * A record's state: its flags, and the kind of its finding.
 *
 * The state changes only by the transitions below. state.c has the table of what each needs and
 * does, and nothing else writes a flag. docs/architecture.md draws it.
 */
#pragma once

#include "db/rows.h"
#include "fs/volume/rules/rules.h"

struct condition {
    unsigned flags;     /* enum record_flag */
    enum state finding; /* STATE_OK for none */
};

enum transition {
    /* Things to remember. */
    NOTE_TOUCHED,   /* somebody may have edited it outside the mount */
    NOTE_HANDLED,   /* or done something to it that left its mtime, as a tag editor does */
    NOTE_UNCHANGED, /* but all that is recorded has matched since, or nothing is recorded */
    NOTE_INHERITED, /* its name leads to what may be another file, with other readers */
    NOTE_MOVED,
    NOTE_LINKED,
    NOTE_COPIED,
    NOTE_RECOVERED,
    NOTE_VERIFIED, /* a pass over all of it has ended */
    NOTE_MENDING,
    NOTE_MENDED,
    NOTE_MENDABLE,
    NOTE_UNMENDABLE,
    NOTE_UNTOLD,
    NOTE_TOLD,
    NOTE_AWAITED,
    NOTE_UNAWAITED,
    NOTE_UNCOMPARED,
    NOTE_COMPARED,
    NOTE_UNWRITTEN,
    NOTE_WRITTEN,     /* through the volume, so it is no longer what any of those was about */
    NOTE_OVERWRITTEN, /* a program has written where it is bad, and the sums have not followed */

    /* A finding opens, or changes its kind. */
    FOUND_CORRUPT,
    FOUND_MODIFIED,
    FOUND_UNREADABLE,
    FOUND_MISSING,
    FOUND_UNEXPECTED, /* it differs from a manifest */
    FOUND_DISPROVED,  /* or from its own digest, though its CRCs match */

    /* A finding ends, since its last bad byte is right again. */
    END_RESTORED,
    END_REWRITTEN,
    END_REPAIRED,
    END_HEALED,

    /* A finding ends, if there is one, since the sums or the name are given up. */
    END_ACCEPTED,
    END_ADOPTED,
    END_DELETED,
    END_REPLACED,
    END_MERGED,  /* into another record, which has the same sums */
    END_DROPPED, /* by recovery, as provisional */

    TRANSITION_COUNT,
};

/* Makes the transition, or returns false and changes nothing if the condition does not allow it. */
bool transition_apply(struct condition *condition, enum transition transition);
bool transition_is_allowed(struct condition condition, enum transition transition);

/* The word that the history gives for it, or NULL if it ends no finding. */
const char *transition_reason(enum transition transition);

/*
 * Whether its finding is damage that segment sums can show to be gone, and no program's work. To
 * heal a file to sums that it has inherited would give its readers another file's bytes.
 */
bool condition_may_heal(struct condition condition);

/* No rule ends a finding, so `ignore` and `adopt` wait until something else has. */
enum action action_in_force(struct condition condition, enum action action);

/* Whether edits outside the mount are followed, under an action and the setting outside=adopt. */
bool action_adopts(enum action action, bool setting);

/* What a segment's difference, or its lack of sums, means for a file in some condition. */
struct evidence {
    struct condition condition;
    bool same_stamp;    /* size and mtime are as recorded */
    bool same_inode;    /* or at least, binding has given the record this one */
    bool knows_nothing; /* no segment has sums */
    bool adopts;        /* as action_adopts() */
};

/* Whether somebody may have changed it outside the mount, as opposed to its having rotted. */
bool evidence_of_edit(const struct evidence *evidence);

/* The transition for a difference: FOUND_CORRUPT, FOUND_MODIFIED or END_ADOPTED. */
enum transition evidence_judge(const struct evidence *evidence);

/* Whether the disk's bytes are still the version that the record is of, so that it may learn. */
bool evidence_allows_learning(const struct evidence *evidence);

/* The state that users see of a record with no finding. */
enum state record_state(const struct record *record);

/* To and from the word that users see. The second is false for any other word. */
const char *state_name(enum state state);
bool state_find(const char *name, enum state *state);

/* Whether it is corrupt, modified, missing or unreadable. */
bool state_is_finding(enum state state);

/* Whether it is corrupt or unreadable: the disk's doing, as far as is known. */
bool state_is_damage(enum state state);
