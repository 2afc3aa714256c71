"""Sums and test data that owe nothing to crcfs."""

import random
import zlib

SEGMENT = 65536


def crc32(data):
    return f"{zlib.crc32(data):08x}"


def _reflected_crc(polynomial, bits):
    ones = (1 << bits) - 1
    table = []
    for value in range(256):
        for _ in range(8):
            value = value >> 1 ^ (polynomial if value & 1 else 0)
        table.append(value)

    def crc(data):
        value = ones
        for byte in data:
            value = value >> 8 ^ table[(value ^ byte) & 255]
        return f"{value ^ ones:0{bits // 4}x}"

    return crc


crc32c = _reflected_crc(0x82F63B78, 32)
crc64nvme = _reflected_crc(0x9A6C9329AC4BC9B5, 64)


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)
