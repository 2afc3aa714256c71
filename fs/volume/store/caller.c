#include "fs/volume/store/caller.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* glibc's setgroups() would change every thread. */
static void set_identity(uid_t uid, gid_t gid, bool with_groups, const gid_t *groups, size_t count)
{
    int saved = errno;

    if (with_groups)
        syscall(SYS_setgroups, count, groups);
    setfsgid(gid);
    setfsuid(uid);
    errno = saved;
}

/* Takes back those of root's capabilities that only pass checks, and leave the result the same. */
static void waive_checks(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    uint32_t wanted =
        CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_FOWNER) | CAP_TO_MASK(CAP_MKNOD);
    int saved = errno;

    if (syscall(SYS_capget, &header, sets) == 0) {
        sets[0].effective |= sets[0].permitted & wanted;
        syscall(SYS_capset, &header, sets);
    }
    errno = saved;
}

void caller_enter(const struct caller *caller)
{
    if (!caller)
        return;
    set_identity(caller->uid, caller->gid, caller->group_count, caller->groups,
                 caller->group_count);
    if (caller->permitted)
        waive_checks();
}

void caller_leave(const struct caller *caller)
{
    if (caller)
        set_identity(geteuid(), getegid(), caller->group_count, NULL, 0);
}

void caller_become(uid_t uid, gid_t gid)
{
    if (uid)
        set_identity(uid, gid, true, NULL, 0);
}
