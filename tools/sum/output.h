/* What crcfs-sum prints. */
#pragma once

#include "common/json.h"
#include "crc/sum.h"
#include "tools/sum/input.h"

struct format {
    enum sum_id columns[SUM_COUNT];
    size_t column_count;
    sum_set set; /* of the columns */
    bool base64, json;
};

/* In hex, or in base64. */
struct short_text output_value(const struct format *format, enum sum_id id, uint64_t value);

/* An object with the input's path, offset and length. */
json_object *output_object(const struct input *input, uint64_t length);

/* Prints an input's sums, as text or as JSON. */
void output_line(const struct format *format, const struct input *input, uint64_t length,
                 const struct sums *sums);
