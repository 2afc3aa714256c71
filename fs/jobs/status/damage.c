#include "fs/jobs/status/damage.h"

#include <string.h>
#include <time.h>

#include "fs/volume/health.h"

#define MONTHS 12

struct counts {
    uint64_t found, healed;
};

struct disk {
    char *name, *device;
    struct counts all, months[MONTHS];
    uint64_t recent;
    int64_t latest;
};

struct survey {
    int64_t today;
    int first_month;
    struct disk *disks;
    size_t count;
};

/* Counted from the year 0. */
static int month_of(int64_t day)
{
    time_t time = day * SECONDS_PER_DAY;
    struct tm parts = {0};

    gmtime_r(&time, &parts);
    return (parts.tm_year + 1900) * 12 + parts.tm_mon;
}

static struct disk *find_disk(struct survey *survey, const char *name)
{
    for (size_t i = 0; i < survey->count; i++)
        if (!strcmp(survey->disks[i].name, name))
            return &survey->disks[i];
    survey->disks = xrealloc(survey->disks, survey->count + 1, sizeof(struct disk));
    survey->disks[survey->count] = (struct disk){xstrdup(name)};
    return &survey->disks[survey->count++];
}

static void add(struct counts *counts, const struct incidents *incidents)
{
    counts->found += incidents->found;
    counts->healed += incidents->healed;
}

/* A day to come was taken from a wrong clock, and counts as today rather than not at all. */
static void count_day(void *context, const struct incidents *incidents)
{
    struct survey *survey = context;
    int64_t day = MIN(MAX(incidents->day, 0), survey->today);
    int month = month_of(day) - survey->first_month;

    if (month < 0)
        return;

    struct disk *disk = find_disk(survey, incidents->disk);
    add(&disk->all, incidents);
    add(&disk->months[month], incidents);
    disk->recent += survey->today - day < RECENT_DAYS ? incidents->found : 0;
    disk->latest = incidents->latest;
    free(disk->device);
    disk->device = xstrdup(incidents->device);
}

static int compare_disks(const void *left, const void *right)
{
    const struct disk *a = left, *b = right;

    if (a->recent != b->recent)
        return a->recent > b->recent ? -1 : 1;
    if (a->all.found != b->all.found)
        return a->all.found > b->all.found ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void set_counts(json_object *object, struct counts counts)
{
    json_set_int(object, "found", (int64_t)counts.found);
    json_set_int(object, "healed", (int64_t)counts.healed);
}

static void set_name_or_null(json_object *object, const char *key, const char *name)
{
    if (*name)
        json_set_name(object, key, name);
    else
        json_set_text(object, key, NULL);
}

static json_object *describe_disk(const struct disk *disk, int first_month)
{
    json_object *object = json_object_new_object(), *months = json_object_new_array();

    for (int i = 0; i < MONTHS; i++) {
        json_object *month = json_object_new_object();
        AUTO_FREE char *name =
            xasprintf("%04d-%02d", (first_month + i) / 12, (first_month + i) % 12 + 1);
        json_set_text(month, "month", name);
        set_counts(month, disk->months[i]);
        json_object_array_add(months, month);
    }
    set_name_or_null(object, "disk", disk->name);
    set_name_or_null(object, "device", disk->device);
    set_counts(object, disk->all);
    json_set_int(object, "recent", (int64_t)disk->recent);
    json_set_time(object, "latest", disk->latest);
    json_object_object_add(object, "months", months);
    return object;
}

int damage_describe(struct volume *volume, json_object *event)
{
    int64_t today = realtime_ns() / NS_PER_S / SECONDS_PER_DAY;
    struct survey survey = {today, month_of(today) - (MONTHS - 1)};
    json_object *list = json_object_new_array();
    int err = volume_walk_incidents(volume, count_day, &survey);

    if (survey.count)
        qsort(survey.disks, survey.count, sizeof(struct disk), compare_disks);
    for (size_t i = 0; i < survey.count; i++) {
        json_object_array_add(list, describe_disk(&survey.disks[i], survey.first_month));
        free(survey.disks[i].name);
        free(survey.disks[i].device);
    }
    free(survey.disks);
    json_object_object_add(event, "damage", list);
    return err;
}
