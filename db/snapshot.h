/* Copies of a whole catalog: making one while it is in use, and telling one when it is met. */
#pragma once

#include "db/rows.h"

/* Whether a file starts as a catalog does. Never call it on one that this process has open. */
bool is_catalog_file(int fd);

/* Likewise. A snapshot is not in that mode until a volume has opened it for writing. */
bool is_in_wal_mode(int fd);

/* Whether its header has a mode that there is none of, which SQLite takes to mean read-only. */
bool has_unknown_mode(int fd);

/* About how many bytes catalog_snapshot() would hand over; 0 if that cannot be told. */
uint64_t catalog_size(struct catalog *catalog);

/*
 * Hands the catalog to `write`, in order and with no lock held, as the bytes of one file that needs
 * no WAL. It is as of the last commit. -EBUSY, before any byte, while another copy is being made or
 * another program is reading it. -ECHANGED if the catalog could not wait for `write` any longer:
 * what was handed over is then of no use, and another try may succeed.
 */
typedef int snapshot_writer(void *context, void *data, size_t size, uint64_t offset);
int catalog_snapshot(struct catalog *catalog, snapshot_writer *write, void *context);
