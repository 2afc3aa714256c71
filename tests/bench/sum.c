/* crcfs-sum beside other scanners, on files in the page cache. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/path.h"
#include "common/text.h"
#include "tests/bench/bench.h"
#include "tests/unit/support/random.h"

#define LARGE_SIZE (256 * MIB)
#define SMALL_COUNT 4000
#define SMALL_MAX (32 * KIB)

/* A command whose lines each start with a sum in hex. */
struct scanner {
    const char *name, *package, *command;
    bool is_crc32;
    uint64_t answer;
};

static void run_scanner(void *context, unsigned repeats)
{
    struct scanner *scanner = context;
    char line[256];

    while (repeats--) {
        FILE *output = popen(scanner->command, "r");

        scanner->answer = 0;
        while (output && fgets(line, sizeof(line), output))
            scanner->answer += strtoull(line, NULL, 16);
        if (!output || pclose(output) != 0) {
            log_error("%s failed", scanner->command);
            exit(1);
        }
    }
}

static uint64_t answer_of(void *context)
{
    return ((struct scanner *)context)->answer;
}

static bool is_installed(const struct scanner *scanner)
{
    AUTO_FREE char *probe = xasprintf("command -v %.*s >/dev/null",
                                      (int)strcspn(scanner->command, " "), scanner->command);

    if (system(probe) == 0)
        return true;
    printf("absent: %s; apt install %s\n", scanner->name, scanner->package);
    return false;
}

static void race_scanners(const char *title, uint64_t bytes, struct scanner *scanners, size_t count)
{
    struct race race = {title, bytes, CLOCK_MONOTONIC};

    for (size_t i = 0; i < count; i++)
        if (i == 0 || is_installed(&scanners[i]))
            race.contenders[i] =
                (struct contender){scanners[i].name, run_scanner,
                                   scanners[i].is_crc32 ? answer_of : NULL, &scanners[i]};
    run_race(&race);
}

static void write_file(const char *directory, size_t number, const char *data, size_t size)
{
    AUTO_FREE char *path = xasprintf("%s/%zu", directory, number);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);

    if (fd < 0 || write(fd, data, size) != (ssize_t)size) {
        log_error("%s: cannot be written; set TMPDIR to a place with room", quoted(path));
        exit(1);
    }
}

static void remove_files(const char *directory, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = xasprintf("%s/%zu", directory, i);
        unlink(path);
    }
}

/* The commands find the program in $CRCFS_SUM, and the files in $FILES. */
void bench_sum(void)
{
    struct scanner large[] = {
        {"crcfs-sum", NULL, "\"$CRCFS_SUM\" \"$FILES/0\"", true},
        {"xxhsum -H3", "xxhash", "xxhsum -q -H3 \"$FILES/0\" 2>&1"},
        {"rhash --crc32", "rhash", "rhash --printf='%c\\n' \"$FILES/0\"", true},
    };
    struct scanner small[] = {
        {"crcfs-sum", NULL, "\"$CRCFS_SUM\" -r \"$FILES\"", true},
        {"rhash --crc32", "rhash", "rhash --printf='%c\\n' -r \"$FILES\"", true},
    };
    AUTO_FREE char *directory = path_join(getenv("TMPDIR") ?: "/tmp", "crcfs-bench.XXXXXX");
    uint64_t seed = 1, bytes = 0;
    AUTO_FREE char *data = random_fill(&seed, xcalloc(LARGE_SIZE, 1), LARGE_SIZE);

    if (!mkdtemp(directory)) {
        not_measured("crcfs-sum", "no temporary directory can be made; set TMPDIR");
        return;
    }
    setenv("FILES", directory, 1);
    setenv("CRCFS_SUM", "crcfs-sum", 0);
    write_file(directory, 0, data, LARGE_SIZE);
    race_scanners("A cached file of 256 MiB, all cores", LARGE_SIZE, large, ARRAY_SIZE(large));
    large[0].command = "\"$CRCFS_SUM\" -j 1 \"$FILES/0\"";
    race_scanners("A cached file of 256 MiB, one core", LARGE_SIZE, large, 2);
    remove_files(directory, 1);

    for (size_t i = 0; i < SMALL_COUNT; i++) {
        size_t size = random_below(&seed, SMALL_MAX);

        write_file(directory, i, data + bytes, size);
        bytes += size;
    }
    race_scanners("4,000 cached files under 32 KiB, all cores", bytes, small, ARRAY_SIZE(small));
    remove_files(directory, SMALL_COUNT);
    rmdir(directory);
}
