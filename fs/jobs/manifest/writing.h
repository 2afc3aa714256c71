/* Writing manifests that other programs read rightly. The caller frees each name. */
#pragma once

#include <stdio.h>

#include "crc/checksum.h"

/* `path`, with ./ before it if some reader would take its start for anything but a name. */
char *unmistakable_name(const char *path);

/* The same for an SFV and for hashdeep, or NULL if the form cannot hold it. */
char *sfv_name(const char *path);
char *hashdeep_name(const char *path);

/* As a field of CSV, quotes and all, that a spreadsheet shows as it is. */
char *csv_name(const char *path);

struct line_style {
    struct checksum_list columns;
    bool tag; /* a line for each, in the BSD form */
    bool base64;
};

/* As sha256sum does, with a backslash before a line whose name has escapes. */
void write_sums(FILE *stream, const struct line_style *style, const struct checksums *sums,
                const char *name);
