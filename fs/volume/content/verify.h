/* Going through an open file a slice at a time, for scrubs and the other jobs. */
#pragma once

#include "fs/volume/content/handle.h"

/*
 * Marks the file as reached by the run that began at `run`. False if it already is. Begins a pass
 * over it, or with `resume` takes up an unfinished one, at `offset`.
 */
bool handle_claim(struct handle *handle, int64_t run, bool resume, uint64_t *offset);

/* All before `offset` has been checked, and a later run may go on from there. */
void handle_advance(struct handle *handle, uint64_t offset);

/* Ends a pass that cannot be finished, so that the file goes to the back of the queue. */
void handle_give_up(struct handle *handle);

/*
 * The next run of segments, from `offset` on and in one stripe, that has to be read: empty at the
 * end. The holes before it are checked against the record, or recorded, on the way.
 */
int handle_next_slice(struct handle *handle, uint64_t offset, struct range *slice);

/*
 * `offset`, or the start of the next segment that the record does not have as zeros or unknown, or
 * else the file's size. It never looks at the disk. Damage in the catalog counts as data.
 */
uint64_t handle_recorded_data(struct handle *handle, uint64_t offset);

/* Runs `work` on another thread, and waits. No lock is held meanwhile, so it may be starved. */
struct deputy {
    void (*run)(void *context, void (*work)(void *argument), void *argument);
    void *context;
};

/* Checks a slice, through `buffer`. Damage in it is no error. Any deputy reads and sums it. */
int handle_verify(struct handle *handle, struct range slice, void *buffer,
                  const struct deputy *deputy);

/*
 * Checks each slice of `range` in turn. `visit`, unless it is NULL, then gets it, bad or not, and
 * stops the check by returning anything but 0.
 */
typedef int slice_visitor(void *context, struct range slice, void *data);
int handle_verify_range(struct handle *handle, struct range range, const struct cancel *cancel,
                        slice_visitor *visit, void *context);

/* As disk_read_sectors(), for salvage, which says which of the bytes are bad. */
ssize_t handle_read_unchecked(struct handle *handle, uint64_t offset, size_t length, void *buffer,
                              struct ranges *lost);

/*
 * After the last slice, for a caller that keeps to a budget: whether some segments could not be
 * learnt until the rest had matched. If it does not go over the file again, handle_conclude() will.
 */
bool handle_wants_second_pass(struct handle *handle);

/*
 * After the last slice. A file with no finding counts as verified when the pass began; `moved` and
 * such are spent.
 */
int handle_conclude(struct handle *handle, const struct cancel *cancel);

/*
 * If the record is in doubt or has inherited its sums, checks those that it has: -EDAMAGE at the
 * first that fails. An alias that passes is bound again, and that may give -ESTALE.
 */
int handle_prove(struct handle *handle, const struct cancel *cancel);
