/* What crcfs-sum prints. */
#pragma once

#include "crc/fixity.h"
#include "fs/jobs/manifest/writing.h"
#include "tools/sum/input.h"

struct format {
    struct line_style style;
    bool json;
};

/* In hex, or in base64. */
struct checksum_text output_value(const struct format *format, const struct checksums *sums,
                                  checksum_id id);

/* An object with the input's path, offset and length. */
json_object *output_object(const struct input *input, uint64_t length);

/* Prints an input's sums, as text or as JSON. */
void output_line(const struct format *format, const struct input *input,
                 const struct fixity *fixity);
