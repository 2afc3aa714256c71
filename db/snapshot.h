/* Copies of a whole catalog: making one while it is in use, and looking into one. */
#pragma once

#include "db/rows.h"

/* Whether a file starts as a catalog does. Never call it on one that this process has open. */
bool is_catalog_file(int fd);

/* Likewise. A snapshot is not in that mode until a volume has opened it for writing. */
bool is_in_wal_mode(int fd);

/*
 * Hands the catalog to `write`, in order and with no lock held, as the bytes of one file that needs
 * no WAL. It is as of the last commit. -EBUSY, before any byte, while another copy is being made or
 * another program is reading it.
 */
typedef int snapshot_writer(void *context, void *data, size_t size);
int catalog_snapshot(struct catalog *catalog, snapshot_writer *write, void *context);

/* ---- For a catalog that no other thread uses ---- */

/* Checks SQLite's structure, and the check value of every row. */
typedef void damage_visitor(void *context, const char *description);
void catalog_check(struct catalog *catalog, damage_visitor *visit, void *context);

/*
 * The files that one of two volumes has and the other does not, by path. They are kept in temporary
 * tables on the disk, indexed by content.
 */
enum side {
    SIDE_A,
    SIDE_B
};

int strays_begin(struct catalog *catalog);
int strays_add(struct catalog *catalog, enum side side, const char *path, uint64_t size,
               const struct known_sums *sums);

/* Visits each pair with the same content, and then the rest, with NULL for the side they lack. */
typedef int stray_visitor(void *context, const char *in_a, const char *in_b);
int strays_match(struct catalog *catalog, stray_visitor *visit, void *context);
