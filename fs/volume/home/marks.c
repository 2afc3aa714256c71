#include "fs/volume/home/marks.h"

#include <fcntl.h>
#include <unistd.h>

static const char *const names[] = {
    [MARK_DAMAGED] = "met-damage",
    [MARK_BACKUP_FAILED] = "backup-failed",
};

void home_set_mark(const struct home *home, enum mark mark, bool is_set)
{
    if (home_is_scratch(home) || home_has_mark(home, mark) == is_set)
        return;
    if (is_set)
        close_if_open(&(int){
            openat(home_fd(home), names[mark], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)});
    else
        unlinkat(home_fd(home), names[mark], 0);
}

bool home_has_mark(const struct home *home, enum mark mark)
{
    struct stat st;

    return !fstatat(home_fd(home), names[mark], &st, AT_SYMLINK_NOFOLLOW);
}

void home_note_damage(const struct home *home, int err)
{
    if (is_catalog_damage(err))
        home_set_mark(home, MARK_DAMAGED, true);
}

void marks_clear(int home_fd)
{
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        unlinkat(home_fd, names[i], 0);
}
