#include "fs/volume/store/set_id.h"

#include <fcntl.h>
#include <unistd.h>

bool has_set_id(const struct inode *inode)
{
    return S_ISREG(inode->st.st_mode) && inode->st.st_mode & (S_ISUID | S_ISGID);
}

bool set_id_must_go(const struct inode *inode, enum set_id_cause cause, uid_t uid)
{
    mode_t mode = inode->st.st_mode;

    if (!has_set_id(inode))
        return false;
    if (cause == SET_ID_REQUEST)
        return uid == 0 || uid == inode->st.st_uid;
    return !inode->local && uid != 0 && mode & (S_ISUID | S_IXGRP);
}

int set_id_clear(int fd)
{
    return sys_result(fchownat(fd, "", (uid_t)-1, (gid_t)-1, AT_EMPTY_PATH));
}
