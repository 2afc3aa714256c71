/*
 * What to do next. People paste these commands without reading them, so none may give up a sum or
 * undo an edit: where that is the choice, the command only shows the files.
 */
#include <string.h>

#include "common/path.h"
#include "tools/ctl/status.h"

/* What the packaged timer gives --older-than. */
#define USUAL_AGE (30 * SECONDS_PER_DAY)

struct advice {
    json_object *status, *steps;
    int64_t max_age;
    enum doubt doubt;
    const char *db; /* the option and a space, or "" */
    char *target;   /* that and the path, quoted */
};

static void PRINTF_LIKE(3, 4) add_step(struct advice *a, const char *why, const char *format, ...)
{
    json_object *step = json_object_new_object();
    va_list args;

    va_start(args, format);
    AUTO_FREE char *command = xvasprintf(format, args);
    va_end(args);
    json_set_text(step, "why", why);
    json_set_text(step, "command", command);
    json_object_array_add(a->steps, step);
}

static bool can_heal(json_object *status)
{
    return json_int(status, "parity") || json_text(status, "mirror");
}

static void advise_on_catalog(struct advice *a)
{
    json_object *backup = json_object_object_get(a->status, "backup");
    AUTO_FREE char *file = json_name(backup, "file"), *source = json_name(a->status, "source");

    if (a->doubt != DOUBT_CATALOG)
        return;
    add_step(a, "Check the catalog, which says what is damaged", "crcfs-ctl check %s", a->target);
    if (file && source && !json_flag(backup, "absent"))
        add_step(a, "If it is damaged, put back its newest backup while the volume is not mounted",
                 "crcfs-ctl restore %s%s %s", a->db, quoted(source), quoted(file));
}

/* A repair takes every corrupt file, and so none is advised while one of them may be an edit. */
static void advise_on_edits(struct advice *a)
{
    add_step(a,
             "A program may have written to a corrupt file and put its time back. Look at each "
             "outside the mount; then keep it with crcfs-ctl accept, or undo that with crcfs-ctl "
             "repair",
             "crcfs-ctl findings %s", a->target);
}

/* Unless it is given a state, a repair also brings back files that may have been deleted. */
static void advise_on_damage(struct advice *a)
{
    json_object *status = a->status, *states = json_object_object_get(status, "findings_by_state");
    int64_t corrupt = json_int(states, "corrupt"), mendable = json_int(status, "mendable");
    int64_t damaged = corrupt + json_int(states, "unreadable");
    const char *heal = json_text(status, "heal");
    const char *only = !json_int(states, "missing") ? ""
                       : corrupt                    ? "--state corrupt "
                                                    : "--state unreadable ";
    bool is_untried = damaged && can_heal(status) && heal && !strcmp(heal, "no");

    if (mendable || is_untried)
        add_step(a, "Mend what parity or the mirror can", "crcfs-ctl repair %s%s", only, a->target);
    if (damaged > mendable)
        add_step(a, "Mend the damaged files from your backup, with its directory for BACKUP",
                 "crcfs-ctl repair %s%s --from BACKUP", only, a->target);
}

static void advise_on_changes(struct advice *a)
{
    json_object *states = json_object_object_get(a->status, "findings_by_state");
    int64_t missing = json_int(states, "missing"), modified = json_int(states, "modified");

    if (json_text(a->status, "restored") && missing + modified) {
        add_step(a,
                 "The catalog was restored, so these may be your own changes; keep those with "
                 "crcfs-ctl accept",
                 "crcfs-ctl findings %s", a->target);
        return;
    }
    if (missing && json_text(a->status, "mirror"))
        add_step(a,
                 "Unless they were deleted on purpose, restore the missing files from the mirror",
                 "crcfs-ctl repair --state missing %s", a->target);
    else if (missing)
        add_step(a,
                 "Unless they were deleted on purpose, restore the missing files from your BACKUP",
                 "crcfs-ctl repair --state missing %s --from BACKUP", a->target);
    if (modified)
        add_step(a, "See what was changed outside the mount, then accept or repair each file",
                 "crcfs-ctl findings %s", a->target);
}

/* The damage is that of the whole volume, and so may not be in the path's own history. */
static void advise_on_disks(struct advice *a)
{
    json_object *worst = status_worst_disk(a->status);
    const char *path = json_text(a->status, "path");
    AUTO_FREE char *device = json_name(worst, "device");
    AUTO_FREE char *top =
        json_name(a->status, json_flag(a->status, "mounted") ? "mountpoint" : "source");
    AUTO_FREE char *whole = top && path && *path ? xasprintf("%s%s", a->db, quoted(top)) : NULL;

    if (!worst)
        return;
    if (device && after_prefix(device, "/dev/"))
        add_step(a, "Ask the disk about its health, and see that your backup is current",
                 "smartctl -a %s", quoted(device));
    else
        add_step(a, "See what went bad, check that disk, and see that your backup is current",
                 "crcfs-ctl findings --history %s", whole ? whole : a->target);
}

static void advise_on_scrubs(struct advice *a)
{
    json_object *status = a->status;
    bool lacks_parity = json_int(status, "parity") && json_int(status, "scrubbed_without_parity");
    bool lacks_backup =
        json_int(status, "backups") && *words_after_backup(status) && !json_int(status, "findings");
    bool is_due = scrub_settles(a->doubt) || json_int(status, "unverified_files");
    bool may_skip_some =
        json_int(status, "verified_files") && a->max_age >= USUAL_AGE && !lacks_parity;
    const char *why = is_due         ? (may_skip_some ? "Scrub the files that are due" : "Scrub it")
                      : lacks_parity ? "Scrub it, which makes the parity that is lacking"
                      : lacks_backup ? "Scrub it, which backs up the catalog or says why it cannot"
                                     : NULL;

    if (!why || a->doubt == DOUBT_CATALOG || json_length(json_array(status, "scrubs")))
        return;
    if (may_skip_some)
        add_step(a, why, "crcfs-verify --older-than %lldd %s", USUAL_AGE / SECONDS_PER_DAY,
                 a->target);
    else
        add_step(a, why, "crcfs-verify %s", a->target);
}

static void advise_on_healing(struct advice *a)
{
    if (!can_heal(a->status) && !json_length(a->steps) &&
        !json_length(json_array(a->status, "scrubs")))
        add_step(a, "To have damage healed as well as found, give 3% of the space to parity",
                 "crcfs-ctl set %s parity=3", a->target);
}

void status_advise(json_object *status, int64_t max_age, const char *db)
{
    AUTO_FREE char *path = json_name(status, "location");
    AUTO_FREE char *word = quote(path);
    AUTO_FREE char *db_path = db ? path_resolve(db) : NULL;
    AUTO_FREE char *option = db_path ? xasprintf("--db %s ", quoted(db_path)) : xstrdup("");
    AUTO_FREE char *target = xasprintf("%s%s", option, word);
    struct advice a = {
        status, json_object_new_array(), max_age, status_doubt(status, max_age), option, target};

    json_object_object_add(status, "next", a.steps);
    if (a.doubt == DOUBT_OUTDATED)
        return;
    advise_on_catalog(&a);
    if (json_int(status, "maybe_edited"))
        advise_on_edits(&a);
    else
        advise_on_damage(&a);
    advise_on_changes(&a);
    advise_on_disks(&a);
    advise_on_scrubs(&a);
    advise_on_healing(&a);
}
