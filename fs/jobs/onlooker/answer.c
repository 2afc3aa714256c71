#include "fs/jobs/onlooker/answer.h"

#include <fcntl.h>

#include "fs/jobs/onlooker/compare.h"
#include "fs/jobs/show.h"

/* A file, and its record for as long as one answer takes. */
struct subject {
    struct volume *volume;
    struct node *node;
    struct file *file;
    int path_fd;
    uint64_t offset;
};

typedef int describer(const struct subject *subject, json_object **answer);

static void cut_ranges(json_object *answer)
{
    json_object *ranges = json_array(answer, "ranges");
    size_t count = json_length(ranges);

    if (count <= ANSWER_MAX_RANGES)
        return;

    json_object *kept = json_object_array_get_idx(ranges, ANSWER_MAX_RANGES - 1);
    json_object *last = json_object_array_get_idx(ranges, count - 1);
    json_set_int(kept, "length",
                 json_int(last, "offset") + json_int(last, "length") - json_int(kept, "offset"));
    json_object_array_del_idx(ranges, ANSWER_MAX_RANGES, count - ANSWER_MAX_RANGES);
}

static bool is_ignored(const struct subject *subject)
{
    AUTO_FREE char *path = node_path(subject->node);

    return rulebook_ignores(volume_rules(subject->volume), path, false);
}

/* The record is found by the node, never by a path, which may by now be another file's. */
static int describe(struct subject subject, describer *describe_it, json_object **answer)
{
    struct binder *binder = volume_binder(subject.volume);
    struct place place = {0};
    struct inode inode;
    AUTO_CLOSE int fd = subject.path_fd = node_open(subject.node, O_PATH, &inode, &place);
    int err =
        fd < 0 ? fd : bind_use(binder, subject.node, &inode, (struct use){&place}, &subject.file);

    place_clear(&place);
    if (err == -ENOENT && is_ignored(&subject))
        err = -EIGNORED;
    if (!err) {
        err = file_is_ignored(subject.file) ? -EIGNORED : describe_it(&subject, answer);
        bind_release(binder, subject.node, subject.file);
    }
    if (!err)
        cut_ranges(*answer);
    if (err != -ENOENT && -err < FIRST_OWN_ERROR)
        return err;

    *answer = json_object_new_object();
    if (err == -ENOENT || err == -EIGNORED)
        json_set_text(*answer, "state", state_name(err == -ENOENT ? STATE_NEW : STATE_IGNORED));
    else
        json_set_int(*answer, "error", -err);
    return 0;
}

static int describe_for_show(const struct subject *subject, json_object **answer)
{
    if (file_has_inherited(subject->file))
        return -EINHERITED;
    return show_record(subject->volume, &(struct entry){.id = file_id(subject->file)}, answer);
}

int answer_show(struct volume *volume, struct node *node, json_object **answer)
{
    return describe((struct subject){volume, node}, describe_for_show, answer);
}

static int describe_record(const struct subject *subject, json_object **answer)
{
    struct file_status status = file_status(subject->file);
    json_object *object = *answer = json_object_new_object();

    ranges_clear(&status.finding.ranges);
    if (file_has_inherited(subject->file))
        json_set_bool(object, "withheld", true);
    else
        fixity_to_json(object, &(struct fixity){true, status.size, status.sums});
    json_set_text(object, "state", state_name(status.state));
    json_set_bool(object, "summed", status.summed);
    json_set_bool(object, "expected", status.expected);
    json_set_int(object, "recorded", status.recorded);
    json_set_int(object, "verified", status.verified);
    json_object_object_add(object, "kept", checksum_names_json(volume_info(subject->volume).kept));
    return 0;
}

int answer_record(struct volume *volume, struct node *node, json_object **answer)
{
    return describe((struct subject){volume, node}, describe_record, answer);
}

static int describe_slice(const struct subject *subject, json_object **answer)
{
    struct slice_verdict seen;
    int err =
        compare_slice(subject->volume, subject->file, subject->path_fd, subject->offset, &seen);

    if (!err) {
        json_object *object = *answer = json_object_new_object();
        json_set_text(object, "state", state_name(seen.state));
        json_object_object_add(object, "ranges", ranges_json(&seen.bad));
        json_set_int(object, "bytes", (int64_t)seen.bytes);
        json_set_text(object, "finding", state_name(seen.finding));
        json_set_bool(object, "unchecked", seen.unchecked);
        json_set_bool(object, "maybe_cached", seen.maybe_cached);
        if (seen.next != TO_THE_END)
            json_set_int(object, "next", (int64_t)seen.next);
    }
    ranges_clear(&seen.bad);
    return err;
}

int answer_check(struct volume *volume, struct node *node, uint64_t offset, json_object **answer)
{
    return describe((struct subject){volume, node, .offset = offset}, describe_slice, answer);
}
