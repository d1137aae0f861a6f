// Turns floats into the bytes that `multiply` takes.
//
// A row is cut into groups, each with its own scale. A Hadamard rotation of the group, in activations and
// weights alike, first spreads the few huge channels over the rest; without it they take the whole range.
//
// With SHORT_SUMS, the 32 products of a *run* go into two 16-bit sums: the first two bytes of each quad into one, and the
// last two into the other. A sum of products is at most the product of the two sides' lengths, so no sum can overflow while
// each half of a run, on each side, has a length of at most 181. Each half on the left has a whole-number factor of its own,
// with which it takes all of that length.
#pragma once
#include <math.h>

#include "maths.h"

enum {
    GROUP = 256,
    SLOT = GROUP + 64,  // A quantised group: its bytes, then its scale, and its runs' factors.
    // Bytes are stored four vectors at a time, in the order of `narrowed`. Both sides of a product use that order.
    CHUNK = 4 * LANES,
    RUN = 32,
    PANEL = VECTORS * LANES,  // The columns of a tile.
    SIGNED = 128,             // The byte that stands for zero.
    UNSIGNED = 0,
};

// Rounding a half's 16 numbers adds at most 4 to this. A lone large channel rotates into equal magnitudes, which become
// exactly 44.
#define RUN_LENGTH 176.0f
#define LARGEST_FACTOR 4000  // The 16 sums of a group then fit in 32 bits.

// One group of a panel's columns: the right side of a product.
struct tile {
    ints offsets[SHORT_SUMS ? 0 : VECTORS];  // They undo the shift in the left side's bytes.
    floats scales[VECTORS];
    ints quads[][VECTORS];
};

INLINE size_t tile_bytes(int depth) { return sizeof(struct tile) + (size_t)depth * PANEL; }
INLINE float *scale_of(char *slot) { return (float *)(slot + GROUP); }
INLINE char *factors_of(char *slot) { return slot + GROUP + 32; }

// The channel that a stored byte comes from.
INLINE int channel_of(int quad, int byte) { return quad / LANES * CHUNK + quad % 4 * LANES + quad % LANES / 4 * 4 + byte; }

// Random signs come first, or a row of like values would rotate into one huge one.
static float signs[GROUP];

__attribute__((constructor)) static void draw_signs(void) {
    uint32_t state = 1;
    for (int i = 0; i < GROUP; i++) signs[i] = (state = state * 1664525 + 1013904223) >> 31 ? -1 : 1;
}

INLINE void butterflies(floats *x, const int count) {
    UNROLLED for (int bit = 1; bit < count; bit *= 2) {
        UNROLLED for (int pair = 0; pair < count / 2; pair++) {
            int v = pair / bit * 2 * bit + pair % bit;
            floats low = x[v], high = x[v + bit];
            x[v] = low + high;
            x[v + bit] = low - high;
        }
    }
}

// Values that may be multiplied and shifted, channel by channel, as they are read.
struct channels {
    const float *values;
    bool balanced;
    const float *factors, *shifts;
};

// The result is sqrt(size) times as long. A quarter of a group fits in the registers, so the quarters are rotated first.
INLINE void rotate_group(floats *rotated, struct channels source, const int size) {
    const int count = size / CHUNK;
    ROLLED for (int quarter = 0; quarter < 4; quarter++) {
        floats x[GROUP / CHUNK];
        UNROLLED for (int v = 0; v < count; v++) {
            int c = (quarter * count + v) * LANES;
            x[v] = AT(source.values + c);
            if (source.balanced) x[v] = x[v] * AT(source.factors + c) + AT(source.shifts + c);
            x[v] *= AT(signs + c);
        }
        UNROLLED for (int bit = 1; bit < LANES; bit *= 2) {
            floats sign = as_floats(((lane_numbers() & bit) != 0) | 1);
            UNROLLED for (int v = 0; v < count; v++) x[v] = x[v] * sign + swapped(x[v], bit);
        }
        butterflies(x, count);
        UNROLLED for (int v = 0; v < count; v++) rotated[4 * v + quarter] = x[v];
    }
    UNROLLED for (int chunk = 0; chunk < count; chunk++) butterflies(rotated + 4 * chunk, 4);
}

#if SHORT_SUMS
// For each lane of a chunk, the squared length of its half of a run.
INLINE floats squared_run_lengths(const floats x[4]) {
    floats squares = (x[0] * x[0] + x[1] * x[1]) + (x[2] * x[2] + x[3] * x[3]);
    squares += swapped(squares, 1);
    return squares + swapped(squares, 4);
}

// Stores the whole numbers next above `sizes` as the factors of a chunk's runs, and gives them.
INLINE floats store_factors(char *slot, int chunk, floats sizes) {
    ints factors = __builtin_convertvector(sizes, ints) + 1;
    words both = (words)factors | (words)swapped((floats)factors, 2) << 16;
    UNROLLED for (int run = 0; run < CHUNK / RUN; run++)
        memcpy(factors_of(slot) + 4 * (chunk * CHUNK / RUN + run), &(uint32_t){both[run * RUN / 4]}, 4);
    return as_floats(factors);
}

// Gives the group's scale, and for each lane of each chunk the step in which its values are counted.
INLINE float choose_steps(floats *steps, char *slot, const floats *x, const int size) {
    floats longest = all(1e-14f);
    UNROLLED for (int chunk = 0; chunk < size / CHUNK; chunk++, x += 4) {
        floats peaks = larger(larger(magnitude(x[0]), magnitude(x[1])), larger(magnitude(x[2]), magnitude(x[3])));
        peaks = larger(peaks, swapped(peaks, 1));
        peaks = larger(peaks, swapped(peaks, 4));
        steps[chunk] = larger(peaks * (RUN_LENGTH / 127), square_root(squared_run_lengths(x)));
        longest = larger(longest, steps[chunk]);
    }
    float unit = largest_of(longest) * (1.0f / LARGEST_FACTOR), scale = unit * (1 / RUN_LENGTH);
    UNROLLED for (int chunk = 0; chunk < size / CHUNK; chunk++)
        steps[chunk] = store_factors(slot, chunk, steps[chunk] * (1 / unit)) * scale;
    return scale;
}
#else
INLINE float choose_steps(floats *steps, char *slot, const floats *x, const int size) {
    floats peaks[2] = {all(1e-12f), all(1e-12f)};
    UNROLLED for (int v = 0; v < size / LANES; v++) peaks[v % 2] = larger(peaks[v % 2], magnitude(x[v]));
    float scale = largest_of(larger(peaks[0], peaks[1])) * (1.0f / 127);
    UNROLLED for (int chunk = 0; chunk < size / CHUNK; chunk++) steps[chunk] = all(scale);
    return scale;
}
#endif

// With two terms, the next slot holds what rounding lost. `factor` multiplies the values.
INLINE void quantise_group(char *slot, struct channels source, const int size, const int terms, float factor) {
    floats x[GROUP / LANES];
    rotate_group(x, source, size);
    for (int term = 0; term < terms; term++, slot += SLOT) {
        floats steps[GROUP / CHUNK], inverses[GROUP / CHUNK];
        float scale = choose_steps(steps, slot, x, size);
        UNROLLED for (int chunk = 0; chunk < size / CHUNK; chunk++) inverses[chunk] = 1 / steps[chunk];
        UNROLLED for (int chunk = 0; chunk < size / CHUNK; chunk++) {
            floats *values = x + 4 * chunk;
            ints rounded[4];
            UNROLLED for (int v = 0; v < 4; v++) {
                rounded[v] = nearest(values[v] * inverses[chunk] + (float)(SIGNED - BYTE_SHIFT));
                if (terms > 1) values[v] -= as_floats(rounded[v] - (SIGNED - BYTE_SHIFT)) * steps[chunk];
            }
            *(ints *)(slot + chunk * CHUNK) = narrowed(rounded);
        }
        *scale_of(slot) = scale * (factor / size);  // Both sides were rotated.
    }
}

// For each column of one vector, the smallest step in which its values can be counted.
INLINE floats column_steps(floats (*source)[VECTORS], int v, int depth) {
    floats peak = all(1e-12f), longest = {0};
#if SHORT_SUMS
    for (int first = 0; first < depth / 4; first += RUN / 4) {
        UNROLLED for (int half = 0; half < 2; half++) {
            floats squares = {0}, (*run)[VECTORS] = source + channel_of(first, 2 * half);
            UNROLLED for (int quad = 0; quad < RUN / 4; quad++) {
                floats a = run[channel_of(quad, 0)][v], b = run[channel_of(quad, 1)][v];
                // Two neighbouring products saturate unless their weights add up to 128 or less.
                peak = larger(peak, larger(larger(magnitude(a), magnitude(b)), magnitude(a + b)));
                squares += a * a + b * b;
            }
            longest = larger(longest, squares);
        }
    }
#else
    for (int row = 0; row < depth; row += 2) peak = larger(peak, larger(magnitude(source[row][v]), magnitude(source[row + 1][v])));
#endif
    return larger(square_root(longest) * (1 / RUN_LENGTH), peak * (1.0f / 127));
}

// `source` is [depth][PANEL], with depth in whole chunks. It is left with what rounding lost.
static void pack_tile(struct tile *tile, floats (*source)[VECTORS], int depth, int zero) {
    for (int v = 0; v < VECTORS; v++) {
        floats scale = column_steps(source, v, depth), inverse = 1 / scale, sum = {0};
        for (int quad = 0; quad < depth / 4; quad++) {
            floats rounded[4], (*rows)[VECTORS] = source + channel_of(quad, 0);
            UNROLLED for (int byte = 0; byte < 4; byte++) {
                rounded[byte] = rows[byte][v] * inverse + ROUNDER;
                rows[byte][v] -= (rounded[byte] - ROUNDER) * scale;
                sum += rounded[byte] - ROUNDER;
            }
            tile->quads[quad][v] = (ints)interleaved(rounded);
        }
#if defined(__ARM_FEATURE_MATMUL_INT8)
        // Its instruction takes eight bytes of each of two columns.
        for (int quad = 0; quad < depth / 4; quad += 2) {
            ints first = tile->quads[quad][v], second = tile->quads[quad + 1][v];
            tile->quads[quad][v] = vzip1q_s32(first, second);
            tile->quads[quad + 1][v] = vzip2q_s32(first, second);
        }
#endif
#if !SHORT_SUMS
        tile->offsets[v] = __builtin_convertvector(sum, ints) * (BYTE_SHIFT - zero);
#endif
        tile->scales[v] = scale;
    }
}

INLINE void set_column(floats (*panel)[VECTORS], int column, const float *source, const int size) {
    floats rotated[GROUP / LANES];
    rotate_group(rotated, (struct channels){source}, size);
    for (int row = 0; row < size; row++) ((float *)panel[row])[column] = ((float *)rotated)[row];
}

INLINE size_t matrix_bytes(int64_t columns, int64_t depth) {
    return columns / PANEL * (depth / GROUP) * tile_bytes(GROUP);
}

// `weight` is [columns][depth]. Each term is a matrix of tiles, [panel][group].
static void pack_matrix(char *packed, const float *weight, int64_t columns, int64_t depth, int terms) {
    floats panel[GROUP][VECTORS];
    for (int64_t first = 0; first < columns; first += PANEL) {
        for (int64_t start = 0; start < depth; start += GROUP, packed += tile_bytes(GROUP)) {
            for (int column = 0; column < PANEL; column++)
                set_column(panel, column, weight + (first + column) * depth + start, GROUP);
            for (int term = 0; term < terms; term++)
                pack_tile((struct tile *)(packed + term * matrix_bytes(columns, depth)), panel, GROUP, SIGNED);
        }
    }
}
