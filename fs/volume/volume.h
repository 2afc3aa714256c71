/*
 * A volume: a backing directory with its catalog, owned by this process.
 *
 * The folders below are its layers, and keep the promises; docs/architecture.md has their order.
 * This file puts them together. The mount and the jobs reach files only through it: inquiry.h says
 * what is recorded, namespace/names.h changes the tree, and content/handle.h reads and writes.
 * Every function may be called from any thread, and returns a negative errno on failure.
 */
#pragma once

#include "fs/volume/board.h"
#include "fs/volume/content/handle.h"

struct namespace;
struct upkeep;
struct volume;

/* Recovers from a crash if there was one. -EOWNED if another process owns the volume. */
int volume_open(const char *source, const struct volume_options *options, struct volume **out,
                struct error *error);

/* Closes any handles still open, and makes everything durable, or logs and returns why not. */
int volume_close(struct volume *volume);

/* Makes all that has happened so far durable. It also happens by itself, every few seconds. */
int volume_checkpoint(struct volume *volume);

/* As sources_configure(), for all the settings. Open files keep to the sums that they had. */
int volume_configure(struct volume *volume, const struct setting_changes *changes,
                     struct error *error);
struct healing_settings volume_healing(struct volume *volume);

/*
 * As rulebook_replace(). The rules hold at once, for open files too, but the kernel may have wrong
 * bytes of those that were `served`. That is bind_lenient_paths(), and the caller frees all of it.
 */
int volume_set_rules(struct volume *volume, struct rules *rules, char ***served);

/* Fails if they are lost, for without them files that they excuse would be blamed. */
int volume_check_rules(struct volume *volume, struct error *error);

/* 0, or the error that made the volume read-only. */
int volume_failure(struct volume *volume);

/* As bind_lookup(), bind_resolve() and handle_open(). */
int volume_lookup(struct volume *volume, struct node *dir, const char *name, struct node **node,
                  struct inode *inode);
int volume_resolve(struct volume *volume, const char *path, struct node **node,
                   struct inode *inode);
int volume_open_file(struct volume *volume, struct node *node, const struct open_options *options,
                     struct handle **out);

/* As bind_number(), bind_find_number() and tree_numbered(). */
struct number volume_number(struct volume *volume, struct node *node, const struct inode *inode);
int volume_find_number(struct volume *volume, uint64_t value, struct node **node,
                       struct inode *inode);
struct node *volume_numbered(struct volume *volume, uint64_t value);

/* Forgets the sums of the file at an entry, or the entry itself if the file has gone. */
int volume_accept(struct volume *volume, const struct entry *entry, const char *path);

struct volume_info {
    const char *id, *source, *catalog_path;
    uint32_t segment_size;
    sum_set sums;
    checksum_set digests;
    checksum_set kept; /* what each file is to have of the whole: the CRCs and the digests */
    bool adopt;
    bool read_only, scratch; /* no file may change; the catalog is a private copy */
    struct pipeline_config engine;
};

/* Its strings are the volume's, and last until it is closed. */
struct volume_info volume_info(struct volume *volume);

/* Since the catalog was made. The times are of every pipeline opened with volume_info().engine. */
struct comparison volume_comparison(struct volume *volume);

/* How many readers keep the disk busy without making it seek. */
unsigned volume_readers(struct volume *volume);

/* As cache_evict_device(). */
void volume_evict_device(struct volume *volume);

/* These stay the volume's: the root comes with no reference. */
struct node *volume_root(struct volume *volume);
struct board *volume_scrubs(struct volume *volume); /* that are running */
struct pipeline *volume_pipeline(struct volume *volume);
struct catalog *volume_catalog(struct volume *volume);
struct rulebook *volume_rules(struct volume *volume);
struct files *volume_files(struct volume *volume);
struct binder *volume_binder(struct volume *volume);
struct sources *volume_sources(struct volume *volume);
struct namespace *volume_namespace(struct volume *volume);
const struct upkeep *volume_upkeep(struct volume *volume);
