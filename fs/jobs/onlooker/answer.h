/*
 * What the daemon tells an *onlooker*, a user who is neither its own nor root, of a file that they
 * have open for reading.
 *
 * An answer is about that file alone, and has no name or path in it. Making it changes nothing,
 * reads at most one slice of the file, and leaves nothing behind. So an onlooker needs no thread or
 * slot of their own, and burdens the daemon as a program that reads does.
 *
 * Each gives a new object. If the file has no sums to go by, that has only "state"; and if they
 * cannot be used, only "error", which is one of common/errors.h.
 */
#pragma once

#include "fs/jobs/job.h"

/* An answer's "ranges" are cut to this many. The last then takes in the rest. */
#define ANSWER_MAX_RANGES 200

/* As an event of show_job(). */
int answer_show(struct volume *volume, struct node *node, json_object **answer);

/*
 * Its "state" and fixity; whether it is "summed" and "expected", as in struct file_status; when it
 * was "recorded" and "verified", in seconds; and the checksums that the volume has "kept". Sums
 * that the file has inherited are "withheld" here, and are an error to answer_show().
 */
int answer_record(struct volume *volume, struct node *node, json_object **answer);

/*
 * Reads a slice from the disk, at `offset` or after the holes there, and compares it with its sums.
 * Gives "state" and "ranges", and the "next" offset unless that was the end. It has the kind of any
 * "finding" that is open, and for offset 0 says if the disk was "maybe_cached". A slice is
 * "unchecked" if some of it has no sums, or the file was edited and is yet to be adopted.
 */
int answer_check(struct volume *volume, struct node *node, uint64_t offset, json_object **answer);
