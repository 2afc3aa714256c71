/*
 * Writing an HTML page to standard output: its frame and style, safe text, and charts.
 *
 * The page has no script and fetches nothing. Its charts are tables, which mail readers draw, as
 * they will not SVG. It is all ASCII, so it survives a mail with the wrong character set.
 */
#pragma once

#include "common/util.h"

void page_begin(const char *title);
void page_end(void);

/* Any bytes at all, as text. Those that are not printable UTF-8 are shown as \xNN. */
void page_text(const char *text);

/* The same for a name, which is kept from reordering the text around it. */
void page_name(const char *name);

struct slice {
    const char *colour; /* a class of the style sheet */
    const char *label;
    int64_t files, bytes;
};

/* A bar that is split by bytes, with a legend. No slice that has a file is too thin to see. */
void page_bar(const struct slice *slices, size_t count);

void page_progress(int percent);

struct column {
    const char *label;
    int64_t found, healed;
};

/* `most` is the count that fills the height, so that several charts can share a scale. */
void page_columns(const struct column *columns, size_t count, int64_t most);
