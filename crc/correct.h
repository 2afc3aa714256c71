/* Finding a flipped bit from a CRC. */
#pragma once

#include "crc/sum.h"

/*
 * Flips the one bit of `data` that gives it the CRC `wanted`, if there is such a bit. Worse damage
 * can pass for it, 1 time in 8,192 with 32 bits over 64 KiB, so confirm the result by another sum.
 */
bool crc_correct_bit(enum sum_id id, uint8_t *data, size_t size, uint64_t wanted);
