// Arithmetic on whole vectors, and on the small whole numbers that size things.
#pragma once
#include "simd.h"

#define LOG2_E 1.44269504f
// A float this large has no fraction, so adding it rounds, and leaves the whole number in the low bits.
#define ROUNDER 0x1.8p23f

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t count_of(int64_t total, int64_t size) { return (total + size - 1) / size; }
INLINE int64_t padded(int64_t total, int64_t size) { return count_of(total, size) * size; }

INLINE floats magnitude(floats x) { return (floats)((words)x & 0x7fffffff); }

INLINE float total_of(floats x) {
    UNROLLED for (int bit = 1; bit < LANES; bit *= 2) x += swapped(x, bit);
    return x[0];
}

INLINE float largest_of(floats x) {
    UNROLLED for (int bit = 1; bit < LANES; bit *= 2) x = larger(x, swapped(x, bit));
    return x[0];
}

// Good to 1 in 10,000, for x up to 60. It stops at 2^-60, as subnormal numbers are slow.
INLINE floats power_of_two(floats x) {
    x = larger(x, all(-60));
    floats rounded = x + ROUNDER, fraction = x - (rounded - ROUNDER);
    floats power = ((0.05517167f * fraction + 0.24261112f) * fraction + 0.69326099f) * fraction + 0.99992807f;
    return (floats)((words)power + ((words)rounded << 23));
}

// x times the logistic function of y, given -y * LOG2_E.
INLINE floats gated(floats x, floats exponent) { return quotient(x, 1 + power_of_two(smaller(exponent, all(60)))); }

// The low byte of each of four vectors, interleaved.
INLINE words interleaved(const floats rounded[4]) {
    words low = ((words)rounded[0] & 255) | (words)rounded[1] << 8;
    return (low & 0xffff) | (((words)rounded[2] << 16) & 0xff0000) | (words)rounded[3] << 24;
}
