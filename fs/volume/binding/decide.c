#include "fs/volume/binding/decide.h"

bool has_own_sums(const struct file_view *view)
{
    return !view->knows_nothing && !(view->condition.flags & RECORD_EXPECTED);
}

enum sameness compare_records(const struct file_view *a, const struct file_view *b)
{
    if (!has_own_sums(a) || !has_own_sums(b))
        return SUMS_UNKNOWN;
    if (a->record.stamp.size != b->record.stamp.size ||
        known_differ(&a->record.total, &b->record.total) ||
        checksums_differ(&a->record.digests, &b->record.digests))
        return SUMS_DIFFERENT;
    return a->record.total.known & b->record.total.known ? SUMS_SAME : SUMS_UNKNOWN;
}

bool candidate_is_rival(const struct candidate_facts *facts)
{
    if (!facts->same_birth || facts->open_elsewhere)
        return false;
    if (facts->has_name_here)
        return true;
    if (facts->name_has_record) /* only a hard link can rival a name's own record */
        return false;
    if (!facts->birth_is_known) /* the number may have been used again */
        return facts->same_stamp && facts->first_name == FIRST_NAME_GONE;
    return facts->first_name != FIRST_NAME_TWIN;
}

enum verdict decide(const struct name_facts *facts)
{
    if (!facts->has_record)
        return facts->has_rival         ? VERDICT_JOIN
               : facts->links_unmatched ? VERDICT_WAIT
                                        : VERDICT_NEW;

    bool proven = facts->proven && !facts->has_finding;
    if (!facts->has_rival)
        return facts->inode_is_strange && !proven && !facts->knows_nothing ? VERDICT_APART
                                                                           : VERDICT_KEEP;

    /* A finding ends when the bytes are seen to be right, never because of another's sums. */
    if (facts->has_finding ? facts->sums == SUMS_SAME && facts->rival_has_finding
                           : facts->sums == SUMS_SAME || facts->knows_nothing)
        return VERDICT_MERGE;
    if (proven && !facts->rival_in_use &&
        (facts->sums == SUMS_DIFFERENT || facts->rival_knows_nothing))
        return VERDICT_TAKE_OVER;
    if (facts->sums == SUMS_DIFFERENT)
        return facts->adoptable ? VERDICT_ADOPT : VERDICT_APART;
    return proven ? VERDICT_MERGE : VERDICT_APART;
}
