/*
 * The order in which a scrub takes files. Not thread-safe.
 *
 * With no budget it is the disk's. With one, files that no scrub has finished with come first,
 * and then the least recently attempted; "older_than", in seconds, leaves out those not yet due.
 * A file is due at once if a stat shows that it is not as it was recorded.
 */
#pragma once

#include "fs/jobs/scrub/budget.h"
#include "fs/jobs/walker.h"

struct queue;

/* The time, in microseconds, at or before which a file's last check makes it due; and if it was. */
int64_t queue_due_before(const struct job *job, int64_t run);
bool queue_has_waited(const struct file_status *status, int64_t due_before);

/* `run` is the scrub's start, as given to handle_claim(). */
struct queue *queue_open(struct job *job, struct budget *budget, int64_t run);
void queue_close(struct queue *queue);

/* Whether the request has a budget, and so takes up files where earlier scrubs left them. */
bool queue_resumes(const struct queue *queue);

/* Whether this run would take the file, given the time. */
bool queue_is_due(const struct queue *queue, const struct found_file *found);

/* As walker_next(). It also ends early on a cancelled job, a spent budget or a full catalog. */
bool queue_next(struct queue *queue, struct found_file *found);

/* Whether every file that is due has been handed out. */
bool queue_is_finished(const struct queue *queue);

/* Clears a file that will not be read, having noticed if it was moved or has another size. */
void queue_pass_over(struct queue *queue, struct found_file *found);

/* How many of the files that were passed over have no record. */
uint64_t queue_unrecorded(const struct queue *queue);

/* As walker_find_missing(), after listing whatever a spent budget has left of the tree. */
void queue_find_missing(struct queue *queue);

/* As walker_ignored(). */
uint64_t queue_ignored(const struct queue *queue);
