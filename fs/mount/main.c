/* crcfs: reads the command line, checks that the mount can be made, and runs the daemon. */
#include <stdio.h>
#include <string.h>

#include "fs/jobs/owner/location.h"
#include "fs/mount/daemon.h"
#include "tools/cli.h"

/* libfuse gives some lines in pieces. */
static void PRINTF_LIKE(2, 0)
    log_for_libfuse(enum fuse_log_level level, const char *format, va_list args)
{
    static _Thread_local struct error line;
    size_t held = strlen(line.text);

    (void)level;
    vsnprintf(line.text + held, sizeof(line.text) - held, format, args);

    size_t length = strcspn(line.text, "\n");
    if (line.text[length] || length == sizeof(line.text) - 1) {
        log_error("%.*s", (int)length, line.text);
        line.text[0] = '\0';
    }
}

static int resolve_directory(const char *path, char **resolved, struct error *error)
{
    struct stat st;
    int err = !(*resolved = realpath(path, NULL)) || stat(*resolved, &st) < 0 ? -errno
              : S_ISDIR(st.st_mode)                                           ? 0
                                                                              : -ENOTDIR;

    if (err == -ENOTCONN)
        return fail(error, err,
                    "%s: holds a mount whose daemon has died; clear it with: fusermount3 -u %s",
                    quoted(path), quoted(path));

    AUTO_FREE char *address = err ? NULL : mount_address(*resolved);
    if (address)
        return fail(error, -EBUSY, "%s: is a crcfs mount already", quoted(path));
    return err ? fail(error, err, "%s: %s", quoted(path), error_text(err)) : 0;
}

static int keep_restrictions(struct options *options, const struct handed *handed,
                             const char *source, struct error *error)
{
    unsigned long needed;
    int err = restrictions_of_source(source, &needed, error);

    if (err)
        return err;
    if (view_overrides(&options->view)) /* or the owner that is shown would gain, or lend, rights */
        needed |= ST_NOSUID | ST_NODEV;
    usual_options_finish(options, source, needed);
    return handed_check_restrictions(handed, needed, error);
}

static int check_paths(const struct options *options, const struct handed *handed,
                       struct error *error)
{
    const char *parity_dir = options->volume.changes.parity_dir;
    const char *paths[] = {options->source, options->db, options->alert,
                           *parity_dir ? parity_dir : NULL,
                           options->volume.read_only ? temporary_directory() : NULL};
    int err = 0;

    for (size_t i = 0; i < ARRAY_SIZE(paths) && !err; i++)
        err = handed_check_path(handed, paths[i], error);
    return err || options->db ? err : handed_check_catalog(handed, options->source, error);
}

static int start(struct options *options, const struct handed *handed, struct error *error)
{
    AUTO_FREE char *source = NULL;
    AUTO_FREE char *mountpoint = NULL;
    int err = check_paths(options, handed, error);

    if (err)
        return err;
    options_find_alert(options);
    err = resolve_directory(options->source, &source, error);
    if (!err && !handed->point)
        err = resolve_directory(options->mountpoint, &mountpoint, error);
    if (!err)
        err = keep_restrictions(options, handed, source, error);
    return err ? err
               : daemon_run(options, handed, source, handed->point ? handed->point : mountpoint,
                            error);
}

static void tell_of_dead_mount(int status, void *point)
{
    if (status)
        log_error("%s: is left as a dead mount; clear it with: umount %s", quoted(point),
                  quoted(point));
    free(point);
}

/* This comes before the options are read, since a mistake in those leaves the mount behind too. */
static int find_handed(char **argv, struct handed *handed, struct error *error)
{
    int fd = -1;

    for (; *argv && fd < 0; argv++)
        fd = handed_descriptor(*argv);

    int err = fd < 0 ? 0 : handed_find(fd, handed, error);
    if (handed->point)
        on_exit(tell_of_dead_mount, handed->point);
    return err;
}

int main(int argc, char **argv)
{
    struct handed handed = {0};
    struct options options;
    struct error error;
    int err = find_handed(argv, &handed, &error);

    fuse_set_log_func(log_for_libfuse);
    options_parse(argc, argv, &options);
    if (!err)
        err = start(&options, &handed, &error);
    if (err)
        log_error("%s", error.text);
    options_free(&options);
    return err ? EXIT_TROUBLE : 0;
}
