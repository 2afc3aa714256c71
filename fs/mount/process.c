#include "fs/mount/process.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/cli.h"

static _Noreturn void wait_for_child(pid_t child, int ready_fd)
{
    int status = 0;
    char byte;

    if (read(ready_fd, &byte, 1) == 1)
        _exit(0);
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status))
        log_error("the daemon died as it started: %s", strsignal(WTERMSIG(status)));
    _exit(WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status) : EXIT_TROUBLE);
}

int process_detach(void)
{
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

    if (child < 0) {
        log_error("cannot start the daemon: %s", strerror(errno));
        exit(EXIT_TROUBLE);
    }
    close(ends[child ? 1 : 0]);
    if (child)
        wait_for_child(child, ends[0]);
    return ends[1];
}

void process_ready(int ready_fd)
{
    AUTO_CLOSE int null = open("/dev/null", O_RDWR);

    setsid();
    log_to_syslog();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && null >= 0; fd++)
        dup2(null, fd);
    if (chdir("/") < 0 || write(ready_fd, "", 1) < 0)
        log_error("cannot tell the caller that the mount is live: %s", strerror(errno));
    close(ready_fd);
}

void process_set_rights(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    raise_descriptor_limit();
    signal(SIGXFSZ, SIG_IGN);
    if (geteuid() != 0)
        return;

    /* Acting as a user sheds root's other rights over files, but not these, which beat quotas. */
    setgroups(0, NULL);
    if (syscall(SYS_capget, &header, sets) == 0) {
        sets[CAP_TO_INDEX(CAP_SYS_RESOURCE)].effective &= ~CAP_TO_MASK(CAP_SYS_RESOURCE);
        syscall(SYS_capset, &header, sets);
    }
}

bool process_can_act_as_others(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    uint32_t needed = CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID);

    return geteuid() == 0 && syscall(SYS_capget, &header, sets) == 0 &&
           (sets[0].effective & needed) == needed;
}
