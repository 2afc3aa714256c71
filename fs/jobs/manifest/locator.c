/*
 * A name is tried as it is written. If that finds nothing, and the manifest may be from Windows,
 * it is tried as Windows meant it: CP1252 unless it is UTF-8, with backslashes between its parts,
 * and in any letter case.
 */
#include "fs/jobs/manifest/locator.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wctype.h>

#include "common/hash.h"
#include "common/path.h"

#define LISTINGS 8

struct spelling {
    uint64_t folded; /* a hash */
    char *name;
};

/* A directory's names, kept so that a manifest in the wrong case does not list it each time. */
struct listing {
    dev_t device;
    ino_t inode;
    struct spelling *items;
    size_t count;
};

struct locator {
    int dir_fd;
    locale_t unicode;
    struct listing listings[LISTINGS]; /* by depth */
};

struct locator *locator_open(int dir_fd)
{
    struct locator *locator = xcalloc(1, sizeof(*locator));

    locator->dir_fd = dir_fd;
    locator->unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    return locator;
}

static void listing_clear(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->items[i].name);
    free(listing->items);
    *listing = (struct listing){0};
}

void locator_close(struct locator *locator)
{
    for (size_t i = 0; i < LISTINGS; i++)
        listing_clear(&locator->listings[i]);
    if (locator->unicode)
        freelocale(locator->unicode);
    free(locator);
}

static uint64_t fold(const struct locator *locator, const char *name)
{
    uint64_t hash = 0;

    for (size_t length; *name; name += MAX(length, 1)) {
        uint32_t letter;
        if ((length = utf8_decode(name, &letter)))
            letter = locator->unicode ? towupper_l(letter, locator->unicode) : towupper(letter);
        else
            letter = (uint8_t)*name;
        hash = hash_key(hash, &letter, sizeof(letter));
    }
    return hash;
}

static int by_folded(const void *a, const void *b)
{
    uint64_t x = ((const struct spelling *)a)->folded, y = ((const struct spelling *)b)->folded;

    return (x > y) - (x < y);
}

static int list(const struct locator *locator, int dir_fd, struct listing *listing)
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
        listing->items[i] =
            (struct spelling){fold(locator, found[i]->d_name), xstrdup(found[i]->d_name)};
        free(found[i]);
    }
    free(found);
    qsort(listing->items, listing->count, sizeof(struct spelling), by_folded);
    return 0;
}

/* Replaces `name` by the one that differs only in letter case. -ENOTUNIQ if several do. */
static int respell(struct locator *locator, int dir_fd, size_t depth, const char **name)
{
    struct listing *listing = &locator->listings[depth % LISTINGS];
    struct spelling key = {fold(locator, *name)};
    int err = list(locator, dir_fd, listing);

    if (err)
        return err;
    const struct spelling *match =
        listing->count ? bsearch(&key, listing->items, listing->count, sizeof(key), by_folded)
                       : NULL;
    if (!match)
        return -ENOENT;
    if ((match > listing->items && match[-1].folded == key.folded) ||
        (match + 1 < listing->items + listing->count && match[1].folded == key.folded))
        return -ENOTUNIQ;
    *name = match->name;
    return 0;
}

/* Without empty parts and ".". NULL if it leads out of the directory, or is the directory. */
static char *normalize(const char *name, const char *separators)
{
    AUTO_FREE char *copy = xstrdup(name);
    char *path = xcalloc(strlen(name) + 1, 1), *end = path;
    bool inside = !strchr(separators, name[0]);

    for (char *rest = copy, *part; (part = strsep(&rest, separators));) {
        inside &= strcmp(part, "..") != 0;
        if (*part && strcmp(part, ".") != 0)
            end = stpcpy(end > path ? stpcpy(end, "/") : end, part);
    }
    if (inside && *path)
        return path;
    free(path);
    return NULL;
}

/* Returns a descriptor of the last directory, and then gives `path` the disk's letter case. */
static int descend(struct locator *locator, char **path, bool any_case)
{
    AUTO_FREE char *copy = xstrdup(*path), *spelt = xstrdup("");
    int dir_fd = sys_result(fcntl(locator->dir_fd, F_DUPFD_CLOEXEC, 0));
    char *rest = copy;

    for (size_t depth = 0; rest && dir_fd >= 0; depth++) {
        const char *name = strsep(&rest, "/");
        struct stat st;
        int err = sys_result(fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW));
        if (err == -ENOENT && any_case && !(err = respell(locator, dir_fd, depth, &name)))
            err = sys_result(fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW));
        if (!err && S_ISLNK(st.st_mode))
            err = -ELOOP;
        else if (!err && !(rest ? S_ISDIR(st.st_mode) : S_ISREG(st.st_mode)))
            err = rest ? -ENOENT : -EISDIR;

        AUTO_FREE char *above = spelt;
        spelt = path_join(above, name);
        if (err || rest) {
            AUTO_CLOSE int done = dir_fd;
            dir_fd = err ? err : sys_result(openat(done, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
        }
    }
    if (dir_fd >= 0) {
        free(*path);
        *path = xstrdup(spelt);
    }
    return dir_fd;
}

static bool is_utf8(const char *text)
{
    while (*text && utf8_sequence(text))
        text += utf8_sequence(text);
    return !*text;
}

static char *from_windows(const char *name)
{
    size_t length = strlen(name);
    bool in_quotes = length > 2 && name[0] == '"' && name[length - 1] == '"';
    AUTO_FREE char *bare = xasprintf("%.*s", (int)length - 2 * in_quotes, name + in_quotes);
    AUTO_FREE char *converted = is_utf8(bare) ? NULL : to_utf8("CP1252", bare, strlen(bare));
    bool has_drive = isalpha((uint8_t)bare[0]) && !strncmp(bare + 1, ":\\", 2);

    return has_drive ? NULL : normalize(converted ? converted : bare, "/\\");
}

static const char *explain(int err)
{
    switch (err) {
    case -EXDEV:
        return "is not a path inside the directory; names must be relative, with no ..";
    case -ELOOP:
        return "is a symbolic link, or is behind one, and links are not followed";
    case -EISDIR:
        return "is not a regular file";
    case -ENOTUNIQ:
        return "matches several names that differ only in letter case; spell it exactly";
    default:
        return error_text(err);
    }
}

int locator_find(struct locator *locator, const struct manifest_entry *entry, char **path,
                 struct error *error)
{
    *path = normalize(entry->name, "/");

    int result = *path ? descend(locator, path, false) : -EXDEV;
    if ((result == -ENOENT || result == -ENAMETOOLONG) && !entry->exact) {
        free(*path);
        *path = from_windows(entry->name);
        result = *path ? descend(locator, path, true) : -EXDEV;
    }
    if (result >= 0 || result == -ENOENT)
        return result;
    free(*path);
    *path = NULL;
    return fail(error, result, "%s: %s", quoted(entry->name), explain(result));
}
