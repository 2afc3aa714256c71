#include "fs/volume/volume.h"

#include <string.h>

#include "db/rounds.h"
#include "fs/volume/binding/absence.h"
#include "fs/volume/binding/number.h"
#include "fs/volume/home/backups.h"
#include "fs/volume/inquiry.h"
#include "fs/volume/namespace/names.h"
#include "fs/volume/store/cache.h"
#include "fs/volume/upkeep/tender.h"

struct volume {
    struct pipeline *pipeline;
    struct home *home;
    struct rulebook *rules;
    struct tree *tree;
    struct journal *journal;
    struct files *files;
    struct binder *binder;
    struct sources *sources;
    struct content *content;
    struct namespace *namespace;
    struct upkeep upkeep;
    struct tender *tender; /* NULL in a tool */
    struct board scrubs;

    /* The figures of comparison mode: as this owner found them, and as it last stored them. */
    struct pipeline_config engine;
    struct hash_times hash_times;
    struct comparison inherited, stored;
};

struct comparison volume_comparison(struct volume *volume)
{
    struct comparison now = volume->inherited;

    now.disagreements += content_disagreements(volume->content);
    for_each_sum(id, SUMS_ALL) {
        now.bytes[id] += volume->hash_times.bytes[id];
        now.ns[id] += volume->hash_times.ns[id];
    }
    return now;
}

static int flush(void *context)
{
    struct volume *volume = context;
    struct catalog *catalog = volume_catalog(volume);
    struct comparison now = volume_comparison(volume);

    /* Nothing depends on these figures, so they give way on a full disk. */
    if (memcmp(&now, &volume->stored, sizeof(now)) != 0 && !catalog_admit(catalog, DEMAND_GROW) &&
        !catalog_put_comparison(catalog, &now))
        volume->stored = now;

    int err = files_flush(volume->files);
    if (volume->tender)
        tender_wake(volume->tender, false);
    return err;
}

static void tell_finding(void *context, int64_t id, const struct finding *finding)
{
    struct volume *volume = context;
    const struct volume_options *options = home_options(volume->home);
    AUTO_FREE char *path = NULL;

    if (!options->on_finding || catalog_record_path(volume_catalog(volume), id, &path))
        return;

    AUTO_FREE char *where = volume_where(volume, path, finding->state);
    options->on_finding(options->context, path, where, finding);
}

static void release_record(void *file)
{
    file_put(file);
}

static int start(struct volume *v)
{
    int err = tree_open(v->home, release_record, &v->tree);

    if (!err)
        err = journal_open(v->home, flush, v, &v->journal);
    if (err)
        return err;
    v->files = files_open(v->home, v->journal, tell_finding, v);
    v->binder = binder_open(v->home, v->rules, v->tree, v->journal, v->files);
    v->content = content_open(v->home, v->journal, v->binder, v->sources, v->pipeline);
    v->namespace = namespace_open(v->home, v->tree, v->journal, v->files, v->binder, v->content);
    v->upkeep = (struct upkeep){v->home, v->journal, v->files, v->binder, v->sources, v->content};

    if (catalog_get_comparison(volume_catalog(v), &v->inherited))
        v->inherited = (struct comparison){0};
    v->stored = v->inherited;

    err = upkeep_recover(&v->upkeep);
    if (!err)
        drafts_remove_leftovers(&v->upkeep);
    bind_expect_copied_links(v->binder); /* recovery needs the hints as they are */
    if (!err && home_options(v->home)->mountpoint) {
        catalog_start_clerk(volume_catalog(v));
        v->tender = tender_open(&v->upkeep, v->pipeline);
        tender_wake(v->tender, true);
    }
    return err ? err : journal_start(v->journal);
}

int volume_open(const char *source, const struct volume_options *options, struct volume **out,
                struct error *error)
{
    struct volume *volume = xcalloc(1, sizeof(*volume));

    volume->scrubs = EMPTY_BOARD;
    volume->engine = options->pipeline;
    volume->engine.times = &volume->hash_times;

    int err = pipeline_open(&volume->engine, &volume->pipeline, error);
    if (!err)
        err = home_open(source, options, &volume->home, error);
    if (!err) {
        volume->rules = rulebook_open(home_catalog(volume->home));
        volume->sources = sources_open(volume->home);
        err = sources_configure(volume->sources, &options->changes, false, error);
        if (!err && *error->text)
            log_error("%s", error->text);
    }
    if (!err && options->mountpoint)
        err = volume_check_rules(volume, error);
    if (!err) {
        err = start(volume);
        if (err)
            fail(error, err, "%s: cannot start on the catalog %s: %s",
                 quoted(home_source(volume->home)), quoted(home_catalog_path(volume->home)),
                 error_text(err));
    }
    if (is_catalog_damage(err)) {
        struct error cause = *error;
        fail(error, err, "%s; %s", cause.text, home_restore_advice(volume->home).text);
    }
    if (err)
        volume_close(volume);
    else
        *out = volume;
    return err;
}

int volume_close(struct volume *volume)
{
    int err = 0;

    if (volume->tender)
        tender_stop(volume->tender);
    if (volume->journal) {
        journal_stop(volume->journal);
        tree_release_kept(volume->tree);
        if (volume->content)
            content_close_handles(volume->content);
        err = journal_close(volume->journal);
    }
    if (err)
        log_error("%s: the last changes are not in the catalog (%s); they will be recovered at "
                  "its next use",
                  quoted(home_source(volume->home)), error_text(err));

    if (volume->tender)
        tender_close(volume->tender);
    namespace_close(volume->namespace);
    if (volume->content) {
        content_close(volume->content);
        binder_close(volume->binder);
        files_close(volume->files);
    }
    if (volume->tree)
        tree_close(volume->tree);
    if (volume->sources)
        sources_close(volume->sources);
    if (volume->rules)
        rulebook_close(volume->rules);
    if (volume->home)
        home_close(volume->home);
    if (volume->pipeline)
        pipeline_close(volume->pipeline);
    free(volume);
    return err;
}

int volume_checkpoint(struct volume *volume)
{
    return journal_checkpoint(volume->journal);
}

int volume_configure(struct volume *volume, const struct setting_changes *changes,
                     struct error *error)
{
    int err = sources_configure(volume->sources, changes, true, error);

    if (err)
        return err;
    if (volume->tender)
        tender_wake(volume->tender, true);
    err = home_change_settings(volume->home, changes);
    return err ? fail(error, err, "%s: %s", quoted(home_catalog_path(volume->home)),
                      error_text(err))
               : 0;
}

struct healing_settings volume_healing(struct volume *volume)
{
    return home_healing(volume->home);
}

int volume_set_rules(struct volume *volume, struct rules *rules, char ***served)
{
    /* Files that were ignored have no records, and only another round will count them. */
    int err = rulebook_has(volume->rules, ACTION_IGNORE)
                  ? catalog_clear_rounds(volume_catalog(volume))
                  : 0;

    if (err)
        rules_free(rules);
    else
        err = rulebook_replace(volume->rules, rules);
    binder_lock(volume->binder);
    *served = bind_lenient_paths(volume->binder);
    bind_apply_rules(volume->binder, NULL);
    binder_unlock(volume->binder);
    return err;
}

int volume_check_rules(struct volume *volume, struct error *error)
{
    int err = rulebook_failure(volume->rules);

    return err ? fail(error, err,
                      "%s: cannot read its rules (%s); give them again with crcfs-ctl rules",
                      quoted(home_source(volume->home)), error_text(err))
               : 0;
}

int volume_failure(struct volume *volume)
{
    return home_failure(volume->home);
}

int volume_lookup(struct volume *volume, struct node *dir, const char *name, struct node **node,
                  struct inode *inode)
{
    return bind_lookup(volume->binder, dir, name, node, inode);
}

int volume_resolve(struct volume *volume, const char *path, struct node **node, struct inode *inode)
{
    return bind_resolve(volume->binder, path, node, inode);
}

int volume_open_file(struct volume *volume, struct node *node, const struct open_options *options,
                     struct handle **out)
{
    return handle_open(volume->content, node, options, out);
}

struct number volume_number(struct volume *volume, struct node *node, const struct inode *inode)
{
    return bind_number(volume->binder, node, inode);
}

int volume_find_number(struct volume *volume, uint64_t value, struct node **node,
                       struct inode *inode)
{
    return bind_find_number(volume->binder, value, node, inode);
}

struct node *volume_numbered(struct volume *volume, uint64_t value)
{
    return tree_numbered(volume->tree, value);
}

int volume_accept(struct volume *volume, const struct entry *entry, const char *path)
{
    AUTO_NODE struct node *node = NULL;
    struct handle *handle;
    struct inode inode;
    int err = entry->damaged ? -ECATALOG : volume_resolve(volume, path, &node, &inode);

    if (!err && node_type(node) != S_IFREG)
        err = -ENOENT;
    if (!err)
        err = volume_open_file(volume, node, &(struct open_options){OPEN_BLINDLY}, &handle);
    if (err)
        return err == -ENOENT || err == -ECATALOG ? absence_accept(volume->binder, entry) : err;

    /* Any other record is that of a hard link, or a copy made just now. */
    err = file_id(handle_file(handle)) == entry->id ? handle_accept(handle)
                                                    : absence_accept(volume->binder, entry);
    handle_close(handle);
    return err;
}

struct volume_info volume_info(struct volume *volume)
{
    const struct settings *settings = home_settings(volume->home);

    return (struct volume_info){
        .id = settings->id,
        .source = home_source(volume->home),
        .catalog_path = home_catalog_path(volume->home),
        .segment_size = settings->segment_size,
        .sums = settings->sums,
        .digests = settings->digests,
        .kept = (settings->sums & SUMS_CRC) | settings->digests,
        .adopt = settings->adopt,
        .read_only = home_options(volume->home)->read_only,
        .scratch = home_is_scratch(volume->home),
        .engine = volume->engine,
    };
}

unsigned volume_readers(struct volume *volume)
{
    return store_readers(home_store(volume->home));
}

void volume_evict_device(struct volume *volume)
{
    cache_evict_device(home_store(volume->home));
}

struct node *volume_root(struct volume *volume)
{
    return tree_root(volume->tree);
}

struct board *volume_scrubs(struct volume *volume)
{
    return &volume->scrubs;
}

struct pipeline *volume_pipeline(struct volume *volume)
{
    return volume->pipeline;
}

struct catalog *volume_catalog(struct volume *volume)
{
    return home_catalog(volume->home);
}

struct rulebook *volume_rules(struct volume *volume)
{
    return volume->rules;
}

struct files *volume_files(struct volume *volume)
{
    return volume->files;
}

struct binder *volume_binder(struct volume *volume)
{
    return volume->binder;
}

struct sources *volume_sources(struct volume *volume)
{
    return volume->sources;
}

struct namespace *volume_namespace(struct volume *volume)
{
    return volume->namespace;
}

const struct upkeep *volume_upkeep(struct volume *volume)
{
    return &volume->upkeep;
}
