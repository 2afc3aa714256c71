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
#define PAGE (4 * KIB)
#define SOURCES 12
#define SOURCE_PASSES 32 /* so that CUDA's start is a small part of the job */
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

/* The size of the writes decides that of the pieces in which the page cache holds the file. */
static void write_file(const char *directory, size_t number, const char *data, size_t size,
                       size_t step)
{
    AUTO_FREE char *path = xasprintf("%s/%zu", directory, number);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    bool written = fd >= 0;

    for (size_t done = 0; written && done < size; done += step)
        written = pwrite_full(fd, data + done, MIN(step, size - done), done) == 0;
    if (!written || (size == LARGE_SIZE && fdatasync(fd) < 0)) {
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

static void race_large(const char *directory, const char *data, size_t step)
{
    struct scanner large[] = {
        {"crcfs-sum", NULL, "\"$CRCFS_SUM\" \"$FILES/0\"", true},
        {"xxhsum -H3", "xxhash", "xxhsum -q -H3 \"$FILES/0\" 2>&1"},
        {"rhash --crc32", "rhash", "rhash --printf='%c\\n' \"$FILES/0\"", true},
    };

    write_file(directory, 0, data, LARGE_SIZE, step);
    for (int alone = 0; alone <= 1; alone++) {
        AUTO_FREE char *title = xasprintf("A cached file of 256 MiB, written %s at a time, %s",
                                          format_size(step).text, alone ? "one core" : "all cores");

        race_scanners(title, LARGE_SIZE, large, alone ? 2 : ARRAY_SIZE(large));
        large[0].command = "\"$CRCFS_SUM\" -j 1 \"$FILES/0\"";
    }
    remove_files(directory, 1);
}

/* Without a GPU one pass is enough, to show what auto costs. */
static void race_engines(const char *directory, const char *data)
{
    const char *why = missing_gpu();
    unsigned passes = why ? 1 : SOURCE_PASSES;
    struct scanner engines[] = {{"--engine auto", .is_crc32 = true},
                                {"--engine cpu", .is_crc32 = true}};
    struct race race = {"12 cached files of 256 MiB, -j 2", passes * SOURCES * LARGE_SIZE,
                        CLOCK_MONOTONIC};
    char *commands[ARRAY_SIZE(engines)];

    if (why)
        not_measured("crcfs-sum with a GPU; the row below has the CPU alone", why);
    for (size_t i = 0; i < SOURCES; i++)
        write_file(directory, i, data, LARGE_SIZE, MIB);
    for (size_t i = 0; i < ARRAY_SIZE(engines); i++) {
        engines[i].command = commands[i] =
            xasprintf("set --; for i in $(seq %u); do set -- \"$@\" \"$FILES\"/*; done; "
                      "\"$CRCFS_SUM\" -j 2 %s \"$@\"",
                      passes, engines[i].name);
        race.contenders[i] =
            (struct contender){engines[i].name, run_scanner, answer_of, &engines[i]};
    }
    run_race(&race);
    for (size_t i = 0; i < ARRAY_SIZE(engines); i++)
        free(commands[i]);
    remove_files(directory, SOURCES);
}

/* The commands find the program in $CRCFS_SUM, and the files in $FILES. */
void bench_sum(void)
{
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
    race_large(directory, data, LARGE_SIZE);
    race_large(directory, data, PAGE);
    race_engines(directory, data);

    for (size_t i = 0; i < SMALL_COUNT; i++) {
        size_t size = random_below(&seed, SMALL_MAX);

        write_file(directory, i, data + bytes, size, size);
        bytes += size;
    }
    race_scanners("4,000 cached files under 32 KiB, all cores", bytes, small, ARRAY_SIZE(small));
    remove_files(directory, SMALL_COUNT);
    rmdir(directory);
}
