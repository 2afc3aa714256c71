#include "crc/stream.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <unistd.h>

#include "crc/backlog.h"
#include "crc/xxh3.h"

/* A shorter stream is summed in less time than a thread takes to start. */
#define WORTH_A_THREAD (256 * KIB)

/* What is read stays in the core's cache until it is summed. */
#define READ_SIZE (128 * KIB)

struct stream {
    checksum_set set;
    struct pipeline *pipeline;
    uint64_t size;
    struct backlog *backlog; /* while that has bytes, the rest are its own */
    struct known_sums crcs;
    struct xxh3_stream *xxh3;
    EVP_MD_CTX *digests[CHECKSUM_COUNT];
};

/* ---- libcrypto ---- */

static EVP_MD *digest_algorithms[CHECKSUM_COUNT];

/* Its calls fail only for want of memory, or in a broken installation. */
static void require(bool succeeded)
{
    if (!succeeded) {
        log_error("libcrypto cannot compute a digest");
        abort();
    }
}

/* Without the system's policy, which may forbid MD5 for signatures. These sign nothing. */
static void fetch_algorithms(void)
{
    require(OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL));
    for_each_checksum(id, DIGESTS_ALL)
        digest_algorithms[id] = EVP_MD_fetch(NULL, checksum_tag(id), NULL);
}

static EVP_MD_CTX *begin_digest(checksum_id id)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, fetch_algorithms);

    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    require(digest && EVP_DigestInit_ex(digest, digest_algorithms[id], NULL));
    return digest;
}

static void put_digest(struct checksums *sums, checksum_id id, const EVP_MD_CTX *digest)
{
    EVP_MD_CTX *copy = EVP_MD_CTX_new();
    uint8_t value[EVP_MAX_MD_SIZE];

    require(copy && EVP_MD_CTX_copy_ex(copy, digest) && EVP_DigestFinal_ex(copy, value, NULL));
    EVP_MD_CTX_free(copy);
    checksum_put(sums, id, value);
}

/* ---- Streams ---- */

struct stream *stream_open(checksum_set set, struct pipeline *pipeline)
{
    struct stream *stream = xcalloc(1, sizeof(*stream));

    *stream = (struct stream){set, pipeline, .crcs.known = set & SUMS_CRC};
    if (set & SUM_BIT(SUM_XXH3))
        stream->xxh3 = xxh3_begin();
    for_each_checksum(id, set & DIGESTS_ALL)
        stream->digests[id] = begin_digest(id);
    return stream;
}

void stream_close(struct stream *stream)
{
    if (!stream)
        return;
    backlog_close(stream->backlog);
    if (stream->xxh3)
        xxh3_end(stream->xxh3);
    for_each_checksum(id, stream->set & DIGESTS_ALL)
        EVP_MD_CTX_free(stream->digests[id]);
    free(stream);
}

static void add_to_crcs(struct stream *stream, const void *data, size_t size)
{
    struct span span = {data, size};

    if (stream->pipeline)
        pipeline_run(stream->pipeline, stream->crcs.known, &span, 1);
    else
        span.sums = sums_compute(stream->crcs.known, data, size);
    known_append(&stream->crcs, &(struct known_sums){stream->crcs.known, span.sums}, size);
}

static void add_to_others(struct stream *stream, const void *data, size_t size)
{
    if (stream->xxh3)
        xxh3_add(stream->xxh3, data, size);
    for_each_checksum(id, stream->set & DIGESTS_ALL)
        require(EVP_DigestUpdate(stream->digests[id], data, size));
}

static void consume(void *stream, const void *data, size_t size)
{
    if (((struct stream *)stream)->crcs.known)
        add_to_crcs(stream, data, size);
    add_to_others(stream, data, size);
}

void stream_add(struct stream *stream, const void *data, size_t size)
{
    backlog_drain(stream->backlog);
    consume(stream, data, size);
    stream->size += size;
}

void stream_add_behind(struct stream *stream, const void *data, size_t size)
{
    if (!stream->pipeline || !(stream->set & DIGESTS_ALL) || stream->size + size < WORTH_A_THREAD) {
        stream_add(stream, data, size);
        return;
    }
    if (!stream->backlog)
        stream->backlog = backlog_open(stream->pipeline, consume, stream);
    backlog_add(stream->backlog, data, size);
    stream->size += size;
}

int stream_add_zeros(struct stream *stream, uint64_t count, const struct cancel *cancel)
{
    if (!count)
        return 0;
    backlog_drain(stream->backlog);
    known_extend(&stream->crcs, count);
    stream->size += count;
    if (!(stream->set & ~SUMS_CRC))
        return 0;

    AUTO_FREE void *zeros = xcalloc(MIN(count, READ_SIZE), 1);
    for (; count && !cancel_check(cancel); count -= MIN(count, READ_SIZE))
        add_to_others(stream, zeros, MIN(count, READ_SIZE));
    return count ? -ECANCELED : 0;
}

uint64_t stream_size(const struct stream *stream)
{
    return stream->size;
}

struct fixity stream_fixity(struct stream *stream)
{
    struct fixity fixity = {true, stream->size};

    backlog_drain(stream->backlog);

    struct known_sums sums = {stream->set & SUMS_ALL, stream->crcs.sums};
    if (stream->xxh3)
        sums.sums.value[SUM_XXH3] = xxh3_peek(stream->xxh3);
    checksums_put_sums(&fixity.sums, &sums);
    for_each_checksum(id, stream->set & DIGESTS_ALL)
        put_digest(&fixity.sums, id, stream->digests[id]);
    return fixity;
}

/* ---- Files ---- */

static int skip_hole(struct stream *stream, int fd, const struct cancel *cancel)
{
    off_t data = lseek(fd, (off_t)stream->size, SEEK_DATA);

    if (data < 0 && errno == ENXIO)
        data = lseek(fd, 0, SEEK_END);
    return data > (off_t)stream->size
               ? stream_add_zeros(stream, (uint64_t)data - stream->size, cancel)
               : 0;
}

/* Only after a read that ends in zeros can a hole be worth asking about. */
int fixity_of_file(int fd, checksum_set set, struct pipeline *pipeline, const struct cancel *cancel,
                   struct fixity *fixity)
{
    struct stream *stream = stream_open(set, pipeline);
    _Alignas(64) uint8_t buffer[READ_SIZE];
    int err = 0;

    for (ssize_t count = READ_SIZE; !err && count == READ_SIZE;) {
        count = cancel_check(cancel) ? -ECANCELED : pread_full(fd, buffer, READ_SIZE, stream->size);
        err = (int)MIN(count, 0);
        if (!err)
            stream_add(stream, buffer, (size_t)count);
        if (count == READ_SIZE && all_zeros(buffer + READ_SIZE - 512, 512))
            err = skip_hole(stream, fd, cancel);
    }
    *fixity = stream_fixity(stream);
    stream_close(stream);
    return err;
}
