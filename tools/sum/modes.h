/* The two things that crcfs-sum does. Each consumes the inputs and returns the exit status. */
#pragma once

#include "crc/pipeline.h"
#include "tools/sum/output.h"

int sum_inputs(struct inputs *inputs, const struct format *format,
               const struct pipeline_config *config);
int compare_inputs(struct inputs *inputs, const struct format *format,
                   const struct pipeline_config *config);
