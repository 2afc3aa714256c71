/* The backups that there are: naming, finding and rotating them. */
#include "fs/volume/home/backups.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/hash.h"
#include "common/path.h"
#include "fs/volume/home/opening.h"

#define TIME_FORMAT "%Y%m%dT%H%M%SZ"

struct shelved {
    char name[NAME_MAX + 1];
    size_t series_length;
    uint64_t number;
    int64_t time;
};

/* Oldest first. */
struct shelf {
    struct shelved *items;
    size_t count;
};

static bool parse_name(const char *name, struct shelved *out)
{
    AUTO_FREE char *series = xstrdup(name);
    char *time = strrchr(series, '-');
    struct tm parts = {0};

    if (!time)
        return false;
    *time++ = '\0';

    char *number = strrchr(series, '-');
    const char *rest = strptime(time, TIME_FORMAT, &parts);
    if (!number || !rest || strcmp(rest, ".db") != 0 || !parse_number(number + 1, &out->number))
        return false;
    snprintf(out->name, sizeof(out->name), "%s", name);
    out->series_length = (size_t)(number - series);
    out->time = timegm(&parts);
    return true;
}

bool is_named_as_backup(const char *name)
{
    return parse_name(name, &(struct shelved){0});
}

static int by_number(const void *left, const void *right)
{
    const struct shelved *a = left, *b = right;

    return (a->number > b->number) - (a->number < b->number);
}

/* Those in the same series as `like`; or all, if that is NULL. The caller frees the items. */
static struct shelf list(int dir_fd, const char *path, const struct shelved *like)
{
    int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    struct shelf shelf = {xcalloc(1, sizeof(struct shelved))};
    struct shelved item;

    if (!dir) {
        close_if_open(&fd);
        return shelf;
    }
    for (const struct dirent *entry; (entry = readdir(dir));) {
        if (!parse_name(entry->d_name, &item) ||
            (like && (item.series_length != like->series_length ||
                      memcmp(item.name, like->name, like->series_length) != 0)))
            continue;
        shelf.items = xrealloc(shelf.items, shelf.count + 1, sizeof(item));
        shelf.items[shelf.count++] = item;
    }
    closedir(dir);
    qsort(shelf.items, shelf.count, sizeof(item), by_number);
    return shelf;
}

/* ---- The newest ---- */

/* `dir` is absolute, or starts at the home. */
static void describe(const char *source, const char *dir, const struct shelved *item,
                     struct backup *backup)
{
    AUTO_FREE char *absolute = marker_catalog_path(source, dir);

    snprintf(backup->path, sizeof(backup->path), "%s/%s", absolute, item->name);
    backup->time = item->time;
    backup->is_absent = false;
}

static bool find_last(int home_fd, const char *source, const char *dir, const struct shelved *like,
                      struct backup *backup)
{
    struct shelf shelf = list(home_fd, dir, like);

    if (shelf.count)
        describe(source, dir, &shelf.items[shelf.count - 1], backup);
    free(shelf.items);
    return shelf.count;
}

/* By the home's descriptor, since an in-place mount hides its path. */
static bool find_newest(int home_fd, const char *source, struct backup *backup)
{
    struct marker note;
    struct shelved noted;

    if (marker_read(home_fd, BACKUP_NOTE, &note) || !parse_name(basename(note.catalog), &noted))
        return find_last(home_fd, source, DEFAULT_BACKUP_DIR, NULL, backup);

    AUTO_FREE char *dir = path_parent(note.catalog);
    bool may_be_shared = *dir == '/'; /* with other volumes, unlike one in the home */
    if (!find_last(home_fd, source, dir, may_be_shared ? &noted : NULL, backup)) {
        describe(source, dir, &noted, backup);
        backup->is_absent = true;
    }
    return true;
}

bool home_newest_backup(const struct home *home, struct backup *backup)
{
    caller_enter(home_owner(home));
    bool found = find_newest(home->fd, home->source, backup);
    caller_leave(home_owner(home));
    return found;
}

static struct error advise(const char *source, const struct backup *newest, bool is_mounted)
{
    const char *first = is_mounted ? "unmount the volume, and " : "";
    struct error advice;

    if (!newest)
        fail(&advice, 0,
             "no scrub has kept a backup of it; if you have a copy, %sput that back with: "
             "crcfs-ctl restore %s COPY",
             first, quoted(source));
    else
        fail(&advice, 0, "%sput back its newest backup, of %s%s, with: crcfs-ctl restore %s %s",
             first, format_time(newest->time).text,
             newest->is_absent ? " (it is not there now; is its disk mounted?)" : "",
             quoted(source), quoted(newest->path));
    return advice;
}

struct error home_restore_advice(const struct home *home)
{
    struct backup newest;

    return advise(home->source, home_newest_backup(home, &newest) ? &newest : NULL,
                  home->options.mountpoint && home->is_open);
}

struct error home_explain(const struct home *home, int err)
{
    struct error text;

    if (is_catalog_damage(err))
        fail(&text, err, "%s; %s", error_text(err), home_restore_advice(home).text);
    else
        fail(&text, err, "%s", error_text(err));
    return text;
}

struct error volume_restore_advice(const char *source)
{
    AUTO_FREE char *path = path_join(source, HOME_NAME);
    AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct backup newest;

    return advise(source, find_newest(fd, source, &newest) ? &newest : NULL, false);
}

/* ---- Adding one ---- */

bool home_begin_backup(struct home *home)
{
    return !atomic_exchange(&home->is_backing_up, true);
}

void home_end_backup(struct home *home)
{
    home->is_backing_up = false;
}

/* A copy of the tree has another marker, and a snapshot of it another path. */
static char *make_name(const struct home *home, uint64_t number)
{
    catalog_lock(home->catalog);
    struct hint marker = home->settings.marker;
    catalog_unlock(home->catalog);

    uint64_t series =
        hash_key(marker.inode ^ (uint64_t)marker.birth, home->settings.id, VOLUME_ID_LENGTH);
    char label[32] = "", stamp[32];
    size_t length = 0;

    for (const char *c = basename(home->source); *c && length < sizeof(label) - 1; c++)
        if (isascii(*c) && isalnum(*c))
            label[length++] = *c;
    strftime(stamp, sizeof(stamp), TIME_FORMAT,
             gmtime_r(&(time_t){realtime_ns() / NS_PER_S}, &(struct tm){0}));
    return xasprintf("%s-%08x-%06llu-%s.db", length ? label : "volume",
                     (uint32_t)hash_key(series, home->source, strlen(home->source)),
                     (unsigned long long)number, stamp);
}

static void take_off(struct shelf *shelf, size_t index)
{
    memmove(&shelf->items[index], &shelf->items[index + 1],
            (--shelf->count - index) * sizeof(shelf->items[0]));
}

/* The user may have restored the wrong backup, and will then want the last one before that. */
static void spare_last_before(struct shelf *shelf, int64_t time)
{
    for (size_t i = shelf->count - 1; i-- > 0;) {
        int64_t made = shelf->items[i].time;
        if (made <= time) /* one of the same second may be from before, or after */
            take_off(shelf, i);
        if (made < time)
            return;
    }
}

/* A run of scrubs on one day must not push out the days before, when all may have been better. */
static size_t least_needed(const struct shelf *shelf)
{
    for (size_t i = 0; i + 1 < shelf->count; i++)
        if (shelf->items[i].time / SECONDS_PER_DAY == shelf->items[i + 1].time / SECONDS_PER_DAY)
            return i;
    return 0;
}

static void rotate(const struct home *home, int dir_fd, struct shelf *shelf, unsigned wanted)
{
    struct rewind rewind;

    if (shelf->count && home_was_rewound(home, &rewind))
        spare_last_before(shelf, rewind.at);
    while (shelf->count > MAX(wanted, 1)) {
        size_t index = least_needed(shelf);
        unlinkat(dir_fd, shelf->items[index].name, 0);
        take_off(shelf, index);
    }
}

/* If this fails, an earlier note still leads to the series. */
static void write_note(const struct home *home, const char *dir, const char *name)
{
    struct marker note;

    snprintf(note.id, sizeof(note.id), "%s", home->settings.id);
    snprintf(note.catalog, sizeof(note.catalog), "%.*s/%s", PATH_MAX - NAME_MAX - 2,
             *dir ? dir : DEFAULT_BACKUP_DIR, name);

    int err = marker_write_as(home->fd, BACKUP_NOTE, &note);
    if (err)
        log_notice("%s: cannot note where its newest backup is: %s", quoted(home->source),
                   error_text(err));
}

/* All in the home are this tree's, though they were made before it was moved or copied. */
int backup_add(const struct home *home, struct tempfile *file)
{
    struct backup_settings settings = home_backup_settings(home);
    AUTO_FREE char *pattern = make_name(home, 0);
    struct shelved own = {0};

    parse_name(pattern, &own);

    struct shelf shelf = list(file->dir_fd, ".", *settings.dir ? &own : NULL);
    AUTO_FREE char *name =
        make_name(home, shelf.count ? shelf.items[shelf.count - 1].number + 1 : 1);
    int err = tempfile_keep(file, name);
    if (!err) {
        shelf.items = xrealloc(shelf.items, shelf.count + 1, sizeof(own));
        parse_name(name, &shelf.items[shelf.count++]);
        rotate(home, file->dir_fd, &shelf, settings.count);
        write_note(home, settings.dir, name);
    }
    free(shelf.items);
    return err;
}
