#include "fs/mount/view.h"

bool view_has_mask(const struct view *view)
{
    return view->umask != AS_STORED || view->fmask != AS_STORED || view->dmask != AS_STORED;
}

bool view_overrides(const struct view *view)
{
    return view->uid != AS_STORED || view->gid != AS_STORED || view_has_mask(view);
}

void view_apply(const struct view *view, struct stat *st)
{
    int64_t own_mask = S_ISDIR(st->st_mode) ? view->dmask : view->fmask;
    int64_t mask = own_mask != AS_STORED ? own_mask : view->umask;

    if (view->uid != AS_STORED)
        st->st_uid = (uid_t)view->uid;
    if (view->gid != AS_STORED)
        st->st_gid = (gid_t)view->gid;
    if (mask != AS_STORED && !S_ISLNK(st->st_mode))
        st->st_mode = (st->st_mode | ACCESSPERMS) & ~(mode_t)mask;

    /* The mount is nosuid too. But cp -a would make a copy that ran as the owner that it saw. */
    if (view_overrides(view) && !S_ISDIR(st->st_mode))
        st->st_mode &= ~(mode_t)(S_ISUID | S_ISGID);
}
