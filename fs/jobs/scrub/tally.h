/*
 * What a scrub has seen, and the events that tell of it. Any thread may call.
 *
 * Request: "verbose" (an event for `ok` files too), "progress", "mark_fresh".
 * Events: "file", with "fresh" if this run made its finding, and with "part" if it is split between
 * shards; "progress"; "summary".
 */
#pragma once

#include "fs/jobs/job.h"
#include "fs/jobs/part.h"

struct tally {
    struct job *job;
    int64_t started; /* microseconds; what handle_claim() marks files with */
    bool verbose, progress, mark_fresh, sharded, deep;
    struct ranges known; /* records whose findings might pass for this run's, by their age */
    _Atomic uint64_t
        maybe_cached; /* files that the store could not be made to read from the disk */

    _Atomic uint64_t undigested; /* files of a deep scrub that had no digest checked */

    /* For progress.c, which must not wait for `mutex`: that is held while the tool is told. */
    struct posting posting;
    _Atomic uint64_t files, bytes, total_bytes;
    _Atomic int64_t reading_since; /* by monotonic_ns(); 0 until the total has been counted */

    pthread_mutex_t mutex;
    uint64_t states[STATE_COUNT];
    int64_t next_progress;
};

/* Notes the scrub's start, and reads the request. */
void tally_begin(struct tally *tally, struct job *job);
void tally_clear(struct tally *tally);

/* `expected` is for the progress bar. */
void tally_bytes(struct tally *tally, uint64_t checked, uint64_t expected);

/* Counts a file, adds its state to the job's result, and emits its event if one is due. */
void tally_file(struct tally *tally, const char *path, const struct part *part, int64_t id,
                enum state state, const struct finding *finding);

/* Emits the event of what was healed in a file. If that was `all`, the file counts as healed. */
void tally_healed(struct tally *tally, const char *path, int64_t id, const struct finding *healed,
                  bool all);

/* For a file that could not be checked. One that has just been removed is no error. */
void tally_error(struct tally *tally, const char *path, const struct part *part, int err);

/* ---- Only while no reader runs ---- */

/* Adds the findings of files that were not read, here or by another shard. */
void tally_untold(struct tally *tally);

/* Logs the run, and records it as the last scrub of the job's paths. */
void tally_store(const struct tally *tally, bool ended, bool complete);

/* Emits the "summary". */
void tally_summarize(const struct tally *tally, struct pipeline *pipeline, bool complete);
