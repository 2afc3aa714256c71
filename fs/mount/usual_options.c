/*
 * The options of mount(8) and mount.fuse3(8). libfuse's low-level interface knows only those that
 * the kernel takes, and which those are depends on its version.
 */
#include <limits.h>
#include <string.h>

#include "fs/mount/options.h"
#include "tools/cli.h"

#define MAX_TIMEOUT 1e9
#define NOSYMFOLLOW_SINCE 317 /* as fuse_version() counts */

/* In these lists, a name that ends in "=" or "-" stands for whatever starts with it. */
static const char *const accepted[] = {
    /* Meant for mount(8) or systemd; some versions pass them on. */
    "defaults", "auto", "noauto", "user", "nouser", "users", "owner", "group", "nofail", "_netdev",
    "comment=", "x-", "X-", "silent", "loud",
    /* The store decides when it records a time. */
    "relatime", "norelatime", "strictatime", "nostrictatime", "lazytime", "nolazytime",
    /* crcfs behaves so anyway. */
    "nomand", "noiversion", "symfollow", "nonempty", "auto_cache", "use_ino", "readdir_ino",
    "hard_remove", "big_writes", "atomic_o_trunc", "async_read", NULL};

static const struct refusal {
    const char *names[8], *reason;
} refusals[] = {
    {{"remount"}, "a live mount's options cannot change; unmount, and mount again"},
    {{"kernel_cache"},
     "it would hide changes made outside the mount; unchanged files stay cached without it"},
    {{"writeback_cache"}, "sums would lag behind writes"},
    {{"direct_io"},
     "mappings and reads would disagree; open files with O_DIRECT, or see direct_writes"},
    {{"noforget", "remember="}, "the daemon's memory would grow with the volume"},
    {{"modules=", "subdir=", "rellinks", "norellinks", "from_code=", "to_code="},
     "crcfs has no modules, and shows names as they are stored; for a subdirectory, use mount "
     "--bind"},
    {{"fd=", "rootmode=", "user_id=", "group_id="},
     "libfuse sets this itself; for the owner that is shown, use uid= and gid="},
    {{"setuid=", "drop_privileges"},
     "mount.fuse3 acts on this; give it in fstab, or to mount -t fuse.crcfs"},
    {{"mand"}, "FUSE has no mandatory locks"},
    {{"iversion"}, "FUSE keeps no count of an inode's changes"},
};

static bool is_among(const char *option, const char *const *names)
{
    for (; *names; names++) {
        bool is_prefix = strchr("=-", (*names)[strlen(*names) - 1]);
        if (is_prefix ? after_prefix(option, *names) != NULL : !strcmp(option, *names))
            return true;
    }
    return false;
}

static void refuse_if_unfit(const char *option)
{
    for (size_t i = 0; i < ARRAY_SIZE(refusals); i++)
        if (is_among(option, refusals[i].names))
            cli_usage_error("%.*s: %s", (int)strcspn(option, "="), option, refusals[i].reason);
    if (!strcmp(option, "nosymfollow") && fuse_version() < NOSYMFOLLOW_SINCE)
        cli_usage_error("nosymfollow: needs libfuse 3.17 or later");
}

/* Each of these returns whether the option has that name, and exits if its value is wrong. */

static bool take_id(const char *option, const char *name, int64_t *id)
{
    const char *value = option_value(option, name);
    uint64_t number;

    if (!value)
        return false;
    if (!parse_number(value, &number) || number >= UINT32_MAX)
        cli_usage_error("%s: %s is not a numeric id, such as 1000", name, quoted(value));
    *id = (int64_t)number;
    return true;
}

static bool take_mask(const char *option, const char *name, int64_t *mask)
{
    const char *value = option_value(option, name);

    if (!value)
        return false;
    *mask = strtoll(value, NULL, 8);
    if (value[strspn(value, "01234567")] || *mask > ACCESSPERMS)
        cli_usage_error("%s: %s is not an octal mask from 0 to 777, such as 022", name,
                        quoted(value));
    return true;
}

static bool take_timeout(const char *option, const char *name, double *seconds)
{
    const char *value = option_value(option, name);
    char *end;

    if (!value)
        return false;
    *seconds = MIN(strtod(value, &end), MAX_TIMEOUT);
    if (*end || value[strspn(value, "0123456789.")])
        cli_usage_error("%s: %s is not a number of seconds, such as 0, 0.5 or 60", name,
                        quoted(value));
    return true;
}

static bool take_max_read(const char *option, const char *name, unsigned *max_read)
{
    const char *value = option_value(option, name);
    uint64_t size = value ? cli_size(name, value) : *max_read;

    if (size > UINT_MAX)
        cli_usage_error("%s: %s is 4G or more; for no limit, give 0", name, quoted(value));
    *max_read = (unsigned)size;
    return value;
}

static bool take_switch(const char *option, const char *on, const char *off, bool *state)
{
    if (strcmp(option, on) != 0 && strcmp(option, off) != 0)
        return false;
    *state = !strcmp(option, on);
    return true;
}

static bool take_view(struct view *view, const char *option)
{
    double unused; /* a file is compared with its record at every open */

    return take_id(option, "uid", &view->uid) || take_id(option, "gid", &view->gid) ||
           take_mask(option, "umask", &view->umask) || take_mask(option, "fmask", &view->fmask) ||
           take_mask(option, "dmask", &view->dmask) ||
           take_timeout(option, "entry_timeout", &view->entry_timeout) ||
           take_timeout(option, "attr_timeout", &view->attr_timeout) ||
           take_timeout(option, "negative_timeout", &view->negative_timeout) ||
           take_timeout(option, "ac_attr_timeout", &unused);
}

static void pass_on(struct options *options, const char *option)
{
    AUTO_FREE char *escaped = NULL;

    if (fuse_opt_add_opt_escaped(&escaped, option) || fuse_opt_add_arg(&options->fuse, "-o") ||
        fuse_opt_add_arg(&options->fuse, escaped))
        exit(EXIT_TROUBLE);
}

/* Those that libfuse acts on, and that we need to know of too. */
static void note_shared(struct options *options, const char *option)
{
    take_switch(option, "ro", "rw", &options->volume.read_only);
    options->allow_other |= !strcmp(option, "allow_other") || !strcmp(option, "allow_root");
    options->has_fsname |= option_value(option, "fsname") != NULL;
    options->has_blksize |= option_value(option, "blksize") != NULL;
    options->has_blkdev |= !strcmp(option, "blkdev");
    options->foreground |= !strcmp(option, "debug");
    restrictions_take(&options->restrictions, option);
}

void usual_option_take(struct options *options, const char *option)
{
    refuse_if_unfit(option);
    if (!*option || is_among(option, accepted) || take_view(&options->view, option) ||
        take_max_read(option, "max_read", &options->max_read) ||
        take_switch(option, "noatime", "atime", &options->no_atime) ||
        take_switch(option, "nodiratime", "diratime", &options->no_diratime))
        return;
    note_shared(options, option);
    pass_on(options, option);
}

static void add_restrictions(struct options *options, unsigned long set)
{
    struct short_text list = restrictions_text(set);

    options->restrictions |= set;
    for (char *rest = set ? list.text : NULL; rest;)
        pass_on(options, strsep(&rest, ","));
}

void usual_options_finish(struct options *options, const char *source, unsigned long restrictions)
{
    AUTO_FREE char *fsname = xasprintf("fsname=%s", source);
    AUTO_FREE char *max_read = xasprintf("max_read=%u", options->max_read);

    if (options->has_blksize && !options->has_blkdev)
        cli_usage_error("blksize: is only for blkdev; for the unit of checking, use segment=");
    if (!options->has_fsname)
        pass_on(options, fsname);
    if (options->max_read) /* the kernel would take 0 for its least */
        pass_on(options, max_read);
    if (options->allow_other)
        pass_on(options, "default_permissions");
    if (options->no_atime)
        pass_on(options, "noatime");
    pass_on(options, "subtype=crcfs");
    add_restrictions(options, restrictions);
}
