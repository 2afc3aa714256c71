/* user.crc32 and its kin, and user.crcfs.*. docs/crcfs.1.md lists them. */
#include <string.h>

#include "fs/jobs/job.h"
#include "fs/jobs/owner/wire.h"
#include "fs/mount/mount.h"

#define FACTS "user.crcfs."

/* For "user.SUM" and "user.SUM.*", what follows the sum's name. */
static const char *after_sum(const char *name, enum sum_id *id)
{
    const char *sum = after_prefix(name, "user.");
    size_t length = sum ? strcspn(sum, ".") : 0;

    return sum && sum_find(sum, length, id) ? sum + length : NULL;
}

bool is_own_xattr(const char *name)
{
    enum sum_id id;

    return after_prefix(name, FACTS) || after_sum(name, &id);
}

static int get_sum(struct handle *handle, enum sum_id id, const char *form,
                   const struct cancel *cancel, char **value)
{
    const char *segment = after_prefix(form, ".segment."), *range = after_prefix(form, ".range.");
    bool base64 = !strcmp(form, ".base64");
    uint64_t first, last, sum;
    int err = -ENODATA;

    if (!*form || base64)
        err = handle_sum(handle, id, (struct range){0, TO_THE_END}, cancel, &sum);
    else if (segment && parse_number(segment, &first))
        err = handle_segment_sum(handle, id, first, cancel, &sum);
    else if (range && parse_range(range, &first, &last) && last < TO_THE_END - 1)
        err = handle_sum(handle, id, (struct range){first, last + 1}, cancel, &sum);
    if (!err)
        *value = xstrdup((base64 ? sum_base64(id, sum) : sum_hex(id, sum)).text);
    return err;
}

static int get_fact(struct handle *handle, const char *name, char **value)
{
    struct file_status status = file_status(handle_file(handle));

    ranges_clear(&status.finding.ranges);
    if (!strcmp(name, FACTS "state"))
        *value = xstrdup(state_name(status.state));
    else if (!strcmp(name, FACTS "verified") && status.verified)
        *value = xstrdup(format_time(status.verified).text);
    return *value ? 0 : -ENODATA;
}

static int get_of_file(fuse_req_t req, struct node *node, const char *name, char **value)
{
    struct handle *handle;
    enum sum_id id;
    const char *form = after_sum(name, &id);
    struct open_options options = {OPEN_DAMAGED | OPEN_NOATIME, .cancel = cancel_of(req)};
    int err = volume_open_file(mount_of(req)->volume, node, &options, &handle);

    if (err == -ECATALOG && !strcmp(name, FACTS "state")) {
        *value = xstrdup(state_name(STATE_UNVERIFIABLE));
        return 0;
    }
    if (err)
        return err;
    err = form ? get_sum(handle, id, form, &options.cancel, value) : get_fact(handle, name, value);
    handle_close(handle);
    return err;
}

int get_own_xattr(fuse_req_t req, struct node *node, const char *name, char **value)
{
    struct mount *mount = mount_of(req);

    *value = NULL;
    if (!strcmp(name, FACTS "segment_size")) {
        *value = xasprintf("%u", volume_info(mount->volume).segment_size);
    } else if (node == mount->root && !strcmp(name, WIRE_ADDRESS_XATTR)) {
        *value = xstrdup(mount->address);
    } else if (node == mount->root && !strcmp(name, FACTS "stats")) {
        AUTO_JSON json_object *stats = json_object_new_object();
        add_volume_stats(stats, mount->volume);
        *value = xstrdup(json_line(stats));
    } else {
        return node_type(node) == S_IFREG ? get_of_file(req, node, name, value) : -ENODATA;
    }
    return 0;
}
