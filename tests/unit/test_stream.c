/* Streams of checksums, and the thread that works behind their callers. */
#include <openssl/sha.h>
#include <zlib.h>

#include "crc/stream.h"
#include "tests/unit/support/expect.h"

#define NOISE_SIZE (12 * MIB)

static void digests_are_as_published(void **state)
{
    static const char *const of_abc[CHECKSUM_COUNT] = {
        [DIGEST_SHA256] = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        [DIGEST_SHA512] = ("ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a"
                           "2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f"),
        [DIGEST_SHA1] = "a9993e364706816aba3e25717850c26c9cd0d89d",
        [DIGEST_MD5] = "900150983cd24fb0d6963f7d28e17f72",
        [DIGEST_SHA224] = "23097d223405d8228642a477bda255b32aadbce4bda0b3f7e36c9da7",
        [DIGEST_SHA384] = ("cb00753f45a35e8bb5a03d699ac65007272c32ab0eded163"
                           "1a8b605a43ff5bed8086072ba1e7cc2358baeca134c825a7"),
    };
    struct stream *stream = stream_open(CHECKSUMS_ALL, NULL);

    stream_add(stream, "a", 1);
    stream_fixity(stream);
    stream_add(stream, "bc", 2);

    struct fixity fixity = stream_fixity(stream);
    for_each_checksum(id, DIGESTS_ALL)
        assert_string_equal(checksum_hex(&fixity.sums, id).text, of_abc[id]);
    for_each_checksum(id, CHECKSUMS_ALL) {
        struct checksum_text ways[] = {checksum_hex(&fixity.sums, id),
                                       checksum_base64(&fixity.sums, id)};
        for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
            struct checksums parsed = {0};
            assert_false(checksum_parse(&parsed, id, ways[i].text, strlen(ways[i].text) - 1));
            assert_true(checksum_parse(&parsed, id, ways[i].text, strlen(ways[i].text)));
            assert_true(checksums_agree(&parsed, &fixity.sums));
        }
    }
    stream_close(stream);
}

static void assert_is_of(struct stream *stream, const uint8_t *data, size_t size)
{
    struct fixity fixity = stream_fixity(stream);
    uint8_t sha256[SHA256_DIGEST_LENGTH];

    assert_int_equal(fixity.size, size);
    assert_memory_equal(checksum_value(&fixity.sums, DIGEST_SHA256), SHA256(data, size, sha256),
                        sizeof(sha256));
    assert_int_equal(checksums_to_sums(&fixity.sums).sums.value[SUM_CRC32],
                     crc32(0, data, (unsigned)size));
}

/* The pauses let the thread end, and the two streams take the one spare core from each other. */
static void bytes_are_summed_in_order_however_they_are_added(void **state)
{
    AUTO_FREE uint8_t *data = xcalloc(NOISE_SIZE, 1);
    struct pipeline *pipeline = must_open(ENGINE_CPU, 2, NULL);
    struct stream *streams[2];
    uint64_t seed = 1;

    for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
        streams[i] = stream_open(SUM_BIT(DIGEST_SHA256) | SUM_BIT(SUM_CRC32), pipeline);
    for (size_t at = 0, size; at < NOISE_SIZE; at += size) {
        uint64_t way = random_below(&seed, 12);
        size = 1 + random_below(&seed, way == 11 ? 3 * MIB : 200 * KIB);
        size = MIN(size, NOISE_SIZE - at);
        if (way)
            random_fill(&seed, data + at, size);
        for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
            struct stream *stream = streams[(i + at) % 2];
            if (way == 0)
                assert_int_equal(stream_add_zeros(stream, size, NULL), 0);
            else
                (way == 1 ? stream_add : stream_add_behind)(stream, data + at, size);
        }
        if (way == 2)
            sleep_ms(25);
        if (way == 3)
            assert_is_of(streams[0], data, at + size);
    }
    for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
        assert_is_of(streams[i], data, NOISE_SIZE);
        stream_close(streams[i]);
    }
    assert_true(pipeline_borrow_core(pipeline));
    assert_false(pipeline_borrow_core(pipeline));
    pipeline_close(pipeline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(digests_are_as_published),
        cmocka_unit_test(bytes_are_summed_in_order_however_they_are_added),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
