#include "fs/jobs/manifest/parts.h"

#include <inttypes.h>

#include "crc/stream.h"
#include "fs/volume/content/digests.h"

/* S3 builds no composite of CRC-64/NVME. */
#define COMPOSITE_SUMS (SUM_BIT(SUM_CRC32) | SUM_BIT(SUM_CRC32C))

struct upload {
    struct job *job;
    const char *name;
    struct handle *handle;
    uint64_t size, part_size, count;
    sum_set crcs;
    struct checksums *md5s; /* of each part, or NULL */
    struct stream *part;    /* the one that is being read for that */
};

static struct range part_range(const struct upload *u, uint64_t index)
{
    return (struct range){index * u->part_size, MIN((index + 1) * u->part_size, u->size)};
}

static void begin_part(struct upload *u)
{
    stream_close(u->part);
    u->part = stream_open(SUM_BIT(DIGEST_MD5), NULL);
}

static int add_to_md5s(void *upload, struct range slice, void *data)
{
    struct upload *u = upload;

    for (uint64_t at = slice.start, end; at < MIN(slice.end, u->size); at = end) {
        struct range part = part_range(u, at / u->part_size);
        end = MIN(slice.end, part.end);
        if (at == part.start)
            begin_part(u);
        stream_add(u->part, (char *)data + (at - slice.start), end - at);
        if (end == part.end)
            u->md5s[at / u->part_size] = stream_fixity(u->part).sums;
    }
    return 0;
}

static int read_md5s(struct upload *u, const struct fixity *whole)
{
    struct reading reading = {u->crcs, true, &u->job->cancel, add_to_md5s, u};
    struct fixity read;

    u->md5s = xcalloc(u->count, sizeof(*u->md5s));
    begin_part(u);
    u->md5s[0] = stream_fixity(u->part).sums; /* an empty file has one empty part */

    int err = handle_fixity(u->handle, &reading, &read);
    return err || fixity_agrees(&read, whole) ? err : -ECHANGED;
}

static int sum_part(struct upload *u, uint64_t index, struct checksums *sums)
{
    struct known_sums crcs = {u->crcs};
    int err = cancel_check(&u->job->cancel);

    for_each_sum(id, u->crcs)
        err = err ? err
                  : handle_sum(u->handle, id, part_range(u, index), &u->job->cancel,
                               &crcs.sums.value[id]);
    *sums = u->md5s ? u->md5s[index] : (struct checksums){0};
    checksums_put_sums(sums, &crcs);
    return err;
}

static void emit_part(struct upload *u, uint64_t index, const struct checksums *sums)
{
    json_object *event = event_new("part", u->name);
    struct range range = part_range(u, index);

    json_set_int(event, "number", (int64_t)index + 1);
    json_set_int(event, "offset", (int64_t)range.start);
    json_set_int(event, "length", (int64_t)(range.end - range.start));
    fixity_to_json(event, &(struct fixity){.sums = *sums});
    checksums_to_base64_json(event, sums);
    job_emit(u->job, event);
}

/* A composite is the checksum of the parts' checksums, end to end. The ETag is that of MD5. */
static void emit_composites(struct upload *u, checksum_set set, struct stream *composites[])
{
    json_object *event = event_new("multipart", u->name);

    json_set_int(event, "parts", (int64_t)u->count);
    for_each_checksum(id, set) {
        struct checksums sums = stream_fixity(composites[id]).sums;
        bool is_etag = id == DIGEST_MD5;
        AUTO_FREE char *key = xasprintf("%s_composite", checksum_name(id));
        AUTO_FREE char *value = xasprintf(
            "%s-%" PRIu64, (is_etag ? checksum_hex : checksum_base64)(&sums, id).text, u->count);
        json_set_text(event, is_etag ? "etag" : key, value);
    }
    job_emit(u->job, event);
}

static int emit_all(struct upload *u)
{
    checksum_set set = (u->crcs & COMPOSITE_SUMS) | (u->md5s ? SUM_BIT(DIGEST_MD5) : 0);
    struct stream *composites[CHECKSUM_COUNT];
    int err = 0;

    for_each_checksum(id, set)
        composites[id] = stream_open(SUM_BIT(id), NULL);
    for (uint64_t index = 0; index < u->count; index++) {
        struct checksums sums;
        err = sum_part(u, index, &sums);
        if (err)
            break;
        emit_part(u, index, &sums);
        for_each_checksum(id, set)
            stream_add(composites[id], checksum_value(&sums, id), checksum_bytes(id));
    }
    if (!err)
        emit_composites(u, set, composites);
    for_each_checksum(id, set)
        stream_close(composites[id]);
    return err;
}

static int open_and_emit(struct upload *u, const char *path, const struct fixity *whole)
{
    struct volume *volume = u->job->volume;
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    int err = volume_resolve(volume, path, &node, &inode);

    if (!err)
        err = volume_open_file(volume, node, &(struct open_options){OPEN_DAMAGED | OPEN_NOATIME},
                               &u->handle);
    if (err)
        return err;
    if (json_flag(u->job->request, "etag"))
        err = read_md5s(u, whole);
    if (!err)
        err = emit_all(u);
    stream_close(u->part);
    free(u->md5s);
    handle_close(u->handle);
    return err;
}

/* Other stores take more parts. An ETag, though, is asked for only with S3 in mind. */
static bool has_too_many_parts(const struct upload *u, const char *path)
{
    bool is_for_s3 = json_flag(u->job->request, "etag");

    if (u->count <= S3_MAX_PARTS)
        return false;
    (is_for_s3 ? job_error : job_warning)(
        u->job, path,
        "would have %" PRIu64 " parts, and S3 takes %d at most; give --part-size %" PRIu64
        "M or more",
        u->count, S3_MAX_PARTS,
        DIV_ROUND_UP(MAX(DIV_ROUND_UP(u->size, S3_MAX_PARTS), S3_MIN_PART), MIB));
    return is_for_s3;
}

int parts_emit(struct job *job, const char *path, const char *name, const struct fixity *whole)
{
    struct upload u = {job, name, .size = whole->size,
                       .part_size = (uint64_t)json_int(job->request, "part_size"),
                       .crcs = whole->sums.known & volume_info(job->volume).sums & SUMS_CRC};

    u.count = MAX(DIV_ROUND_UP(u.size, u.part_size), 1);

    int err = !u.crcs                        ? -EDAMAGE
              : has_too_many_parts(&u, path) ? 0
                                             : open_and_emit(&u, path, whole);
    if (err == -EDAMAGE)
        job_error(job, path, "a part takes in damaged bytes, so it has no sum; repair the file");
    else if (err && err != -ECANCELED)
        job_errno(job, path, err);
    return err == -ECANCELED ? err : 0;
}
