#include "common/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

static const char hex_digits[] = "0123456789abcdef";
static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/* Returns what follows the digits, or NULL. */
static const char *parse_digits(const char *text, uint64_t *number)
{
    char *rest;

    if (!isdigit((unsigned char)*text))
        return NULL;
    errno = 0;
    *number = strtoull(text, &rest, 10);
    return errno || *number > INT64_MAX ? NULL : rest;
}

static bool scale(uint64_t *number, uint64_t unit)
{
    return !__builtin_mul_overflow(*number, unit, number) && *number <= INT64_MAX;
}

bool parse_number(const char *text, uint64_t *number)
{
    const char *rest = parse_digits(text, number);

    return rest && !*rest;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    static const char units[] = "KMGT";
    const char *rest = parse_digits(text, bytes);

    if (!rest || !*rest)
        return rest;
    const char *unit = strchr(units, toupper((unsigned char)*rest));
    if (!unit || (rest[1] && strcasecmp(rest + 1, "iB") != 0))
        return false;
    return scale(bytes, KIB << (10 * (unit - units)));
}

bool parse_duration(const char *text, uint64_t *seconds)
{
    static const char units[] = "smhd";
    static const unsigned lengths[] = {1, 60, 3600, 86400};
    const char *rest = parse_digits(text, seconds);

    if (!rest || !*rest)
        return rest;
    const char *unit = strchr(units, tolower((unsigned char)*rest));
    return unit && !rest[1] && scale(seconds, lengths[unit - units]);
}

bool parse_range(const char *text, uint64_t *first, uint64_t *last)
{
    AUTO_FREE char *copy = xstrdup(text);
    char *dash = strchr(copy, '-');

    if (!dash)
        return false;
    *dash = '\0';
    return parse_size(copy, first) && parse_size(dash + 1, last) && *first <= *last;
}

struct short_text format_files(int64_t count)
{
    struct short_text out;

    snprintf(out.text, sizeof(out.text), "%" PRId64 " file%s", count, count == 1 ? "" : "s");
    return out;
}

struct short_text format_size(uint64_t bytes)
{
    struct short_text out;
    int power = bytes ? (63 - __builtin_clzll(bytes)) / 10 : 0;

    if (power == 0)
        snprintf(out.text, sizeof(out.text), "%" PRIu64 " B", bytes);
    else
        snprintf(out.text, sizeof(out.text), "%.1f %ciB",
                 (double)bytes / (double)(1ULL << (10 * power)), " KMGTPE"[power]);
    return out;
}

struct short_text format_duration(uint64_t seconds)
{
    struct short_text out;
    unsigned long long s = seconds;

    if (s < 60)
        snprintf(out.text, sizeof(out.text), "%llus", s);
    else if (s < 3600)
        snprintf(out.text, sizeof(out.text), "%llum %02llus", s / 60, s % 60);
    else if (s < 86400)
        snprintf(out.text, sizeof(out.text), "%lluh %02llum", s / 3600, s / 60 % 60);
    else
        snprintf(out.text, sizeof(out.text), "%llud %02lluh", s / 86400, s / 3600 % 24);
    return out;
}

struct short_text format_time(int64_t unix_seconds)
{
    struct short_text out = {""};
    time_t time = unix_seconds;
    struct tm parts;

    if (gmtime_r(&time, &parts))
        strftime(out.text, sizeof(out.text), "%Y-%m-%dT%H:%M:%SZ", &parts);
    return out;
}

size_t utf8_decode(const char *text, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;

    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    if (*code < 0xc0 || *code > 0xf4)
        return 0;
    size_t length = 2 + (*code >= 0xe0) + (*code >= 0xf0);
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < smallest[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

size_t utf8_sequence(const char *text)
{
    uint32_t code;

    return utf8_decode(text, &code);
}

bool is_utf8(const char *text)
{
    for (size_t length; *text && (length = utf8_sequence(text));)
        text += length;
    return !*text;
}

size_t printable_length(const char *text)
{
    uint32_t code;
    size_t length = utf8_decode(text, &code);
    bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);

    return control || reorders ? 0 : length;
}

static char *quote_with_escapes(const char *name)
{
    char *word = xcalloc(strlen(name) + 1, 4);
    char *out = stpcpy(word, "$'");

    while (*name) {
        size_t length = printable_length(name);
        if (*name == '\'' || *name == '\\')
            *out++ = '\\';
        if (length)
            out = mempcpy(out, name, length);
        else if (*name == '\n')
            out = stpcpy(out, "\\n");
        else
            out += sprintf(out, "\\x%02x", (unsigned char)*name);
        name += MAX(length, 1);
    }
    *out = '\'';
    return word;
}

char *quote(const char *name)
{
    bool plain = *name;

    for (const char *at = name; *at; at += printable_length(at)) {
        if (!printable_length(at) || *at == '\'')
            return quote_with_escapes(name);
        if (isascii(*at) && !isalnum((unsigned char)*at) && !strchr("/._-+,:@%=", *at))
            plain = false;
    }
    return plain ? xstrdup(name) : xasprintf("'%s'", name);
}

const char *quoted(const char *name)
{
    static _Thread_local char ring[8][PATH_MAX];
    static _Thread_local unsigned next;
    AUTO_FREE char *word = quote(name);
    char *slot = ring[next++ % ARRAY_SIZE(ring)];

    snprintf(slot, sizeof(ring[0]), "%s", word);
    return slot;
}

char *hex_encode(char *text, const void *data, size_t size)
{
    for (const uint8_t *byte = data, *end = byte + size; byte < end; byte++) {
        *text++ = hex_digits[*byte >> 4];
        *text++ = hex_digits[*byte & 0xf];
    }
    *text = '\0';
    return text;
}

bool hex_decode(void *data, const char *text, size_t size)
{
    uint8_t *bytes = data;

    for (size_t i = 0; i < 2 * size; i++) {
        unsigned digit = (uint8_t)text[i];
        if (!isxdigit(digit))
            return false;
        digit = (digit & 0xf) + 9 * (digit >> 6); /* 'a' and 'A' end in 1, and have that bit */
        bytes[i / 2] = (uint8_t)(i % 2 ? bytes[i / 2] | digit : digit << 4);
    }
    return true;
}

char *base64_encode(const void *data, size_t size)
{
    const unsigned char *bytes = data;
    char *text = xcalloc(DIV_ROUND_UP(size, 3) * 4 + 1, 1);

    for (size_t in = 0, out = 0; in < size; in += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (in + i < size ? bytes[in + i] : 0);
        for (size_t i = 0; i < 4; i++)
            text[out++] = (char)(in + i <= size ? base64_digits[group >> (18 - 6 * i) & 63] : '=');
    }
    return text;
}

char *base64_decode(const char *text, size_t *size)
{
    size_t digits = strspn(text, base64_digits);
    size_t padding = strspn(text + digits, "=");
    uint32_t bits = 0;

    if (text[digits + padding] || padding > 2 || (digits + padding) % 4)
        return NULL;
    char *data = xcalloc(digits + 1, 1);
    *size = 0;
    for (size_t i = 0; i < digits; i++) {
        bits = bits << 6 | (uint32_t)(strchr(base64_digits, text[i]) - base64_digits);
        if (i % 4)
            data[(*size)++] = (char)(bits >> (6 - 2 * (i % 4)));
    }
    return data;
}

const char *after_prefix(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncmp(text, prefix, length) != 0 ? NULL : text + length;
}
