/* crcfs-sum -c: the check of crcfs-verify --manifest, reported as sha256sum does. */
#pragma once

#include "crc/checksum.h"
#include "crc/pipeline.h"

struct check_options {
    struct checksum_list sums; /* what a line's sums are, if it does not say */
    bool json, quiet, silent, ignores_missing, finds_unlisted;
};

/* Names start from the working directory, or in a bag from that. Returns the exit status. */
int check_manifest(const char *manifest, const struct check_options *options,
                   const struct pipeline_config *config);
