#include "tests/unit/support/kernel_checks.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "tests/unit/support/random.h"

#define GUARD_SIZE (64 * KIB) /* whole pages on every machine */
#define ARENA_SIZE (256 * KIB)
#define EVERY_SIZE_UP_TO 2200

/* As published, so that no constant is taken from the code under test. */
static const struct {
    const char *name;
    unsigned bits;
    uint64_t polynomial, check;
} published[CRC_COUNT] = {
    [SUM_CRC32] = {"crc32", 32, 0x04c11db7, 0xcbf43926},
    [SUM_CRC32C] = {"crc32c", 32, 0x1edc6f41, 0xe3069283},
    [SUM_CRC64NVME] = {"crc64nvme", 64, 0xad93d23594c93659, 0xae8b14860a799888},
};

struct trial {
    const struct kernel *kernel;
    uint8_t *arena; /* between two pages that fault */
    uint64_t seed;
    unsigned failures;
};

/* The CRC of a message and then `data`, from that of the message. */
static uint64_t reference(enum sum_id id, uint64_t crc, const uint8_t *data, size_t size)
{
    uint64_t ones = UINT64_MAX >> (64 - published[id].bits), reflected = 0;

    for (unsigned bit = 0; bit < published[id].bits; bit++)
        reflected = reflected << 1 | (published[id].polynomial >> bit & 1);
    crc ^= ones;
    for (size_t i = 0; i < size; i++) {
        crc ^= data[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (reflected & -(crc & 1));
    }
    return crc ^ ones;
}

static void expect(struct trial *trial, const char *what, enum sum_id id, uint64_t size,
                   uint64_t got, uint64_t right)
{
    if (got != right && trial->failures++ < 10)
        fprintf(stderr, "%s: %s of %s, %" PRIu64 " bytes: %" PRIx64 ", not %" PRIx64 "\n",
                trial->kernel->name, what, published[id].name, size, got, right);
}

static void expect_every_set(struct trial *trial, const uint8_t *data, size_t size,
                             const struct sums *right)
{
    for (sum_set set = 1; set <= SUMS_CRC; set++) {
        struct sums sums = kernel_compute(trial->kernel, set, data, size);

        for_each_sum(id, SUMS_CRC)
            expect(trial, "sum", id, size, sums.value[id],
                   set & SUM_BIT(id) ? right->value[id] : 0);
    }
}

static void check_published_values(struct trial *trial)
{
    struct sums right = {0};

    for_each_sum(id, SUMS_CRC)
        right.value[id] = published[id].check;
    expect_every_set(trial, (const uint8_t *)"123456789", 9, &right);
}

/* Ever longer prefixes of one message, against each guard page and at a random place between. */
static void check_sizes_and_alignments(struct trial *trial)
{
    static uint8_t message[ARENA_SIZE];
    struct sums right = {0};

    random_fill(&trial->seed, message, sizeof(message));
    for (size_t size = 0, last = 0; size <= ARENA_SIZE;) {
        size_t slack = ARENA_SIZE - size;
        size_t offsets[] = {0, slack, random_below(&trial->seed, slack + 1)};

        for_each_sum(id, SUMS_CRC)
            right.value[id] = reference(id, right.value[id], message + last, size - last);
        for (size_t i = 0; i < ARRAY_SIZE(offsets); i++)
            expect_every_set(trial, memcpy(trial->arena + offsets[i], message, size), size, &right);

        last = size;
        size_t next_page = ROUND_UP(size + 1, size < 64 * KIB ? 4 * KIB : 64 * KIB);
        size += 1 + (size < EVERY_SIZE_UP_TO ? 0 : random_below(&trial->seed, size / 16));
        size = MIN(size, next_page);
    }
}

static void check_splits(struct trial *trial)
{
    const struct kernel *kernel = trial->kernel;

    for (int round = 0; round < 60; round++) {
        size_t first = random_size(&trial->seed, 16), second = random_size(&trial->seed, 16);

        for_each_sum(id, SUMS_CRC) {
            const struct crc *crc = &crcs[id];
            uint64_t right = reference(id, 0, trial->arena, first + second) ^ crc->ones;
            uint64_t state = kernel->update(crc, crc->ones, trial->arena, first);
            uint64_t alone = kernel->update(crc, 0, trial->arena + first, second);

            expect(trial, "continuation", id, second,
                   kernel->update(crc, state, trial->arena + first, second), right);
            expect(trial, "shift", id, second, kernel->shift(crc, state, second) ^ alone, right);
        }

        uint64_t pair[] = {UINT32_MAX, UINT32_MAX};
        kernel->update_pair(pair, trial->arena, first);
        kernel->update_pair(pair, trial->arena + first, second);
        for (enum sum_id id = SUM_CRC32; id <= SUM_CRC32C; id++)
            expect(trial, "continuation as a pair", id, second, pair[id] ^ UINT32_MAX,
                   reference(id, 0, trial->arena, first + second));
    }
}

/* Short shifts are checked against data; each longer one must then be two of half its length. */
static void check_long_shifts(struct trial *trial)
{
    const struct kernel *kernel = trial->kernel;

    for (uint64_t half = 1; half < 1ULL << 63; half *= 2) {
        for_each_sum(id, SUMS_CRC) {
            const struct crc *crc = &crcs[id];
            uint64_t state = random_next(&trial->seed) & crc->ones;

            expect(trial, "shift", id, 2 * half, kernel->shift(crc, state, 2 * half),
                   kernel->shift(crc, kernel->shift(crc, state, half), half));
        }
    }
}

unsigned check_kernel(const struct kernel *kernel)
{
    size_t size = ARENA_SIZE + 2 * GUARD_SIZE;
    uint8_t *mapping = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct trial trial = {kernel, mapping + GUARD_SIZE};

    if (mapping == MAP_FAILED || mprotect(trial.arena, ARENA_SIZE, PROT_READ | PROT_WRITE) < 0) {
        perror("guard pages");
        return 1;
    }
    check_published_values(&trial);
    check_sizes_and_alignments(&trial);
    check_splits(&trial);
    check_long_shifts(&trial);
    munmap(mapping, size);
    return trial.failures;
}
