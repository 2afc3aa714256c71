/* Any bytes as a manifest: no path leaves the directory, and what SFV can hold it gives back. */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/manifest/locator.h"
#include "tests/fuzz/fuzz.h"

static char tree[] = "/tmp/crcfs-fuzz-XXXXXX";
static int tree_fd;

static int remove_one(const char *path, const struct stat *st, int type, struct FTW *where)
{
    (void)st, (void)type, (void)where;
    return remove(path);
}

static void remove_tree(void)
{
    nftw(tree, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

static void make_tree(void)
{
    static const char *const files[] = {"dir/file", "dir/twin", "dir/Twin", "dir/\xc3\xa9"};
    bool made = mkdtemp(tree) && (tree_fd = open(tree, O_PATH)) >= 0 &&
                !mkdirat(tree_fd, "dir", 0700) && !symlinkat("..", tree_fd, "up");

    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        made = made && !mknodat(tree_fd, files[i], S_IFREG | 0600, 0);
    assert(made);
    atexit(remove_tree);
}

static void check_round_trip(const char *path)
{
    AUTO_FREE char *name = sfv_name(path);
    struct manifest_entry entry;
    struct error error;

    if (!name || strlen(name) > MANIFEST_MAX_LINE / 2)
        return;
    AUTO_FREE char *line = xasprintf(SFV_SIGNATURE "\n%s CBF43926\n", name);
    FILE *stream = fmemopen(line, strlen(line), "r");
    struct manifest *manifest = manifest_open(stream);
    int result = manifest_next(manifest, &entry, &error);

    assert(result == 1 && !strcmp(entry.name, name));
    free(entry.name);
    manifest_close(manifest);
    fclose(stream);
}

static void check_entry(struct locator *locator, const struct manifest_entry *entry)
{
    AUTO_FREE char *path = NULL;
    struct error error;
    AUTO_CLOSE int parent_fd = locator_find(locator, entry, &path, &error);

    assert(entry->sums.known & SUM_BIT(SUM_CRC32));
    if (!path)
        return;
    AUTO_FREE char *framed = xasprintf("/%s/", path);
    assert(!strstr(framed, "/../") && !strstr(framed, "//"));
    assert(parent_fd == -ENOENT || path_below(path, "dir"));
    check_round_trip(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *stream = size ? fmemopen((void *)data, size, "r") : NULL;
    struct manifest_entry entry;
    struct error error;

    if (!stream)
        return 0;
    if (!tree_fd)
        make_tree();

    struct manifest *manifest = manifest_open(stream);
    struct locator *locator = locator_open(tree_fd);
    for (int result; (result = manifest_next(manifest, &entry, &error)) > 0 || result == -EINVAL;) {
        if (result > 0)
            check_entry(locator, &entry);
        free(entry.name);
    }
    locator_close(locator);
    manifest_close(manifest);
    fclose(stream);
    return 0;
}
