/*
 * A name is tried as it is written, and each part that is not there in other Unicode forms. If that
 * finds nothing, and the manifest may be from Windows, it is tried as Windows meant it: CP1252
 * unless it is UTF-8, with backslashes between its parts, and perhaps in any letter case.
 */
#include "fs/jobs/manifest/locator.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/hash.h"
#include "common/path.h"
#include "fs/jobs/manifest/lines.h"
#include "fs/volume/store/spelling.h"

#define LISTINGS 8

struct spelling {
    uint64_t folded; /* a hash */
    char *name;
};

/* A directory's names, kept so that a manifest in another spelling does not list it each time. */
struct listing {
    dev_t device;
    ino_t inode;
    struct spelling *items;
    size_t count;
};

struct locator {
    int root_fd;
    char *root;
    char *respelt;
    struct listing listings[LISTINGS]; /* by depth */

    /* The last directory that was reached, which nearly always has the next file too. */
    struct {
        char *asked, *spelt;
        bool any_case;
        size_t depth;
        int fd;
    } last;
};

struct locator *locator_open(int dir_fd, const char *root)
{
    struct locator *locator = xcalloc(1, sizeof(*locator));

    *locator = (struct locator){dir_fd, xstrdup(root), .last.fd = -1};
    return locator;
}

static void listing_clear(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->items[i].name);
    free(listing->items);
    *listing = (struct listing){0};
}

static void leave_directory(struct locator *locator)
{
    free(locator->last.asked);
    free(locator->last.spelt);
    close_if_open(&locator->last.fd);
}

void locator_close(struct locator *locator)
{
    for (size_t i = 0; i < LISTINGS; i++)
        listing_clear(&locator->listings[i]);
    leave_directory(locator);
    free(locator->respelt);
    free(locator->root);
    free(locator);
}

static uint64_t fold(const char *name)
{
    AUTO_FREE char *key = spelling_key(name);

    return hash_key(0, key, strlen(key));
}

static int by_folded(const void *a, const void *b)
{
    uint64_t x = ((const struct spelling *)a)->folded, y = ((const struct spelling *)b)->folded;

    return (x > y) - (x < y);
}

static int list(int dir_fd, struct listing *listing)
{
    struct dirent **found;
    struct stat st;

    if (fstat(dir_fd, &st) < 0)
        return -errno;
    if (listing->count && listing->device == st.st_dev && listing->inode == st.st_ino)
        return 0;

    int count = scandirat(dir_fd, ".", &found, NULL, NULL);
    if (count < 0)
        return -errno;
    listing_clear(listing);
    *listing = (struct listing){st.st_dev, st.st_ino,
                                xcalloc((size_t)count, sizeof(struct spelling)), (size_t)count};
    for (int i = 0; i < count; i++) {
        listing->items[i] = (struct spelling){fold(found[i]->d_name), xstrdup(found[i]->d_name)};
        free(found[i]);
    }
    free(found);
    qsort(listing->items, listing->count, sizeof(struct spelling), by_folded);
    return 0;
}

static bool is_dots(const char *name)
{
    return !name[strspn(name, ".")];
}

/* Replaces `name` by the one that is only spelt otherwise. -ENOTUNIQ if several are. */
static int respell(struct listing *listing, int dir_fd, bool any_case, const char **name)
{
    AUTO_FREE char *other_form = spelling_other_form(*name);
    struct spelling key = {fold(*name)};
    const char *found = NULL;
    int err = any_case || other_form ? list(dir_fd, listing) : -ENOENT;

    if (err)
        return err;

    const struct spelling *end = listing->items + listing->count;
    const struct spelling *match =
        listing->count ? bsearch(&key, listing->items, listing->count, sizeof(key), by_folded)
                       : NULL;
    while (match && match > listing->items && match[-1].folded == key.folded)
        match--;
    for (; match && match < end && match->folded == key.folded; match++) {
        if (is_dots(match->name) || !(any_case || spelling_same_but_for_form(match->name, *name)))
            continue;
        if (found)
            return -ENOTUNIQ;
        found = match->name;
    }
    *name = found ? found : *name;
    return found ? 0 : -ENOENT;
}

/* Finds something of this type in the last directory, and gives `name` the disk's spelling. */
static int look_up(struct locator *locator, const char **name, mode_t type)
{
    int dir_fd = locator->last.fd;
    struct stat st;
    int err = sys_result(fstatat(dir_fd, *name, &st, AT_SYMLINK_NOFOLLOW));

    if (err == -ENOENT || err == -ENAMETOOLONG) {
        int unmatched = respell(&locator->listings[locator->last.depth % LISTINGS], dir_fd,
                                locator->last.any_case, name);
        if (unmatched != -ENOENT)
            err = unmatched ? unmatched
                            : sys_result(fstatat(dir_fd, *name, &st, AT_SYMLINK_NOFOLLOW));
    }
    if (err || (st.st_mode & S_IFMT) == type)
        return err;
    return S_ISLNK(st.st_mode) ? -ELOOP : type == S_IFDIR ? -ENOENT : -EISDIR;
}

/* Makes `dir` the last directory. Its descriptor is a negative errno if it cannot be reached. */
static void enter(struct locator *locator, const char *dir, bool any_case)
{
    if (locator->last.fd >= 0 && locator->last.any_case == any_case &&
        !strcmp(locator->last.asked, dir))
        return;

    AUTO_FREE char *copy = xstrdup(dir);
    leave_directory(locator);
    locator->last =
        (typeof(locator->last)){xstrdup(dir), xstrdup(""), any_case,
                                .fd = sys_result(fcntl(locator->root_fd, F_DUPFD_CLOEXEC, 0))};
    for (char *rest = *dir ? copy : NULL; rest && locator->last.fd >= 0; locator->last.depth++) {
        const char *name = strsep(&rest, "/");
        int err = look_up(locator, &name, S_IFDIR);
        AUTO_FREE char *above = locator->last.spelt;
        AUTO_CLOSE int above_fd = locator->last.fd;
        locator->last.spelt = path_join(above, name);
        locator->last.fd =
            err ? err
                : sys_result(openat(above_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    }
}

/* Returns a descriptor of the file's directory, and then gives `path` the disk's spelling. */
static int descend(struct locator *locator, char **path, bool any_case)
{
    if (!*path)
        return -EXDEV;

    AUTO_FREE char *dir = path_parent(*path);
    const char *name = basename(*path);
    enter(locator, dir, any_case);

    int err = locator->last.fd < 0 ? locator->last.fd : look_up(locator, &name, S_IFREG);
    if (err)
        return err;

    char *spelt = path_join(locator->last.spelt, name);
    free(locator->respelt);
    locator->respelt = strcmp(spelt, *path) != 0 ? xstrdup(*path) : NULL;
    free(*path);
    *path = spelt;
    return locator->last.fd;
}

/* NULL if it leads out of the directory. */
static char *as_written(const struct locator *locator, const char *name)
{
    if (*name != '/')
        return path_normalize(name, "/");

    AUTO_FREE char *from_top = path_normalize(name + strspn(name, "/"), "/");
    const char *below = from_top ? path_below(from_top, locator->root + 1) : NULL;
    return below && *below ? xstrdup(below) : NULL;
}

static char *from_windows(const struct locator *locator, const char *name)
{
    size_t length = strlen(name);

    while (length && isblank((uint8_t)name[length - 1]))
        length--;

    bool in_quotes = length > 2 && name[0] == '"' && name[length - 1] == '"';
    AUTO_FREE char *bare = xasprintf("%.*s", (int)length - 2 * in_quotes, name + in_quotes);
    AUTO_FREE char *converted = is_utf8(bare) ? NULL : to_utf8("CP1252", bare, strlen(bare));
    bool has_drive = isalpha((uint8_t)bare[0]) && !strncmp(bare + 1, ":\\", 2);

    if (*bare == '/')
        return as_written(locator, bare);
    return has_drive ? NULL : path_normalize(converted ? converted : bare, "/\\");
}

const char *locator_respelt(const struct locator *locator)
{
    return locator->respelt;
}

static const char *explain(int err)
{
    switch (err) {
    case -ELOOP:
        return "is a symbolic link, or is behind one, and links are not followed";
    case -EISDIR:
        return "is not a regular file";
    case -ENOTUNIQ:
        return "matches several names that differ only in letter case or Unicode form; spell it "
               "exactly";
    default:
        return error_text(err);
    }
}

int locator_find(struct locator *locator, const struct manifest_entry *entry, char **path,
                 struct error *error)
{
    *path = as_written(locator, entry->name);

    int result = descend(locator, path, false);
    if ((result == -ENOENT || result == -ENAMETOOLONG) && entry->latitude >= LATITUDE_WINDOWS) {
        AUTO_FREE char *other = from_windows(locator, entry->name);
        result = descend(locator, &other, entry->latitude >= LATITUDE_CASE);

        /* Only a list that is likely from Windows has its missing files named that way. */
        if (result != -ENOENT || entry->latitude >= LATITUDE_CASE) {
            free(*path);
            *path = other ? xstrdup(other) : NULL;
        }
    }
    if (result >= 0 || result == -ENOENT)
        return result;
    free(*path);
    *path = NULL;
    if (result == -EXDEV)
        return fail(error, result,
                    "%s: is not a path inside the directory %s; a name must be relative to that or "
                    "begin with it, and have no ..",
                    quoted(entry->name), quoted(locator->root));
    return fail(error, result, "%s: %s", quoted(entry->name), explain(result));
}
