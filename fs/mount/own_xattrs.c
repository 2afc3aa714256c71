/* user.crc32 and its kin, and user.crcfs.*. docs/crcfs.1.md lists them. */
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>

#include "fs/jobs/job.h"
#include "fs/jobs/owner/wire.h"
#include "fs/jobs/walker.h"
#include "fs/mount/mount.h"
#include "fs/volume/content/digests.h"

#define FACTS "user.crcfs."

/* A name such as user.crc32c.range.0-99.base64, taken apart. */
struct asked {
    checksum_id id;
    char part[XATTR_NAME_MAX + 1]; /* ".range.0-99", or "" for the whole file */
    bool base64;
};

/* Users keep attributes that are named for digests, so only those of the volume are ours. */
static bool parse_name(const struct mount *mount, const char *name, struct asked *asked)
{
    const char *sum = after_prefix(name, "user.");
    size_t length = sum ? strcspn(sum, ".") : 0;

    if (!sum || !checksum_find(sum, length, &asked->id) ||
        !after_prefix(sum, checksum_name(asked->id)))
        return false;

    const char *part = sum + length, *last = strrchr(part, '.');
    asked->base64 = last && !strcmp(last, ".base64");
    snprintf(asked->part, sizeof(asked->part), "%.*s",
             (int)(asked->base64 ? (size_t)(last - part) : strlen(part)), part);
    return length == strlen(checksum_name(asked->id)) &&
           (SUM_BIT(asked->id) & SUMS_ALL ||
            (SUM_BIT(asked->id) & volume_info(mount->volume).digests && !*asked->part));
}

bool is_own_xattr(const struct mount *mount, const char *name)
{
    struct asked asked;

    return after_prefix(name, FACTS) || !strcmp(name, DOOR_XATTR) ||
           !strcmp(name, DOOR_SKIP_XATTR) || parse_name(mount, name, &asked);
}

static int get_sum(struct handle *handle, const struct asked *asked, const struct cancel *cancel,
                   struct checksums *sums)
{
    const char *segment = after_prefix(asked->part, ".segment.");
    const char *range = after_prefix(asked->part, ".range.");
    enum sum_id id = (enum sum_id)asked->id;
    uint64_t first, last, sum = 0;
    int err = -ENODATA;

    if (!*asked->part)
        err = handle_sum(handle, id, (struct range){0, TO_THE_END}, cancel, &sum);
    else if (segment && parse_number(segment, &first))
        err = handle_segment_sum(handle, id, first, cancel, &sum);
    else if (range && parse_range(range, &first, &last) && last < TO_THE_END - 1)
        err = handle_sum(handle, id, (struct range){first, last + 1}, cancel, &sum);
    *sums = checksums_of_sum(id, sum);
    return err;
}

/* One reading makes all of the volume's digests. A damaged file gives whichever it has. */
static int get_digest(struct mount *mount, struct handle *handle, checksum_id id,
                      const struct cancel *cancel, struct fixity *fixity)
{
    struct reading reading = {SUM_BIT(id), .cancel = cancel};

    if (!(file_fixity(handle_file(handle)).sums.known & reading.wanted))
        reading.wanted |= volume_info(mount->volume).digests;
    return handle_fixity(handle, &reading, fixity);
}

static int get_checksum(struct mount *mount, struct handle *handle, const struct asked *asked,
                        const struct cancel *cancel, char **value)
{
    struct fixity fixity = {0};
    int err = SUM_BIT(asked->id) & DIGESTS_ALL
                  ? get_digest(mount, handle, asked->id, cancel, &fixity)
                  : get_sum(handle, asked, cancel, &fixity.sums);

    if (!err)
        *value =
            xstrdup((asked->base64 ? checksum_base64 : checksum_hex)(&fixity.sums, asked->id).text);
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

/* Other users get sums that are inherited only if the file turns out to have them. */
static int check_entitlement(fuse_req_t req, struct handle *handle, const struct cancel *cancel)
{
    struct file *file = handle_file(handle);

    if (is_root_or_self(fuse_req_ctx(req)->uid) || !file_has_inherited(file))
        return 0;

    int err = handle_prove(handle, cancel);
    return err ? err : file_has_inherited(file) ? -EINHERITED : 0;
}

static int get_skip(struct volume *volume, struct node *node, char **value)
{
    AUTO_FREE char *path = node_path(node);
    bool is_dir = node_type(node) == S_IFDIR;
    AUTO_CLOSE int fd = is_dir ? node_open(node, O_PATH, NULL, NULL) : -1;

    if (rulebook_ignores(volume_rules(volume), path, is_dir))
        *value = xstrdup(DOOR_SKIP_IGNORED);
    else if (fd >= 0 && is_nested_volume(volume, fd, path))
        *value = xstrdup(DOOR_SKIP_VOLUME);
    return *value ? 0 : -ENODATA;
}

static int get_of_file(fuse_req_t req, struct node *node, const char *name, char **value)
{
    struct handle *handle;
    struct asked asked;
    struct open_options options = {OPEN_DAMAGED | OPEN_NOATIME, .cancel = cancel_of(req)};
    int err = volume_open_file(mount_of(req)->volume, node, &options, &handle);

    if ((err == -ECATALOG || err == -EIGNORED) && !strcmp(name, FACTS "state")) {
        *value = xstrdup(state_name(err == -ECATALOG ? STATE_UNVERIFIABLE : STATE_IGNORED));
        return 0;
    }
    if (err)
        return err == -EIGNORED ? -ENODATA : err;
    if (!parse_name(mount_of(req), name, &asked))
        err = get_fact(handle, name, value);
    else if (!(err = check_entitlement(req, handle, &options.cancel)))
        err = get_checksum(mount_of(req), handle, &asked, &options.cancel, value);
    handle_close(handle);
    return err;
}

int get_own_xattr(fuse_req_t req, struct node *node, const char *name, char **value)
{
    struct mount *mount = mount_of(req);

    *value = NULL;
    if (!strcmp(name, FACTS "segment_size")) {
        *value = xasprintf("%u", volume_info(mount->volume).segment_size);
    } else if (!strcmp(name, DOOR_XATTR)) {
        *value = xstrdup(is_root_or_self(fuse_req_ctx(req)->uid) ? DOOR_OWNER : DOOR_ONLOOKER);
    } else if (!strcmp(name, DOOR_SKIP_XATTR)) {
        return get_skip(mount->volume, node, value);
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
