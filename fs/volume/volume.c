#include <string.h>

#include "fs/volume/home/marker.h"
#include "fs/volume/internal.h"
#include "fs/volume/io/io.h"

static struct volume *volume_new(const struct volume_options *options)
{
    struct volume *volume = xcalloc(1, sizeof(*volume));

    volume->options = *options;
    volume->options.pipeline.times = &volume->hash_times;
    volume->store.root_fd = -1;
    volume->home =
        (struct home){.fd = -1, .lock_fd = -1, .catalog_lock_fd = -1, .catalog_dir_fd = -1};
    volume->names = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    volume->intents.mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    volume->checkpoints.mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    volume->checkpoints.running = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    condition_init(&volume->checkpoints.changed);
    return volume;
}

static int start(struct volume *volume, struct error *error)
{
    int err =
        catalog_unused_id(volume->catalog, volume->settings.durable_below, &volume->next_record);

    volume->provisional_from = volume->next_record;
    comparison_load(volume);
    ledgers_init(&volume->ledgers, volume->catalog, &volume->settings);
    if (!err)
        err = tree_init(&volume->tree, volume);
    if (!err)
        err = volume_recover(volume);
    volume->has_outdated_links = volume->settings.generation; /* recovery needs them as they are */
    if (!err)
        err = checkpoints_start(volume);
    if (err)
        fail(error, err, "%s: cannot start on the catalog %s: %s", quoted(volume->source),
             quoted(volume->home.catalog_path), error_text(err));
    return err;
}

int volume_open(const char *source, const struct volume_options *options, struct volume **out,
                struct error *error)
{
    struct volume *volume = volume_new(options);

    volume->source = realpath(source, NULL);
    int err = volume->source ? store_open(&volume->store, volume->source) : -errno;
    if (err)
        fail(error, err, "%s: %s", quoted(source), strerror(-err));
    if (!err)
        err = pipeline_open(&volume->options.pipeline, &volume->pipeline, error);
    if (!err)
        err = home_open(&volume->home, &volume->store, volume->source, options, &volume->catalog,
                        &volume->settings, error);
    if (!err)
        err = start(volume, error);

    if (err == -ECATALOG) {
        struct error cause = *error;
        fail(error, err, "%s; put back a copy of it with crcfs-ctl restore", cause.text);
    }
    if (err)
        volume_close(volume);
    else
        *out = volume;
    return err;
}

/* A daemon that is told to stop gets no RELEASE for the files that are still open. */
static void close_handles(struct volume *volume)
{
    for (struct hash_link *link; (link = hash_walk(&volume->files, NULL));) {
        struct file *file = container_of(link, struct file, link);
        handle_close(container_of(file->node->loans, struct handle, loan));
    }
}

int volume_close(struct volume *volume)
{
    pthread_mutex_lock(&volume->checkpoints.running); /* a checkpoint frees nodes and files */
    tree_drop_kept(&volume->tree);
    close_handles(volume);
    pthread_mutex_unlock(&volume->checkpoints.running);

    int err = checkpoints_stop(volume);
    if (err)
        log_error("%s: the last changes are not in the catalog (%s); they will be recovered at "
                  "its next use",
                  quoted(volume->source), error_text(err));
    intents_free(&volume->intents);
    hash_free(&volume->files);
    tree_destroy(&volume->tree);
    if (volume->catalog)
        catalog_close(volume->catalog);
    if (volume->pipeline)
        pipeline_close(volume->pipeline);
    home_close(&volume->home);
    store_close(&volume->store);
    free(volume->source);
    free(volume);
    return err;
}

int volume_fail(struct volume *volume, int err, const char *what)
{
    int none = 0;

    if (atomic_compare_exchange_strong(&volume->failure, &none, err))
        log_error("%s: %s: %s; the volume is read-only until it is mounted again",
                  quoted(volume->source), what, error_text(err));
    return err;
}

int volume_failure(struct volume *volume)
{
    return volume->failure;
}

bool volume_hides(const struct node *dir, const char *name)
{
    const struct home *home = &dir->tree->volume->home;

    if (dir == dir->tree->root && !strcmp(name, HOME_NAME))
        return true;
    return dir->hint.inode == home->catalog_dir.st.st_ino &&
           dir->device == home->catalog_dir.st.st_dev &&
           catalog_owns_name(basename(home->catalog_path), name);
}

struct volume_info volume_info(struct volume *volume)
{
    return (struct volume_info){
        .source = volume->source,
        .catalog_path = volume->home.catalog_path,
        .segment_size = volume->settings.segment_size,
        .sums = volume->settings.sums,
        .adopt = volume->settings.adopt,
        .read_only = volume->options.read_only,
        .scratch = volume->home.scratch,
        .engine = volume->options.pipeline,
    };
}

unsigned volume_readers(struct volume *volume)
{
    return store_readers(&volume->store);
}

struct node *volume_root(struct volume *volume)
{
    return volume->tree.root;
}

struct catalog *volume_catalog(struct volume *volume)
{
    return volume->catalog;
}

struct pipeline *volume_pipeline(struct volume *volume)
{
    return volume->pipeline;
}
