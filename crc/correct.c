#include "crc/correct.h"

#include "crc/algorithm.h"

/* Flipping the last bit changes a CRC by x^w mod P, and each bit before it by x times as much. */
bool crc_correct_bit(enum sum_id id, uint8_t *data, size_t size, uint64_t wanted)
{
    uint64_t syndrome = sums_compute(SUM_BIT(id), data, size).value[id] ^ wanted;
    uint64_t polynomial = algorithms[id].polynomial, change = polynomial;

    for (size_t bit = 8 * size; bit-- > 0;) {
        if (change == syndrome) {
            data[bit / 8] ^= (uint8_t)(1U << bit % 8);
            return true;
        }
        change = change >> 1 ^ (polynomial & -(change & 1));
    }
    return false;
}
