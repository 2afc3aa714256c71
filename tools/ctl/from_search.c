/*
 * Finding a file in a copy by its sums.
 *
 * The copy is walked once, at the first search, and its files are sorted into *groups*: by name and
 * size, by size, and by name. To search a group, the probed segment is summed in each of its files,
 * and they are filed by the result. That too happens once. So to find all of 20,000 files of one
 * size takes 20,000 reads, and not their square.
 *
 * Mostly it takes far fewer. Files are renamed by the folder, so the renaming that led to the last
 * find is tried first; and then the smallest group, of the files that have kept name and size.
 */
#include <inttypes.h>
#include <string.h>

#include "common/log.h"
#include "common/path.h"
#include "crc/stream.h"
#include "tools/ctl/from.h"

/* Of files that are filed under one sum. They are nearly always twins, so any of them serves. */
#define MAX_TWINS 16

static struct memo_key by_name_and_size(const char *path, uint64_t size)
{
    return memo_key("size and name %" PRIu64 " %s", size, basename(path));
}

static struct memo_key by_size(uint64_t size)
{
    return memo_key("size %" PRIu64, size);
}

static struct memo_key by_name(const char *path)
{
    return memo_key("name %s", basename(path));
}

/* A group has an inode once, so that it is not read for each of its names. */
static int add_to_groups(void *context, const char *path, const struct stat *st)
{
    struct from *from = context;

    if (!st) {
        const char *why = strerror(errno);
        AUTO_FREE char *full = path_join(from->name, path);
        log_notice("%s: cannot search here: %s", quoted(full), why);
    }
    if (!st || !S_ISREG(st->st_mode))
        return 0;

    uint64_t size = (uint64_t)st->st_size;
    struct memo_key groups[] = {by_name_and_size(path, size), by_size(size), by_name(path)};
    for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
        if (st->st_nlink == 1 ||
            memo_mark(&from->memo, memo_key("inode %s %ju %ju", groups[i].text,
                                            (uintmax_t)st->st_dev, (uintmax_t)st->st_ino)))
            memo_put(&from->memo, groups[i], (struct note){path});
    return from->memo.err;
}

static void walk_once(struct from *from)
{
    int err = from->walked ? 0 : walk_below(from->dir_fd, "", &from->cancel, add_to_groups, from);

    from->walked = true;
    if (err && err != -ECANCELED)
        log_notice("%s: cannot search all of it, for want of a list of its files in %s: %s",
                   quoted(from->name), quoted(temporary_directory()), strerror(-err));
}

/* False if the file cannot be read, or ends before the probe does. */
static bool sum_probed(struct from *from, int fd, const struct probe *probe, struct checksums *sums)
{
    checksum_set set = probe->sums.known & CHECKSUMS_ALL;
    struct fixity whole;

    if (fd < 0 || !set)
        return false;
    if (probe->length == TO_THE_END) {
        int err = fixity_of_file(fd, set, NULL, &from->cancel, &whole);
        *sums = whole.sums;
        return !err;
    }

    size_t length = MIN(probe->length, SEGMENT_SIZE_MAX);
    AUTO_FREE void *buffer = xrealloc(NULL, length, 1);
    if (pread_full(fd, buffer, length, probe->offset) != (ssize_t)probe->length)
        return false;
    *sums = (struct checksums){0};
    checksums_put_sums(
        sums, &(struct known_sums){set & SUMS_ALL, sums_compute(set & SUMS_ALL, buffer, length)});
    return true;
}

bool probe_matches(struct from *from, int fd, const struct probe *probe)
{
    struct checksums sums;

    return sum_probed(from, fd, probe, &sums) && checksums_agree(&sums, &probe->sums);
}

static bool path_matches(struct from *from, const char *path, const struct probe *probe)
{
    AUTO_CLOSE int fd = open_file_below(from->dir_fd, path);

    return probe_matches(from, fd, probe);
}

static struct memo_key filed_under(struct memo_key filing, const struct checksums *sums)
{
    for_each_checksum(id, sums->known)
        filing = memo_key("sum %s %s", filing.text, checksum_hex(sums, id).text);
    return filing;
}

static void file_group(struct from *from, struct memo_key group, struct memo_key filing,
                       const struct probe *probe)
{
    AUTO_NOTE struct note file = {0};

    while (!cancel_check(&from->cancel) && memo_next(&from->memo, group, &file)) {
        AUTO_CLOSE int fd = open_file_below(from->dir_fd, file.text);
        AUTO_FREE char *full = path_join(from->name, file.text);
        struct checksums sums;
        if (fd < 0 && memo_mark(&from->memo, memo_key("unusable %s", file.text)))
            log_notice("%s: cannot use this copy: %s", quoted(full), strerror(-fd));
        if (sum_probed(from, fd, probe, &sums))
            memo_put(&from->memo, filed_under(filing, &sums), (struct note){file.text});
    }
}

/* How many bytes at the end of both paths are the same whole names. */
static size_t common_ending(const char *a, const char *b)
{
    size_t left_a = strlen(a), left_b = strlen(b), length = 0, whole = 0;

    while (left_a && left_b && a[--left_a] == b[--left_b]) {
        length++;
        if ((!left_a || a[left_a - 1] == '/') && (!left_b || b[left_b - 1] == '/'))
            whole = length;
    }
    return whole;
}

/* Of twins, it takes the one whose path is most like the file's. That path itself is no news. */
static char *search_group(struct from *from, struct memo_key group, const char *path,
                          const struct probe *probe)
{
    struct memo_key filing = memo_key("filing %s %" PRIu64 " %" PRIu64 " %u", group.text,
                                      probe->offset, probe->length, probe->sums.known);
    struct memo_key twins = filed_under(filing, &probe->sums);
    AUTO_NOTE struct note twin = {0};
    char *best = NULL;

    if (memo_has(&from->memo, group) && memo_mark(&from->memo, filing))
        file_group(from, group, filing, probe);
    for (int i = 0; i < MAX_TWINS && memo_next(&from->memo, twins, &twin); i++) {
        if (strcmp(twin.text, path) != 0 &&
            (!best || common_ending(twin.text, path) > common_ending(best, path))) {
            free(best);
            best = xstrdup(twin.text);
        }
    }
    return best;
}

/*
 * A manifest's sum comes with no size, so then the name alone may tell. The other files are not
 * tried: that would read all of the copy, and among so many one may have the CRC by chance.
 */
static char *search(struct from *from, const char *path, const struct probe *probe)
{
    walk_once(from);

    char *found = search_group(
        from, probe->length == TO_THE_END ? by_name(path) : by_name_and_size(path, probe->size),
        path, probe);
    return found ? found : search_group(from, by_size(probe->size), path, probe);
}

static char *guess(const struct from *from, const char *path)
{
    const struct renaming *last = &from->renaming;
    const char *below = last->in_volume ? path_below(path, last->in_volume) : NULL;

    return below ? path_join(last->in_copy, below) : NULL;
}

static char *without_ending(const char *path, size_t length)
{
    size_t kept = strlen(path) - (length ? length : strlen(basename(path)));

    return xasprintf("%.*s", (int)(kept ? kept - 1 : 0), path);
}

static void learn_renaming(struct from *from, const char *path, const char *found)
{
    size_t ending = common_ending(path, found);

    free(from->renaming.in_volume);
    free(from->renaming.in_copy);
    from->renaming = (struct renaming){without_ending(path, ending), without_ending(found, ending)};
}

struct answer {
    char *room;
    size_t length, count;
};

static void add_path(struct answer *answer, const char *path)
{
    size_t size = path ? strlen(path) + 1 : 0;

    if (!path || answer->count == MAX_LIKELY || size > PATHS_ROOM - answer->length)
        return;
    for (size_t at = 0; at < answer->length; at += strlen(answer->room + at) + 1)
        if (!strcmp(answer->room + at, path))
            return;
    memcpy(answer->room + answer->length, path, size);
    answer->length += size;
    answer->count++;
}

ssize_t from_find(struct from *from, const char *path, const struct probe *probe, char *room)
{
    AUTO_FREE char *found = guess(from, path);
    struct answer answer = {room};

    if (!found || !strcmp(found, path) || !path_matches(from, found, probe)) {
        free(found);
        found = search(from, path, probe);
    }
    if (found) {
        learn_renaming(from, path, found);
        level_note_find(from, path, found);
    }
    add_path(&answer, found);
    return cancel_check(&from->cancel) ? -ECANCELED : (ssize_t)answer.length;
}

/* Another name of the file at `path`, which has been read already, would be of no use. */
static void add_likely(struct from *from, const char *path, const char *likely,
                       struct answer *answer)
{
    struct identity own, other;

    if (likely && from_identity(from, likely, &other) > 0 &&
        (from_identity(from, path, &own) < 0 || !identity_equal(own, other)))
        add_path(answer, likely);
}

/* Only if it is the group's one file. Among many, the first is no likelier than the rest. */
static void add_sole(struct from *from, const char *path, struct memo_key group,
                     struct answer *answer)
{
    AUTO_NOTE struct note file = {0};
    AUTO_FREE char *first = memo_next(&from->memo, group, &file) ? xstrdup(file.text) : NULL;

    if (first && !memo_next(&from->memo, group, &file))
        add_likely(from, path, first, answer);
}

ssize_t from_likely(struct from *from, const char *path, const struct probe *probes, size_t count,
                    char *room)
{
    AUTO_FREE char *guessed = guess(from, path);
    struct answer answer = {room};

    add_likely(from, path, guessed, &answer);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *found = search(from, path, &probes[i]);
        add_likely(from, path, found, &answer);
    }
    add_sole(from, path, by_name_and_size(path, probes->size), &answer);
    add_sole(from, path, by_size(probes->size), &answer);
    add_sole(from, path, by_name(path), &answer);
    return cancel_check(&from->cancel) ? -ECANCELED : (ssize_t)answer.length;
}
