/*
 * Telling that --from names a directory above or below the one that mirrors the volume's root.
 *
 * If it is too shallow, a search finds d/f as nas/d/f. If it is too deep, one of the directories
 * above it has d/f. That file is read only to be sure of the hint: it was not given as a copy.
 */
#include <fcntl.h>
#include <string.h>

#include "common/log.h"
#include "common/path.h"
#include "tools/ctl/from.h"

/* Keeps the directory that most matches speak for, without a count for each. */
static void note_root(struct level *level, const char *root)
{
    if (!level->matches) {
        free(level->root);
        level->root = xstrdup(root);
    }
    if (!strcmp(level->root, root))
        level->matches++;
    else
        level->matches--;
}

void level_look_above(struct from *from, const char *volume, const char *path,
                      const struct probe *probe)
{
    AUTO_FREE char *above = realpath(from->name, NULL);

    while (above && strcmp(above, "/") != 0) {
        path_trim(above);
        AUTO_CLOSE int dir_fd = open(above, O_PATH | O_DIRECTORY | O_CLOEXEC);
        AUTO_CLOSE int fd = strcmp(above, volume) != 0 ? open_file_below(dir_fd, path) : -1;
        if (fd >= 0 && probe_matches(from, fd, probe)) {
            note_root(&from->level, above);
            return;
        }
    }
}

/* What comes before `ending` in `path`, if that is one or more whole names; or NULL. */
static char *before_ending(const char *path, const char *ending)
{
    size_t length = strlen(path), kept = length - strlen(ending) - 1;

    return length > strlen(ending) + 1 && path[kept] == '/' && !strcmp(path + kept + 1, ending)
               ? xasprintf("%.*s", (int)kept, path)
               : NULL;
}

void level_note_find(struct from *from, const char *path, const char *found)
{
    AUTO_FREE char *below = before_ending(found, path);
    AUTO_FREE char *root = below ? path_join(from->name, below) : NULL;

    if (root)
        note_root(&from->level, root);
    if (!from->level.folder)
        from->level.folder = before_ending(path, found);
}

void level_tell(const struct from *from, bool failed)
{
    const struct level *level = &from->level;
    bool has_root = level->root && (!level->had || level->matches > level->had);

    if (!level->lacked || !(has_root || (!level->had && (failed || level->folder))))
        return;

    AUTO_FREE char *full = path_join(from->name, level->lacked);
    AUTO_FREE char *advice =
        has_root        ? xasprintf(", as %s does", quoted(level->root))
        : level->folder ? xasprintf(", and this one mirrors its folder %s", quoted(level->folder))
                        : xstrdup("");
    log_notice("%s: %s of the files sought at their own paths, such as %s; a directory given to "
               "--from must mirror the volume's root%s",
               quoted(from->name), level->had ? "lacks most" : "has none", quoted(full), advice);
}
