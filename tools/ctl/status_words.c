#include <stdio.h>
#include <time.h>

#include "tools/ctl/status.h"

#define SECONDS_PER_HOUR 3600

struct short_text words_for_period(int64_t seconds)
{
    struct short_text out = {"hour"};

    if (seconds > SECONDS_PER_DAY)
        snprintf(out.text, sizeof(out.text), "%lld days", DIV_ROUND_UP(seconds, SECONDS_PER_DAY));
    else if (seconds > SECONDS_PER_HOUR)
        out = (struct short_text){"day"};
    return out;
}

struct short_text words_for_age(json_object *groups, size_t index)
{
    int from =
        index ? (int)json_int(json_object_array_get_idx(groups, index - 1), "within_days") : 0;
    int to = (int)json_int(json_object_array_get_idx(groups, index), "within_days");
    struct short_text out = {"in the last day"};

    if (from && to)
        snprintf(out.text, sizeof(out.text), "%d-%d days ago", from, to);
    else if (from)
        snprintf(out.text, sizeof(out.text), "over %d days ago", from);
    return out;
}

struct short_text words_for_month(json_object *month)
{
    const char *name = json_text(month, "month");
    struct short_text out = {""};
    struct tm parts = {0};

    if (name && strptime(name, "%Y-%m", &parts))
        strftime(out.text, sizeof(out.text), "%b", &parts);
    return out;
}

struct short_text words_for_times(int64_t count)
{
    struct short_text out = {"once"};

    if (count != 1)
        snprintf(out.text, sizeof(out.text), "%lld times", (long long)count);
    return out;
}

char *words_for_scrub_end(json_object *scrub)
{
    return xasprintf("%s: %s, %s", json_flag(scrub, "complete") ? "complete" : "stopped early",
                     format_files(json_int(scrub, "files")).text,
                     format_size((uint64_t)json_int(scrub, "bytes")).text);
}

char *words_for_progress(json_object *scrub)
{
    struct short_text done = format_size((uint64_t)json_int(scrub, "bytes"));
    struct short_text total = format_size((uint64_t)json_int(scrub, "total_bytes"));
    struct short_text rate = format_size((uint64_t)json_int(scrub, "bytes_per_second"));
    struct short_text left = format_duration((uint64_t)json_int(scrub, "seconds_left"));
    AUTO_FREE char *amount =
        json_object_object_get(scrub, "total_bytes")
            ? xasprintf("%s of %s%s", done.text, json_flag(scrub, "estimated") ? "about " : "",
                        total.text)
            : xasprintf("%s so far", done.text);

    return json_object_object_get(scrub, "seconds_left")
               ? xasprintf("%s, at %s/s; %s left", amount, rate.text, left.text)
               : xasprintf("%s, at %s/s; the time left is not known yet", amount, rate.text);
}

char *words_for_damage(json_object *disk)
{
    const char *latest = json_text(disk, "latest");

    return xasprintf(
        "found %s in 12 months, %lld healed; %lld in the last %d days; the latest on %.10s",
        words_for_times(json_int(disk, "found")).text, (long long)json_int(disk, "healed"),
        (long long)json_int(disk, "recent"), RECENT_DAYS, latest ? latest : "-");
}

char *words_for_disk(json_object *disk)
{
    AUTO_FREE char *name = json_name(disk, "disk");
    AUTO_FREE char *device = json_name(disk, "device");

    if (name && device)
        return xasprintf("%s (%s)", quoted(name), quoted(device));
    return name ? quote(name) : xstrdup("an unnamed disk");
}

const char *words_for_no_step(json_object *status)
{
    if (status_is_outdated(status))
        return "Unmount the volume, and mount it again";
    return json_length(json_array(status, "scrubs")) ? "Wait for the scrub to end"
                                                     : "Nothing to do";
}

const char *words_for_no_backup(json_object *status)
{
    return json_int(status, "backups") ? "none of the catalog yet; a clean scrub makes one"
                                       : "none of the catalog; backups are off";
}

const char *words_after_backup(json_object *status)
{
    if (json_flag(json_object_object_get(status, "backup"), "absent"))
        return "; it is not there now";
    return json_int(status, "backups") && json_flag(status, "backup_failed")
               ? "; the last try failed"
               : "";
}

const char *words_after_finding(json_object *file)
{
    return json_flag(file, "maybe_edited") ? "; a program may have written it" : "";
}
