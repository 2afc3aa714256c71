/*
 * Which record a name has: the decisions, as functions of facts alone.
 *
 * The path is a file's identity, so a name keeps its record whatever is put there. The inode is a
 * hint, by which a record follows a file that was renamed or linked outside the mount. The two
 * conflict after `ln -f other name`: the name has a record, but the inode is another file's, and
 * may have a record of its own, the *rival*. Unless that is known to hold all that the name's does,
 * the name is set apart until its sums have been checked against the inode's bytes.
 */
#pragma once

#include "fs/volume/record/file.h"

enum sameness {
    SUMS_UNKNOWN,
    SUMS_SAME, /* every sum that the first has, the second has too */
    SUMS_DIFFERENT,
};

/* With a manifest's sum a record has neither its own segments nor its own size. */
bool has_own_sums(const struct file_view *view);

/* As far as their sizes and whole-file sums can tell. */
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

    /* If it has a record. */
    bool inode_is_strange; /* the record is of another inode, and this one has names besides its */
    bool knows_nothing, has_finding;
    bool adoptable; /* action_adopts() holds, and its record allows that */
    bool proven;    /* its record has been checked against this inode as it is now */

    /* If it has both. */
    enum sameness sums;
    bool rival_in_use, rival_knows_nothing, rival_has_finding;
};

enum verdict {
    VERDICT_NEW,       /* there is no record for it */
    VERDICT_WAIT,      /* there may be one, once the links are matched */
    VERDICT_KEEP,      /* its own */
    VERDICT_JOIN,      /* the rival, which was renamed or linked to here */
    VERDICT_MERGE,     /* the rival, which learns whatever its own adds */
    VERDICT_ADOPT,     /* the rival, in place of its own, which is of what was here before */
    VERDICT_TAKE_OVER, /* its own, which has the better claim to the inode */
    VERDICT_APART,     /* its own; but the inode is not that one's to write, or to learn from */
};

enum verdict decide(const struct name_facts *facts);
