/*
 * Every shard lays all the files end to end in the order of their paths, each as long as it costs
 * to read, and takes the Kth of N equal stretches of that line. So shares differ by a segment or
 * so, and no more than N - 1 files are split.
 *
 * Nothing here may depend on the machine: not on the order of a listing, on the values of device
 * or inode numbers, or on whether the file system's client can seek to holes. That is why names are
 * sorted before they are bound to records, and why a sparse file's holes are taken from its record.
 * Machines must agree on which files are sparse, or their plans differ and the merge refuses them.
 */
#include "fs/jobs/scrub/shard.h"

#include <inttypes.h>
#include <string.h>

#include "common/hash.h"
#include "common/path.h"
#include "db/roster.h"
#include "fs/volume/content/verify.h"

enum item_flag {
    ITEM_DIR_MOVED = 1,
    ITEM_SPARSE = 2,      /* its cost is that of its recorded data */
    ITEM_INDIVISIBLE = 4, /* it is checked by a sum of the whole */
};

struct shard {
    struct job *job;
    int64_t run;
    struct roster *roster;
    int error;

    uint64_t files, digest;
    uint64_t total, from, to; /* the line's length, and our stretch of it */

    struct roster_item item; /* the file in hand */
    uint64_t passed;         /* the cost of those before it */
    struct node *dir;        /* the last directory that was reached, or NULL */
    char *dir_path;
};

/* The caller clears what is found, unless this fails. */
static int reach_item(struct shard *shard, struct found_file *found)
{
    const char *path = shard->item.path;
    AUTO_FREE char *above = path_parent(path);

    if (!shard->dir || strcmp(above, shard->dir_path) != 0) {
        struct node *dir;
        struct inode inode;
        int err = volume_resolve(shard->job->volume, above, &dir, &inode);
        if (err)
            return err;
        node_put_if_held(&shard->dir);
        free(shard->dir_path);
        shard->dir = dir;
        shard->dir_path = xstrdup(above);
    }
    *found = (struct found_file){{node_get(shard->dir), xstrdup(basename(path))},
                                 xstrdup(path),
                                 shard->item.flags & ITEM_DIR_MOVED};
    return 0;
}

/* Binds the file in hand to its record, and reads none of it. */
static int open_item(struct shard *shard, struct handle **handle, struct inode *inode)
{
    AUTO_NODE struct node *node = NULL;
    struct found_file found;
    int err = reach_item(shard, &found);

    if (err)
        return err;
    if (!(err = volume_lookup(shard->job->volume, found.place.dir, found.place.name, &node, inode)))
        err = volume_open_file(shard->job->volume, node,
                               &(struct open_options){OPEN_BLINDLY, .place = &found.place}, handle);
    found_file_clear(&found);
    return err;
}

/*
 * Goes through a sparse file as a scrub would, until it has read `most` bytes or all `size`.
 * Returns how far it got, and says how much it had `read`.
 */
static uint64_t follow_data(struct handle *handle, uint64_t size, uint64_t most, uint64_t *read)
{
    uint64_t offset = 0;

    for (*read = 0; *read < most && (offset = handle_recorded_data(handle, offset)) < size;) {
        uint64_t length = MIN(MIN(HANDLE_MAX_IO, size - offset), most - *read);
        offset += length;
        *read += length;
    }
    return MIN(offset, size);
}

static void mix(struct shard *shard, const void *data, size_t size)
{
    shard->digest = hash_key(shard->digest, data, size);
}

static void mix_number(struct shard *shard, uint64_t number)
{
    uint64_t portable = htole64(number);

    mix(shard, &portable, sizeof(portable));
}

static void mix_record(struct shard *shard, const struct file_status *status)
{
    mix_number(shard, status->state);
    mix_number(shard, status->size);
    for_each_checksum(id, status->sums.known)
        mix(shard, checksum_value(&status->sums, id), checksum_bytes(id));
    for (size_t i = 0; i < status->finding.ranges.count; i++) {
        mix_number(shard, status->finding.ranges.items[i].start);
        mix_number(shard, status->finding.ranges.items[i].end);
    }
}

static void measure(struct shard *shard, struct handle *handle, const struct stat *st)
{
    struct roster_item *item = &shard->item;
    struct file_status status = file_status(handle_file(handle));
    bool has_sums = status.summed && !status.expected;
    bool is_deep = json_flag(shard->job->request, "deep") && status.sums.known & DIGESTS_ALL;

    /* Bytes that have a finding for their presence or their absence need no reading. */
    item->cost = item->size = MIN((uint64_t)st->st_size, has_sums ? status.size : TO_THE_END);
    if (status.expected || is_deep)
        item->flags |= ITEM_INDIVISIBLE;
    if (has_sums && !is_deep && st->st_blocks * 512 < st->st_size) {
        item->flags |= ITEM_SPARSE;
        follow_data(handle, item->size, UINT64_MAX, &item->cost);
    }
    mix_record(shard, &status);
    ranges_clear(&status.finding.ranges);
}

/*
 * Gives the file in hand its cost, or leaves it none if it is a further name of a file that has
 * one. A file that cannot be opened still goes to one shard, which will say why.
 */
static int weigh_item(struct shard *shard)
{
    struct roster_item *item = &shard->item;
    struct handle *handle;
    struct inode inode;
    bool first = true;
    int err = 0;

    if (!open_item(shard, &handle, &inode)) {
        handle_claim(handle, shard->run, false, &(uint64_t){0});
        if (inode.st.st_nlink > 1)
            err = roster_meet(shard->roster, inode.st.st_dev, inode.st.st_ino, &first);
        if (first)
            measure(shard, handle, &inode.st);
        handle_close(handle);
    }
    if (err || !first)
        return err;

    item->cost++; /* so that an empty file has a place on the line too */
    if (__builtin_add_overflow(shard->total, item->cost, &shard->total))
        return -EOVERFLOW;
    shard->files++;
    mix(shard, item->path, strlen(item->path));
    mix_number(shard, item->size);
    mix_number(shard, item->cost);
    return roster_update(shard->roster, item);
}

static int list_files(struct shard *shard, struct queue *queue)
{
    struct found_file found;
    int err = 0;

    while (!err && queue_next(queue, &found)) {
        err = roster_add(shard->roster,
                         &(struct roster_item){found.path, found.dir_moved ? ITEM_DIR_MOVED : 0});
        found_file_clear(&found);
    }
    return err;
}

/* -ENOENT at the end. */
static int step(struct shard *shard)
{
    return job_cancelled(shard->job) ? -ECANCELED : roster_next(shard->roster, &shard->item);
}

static int weigh_files(struct shard *shard)
{
    int err;

    while (!(err = step(shard)) && !(err = weigh_item(shard)))
        continue;
    return err == -ENOENT ? 0 : err;
}

/* What the files alone would not show. */
static void mix_scope(struct shard *shard)
{
    struct job *job = shard->job;
    struct volume_info info = volume_info(job->volume);
    int64_t findings = 0;
    int err = volume_count_findings(job->volume, &findings);

    if (err)
        job_errno(job, "", err);
    mix(shard, info.id, strlen(info.id));
    mix_number(shard, info.adopt);
    mix_number(shard, json_flag(job->request, "deep"));
    mix_number(shard, (uint64_t)findings);
    for (size_t i = 0; i < job->path_count; i++)
        mix(shard, job->paths[i], strlen(job->paths[i]));

    const char *globs = json_line(json_array(job->request, "exclude"));
    mix(shard, globs, strlen(globs));

    const char *rules = rules_text(rulebook_borrow(volume_rules(job->volume)));
    if (*rules)
        mix(shard, rules, strlen(rules));
    rulebook_return(volume_rules(job->volume));
}

static void note_failure(struct shard *shard, int err)
{
    shard->error = err;
    if (err == -EOVERFLOW)
        job_error(shard->job, "",
                  "its files add up to more than 16 EiB; scrub it once without --shard, to record "
                  "their holes");
    else if (err && err != -ECANCELED)
        job_error(shard->job, "",
                  "cannot keep the list of its files: %s; set TMPDIR to a directory with room",
                  error_text(err));
}

static void tell_plan(const struct shard *shard)
{
    AUTO_FREE char *digest = xasprintf("%016" PRIx64, shard->digest);
    json_object *event = event_new("plan", NULL);

    json_set_text(event, "digest", digest);
    job_emit(shard->job, event);
}

static uint64_t fraction(uint64_t total, uint64_t parts, uint64_t of)
{
    return total / of * parts + total % of * parts / of;
}

struct shard *shard_open(struct job *job, struct queue *queue, int64_t run)
{
    struct shard *shard = xcalloc(1, sizeof(*shard));
    uint64_t number = (uint64_t)json_int(job->request, "shard");
    uint64_t count = MAX((uint64_t)json_int(job->request, "shards"), number);

    *shard = (struct shard){job, run};
    mix_scope(shard);

    int err = roster_open(&shard->roster);
    if (!err && !(err = list_files(shard, queue)))
        err = weigh_files(shard);
    note_failure(shard, err);
    shard->from = fraction(shard->total, number - 1, count);
    shard->to = fraction(shard->total, number, count);
    tell_plan(shard);
    return shard;
}

void shard_close(struct shard *shard)
{
    roster_close(shard->roster);
    node_put_if_held(&shard->dir);
    free(shard->dir_path);
    free(shard->item.path);
    free(shard);
}

/* The offset in the file in hand at which `cost` bytes of it have been read. */
static int offset_at_cost(struct shard *shard, uint64_t cost, uint64_t *offset)
{
    struct handle *handle;
    struct inode inode;

    *offset = cost;
    if (!(shard->item.flags & ITEM_SPARSE))
        return 0;

    int err = open_item(shard, &handle, &inode);
    if (err)
        return err;
    *offset = follow_data(handle, shard->item.size, cost, &(uint64_t){0});
    handle_close(handle);
    return 0;
}

/*
 * Where a boundary between shards cuts the file in hand, or TO_THE_END if it leaves the file before
 * it. The shards on both sides get the same answer.
 */
static int cut_item(struct shard *shard, uint64_t boundary, uint64_t *offset)
{
    const struct roster_item *item = &shard->item;
    uint64_t cost = boundary > shard->passed ? MIN(boundary - shard->passed, item->cost) : 0;
    int err = 0;

    if (cost == 0 || cost == item->cost || item->flags & ITEM_INDIVISIBLE)
        *offset = cost > item->cost / 2 ? TO_THE_END : 0;
    else if (!(err = offset_at_cost(shard, cost, offset)))
        *offset = *offset >= item->size
                      ? TO_THE_END
                      : ROUND_DOWN(*offset, volume_info(shard->job->volume).segment_size);
    return err;
}

/* False if none of the file in hand is ours. */
static bool take_item(struct shard *shard, struct found_file *found)
{
    uint64_t start, end, size = shard->item.size;
    int err = cut_item(shard, shard->from, &start);

    if (!err && !(err = cut_item(shard, shard->to, &end)) && start == end)
        return false;
    if (err || (err = reach_item(shard, found))) {
        job_errno(shard->job, shard->item.path, err);
        return false;
    }
    found->part = (struct part){start, MIN(end, size), size};
    return true;
}

bool shard_next(struct shard *shard, struct found_file *found)
{
    bool taken = false;

    while (!taken && !shard->error && shard->passed < shard->to) {
        note_failure(shard, step(shard));
        taken = !shard->error && shard->item.cost && take_item(shard, found);
        shard->passed += shard->item.cost;
    }
    return taken;
}

bool shard_has_failed(const struct shard *shard)
{
    return shard->error;
}

uint64_t shard_all_files(const struct shard *shard)
{
    return shard->files;
}

uint64_t shard_bytes(const struct shard *shard)
{
    return shard->to - shard->from;
}

void shard_narrow(const struct part *part, struct file_status *status)
{
    struct ranges *bad = &status->finding.ranges;

    ranges_remove(bad, 0, part->start);
    ranges_remove(bad, part_limit(part), TO_THE_END);
    if (!bad->count)
        status->state = status->sound_state;
}
