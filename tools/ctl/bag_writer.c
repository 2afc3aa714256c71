#include "tools/ctl/bag_writer.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "crc/stream.h"
#include "fs/jobs/manifest/bag.h"
#include "tools/walk.h"

#define DECLARATION "BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"

struct bag_writer {
    const char *source, *dest;
    const char *sign; /* see bag_writer_begin() */
    bool made_dest, finished;
    int dir_fd;
    checksum_set digests;
    FILE *manifests[CHECKSUM_COUNT];
    uint64_t files, bytes;

    char *path; /* of the file in hand, in the bag; or NULL */
    int fd;
};

static int complain(const struct bag_writer *w, const char *name, int err)
{
    AUTO_FREE char *path = path_join(w->dest, name);

    if (err && err != -ECANCELED)
        log_error("%s: %s", quoted(path), error_text(err));
    return err;
}

static bool is_empty(int dir_fd)
{
    struct dirent **names;
    int count = scandirat(dir_fd, ".", &names, NULL, NULL);

    for (int i = 0; i < count; i++)
        free(names[i]);
    if (count >= 0)
        free(names);
    return count == 2;
}

struct bag_writer *bag_writer_open(const char *source, const char *dest)
{
    struct bag_writer w = {source, dest, .made_dest = mkdir(dest, 0700) == 0, .fd = -1};

    w.dir_fd = w.made_dest || errno == EEXIST ? open(dest, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (w.dir_fd < 0 || !is_empty(w.dir_fd)) {
        log_error("%s: %s; a bag needs a new directory, or an empty one", quoted(dest),
                  strerror(w.dir_fd < 0 ? errno : ENOTEMPTY));
        close_if_open(&w.dir_fd);
        return NULL;
    }

    struct bag_writer *writer = xcalloc(1, sizeof(*writer));
    *writer = w;
    return writer;
}

static int remove_below(const char *path, const struct stat *st, int type, struct FTW *where)
{
    (void)st, (void)type;
    if (where->level)
        remove(path);
    return 0;
}

void bag_writer_close(struct bag_writer *w)
{
    for_each_checksum(id, CHECKSUMS_ALL)
        if (w->manifests[id])
            fclose(w->manifests[id]);
    close_if_open(&w->fd);
    close(w->dir_fd);
    if (!w->finished) {
        AUTO_FREE char *inside = path_join(w->dest, ".");
        nftw(inside, remove_below, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
        if (w->made_dest)
            rmdir(w->dest);
    }
    free(w->path);
    free(w);
}

/* ---- The payload ---- */

/* Returns a descriptor of it. */
static int make_directory(const struct bag_writer *w, const char *path)
{
    int fd = open_below(w->dir_fd, path, O_RDONLY | O_DIRECTORY);

    if (fd != -ENOENT || !*path)
        return fd;

    AUTO_FREE char *above = path_parent(path);
    AUTO_CLOSE int above_fd = make_directory(w, above);
    int err = above_fd < 0 ? above_fd : sys_result(mkdirat(above_fd, basename(path), 0700));
    return err ? err : open_below(above_fd, basename(path), O_RDONLY | O_DIRECTORY);
}

static int create(const struct bag_writer *w, const char *path, mode_t mode)
{
    AUTO_FREE char *above = path_parent(path);
    AUTO_CLOSE int dir_fd = make_directory(w, above);

    return dir_fd < 0 ? dir_fd
                      : sys_result(openat(dir_fd, basename(path),
                                          O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

static char *manifest_name(const char *kind, checksum_id id)
{
    return xasprintf("%s-%s.txt", kind, checksum_name(id));
}

static int open_manifests(struct bag_writer *w, const char *kind)
{
    for_each_checksum(id, w->digests) {
        AUTO_FREE char *name = manifest_name(kind, id);
        int fd = create(w, name, 0666);
        if (fd < 0)
            return fd;
        w->manifests[id] = fdopen(fd, "w");
    }
    return 0;
}

static int close_manifests(struct bag_writer *w)
{
    int err = 0;

    for_each_checksum(id, w->digests) {
        if (ferror(w->manifests[id]) | fclose(w->manifests[id]))
            err = errno ? -errno : -EIO;
        w->manifests[id] = NULL;
    }
    return err;
}

static void list(struct bag_writer *w, const char *path, const struct checksums *sums)
{
    AUTO_FREE char *encoded = bag_encode(path);

    for_each_checksum(id, w->digests)
        fprintf(w->manifests[id], "%s  %s\n", checksum_hex(sums, id).text, encoded);
}

/* A hole stays one. */
static int put_bytes(struct bag_writer *w, const struct question *question)
{
    uint64_t offset = (uint64_t)json_int(question->about, "offset");

    if (offset == 0 && lseek(w->fd, 0, SEEK_END) > 0 && ftruncate(w->fd, 0) < 0)
        return -errno;
    return all_zeros(question->data, question->given)
               ? 0
               : pwrite_full(w->fd, question->data, question->given, offset);
}

/* Some stores have no modes, or no times of their own, and BagIt asks for neither. */
static int end_file(struct bag_writer *w, json_object *about)
{
    struct timespec mtime = {json_int(about, "mtime"), json_int(about, "mtime_ns")};
    struct fixity fixity;
    struct error error;
    int err = fixity_from_json(about, &fixity, &error);

    if (!err && !w->digests) {
        w->digests = fixity.sums.known;
        err = open_manifests(w, "manifest");
    }
    if (!err && (!w->digests || fixity.sums.known != w->digests))
        err = -EPROTO;
    if (!err)
        err = sys_result(ftruncate(w->fd, (off_t)fixity.size));
    if (err)
        return err;
    fchmod(w->fd, json_int(about, "mode") & ACCESSPERMS);
    futimens(w->fd, (struct timespec[]){mtime, mtime});
    list(w, w->path, &fixity.sums);
    w->files++;
    w->bytes += fixity.size;
    err = sys_result(close(w->fd));
    w->fd = -1;
    return err;
}

/* The daemon may be another user's, so its names are not trusted to stay in the bag. */
static int begin_file(struct bag_writer *w, json_object *about)
{
    AUTO_FREE char *name = json_name(about, "path");
    AUTO_FREE char *inside = name ? path_normalize(name, "/") : NULL;

    if (!inside)
        return complain(w, "", -EPROTO);
    if (!is_utf8(inside)) {
        log_error("%s: is not a name in UTF-8, as those in a bag have to be; rename it",
                  quoted(inside));
        return -EILSEQ;
    }
    free(w->path);
    w->path = path_join(BAG_PAYLOAD, inside);
    w->fd = create(w, w->path, 0600);
    return complain(w, w->path, MIN(w->fd, 0));
}

int bag_writer_take(struct bag_writer *w, const struct question *question)
{
    bool is_end = json_object_object_get(question->about, "size");
    int err = w->fd < 0 ? begin_file(w, question->about) : 0;

    return err ? err
               : complain(w, w->path,
                          is_end ? end_file(w, question->about) : put_bytes(w, question));
}

/* ---- Directories ---- */

static int copy_directory(struct bag_writer *w, const char *path, mode_t mode)
{
    AUTO_CLOSE int fd = make_directory(w, path);

    if (fd >= 0)
        fchmod(fd, (mode & ACCESSPERMS) | S_IRWXU);
    return complain(w, path, MIN(fd, 0));
}

static int take_other(void *writer, const char *path, const struct stat *st)
{
    struct bag_writer *w = writer;
    AUTO_FREE char *in_bag = path_join(BAG_PAYLOAD, path);
    AUTO_FREE char *in_source = path_join(w->source, path);

    if (!strcmp(basename(path), w->sign)) {
        log_error("%s: is inside %s, which is to be bagged; put the bag elsewhere", quoted(w->dest),
                  quoted(w->source));
        return -ELOOP;
    }
    if (st && S_ISDIR(st->st_mode))
        return copy_directory(w, in_bag, st->st_mode);
    if (st && !S_ISREG(st->st_mode))
        log_notice("%s: left out, as a bag holds no %s", quoted(in_source),
                   S_ISLNK(st->st_mode) ? "symbolic link" : "special file");
    return 0;
}

static int copy_directories(struct bag_writer *w, const struct cancel *cancel)
{
    AUTO_CLOSE int source_fd = open(w->source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat st = {.st_mode = 0755}; /* for a single file */
    int err = source_fd < 0 || fstat(source_fd, &st) < 0
                  ? 0
                  : walk_payload(source_fd, "", cancel, take_other, w);

    if (!err)
        err = copy_directory(w, BAG_PAYLOAD, st.st_mode);
    return err || !w->made_dest ? err : copy_directory(w, "", st.st_mode);
}

/*
 * A bag inside its own source would grow for ever. A mount gives one directory several paths and
 * inode numbers, so the bag gets a sign, with a name that nothing else has, for the walk to meet.
 */
int bag_writer_begin(struct bag_writer *w, const struct cancel *cancel)
{
    AUTO_FREE char *sign = xasprintf("bagging-%016" PRIx64, random_number());
    int err = complain(w, "", sys_result(mkdirat(w->dir_fd, sign, 0700)));

    w->sign = sign;
    if (!err)
        err = copy_directories(w, cancel);
    w->sign = NULL;
    unlinkat(w->dir_fd, sign, AT_REMOVEDIR);
    return err;
}

/* ---- Tag files ---- */

static int write_tag_file(struct bag_writer *w, const char *name, const char *text)
{
    AUTO_CLOSE int fd = create(w, name, 0666);

    return fd < 0 ? fd : pwrite_full(fd, text, strlen(text), 0);
}

static int list_tag_file(struct bag_writer *w, const char *name)
{
    AUTO_CLOSE int fd = open_file_below(w->dir_fd, name);
    struct fixity fixity;
    int err = fd < 0 ? fd : fixity_of_file(fd, w->digests, NULL, NULL, &fixity);

    if (!err)
        list(w, name, &fixity.sums);
    return err;
}

static void list_declaration(struct bag_writer *w)
{
    struct stream *stream = stream_open(w->digests, NULL);

    stream_add(stream, DECLARATION, strlen(DECLARATION));

    struct fixity fixity = stream_fixity(stream);
    list(w, BAG_DECLARATION, &fixity.sums);
    stream_close(stream);
}

static int write_tags(struct bag_writer *w)
{
    AUTO_FREE char *info =
        xasprintf("Bag-Software-Agent: crcfs " CRCFS_VERSION "\n"
                  "Bagging-Date: %.10s\n"
                  "Payload-Oxum: %" PRIu64 ".%" PRIu64 "\n",
                  format_time(realtime_ns() / NS_PER_S).text, w->bytes, w->files);
    int err = close_manifests(w);

    if (!err)
        err = write_tag_file(w, BAG_INFO, info);
    if (!err)
        err = open_manifests(w, "tagmanifest");
    if (err)
        return err;
    list_declaration(w);
    err = list_tag_file(w, BAG_INFO);
    for_each_checksum(id, w->digests) {
        AUTO_FREE char *name = manifest_name("manifest", id);
        err = err ? err : list_tag_file(w, name);
    }
    return err ? err : close_manifests(w);
}

static int declare(struct bag_writer *w)
{
    int err = sys_result(syncfs(w->dir_fd));

    if (!err)
        err = write_tag_file(w, BAG_DECLARATION, DECLARATION);
    return err ? err : sys_result(syncfs(w->dir_fd));
}

int bag_writer_finish(struct bag_writer *w)
{
    if (!w->files) {
        log_error("%s: holds no file to put in a bag", quoted(w->source));
        return -ENOENT;
    }

    int err = complain(w, "", write_tags(w));
    if (!err)
        err = complain(w, "", declare(w));
    w->finished = !err;
    return err;
}

json_object *bag_writer_event(const struct bag_writer *w)
{
    json_object *event = event_new("bagged", NULL);

    json_set_name(event, "bag", w->dest);
    json_set_int(event, "files", (int64_t)w->files);
    json_set_int(event, "bytes", (int64_t)w->bytes);
    json_object_object_add(event, "digests", checksum_names_json(w->digests));
    return event;
}
