/*
 * Any bytes as a manifest, and as the files of a bag. No path leaves the directory, what is no
 * manifest gets one error, and each name that can be written is read back as it was.
 */
#include <assert.h>
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/manifest/bag.h"
#include "fs/jobs/manifest/locator.h"
#include "fs/jobs/manifest/writing.h"
#include "tests/fuzz/fuzz.h"

static char tree[] = "/tmp/crcfs-fuzz-XXXXXX";
static int tree_fd;

struct reading {
    struct locator *locator;
    unsigned complaints;
};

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
    static const char *const files[] = {"data/file", "data/twin", "data/Twin", "data/\xc3\xa9"};
    bool made = mkdtemp(tree) && (tree_fd = open(tree, O_PATH)) >= 0 &&
                !mkdirat(tree_fd, "data", 0700) && !symlinkat("..", tree_fd, "up");

    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        made = made && !mknodat(tree_fd, files[i], S_IFREG | 0600, 0);
    assert(made);
    atexit(remove_tree);
    log_errors_only();
}

static bool exists(void *reading, const struct manifest_entry *entry)
{
    AUTO_FREE char *path = NULL;
    struct error error;

    return locator_find(((struct reading *)reading)->locator, entry, &path, &error) >= 0;
}

static void complain(void *reading, const char *text)
{
    assert(!strchr(text, '\n') && !strchr(text, '\x1b'));
    ((struct reading *)reading)->complaints++;
}

static void assert_names(const struct manifest_options *options, const char *text, const char *name)
{
    FILE *stream = fmemopen((void *)text, strlen(text), "r");
    struct manifest *manifest = manifest_open(stream, options);
    struct manifest_entry entry;
    int result = manifest_next(manifest, &entry);

    assert(result == 1 && !strcmp(entry.name, name));
    free(entry.name);
    manifest_close(manifest);
    fclose(stream);
}

static void check_round_trips(const struct manifest_options *options, const char *path)
{
    AUTO_FREE char *in_sfv = sfv_name(path), *name = unmistakable_name(path);
    struct line_style style = {0};
    size_t size;

    if (in_sfv) {
        AUTO_FREE char *text = xasprintf(SFV_SIGNATURE "\n%s CBF43926\n", in_sfv);
        assert_names(options, text, in_sfv);
    }
    checksum_list_add(&style.columns, DIGEST_MD5);
    for (int tag = 0; tag < 2; tag++) {
        AUTO_FREE char *text = NULL;
        FILE *stream = open_memstream(&text, &size);
        style.tag = tag;
        write_sums(stream, &style, &(struct checksums){style.columns.set}, name);
        fclose(stream);
        assert_names(options, text, name);
    }
}

static void check_entry(const struct manifest_options *options, const struct manifest_entry *entry)
{
    struct reading *reading = options->context;
    AUTO_FREE char *path = NULL;
    struct error error;
    int parent_fd = locator_find(reading->locator, entry, &path, &error);

    assert(entry->fixity.sums.known);
    if (!path)
        return;
    AUTO_FREE char *framed = xasprintf("/%s/", path);
    assert(!strstr(framed, "/../") && !strstr(framed, "//"));
    assert(parent_fd == -ENOENT || !strchr(path, '/') || path_below(path, "data"));
    if (strlen(path) < MANIFEST_MAX_LINE / 3)
        check_round_trips(options, path);
}

static void read_as_manifest(const struct manifest_options *options, const uint8_t *data,
                             size_t size)
{
    FILE *stream = fmemopen((void *)data, size, "r");
    struct manifest *manifest = manifest_open(stream, options);
    struct manifest_entry entry;
    bool any = false;

    for (; manifest_next(manifest, &entry) > 0; any = true) {
        check_entry(options, &entry);
        free(entry.name);
    }
    assert(any || ((struct reading *)options->context)->complaints <= 1);
    manifest_close(manifest);
    fclose(stream);
}

/* Form feeds part the input into the bag's files. */
static void read_as_bag(const struct manifest_options *options, const uint8_t *data, size_t size)
{
    static const char *const names[] = {BAG_DECLARATION, "manifest-md5.txt", "tagmanifest-md5.txt",
                                        BAG_INFO, "fetch.txt"};
    struct manifest_entry entry;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        AUTO_CLOSE int fd = openat(tree_fd, names[i], O_WRONLY | O_CREAT | O_TRUNC, 0600);
        const uint8_t *end = memchr(data, '\f', size);
        size_t length = end ? (size_t)(end - data) : size;
        int err = pwrite_full(fd, data, length, 0);
        assert(!err);
        data += length + !!end;
        size -= length + !!end;
    }

    struct bag *bag = bag_open(tree_fd, options);
    if (!bag)
        return;
    while (bag_next(bag, &entry) > 0) {
        check_entry(options, &entry);
        free(entry.name);
    }
    bag_check_size(bag, 4, 0);
    bag_close(bag);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    if (!tree_fd)
        make_tree();

    struct reading reading = {locator_open(tree_fd, tree)};
    struct manifest_options options = {"list", {0}, exists, complain, &reading};
    (memchr(data, '\f', size) ? read_as_bag : read_as_manifest)(&options, data, size);
    locator_close(reading.locator);
    return 0;
}
