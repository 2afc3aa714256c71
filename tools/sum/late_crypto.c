/*
 * Loading libcrypto takes longer than summing several megabytes, and most runs want no digest. So
 * crcfs-sum is not linked with it, and these stand for the functions that crc/stream.c calls.
 */
#include <dlfcn.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <pthread.h>

#include "tools/cli.h"

#define TEXT_OF(number) #number
#define LIBRARY_OF(version) "libcrypto.so." TEXT_OF(version)

/* X(type, name, parameters, arguments) */
#define FOR_EACH_FUNCTION(X)                                                                       \
    X(int, OPENSSL_init_crypto, (uint64_t opts, const OPENSSL_INIT_SETTINGS *settings),            \
      (opts, settings))                                                                            \
    X(EVP_MD *, EVP_MD_fetch, (OSSL_LIB_CTX * ctx, const char *algorithm, const char *properties), \
      (ctx, algorithm, properties))                                                                \
    X(EVP_MD_CTX *, EVP_MD_CTX_new, (void), ())                                                    \
    X(void, EVP_MD_CTX_free, (EVP_MD_CTX * ctx), (ctx))                                            \
    X(int, EVP_MD_CTX_copy_ex, (EVP_MD_CTX * out, const EVP_MD_CTX *in), (out, in))                \
    X(int, EVP_DigestInit_ex, (EVP_MD_CTX * ctx, const EVP_MD *type, ENGINE *impl),                \
      (ctx, type, impl))                                                                           \
    X(int, EVP_DigestUpdate, (EVP_MD_CTX * ctx, const void *d, size_t cnt), (ctx, d, cnt))         \
    X(int, EVP_DigestFinal_ex, (EVP_MD_CTX * ctx, unsigned char *md, unsigned *s), (ctx, md, s))

#define DECLARE(type, name, ...) __typeof__(name) *(name);
#define LOAD(type, name, ...) real.name = found(dlsym(library, #name));

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct {
    FOR_EACH_FUNCTION(DECLARE)
} real;

static void *found(void *address)
{
    if (!address) {
        log_error("digests need OpenSSL's libcrypto: %s", dlerror());
        exit(EXIT_TROUBLE);
    }
    return address;
}

static void load(void)
{
    void *library = found(dlopen(LIBRARY_OF(OPENSSL_SHLIB_VERSION), RTLD_NOW));

    FOR_EACH_FUNCTION(LOAD)
}

/* Hidden, or libcrypto's own calls could come back here. */
// NOLINTBEGIN(bugprone-macro-parentheses): these are lists
#define FORWARD(type, name, parameters, arguments)             \
    __attribute__((visibility("hidden"))) type name parameters \
    {                                                          \
        pthread_once(&once, load);                             \
        return real.name arguments;                            \
    }
// NOLINTEND(bugprone-macro-parentheses)

FOR_EACH_FUNCTION(FORWARD)
