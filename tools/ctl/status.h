/*
 * What `crcfs-ctl status` makes of a "status" event. The verdict is added to the event itself, and
 * the text and the page only set out what that has, so they cannot disagree with the JSON.
 */
#pragma once

#include "fs/jobs/status/damage.h"
#include "tools/session.h"

/* From the best to the worst. */
enum verdict {
    VERDICT_SAFE,
    VERDICT_PENDING,
    VERDICT_WATCH,
    VERDICT_UNKNOWN,
    VERDICT_FINDINGS,
};

/* Why the data is not known to be safe. The first that applies is told. */
enum doubt {
    DOUBT_NONE,
    DOUBT_OUTDATED, /* the daemon is of an earlier version */
    DOUBT_CATALOG,
    DOUBT_IGNORED, /* the path, or all that is recorded there */
    DOUBT_EMPTY,   /* as a scrub has seen */

    /* A scrub settles these. */
    DOUBT_RESTORED,
    DOUBT_UNRECORDED,
    DOUBT_UNSUMMED,
    DOUBT_UNVERIFIED,
    DOUBT_OVERDUE,
    DOUBT_NO_ROUND,
    DOUBT_ROUND_FAILED,
    DOUBT_ROUND_SHORT,
    DOUBT_ROUND_OLD,
    DOUBT_KILLED,
};

/* ---- status_verdict.c ---- */

/* Adds "verdict" and "reason". `max_age` is how long a file may go without a scrub. */
void status_judge(json_object *status, int64_t max_age);

enum verdict status_verdict(json_object *status);

/* As in the JSON, and as people are told. */
const char *verdict_name(enum verdict verdict);
const char *verdict_title(enum verdict verdict);

/* Whether it came from a daemon of an earlier version, and so lacks the newer keys. */
bool status_is_outdated(json_object *status);

enum doubt status_doubt(json_object *status, int64_t max_age);

static inline bool scrub_settles(enum doubt doubt)
{
    return doubt >= DOUBT_RESTORED;
}

/* The one of "damage" that has had the most of late, or NULL if none has had any. */
json_object *status_worst_disk(json_object *status);

/* ---- status_advice.c ---- */

/* Adds "next", a list of {"why", "command"}, the most urgent first. `db` may be NULL. */
void status_advise(json_object *status, int64_t max_age, const char *db);

/* ---- status_words.c: what the text and the page share. The caller frees any char *. ---- */

struct short_text words_for_period(int64_t seconds); /* hour, 12 days: to follow "the last" */
struct short_text words_for_age(json_object *groups, size_t index); /* of "verified_by_age" */
struct short_text words_for_month(json_object *month);              /* Jan */
struct short_text words_for_times(int64_t count);                   /* once, 3 times */
char *words_for_scrub_end(json_object *scrub);                      /* complete: 3 files, 1.0 MiB */
char *words_for_progress(json_object *scrub);
char *words_for_damage(json_object *disk);
const char *words_for_no_step(json_object *status);
const char *words_for_no_backup(json_object *status);
const char *words_after_backup(json_object *status); /* what is amiss with it, or "" */
const char *words_after_finding(json_object *file);  /* that it may be an edit, or "" */

/* The disk's name, quoted; or else that it has none. */
char *words_for_disk(json_object *disk);

/* ---- status_text.c and status_page.c ---- */

void status_print(struct session *session, json_object *status);

/* One page for a list of events. So many other paths were asked about, and gave none. */
void status_print_page(json_object *statuses, size_t unanswered);
