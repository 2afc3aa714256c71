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
    char *target; /* the path and any --db, quoted */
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
    if (status_catalog_is_damaged(a->status))
        add_step(a, "Check the catalog, which names the backup to put back", "crcfs-ctl check %s",
                 a->target);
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

static void advise_on_disks(struct advice *a)
{
    json_object *disks = json_array(a->status, "damage");
    json_object *worst = json_length(disks) ? json_object_array_get_idx(disks, 0) : NULL;
    AUTO_FREE char *device = json_name(worst, "device");

    if (!json_int(worst, "recent"))
        return;
    if (device && after_prefix(device, "/dev/"))
        add_step(a, "Ask the disk about its health, and see that your backup is current",
                 "smartctl -a %s", quoted(device));
    else
        add_step(a, "See what went bad, check that disk, and see that your backup is current",
                 "crcfs-ctl findings --history %s", a->target);
}

static void advise_on_scrubs(struct advice *a)
{
    json_object *status = a->status;
    bool lacks_parity = json_int(status, "parity") &&
                        json_int(status, "files_without_parity") > json_int(status, "findings");
    bool is_due = status_needs_scrub(status, a->max_age) || json_int(status, "unverified_files");
    bool may_skip_some = json_int(status, "verified_files") && a->max_age >= USUAL_AGE &&
                         !lacks_parity && !json_text(status, "restored");

    if (json_length(json_array(status, "scrubs")))
        return;
    if (is_due && may_skip_some)
        add_step(a, "Scrub the files that are due", "crcfs-verify --older-than %lldd %s",
                 USUAL_AGE / SECONDS_PER_DAY, a->target);
    else if (is_due || lacks_parity)
        add_step(a, is_due ? "Scrub it" : "Scrub it, which makes the parity that is lacking",
                 "crcfs-verify %s", a->target);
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
    AUTO_FREE char *target =
        db_path ? xasprintf("--db %s %s", quoted(db_path), word) : xstrdup(word);
    struct advice a = {status, json_object_new_array(), max_age, target};

    json_object_object_add(status, "next", a.steps);
    if (status_is_outdated(status))
        return;
    advise_on_catalog(&a);
    advise_on_damage(&a);
    advise_on_changes(&a);
    advise_on_disks(&a);
    advise_on_scrubs(&a);
    advise_on_healing(&a);
}
