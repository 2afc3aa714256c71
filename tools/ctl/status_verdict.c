/*
 * Is the data safe? Status reads no file, so it can only vouch for what scrubs have seen. It says
 * "safe" if nothing is wrong, none of the doubts below applies, and every file has been verified.
 */
#include <string.h>

#include "tools/ctl/status.h"

static const struct {
    const char *name, *title;
} verdicts[] = {
    [VERDICT_SAFE] = {"safe", "Safe"},
    [VERDICT_PENDING] = {"pending", "Good so far"},
    [VERDICT_WATCH] = {"watch", "Watch a disk"},
    [VERDICT_UNKNOWN] = {"unknown", "Not known"},
    [VERDICT_FINDINGS] = {"findings", "Action needed"},
};

const char *verdict_name(enum verdict verdict)
{
    return verdicts[verdict].name;
}

const char *verdict_title(enum verdict verdict)
{
    return verdicts[verdict].title;
}

enum verdict status_verdict(json_object *status)
{
    const char *name = json_text(status, "verdict");

    for (enum verdict verdict = 0; name && verdict < ARRAY_SIZE(verdicts); verdict++)
        if (!strcmp(name, verdicts[verdict].name))
            return verdict;
    return VERDICT_UNKNOWN;
}

static const char *has_or_have(int64_t count)
{
    return count == 1 ? "has" : "have";
}

bool status_is_outdated(json_object *status)
{
    return !json_text(status, "time");
}

json_object *status_worst_disk(json_object *status)
{
    json_object *disks = json_array(status, "damage");
    json_object *worst = json_length(disks) ? json_object_array_get_idx(disks, 0) : NULL;

    return json_int(worst, "recent") ? worst : NULL;
}

/* ---- Doubts ---- */

/* The disk may have files that the catalog has never heard of. */
static enum doubt doubt_of_tree(json_object *status, int64_t max_age)
{
    json_object *round = json_object_object_get(status, "last_round");

    if (json_flag(status, "is_file"))
        return DOUBT_NONE;
    if (!round)
        return DOUBT_NO_ROUND;
    if (json_flag(round, "failed"))
        return DOUBT_ROUND_FAILED;
    if (json_int(round, "unrecorded"))
        return DOUBT_ROUND_SHORT;
    if (json_int(round, "age") > max_age)
        return DOUBT_ROUND_OLD;
    return json_flag(status, "unended_scrub") && !json_length(json_array(status, "scrubs"))
               ? DOUBT_KILLED
               : DOUBT_NONE;
}

static enum doubt doubt_without_files(json_object *status, int64_t max_age)
{
    if (json_flag(status, "is_ignored"))
        return DOUBT_IGNORED;
    if (!json_flag(status, "is_folder") || doubt_of_tree(status, max_age))
        return DOUBT_UNRECORDED;
    return json_int(status, "ignored_files") ? DOUBT_IGNORED : DOUBT_EMPTY;
}

enum doubt status_doubt(json_object *status, int64_t max_age)
{
    int64_t files = json_int(status, "files");

    if (status_is_outdated(status))
        return DOUBT_OUTDATED;
    if (json_int(status, "unverifiable") || json_flag(status, "met_damage") ||
        json_flag(status, "history_damaged") || json_flag(status, "rules_damaged"))
        return DOUBT_CATALOG;
    if (!files)
        return doubt_without_files(status, max_age);
    if (json_text(status, "restored"))
        return DOUBT_RESTORED;
    if (json_int(status, "summed_files") < files)
        return DOUBT_UNSUMMED;
    if (json_int(status, "unverified_files") == files)
        return DOUBT_UNVERIFIED;
    return json_int(status, "longest_wait") > max_age ? DOUBT_OVERDUE
                                                      : doubt_of_tree(status, max_age);
}

/* ---- Each of these returns its reason, which the caller frees, or NULL if it has none. ---- */

static char *open_findings(json_object *status)
{
    json_object *states = json_object_object_get(status, "findings_by_state");
    int64_t left = json_int(status, "findings");
    char *text = NULL;

    if (!left)
        return NULL;
    if (!states)
        return xasprintf("%s %s findings", format_files(left).text, has_or_have(left));
    json_object_object_foreach(states, state, value) {
        long long count = json_object_get_int64(value);
        const char *verb = count == 1 ? "is" : "are";
        if (!count)
            continue;

        AUTO_FREE char *so_far = text;
        left -= count;
        text = so_far
                   ? xasprintf("%s%s %lld %s %s", so_far, left ? "," : " and", count, verb, state)
                   : xasprintf("%s %s %s", format_files(count).text, verb, state);
    }
    return text;
}

static char *reason_for_doubt(json_object *status, enum doubt doubt)
{
    json_object *round = json_object_object_get(status, "last_round");
    int64_t files = json_int(status, "files"), lost = json_int(status, "unverifiable");
    int64_t unsummed = files - json_int(status, "summed_files") + json_int(round, "unrecorded");

    switch (doubt) {
    case DOUBT_NONE:
        break;
    case DOUBT_OUTDATED:
        return xstrdup("an older crcfs has the volume; mount it again");
    case DOUBT_CATALOG:
        return lost ? xasprintf("the catalog is damaged, so %s cannot be checked",
                                format_files(lost).text)
                    : xstrdup("the catalog is damaged");
    case DOUBT_IGNORED:
        return xstrdup("the rules ignore every file here");
    case DOUBT_EMPTY:
        return xstrdup("the last scrub found no file here to protect");
    case DOUBT_RESTORED:
        return xstrdup(
            "the catalog was restored, and no scrub has reached its end with no findings since");
    case DOUBT_UNRECORDED:
        return xstrdup("no file here has been recorded");
    case DOUBT_UNSUMMED:
        return xasprintf("%s %s no sums yet", format_files(unsummed).text, has_or_have(unsummed));
    case DOUBT_UNVERIFIED:
        return xstrdup(files == 1 ? "the file has sums, but no scrub has verified it yet"
                                  : "the files have sums, but no scrub has verified any yet");
    case DOUBT_OVERDUE:
        return xasprintf("a file has waited %s for a scrub",
                         format_duration((uint64_t)json_int(status, "longest_wait")).text);
    case DOUBT_NO_ROUND:
        return xstrdup("there may be files with no sums, as no scrub has yet looked at them all");
    case DOUBT_ROUND_FAILED:
        return xstrdup("the last scrub met errors, so it may have left files out");
    case DOUBT_ROUND_SHORT:
        return xasprintf("the last scrub did not get to %s, which had no sums",
                         format_files(unsummed).text);
    case DOUBT_ROUND_OLD:
        return xasprintf("no scrub has looked for new and missing files for %s",
                         format_duration((uint64_t)json_int(round, "age")).text);
    case DOUBT_KILLED:
        return xstrdup("the last scrub was killed, so what it had found may be lost");
    }
    return NULL;
}

static char *recent_damage(json_object *status)
{
    json_object *worst = status_worst_disk(status);

    if (!worst)
        return NULL;

    AUTO_FREE char *disk = words_for_disk(worst);
    return xasprintf(
        "no finding is open here, but in the last %d days the volume had damage %s on %s",
        RECENT_DAYS, words_for_times(json_int(worst, "recent")).text, disk);
}

static char *unverified_files(json_object *status)
{
    int64_t count = json_int(status, "unverified_files");

    return count ? xasprintf("no damage was found, and %s with sums %s yet to be verified",
                             format_files(count).text, has_or_have(count))
                 : NULL;
}

static char *all_is_well(json_object *status)
{
    int64_t files = json_int(status, "files");
    struct short_text period = words_for_period(json_int(status, "longest_wait"));
    const char *scope = json_flag(status, "ignores") && !json_flag(status, "is_file")
                            ? ", leaving aside what the rules ignore"
                            : "";

    return files == 1
               ? xasprintf("1 file matched its sums within the last %s%s", period.text, scope)
               : xasprintf("all %s matched their sums within the last %s%s",
                           format_files(files).text, period.text, scope);
}

/* Takes over the reason, and returns whether there is one. */
static bool decide(json_object *status, enum verdict verdict, char *reason)
{
    if (!reason)
        return false;
    json_set_text(status, "verdict", verdict_name(verdict));
    json_set_text(status, "reason", reason);
    free(reason);
    return true;
}

void status_judge(json_object *status, int64_t max_age)
{
    if (!decide(status, VERDICT_FINDINGS, open_findings(status)) &&
        !decide(status, VERDICT_UNKNOWN, reason_for_doubt(status, status_doubt(status, max_age))) &&
        !decide(status, VERDICT_WATCH, recent_damage(status)) &&
        !decide(status, VERDICT_PENDING, unverified_files(status)))
        decide(status, VERDICT_SAFE, all_is_well(status));
}
