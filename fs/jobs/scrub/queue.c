/*
 * Sorting a volume's files in bounded memory.
 *
 * A file's *rank* is the start of the last scrub to reach it, so there are few ranks, and most
 * are large. Each walk of the tree hands out the files of one rank, the floor, as it meets them,
 * and keeps a shortlist of whole ranks above that, to hand out next. The first rank that did not
 * fit is the floor of another walk.
 */
#include "fs/jobs/scrub/queue.h"

#define SHORTLIST_MAX 2048
#define NOT_DUE INT64_MAX

struct candidate {
    int64_t rank;
    uint64_t serial; /* within a rank, the disk's order saves seeks */
    char *path;
    bool dir_moved;
};

struct queue {
    struct job *job;
    struct budget *budget;
    bool ordered, out_of_room;
    int64_t run, due_before; /* microseconds */

    struct walker *first, *walker; /* the second is NULL between walks */
    int64_t floor, ceiling;
    uint64_t serial, unrecorded;
    size_t count, taken;
    struct candidate shortlist[SHORTLIST_MAX];
};

int64_t queue_due_before(const struct job *job, int64_t run)
{
    uint64_t age = MIN((uint64_t)json_int(job->request, "older_than"), (uint64_t)run / US_PER_S);

    return run - (int64_t)age * US_PER_S;
}

bool queue_has_waited(const struct file_status *status, int64_t due_before)
{
    return (state_is_finding(status->state) ? status->attempted : status->verified * US_PER_S) <=
           due_before;
}

struct queue *queue_open(struct job *job, struct budget *budget, int64_t run)
{
    struct queue *queue = xcalloc(1, sizeof(*queue));
    bool by_age = json_object_object_get(job->request, "older_than");

    queue->job = job;
    queue->budget = budget;
    queue->ordered =
        by_age || json_int(job->request, "max_time") || json_int(job->request, "max_bytes");
    queue->run = run;
    queue->due_before = queue_due_before(job, run);
    queue->first = queue->walker = walker_open(job, false);
    queue->ceiling = NOT_DUE;
    return queue;
}

static void end_walk(struct queue *queue)
{
    if (queue->walker && queue->walker != queue->first)
        walker_close(queue->walker);
    queue->walker = NULL;
}

void queue_close(struct queue *queue)
{
    end_walk(queue);
    walker_close(queue->first);
    while (queue->count)
        free(queue->shortlist[--queue->count].path);
    free(queue);
}

bool queue_resumes(const struct queue *queue)
{
    return queue->ordered;
}

/* What a stat says of a file, beside its record. */
enum likeness {
    AS_RECORDED,
    RESIZED,
    CHANGED, /* or the stat has failed */
};

static enum likeness compare_with_record(const struct found_file *found,
                                         const struct file_status *status)
{
    AUTO_NODE struct node *node = NULL;
    struct inode inode;

    if (node_lookup(found->place.dir, found->place.name, &node, &inode))
        return CHANGED;

    struct stamp stamp = stamp_of(&inode);
    if (stamp.size != status->size)
        return RESIZED;

    /* Using a file through the mount can bring its record up to date, with little of it read. */
    bool is_edited = stamp.mtime != status->mtime || status->touched;
    bool is_replaced = !hint_equal(hint_of(&inode), status->hint) ||
                       inode.birth / NS_PER_S > status->attempted / US_PER_S;
    return is_edited || is_replaced ? CHANGED : AS_RECORDED;
}

/*
 * A file that has changed is due, but keeps its place in the order: otherwise those that are
 * touched daily could take every night's whole budget. Whatever keeps a file's record from being
 * read, the scrub will meet and report.
 */
static int64_t rank_of(const struct queue *queue, const struct found_file *found, bool *resized)
{
    struct file_status status;
    struct entry entry;

    *resized = false;
    if (!queue->ordered || volume_find(queue->job->volume, found->path, false, &entry) ||
        entry_status(queue->job->volume, &entry, &status))
        return 0;
    ranges_clear(&status.finding.ranges);

    enum likeness likeness = compare_with_record(found, &status);
    *resized = likeness == RESIZED;
    if (status.attempted == queue->run && likeness == AS_RECORDED)
        return NOT_DUE;

    /* A time to come was taken from a wrong clock. A missing file that is listed has come back. */
    if (status.attempted != queue->run && (status.unfinished || status.state == STATE_MISSING ||
                                           status.attempted > realtime_ns() / NS_PER_US))
        return 0;
    return queue_has_waited(&status, queue->due_before) || likeness != AS_RECORDED
               ? status.attempted
               : NOT_DUE;
}

bool queue_is_due(const struct queue *queue, const struct found_file *found)
{
    return rank_of(queue, found, &(bool){0}) != NOT_DUE;
}

/*
 * Opening a file is enough to make a finding of its size, so that waits for no budget. But it would
 * cost an adopted file its sums, until a scrub had time for it.
 */
static void notice_size(const struct queue *queue, const struct found_file *found)
{
    struct open_options options = {OPEN_DAMAGED | OPEN_NOATIME};
    struct handle *handle;

    if (volume_adopts(queue->job->volume, found->path))
        return;
    int err = found_file_open(queue->job, found, options, &handle);
    if (!err)
        handle_close(handle);
    else if (err != -ENOENT && err != -ESTALE && err != -EIGNORED) /* since it was listed */
        job_errno(queue->job, found->path, err);
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;

    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

static void sort_shortlist(struct queue *queue)
{
    qsort(queue->shortlist, queue->count, sizeof(*queue->shortlist), compare_candidates);
}

static void consider(struct queue *queue, const struct found_file *found, int64_t rank)
{
    if (rank < queue->floor || rank >= queue->ceiling)
        return;
    queue->shortlist[queue->count++] =
        (struct candidate){rank, queue->serial++, xstrdup(found->path), found->dir_moved};
    if (queue->count < SHORTLIST_MAX)
        return;

    sort_shortlist(queue);
    queue->ceiling = queue->shortlist[SHORTLIST_MAX / 2].rank;
    while (queue->count && queue->shortlist[queue->count - 1].rank >= queue->ceiling)
        free(queue->shortlist[--queue->count].path);
}

static bool step_walk(struct queue *queue, struct found_file *found)
{
    if (!walker_next(queue->walker, found)) {
        end_walk(queue);
        sort_shortlist(queue);
        return false;
    }

    bool resized;
    int64_t rank = rank_of(queue, found, &resized);
    if (rank == queue->floor)
        return true;
    if (resized && queue->walker == queue->first)
        notice_size(queue, found);
    consider(queue, found, rank);
    found_file_clear(found);
    return false;
}

static bool step_shortlist(struct queue *queue, struct found_file *found)
{
    const struct candidate *next = &queue->shortlist[queue->taken++];

    if (!found_file_at(queue->job, next->path, found))
        return false;
    found->dir_moved = next->dir_moved;
    return true;
}

static void walk_again(struct queue *queue)
{
    while (queue->count)
        free(queue->shortlist[--queue->count].path);
    queue->taken = 0;
    queue->floor = queue->ceiling;
    queue->ceiling = NOT_DUE;
    queue->walker = walker_open(queue->job, true);
}

bool queue_is_finished(const struct queue *queue)
{
    return !queue->walker && queue->taken == queue->count && queue->ceiling == NOT_DUE;
}

/* Each file that a scrub reaches makes its record larger, or gets one. */
static bool is_out_of_room(struct queue *queue)
{
    int err = queue->out_of_room ? 0 : volume_room(queue->job->volume);

    if (err) {
        job_error(queue->job, "", "the scrub cannot go on, as the catalog can take no more: %s",
                  error_text(err));
        queue->out_of_room = true;
    }
    return queue->out_of_room;
}

/* The first walk is not cut short for the budget alone: it is what finds missing files. */
static bool must_stop(struct queue *queue)
{
    bool may_end = queue->walker != queue->first && (queue->count || queue->ceiling != NOT_DUE);

    return job_cancelled(queue->job) || is_out_of_room(queue) ||
           (may_end && budget_is_spent(queue->budget));
}

bool queue_next(struct queue *queue, struct found_file *found)
{
    bool got = false;

    while (!got && !queue_is_finished(queue) && !must_stop(queue)) {
        if (queue->walker)
            got = step_walk(queue, found);
        else if (queue->taken < queue->count)
            got = step_shortlist(queue, found);
        else
            walk_again(queue);
    }
    return got;
}

/* Asking for the sums of an unknown name brings its record to it, if the file was moved there. */
void queue_pass_over(struct queue *queue, struct found_file *found)
{
    struct entry entry;
    struct file_status status = {0};
    bool has_sums;
    int err = volume_find(queue->job->volume, found->path, false, &entry);

    if (err == -ENOENT)
        volume_notice(queue->job->volume, found->path, &has_sums);
    else if (!err && !entry_status(queue->job->volume, &entry, &status) &&
             compare_with_record(found, &status) == RESIZED)
        notice_size(queue, found);
    queue->unrecorded +=
        err == -ENOENT && volume_find(queue->job->volume, found->path, false, &entry) == -ENOENT;
    ranges_clear(&status.finding.ranges);
    found_file_clear(found);
}

uint64_t queue_unrecorded(const struct queue *queue)
{
    return queue->unrecorded;
}

void queue_find_missing(struct queue *queue)
{
    struct found_file found;

    if (queue->out_of_room) /* files that have moved would pass for missing */
        return;
    while (queue->walker == queue->first && !job_cancelled(queue->job) &&
           walker_next(queue->first, &found))
        queue_pass_over(queue, &found);
    if (!job_cancelled(queue->job))
        walker_find_missing(queue->first);
}

uint64_t queue_ignored(const struct queue *queue)
{
    return walker_ignored(queue->first);
}
