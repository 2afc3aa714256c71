#include "db/check.h"
#include "fs/jobs/copies/copies.h"
#include "fs/volume/record/file.h"

struct checking {
    const struct sink *sink;
    struct catalog *catalog;
    uint64_t files, unverifiable;
    bool damaged;
};

static void report_damage(void *context, const char *description)
{
    struct checking *c = context;
    json_object *event = event_new("damage", NULL);

    json_set_name(event, "message", description);
    sink_emit(c->sink, event);
    c->damaged = true;
}

/* Rows that are lost leave no check value to fail, so each name is followed to all of its rows. */
static int audit(struct checking *c, const struct entry *entry)
{
    if (entry->damaged)
        return -ECATALOG;
    return entry->id == ROOT_RECORD ? 0 : stored_record_audit(c->catalog, entry->id);
}

static int check_entry(void *context, const struct entry *entry, const char *path)
{
    struct checking *c = context;
    int err = c->sink->cancelled(c->sink->context) ? -ECANCELED : audit(c, entry);

    c->files += !entry->is_dir;
    if (err != -ECATALOG)
        return err;

    json_object *event = event_new("file", path);
    json_set_text(event, "state", state_name(STATE_UNVERIFIABLE));
    sink_emit(c->sink, event);
    c->unverifiable++;
    c->damaged = true;
    return 0;
}

int check_copy(struct catalog *catalog, const struct sink *sink)
{
    struct checking c = {sink, catalog};
    struct settings settings;
    int err = 0;

    catalog_check(catalog, report_damage, &c);
    if (!catalog_get_settings(catalog, &settings))
        err = catalog_walk(catalog, "", check_entry, &c);
    if (err == -ECANCELED)
        return JOB_TROUBLE;
    if (err)
        report_damage(&c, "the tree of names cannot be gone through");

    json_object *summary = event_new("summary", NULL);
    json_set_int(summary, "files", (int64_t)c.files);
    json_set_int(summary, "unverifiable", (int64_t)c.unverifiable);
    json_set_bool(summary, "intact", !c.damaged);
    sink_emit(sink, summary);
    return c.damaged ? JOB_TROUBLE : 0;
}

static void ignore(void *context, json_object *event)
{
    (void)context, (void)event;
}

int copy_verify(struct catalog *catalog, const struct cancel *cancel)
{
    struct sink sink = {ignore, cancel->is_due, cancel->context};

    return !check_copy(catalog, &sink) ? 0 : cancel_check(cancel) ? -ECANCELED : -ECATALOG;
}

int copy_drop_wide_intents(struct catalog *catalog)
{
    struct intent_row intent = {0};
    int err;

    while (!(err = catalog_next_intent(catalog, &intent)))
        if (intent_is_wide(&intent) && (err = catalog_delete_intent(catalog, intent.serial)))
            break;
    free(intent.name);
    free(intent.path);
    return err == -ENOENT ? 0 : err;
}
