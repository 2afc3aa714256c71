#include "fs/volume/home/options.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"

#define PARITY_MAX 50
#define BACKUPS_MAX 1000

int parse_segment_size(const char *text, uint32_t *size, struct error *error)
{
    uint64_t bytes;

    if (!parse_size(text, &bytes) || bytes < SEGMENT_SIZE_MIN || bytes > SEGMENT_SIZE_MAX ||
        !powerof2(bytes))
        return fail(error, -EINVAL, "%s is not a power of two from 4K to 1M", quoted(text));
    *size = (uint32_t)bytes;
    return 0;
}

static int parse_sums(const char *text, sum_set *sums, struct error *error)
{
    struct checksum_list list = {0};

    if (checksum_list_parse(&list, text, SUMS_CRC)) {
        *sums = SUM_BIT(SUM_CRC32) | list.set;
        return 0;
    }
    return fail(error, -EINVAL,
                "%s is not a list of crc32, crc32c and crc64nvme, such as crc32:crc32c%s",
                quoted(text),
                checksum_list_parse(&list, text, SUMS_CRC | DIGESTS_OF_VOLUMES)
                    ? "; a digest goes in the setting digests"
                    : "");
}

static int parse_digests(const char *text, checksum_set *digests, struct error *error)
{
    struct checksum_list list = {0};

    if (*text && strcmp(text, "none") != 0 && !checksum_list_parse(&list, text, DIGESTS_OF_VOLUMES))
        return fail(error, -EINVAL,
                    "%s is neither none nor a list of sha256, sha512, sha1 and md5, such as "
                    "sha256:md5",
                    quoted(text));
    *digests = list.set;
    return 0;
}

static int parse_parity(const char *text, unsigned *percent, struct error *error)
{
    AUTO_FREE char *digits = xstrdup(text);
    char *sign = strchr(digits, '%');
    uint64_t number;

    if (sign && !sign[1])
        *sign = '\0';
    if (!parse_number(digits, &number) || number > PARITY_MAX)
        return fail(error, -EINVAL, "%s is not a whole percentage from 0 to %d", quoted(text),
                    PARITY_MAX);
    *percent = (unsigned)number;
    return 0;
}

static int parse_backups(const char *text, unsigned *count, struct error *error)
{
    uint64_t number;

    if (!parse_number(text, &number) || number > BACKUPS_MAX)
        return fail(error, -EINVAL, "%s is not a whole number from 0, for none, to %d",
                    quoted(text), BACKUPS_MAX);
    *count = (unsigned)number;
    return 0;
}

/* It looks at no disk, since that of a mirror may not answer. */
static int parse_directory(const char *text, char path[static PATH_MAX], struct error *error)
{
    AUTO_FREE char *here = *text && *text != '/' ? getcwd(NULL, 0) : xstrdup("");

    if (!here)
        return fail(error, -errno, "the working directory: %s", strerror(errno));
    if (*text == '~')
        return fail(error, -EINVAL, "%s begins with a ~ that no shell has expanded; use $HOME",
                    quoted(text));

    AUTO_FREE char *full = path_join(here, text);
    size_t length = strlen(full);
    while (length > 1 && full[length - 1] == '/')
        full[--length] = '\0';
    if (length >= PATH_MAX - NAME_MAX)
        return fail(error, -ENAMETOOLONG, "the path is too long");
    memcpy(path, full, length + 1);
    return 0;
}

static const char *const heal_modes[] = {"auto", "always", "no"};

const char *heal_mode_name(enum heal_mode mode)
{
    return heal_modes[mode];
}

static int parse_heal_mode(const char *text, enum heal_mode *mode, struct error *error)
{
    for (*mode = 0; *mode < ARRAY_SIZE(heal_modes); ++*mode)
        if (!strcmp(text, heal_modes[*mode]))
            return 0;
    return fail(error, -EINVAL, "%s is not auto, always or no", quoted(text));
}

static int parse_choice(const char *text, const char *off, const char *on, enum choice *choice,
                        struct error *error)
{
    *choice = !strcmp(text, off) ? CHOICE_OFF : !strcmp(text, on) ? CHOICE_ON : CHOICE_AS_BEFORE;
    return *choice ? 0 : fail(error, -EINVAL, "%s is neither %s nor %s", quoted(text), off, on);
}

int parse_setting(const char *name, const char *value, struct setting_changes *changes,
                  struct error *error)
{
    if (!strcmp(name, "sums"))
        return parse_sums(value, &changes->sums, error);
    if (!strcmp(name, "compare"))
        return parse_choice(value, "no", "yes", &changes->compare, error);
    if (!strcmp(name, "outside"))
        return parse_choice(value, "refuse", "adopt", &changes->adopt, error);
    if (!strcmp(name, "digests")) {
        changes->given |= GIVEN_DIGESTS;
        return parse_digests(value, &changes->digests, error);
    }
    if (!strcmp(name, "parity")) {
        changes->given |= GIVEN_PARITY;
        return parse_parity(value, &changes->parity, error);
    }
    if (!strcmp(name, "parity_dir")) {
        changes->given |= GIVEN_PARITY_DIR;
        return parse_directory(value, changes->parity_dir, error);
    }
    if (!strcmp(name, "mirror")) {
        changes->given |= GIVEN_MIRROR;
        return parse_directory(value, changes->mirror, error);
    }
    if (!strcmp(name, "heal")) {
        changes->given |= GIVEN_HEAL;
        return parse_heal_mode(value, &changes->heal, error);
    }
    if (!strcmp(name, "backups")) {
        changes->given |= GIVEN_BACKUPS;
        return parse_backups(value, &changes->backups, error);
    }
    if (!strcmp(name, "backup_dir")) {
        changes->given |= GIVEN_BACKUP_DIR;
        return parse_directory(value, changes->backup_dir, error);
    }
    if (!strcmp(name, "segment"))
        return fail(error, -EINVAL, "it is fixed when the catalog is created");
    return fail(error, -EINVAL,
                "there is no such setting; they are parity, parity_dir, mirror, heal, sums, "
                "digests, compare, outside, backups and backup_dir");
}

bool changes_any_setting(const struct setting_changes *changes)
{
    return changes->sums || changes->compare || changes->adopt || changes->given;
}
