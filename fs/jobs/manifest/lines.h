/* A text file's lines, however it was saved, in a fixed amount of memory. */
#pragma once

#include <stdio.h>

#include "common/log.h"

#define BLANKS " \t"
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define UTF8_BOM "\xef\xbb\xbf"

struct line {
    char *text; /* with no line ending or byte-order mark; the reader's, until the next */
    uint64_t number;
    bool has_mark;   /* a byte-order mark came before it */
    bool ends_in_cr; /* as on Windows, or an old Mac */
};

struct lines;

/* The stream stays the caller's. With no `encoding`, only marked UTF-16 is converted. */
struct lines *lines_open(FILE *stream, const char *encoding);
void lines_close(struct lines *lines);

/*
 * Returns 1, or 0 at the end. After -EINVAL reading can go on, and after any other error it cannot.
 * The line has its number in any case.
 */
int lines_next(struct lines *lines, struct line *line, struct error *error);

/* The first few bytes that have been read, with a terminator after them. */
const char *lines_head(const struct lines *lines, size_t *size);

/* `size` bytes in the encoding `from` as UTF-8, or NULL if they are not. The caller frees it. */
char *to_utf8(const char *from, const char *bytes, size_t size);
