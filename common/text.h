/* Numbers and names as people type and read them. */
#pragma once

#include "common/util.h"

/* Each parser takes the whole text or returns false. No result exceeds INT64_MAX. */
bool parse_number(const char *text, uint64_t *number);               /* decimal digits */
bool parse_size(const char *text, uint64_t *bytes);                  /* 512, 64K, 1MiB, 2g */
bool parse_duration(const char *text, uint64_t *seconds);            /* 90, 30s, 5m, 2h, 7d */
bool parse_range(const char *text, uint64_t *first, uint64_t *last); /* two sizes: FIRST-LAST */

/* Returned by value, so that format_size(n).text can be an argument of printf. */
struct short_text {
    char text[40];
};

struct short_text format_files(int64_t count);       /* 1 file, 2 files */
struct short_text format_size(uint64_t bytes);       /* 1.5 GiB */
struct short_text format_duration(uint64_t seconds); /* 2h 05m */
struct short_text format_time(int64_t unix_seconds); /* RFC 3339, UTC */

/* The length of the valid UTF-8 sequence that starts `text`, or 0 if there is none. */
size_t utf8_sequence(const char *text);

/* The same, and gives its code point if there is one. */
size_t utf8_decode(const char *text, uint32_t *code);

/* Whether all of it is valid. */
bool is_utf8(const char *text);

/* The length of the first character, or 0 if a terminal would act on it instead of showing it. */
size_t printable_length(const char *text);

/*
 * A name as one word that is safe to print and to paste into bash: as it is, 'in quotes', or
 * $'with \x1b escapes'. The caller frees it.
 */
char *quote(const char *name);

/* As quote(), but owned by the thread and valid for its next seven calls: for messages. */
const char *quoted(const char *name);

/* Writes two lower-case digits for each byte, and a terminator, whose address it returns. */
char *hex_encode(char *text, const void *data, size_t size);

/* False unless `text` starts with the digits of `size` bytes, in either case. */
bool hex_decode(void *data, const char *text, size_t size);

/* The caller frees these. base64_decode() adds a terminator, and returns NULL for bad input. */
char *base64_encode(const void *data, size_t size);
char *base64_decode(const char *text, size_t *size);

/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *after_prefix(const char *text, const char *prefix);
