/*
 * Inside fs/volume/sources: *packs*, the files that hold parity. The catalog says where in them
 * each stripe's is.
 *
 * A pack is only appended to, and no name is used twice. So whatever a crash, a copy or a restore
 * does, an extent holds what was put there, or zeros, or is not there at all. Nothing that is read
 * from a pack is believed without a check, and so nothing waits for one to be synced.
 *
 * Parity that is given up is punched out at once. A pack that is then mostly empty has the rest
 * moved to the newest, and is deleted; that works on disks which have no holes too.
 */
#pragma once

#include "db/parity.h"
#include "fs/volume/sources/parity.h"

struct packs;

/* Touches no disk until it is used. */
struct packs *packs_open(struct home *home);
void packs_close(struct packs *packs);

/* Stores `data`, and makes `stripe` say where, in place of any that had its number. */
int packs_put(struct packs *packs, struct stripe *stripe, const void *data, struct error *error);

/* Gives up the stripes [from, to) of a record. */
int packs_drop(struct packs *packs, int64_t id, uint64_t from, uint64_t to);

/* Makes what was put durable, and gives back space: in `all` packs, or those that lost some. */
int packs_tidy(struct packs *packs, bool all, const struct cancel *cancel);

/* Stores new settings, of which `parity_dir` is as the user gave it if it is to be claimed. */
int packs_configure(struct packs *packs, struct healing_settings *settings, bool claims,
                    struct error *error);

/* ---- These take no lock ---- */

/* A descriptor to read a pack by. */
int pack_open(struct packs *packs, int64_t pack);

/* Whether the pack is there, and is long enough. */
bool packs_hold(struct packs *packs, struct extent extent, struct coverage_memo *memo);

/* So that the next reads of them come from the disk. */
void packs_evict(struct packs *packs);

/* Makes due the files whose parity a power cut has taken off the end of the newest pack. */
void packs_recover(struct packs *packs);
