/*
 * Reading a BagIt bag (RFC 8493, and the drafts from 0.93 on) as one manifest.
 *
 * A bag has a manifest for each of its digests. They are joined in a memo, so that each file is
 * read once. Whatever makes the bag invalid and can be seen without its payload is a complaint.
 */
#pragma once

#include "fs/jobs/manifest/manifest.h"

#define BAG_DECLARATION "bagit.txt"
#define BAG_INFO "bag-info.txt"
#define BAG_PAYLOAD "data"

struct bag;

/* The descriptor stays the caller's. NULL, after a complaint, if it is no bag that can be read. */
struct bag *bag_open(int dir_fd, const struct manifest_options *options);
void bag_close(struct bag *bag);

/* As manifest_next(). Names start at the bag, and those of its tag files are among them. */
int bag_next(struct bag *bag, struct manifest_entry *entry);

/* Whether it lists that path, with other checksums than these. */
bool bag_lists_otherwise(struct bag *bag, const char *path, const struct checksums *sums);

/* Complains unless the payload is as large as the bag says, if it does. */
void bag_check_size(struct bag *bag, uint64_t files, uint64_t bytes);

/* A path as a bag's manifest has it. The caller frees it. */
char *bag_encode(const char *path);
