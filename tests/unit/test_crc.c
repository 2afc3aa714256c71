/* The sums, their arithmetic and the CPU's kernels. */
#include <xxhash.h>
#include <zlib.h>

#include "crc/checksum.h"
#include "crc/xxh3.h"
#include "tests/unit/support/expect.h"
#include "tests/unit/support/kernel_checks.h"

static uint8_t noise[MIB];

static uint64_t sum_of(enum sum_id id, const void *data, size_t size)
{
    return sums_compute(SUM_BIT(id), data, size).value[id];
}

static void sums_are_named_and_spelled_as_published(void **state)
{
    static const char *const spellings[SUM_COUNT][3] = {
        {"crc32", "cbf43926", "y/Q5Jg=="},
        {"crc32c", "e3069283", "4waSgw=="},
        {"crc64nvme", "ae8b14860a799888", "rosUhgp5mIg="},
        {"xxh3", "72dcb18b67a17dff", "ctyxi2ehff8="},
    };
    struct known_sums computed = {SUMS_ALL, sums_compute(SUMS_ALL, "123456789", 9)};
    struct checksums sums = {0}, small = checksums_of_sum(SUM_CRC32, 0xa);
    checksum_id found;

    checksums_put_sums(&sums, &computed);
    for_each_sum(id, SUMS_ALL) {
        assert_true(checksum_find(spellings[id][0], strlen(spellings[id][0]), &found));
        assert_int_equal(found, id);
        assert_string_equal(checksum_hex(&sums, id).text, spellings[id][1]);
        assert_string_equal(checksum_base64(&sums, id).text, spellings[id][2]);
    }
    assert_string_equal(checksum_hex(&small, SUM_CRC32).text, "0000000a");
    assert_false(checksum_find("crc32", 4, &found));
    assert_true(checksum_find("crc32c", 5, &found));
    assert_int_equal(found, SUM_CRC32);
}

static void each_kernel_agrees_with_zlib_and_the_definitions(void **state)
{
    const struct kernel *kernel = *state;
    uint64_t seed = 1;

    assert_int_equal(check_kernel(kernel), 0);
    for (int round = 0; round < 200; round++) {
        size_t size = random_size(&seed, 20);
        const uint8_t *data = noise + random_below(&seed, MIB - size);

        assert_int_equal(kernel_compute(kernel, SUM_BIT(SUM_CRC32), data, size).value[SUM_CRC32],
                         crc32_z(0, data, size));
    }
}

static void the_first_usable_kernel_is_chosen(void **state)
{
    size_t first = 0;

    while (!kernels[first]->usable())
        first++;
    assert_string_equal(crc_kernel_name(), kernels[first]->name);
}

static void combining_equals_summing_the_whole(void **state)
{
    uint64_t seed = 2;

    for (int round = 0; round < 300; round++) {
        size_t a = random_size(&seed, 18), b = random_size(&seed, 18);

        for_each_sum(id, SUMS_CRC)
            assert_int_equal(crc_combine(id, sum_of(id, noise, a), sum_of(id, noise + a, b), b),
                             sum_of(id, noise, a + b));
    }
}

static void combining_agrees_with_zlib_at_any_length(void **state)
{
    uint64_t seed = 3;

    for (int round = 0; round < 300; round++) {
        uint32_t a = (uint32_t)random_next(&seed), b = (uint32_t)random_next(&seed);
        int64_t size = round ? (int64_t)random_size(&seed, 63) | 1 : INT64_MAX;

        assert_int_equal(crc_combine(SUM_CRC32, a, b, (uint64_t)size), crc32_combine(a, b, size));
    }
}

static void extending_equals_summing_zeros(void **state)
{
    uint64_t seed = 4;

    for (int round = 0; round < 200; round++) {
        size_t size = random_size(&seed, 10), zeros = random_size(&seed, 18);
        AUTO_FREE uint8_t *message = memcpy(xcalloc(size + zeros, 1), noise, size);

        for_each_sum(id, SUMS_CRC)
            assert_int_equal(crc_extend_zeros(id, sum_of(id, message, size), zeros),
                             sum_of(id, message, size + zeros));
    }
}

static void a_shifted_difference_updates_the_whole(void **state)
{
    uint8_t changed[70000];
    size_t offset = 1234, size = 999;

    memcpy(changed, noise, sizeof(changed));
    memset(changed + offset, 'x', size);
    for_each_sum(id, SUMS_CRC) {
        uint64_t difference = sum_of(id, noise + offset, size) ^ sum_of(id, changed + offset, size);

        assert_int_equal(sum_of(id, noise, sizeof(changed)) ^
                             crc_shift(id, difference, sizeof(changed) - offset - size),
                         sum_of(id, changed, sizeof(changed)));
    }
}

static void xxh3_is_the_same_whole_and_in_pieces(void **state)
{
    struct xxh3_stream *stream = xxh3_begin();
    uint64_t seed = 5;

    for (size_t done = 0, size; done < MIB; done += size) {
        size = random_size(&seed, 16);
        size = MIN(size, MIB - done);
        xxh3_add(stream, noise + done, size);
    }
    assert_int_equal(xxh3_end(stream), XXH3_64bits(noise, MIB));
    assert_int_equal(sum_of(SUM_XXH3, noise, MIB), XXH3_64bits(noise, MIB));
}

static int test_kernel(const struct kernel *kernel)
{
    const struct CMUnitTest tests[] = {
        {kernel->name, each_kernel_agrees_with_zlib_and_the_definitions,
         .initial_state = (void *)kernel},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_are_named_and_spelled_as_published),
        cmocka_unit_test(the_first_usable_kernel_is_chosen),
        cmocka_unit_test(combining_equals_summing_the_whole),
        cmocka_unit_test(combining_agrees_with_zlib_at_any_length),
        cmocka_unit_test(extending_equals_summing_zeros),
        cmocka_unit_test(a_shifted_difference_updates_the_whole),
        cmocka_unit_test(xxh3_is_the_same_whole_and_in_pieces),
    };

    random_fill(&(uint64_t){0}, noise, sizeof(noise));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    for (size_t i = 0; kernels[i]; i++) {
        if (kernels[i]->usable())
            failed += test_kernel(kernels[i]);
        else
            print_message("this CPU cannot run the %s kernel\n", kernels[i]->name);
    }
#ifdef __x86_64__
    failed += test_kernel(&kernel_emulated_512);
#endif
    return failed != 0;
}
