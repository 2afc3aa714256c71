/*
 * Which record a name has: the decisions, as functions of facts alone.
 *
 * The path is a file's identity, so a name keeps its record whatever is put there. The inode is a
 * hint, by which a record follows a file that was renamed or linked outside the mount. The two
 * conflict after `ln -f other name`: the name has a record, and its inode has a *rival*. They
 * become one only if nothing is lost by that. Otherwise the name is set apart, and the file's bytes
 * are checked against each record in turn.
 */
#pragma once

#include "fs/volume/record/file.h"

enum sameness {
    SUMS_UNKNOWN,
    SUMS_SAME,
    SUMS_DIFFERENT,
};

/* Whether two records are of the same content. It takes all of each to say that they are. */
enum sameness compare_records(const struct file_view *a, const struct file_view *b);

/* Of a record that has the inode's number, and is not the name's own. */
struct candidate_facts {
    bool same_birth; /* which is also so if the store has no birth times */
    bool birth_is_known;
    bool open_elsewhere; /* it is in use for another inode */
    bool has_name_here;  /* one of its names leads to this inode */
    bool name_has_record;
    bool same_stamp;
    enum first_name {
        FIRST_NAME_NONE,
        FIRST_NAME_GONE,
        FIRST_NAME_REPLACED, /* it leads to another inode */
        FIRST_NAME_TWIN, /* one with the same hint, as in a btrfs snapshot; or it cannot be seen */
    } first_name;
};

bool candidate_is_rival(const struct candidate_facts *facts);

struct name_facts {
    bool has_record, has_rival;
    bool links_unmatched; /* it is a hard link in a copied volume, whose hints are outdated */

    /* If it has both. */
    enum sameness sums;
    bool knows_nothing, has_finding;
    bool adoptable; /* outside=adopt holds, and its record allows that */
    bool proven;    /* its record has been checked against this inode as it is now */
    bool rival_in_use, rival_knows_nothing, rival_has_finding;
};

enum verdict {
    VERDICT_NEW,       /* there is no record for it */
    VERDICT_WAIT,      /* there may be one, once the links are matched */
    VERDICT_KEEP,      /* its own */
    VERDICT_JOIN,      /* the rival, which was renamed or linked to here */
    VERDICT_MERGE,     /* the rival, in place of its own, which adds nothing */
    VERDICT_ADOPT,     /* the rival, in place of its own, which is of what was here before */
    VERDICT_TAKE_OVER, /* its own, which has the better claim to the inode */
    VERDICT_APART,     /* its own; but the inode stays the rival's, and is written only by that */
};

enum verdict decide(const struct name_facts *facts);
