/* The two things that crcfs-sum does with files. Each consumes them, and returns the status. */
#pragma once

#include "crc/pipeline.h"
#include "tools/sum/output.h"

/* Prints a line for each input, in order. */
int sum_inputs(struct inputs *inputs, const struct format *format,
               const struct pipeline_config *config);

/* Prints a table for each input: every sum, with its rate on each engine. */
int compare_inputs(struct inputs *inputs, const struct format *format,
                   const struct pipeline_config *config);
