// Turns floats into the bytes that `multiply` takes.
//
// A row is cut into groups, each with its own scale. A Hadamard rotation of the group, in activations and
// weights alike, first spreads the few huge channels over the rest; without it they take the whole range.
#pragma once
#include "maths.h"

enum {
    GROUP = 256,
    SLOT = GROUP + 64,  // A quantised group: its bytes, then its scale.
    // Bytes are stored four vectors at a time, interleaved. Both sides of a product use that order.
    CHUNK = 4 * LANES,
    PANEL = VECTORS * LANES,  // The columns of a tile.
    SIGNED = 128,             // The byte that stands for zero.
    UNSIGNED = 0,
};

// One group of a panel's columns: the right side of a product.
struct tile {
    ints offsets[VECTORS];  // They undo the shift in the left side's bytes.
    floats scales[VECTORS];
    ints quads[][VECTORS];
};

INLINE size_t tile_bytes(int depth) { return sizeof(struct tile) + (size_t)depth * PANEL; }
INLINE float *scale_of(char *slot) { return (float *)(slot + GROUP); }

// Random signs come first, or a row of like values would rotate into one huge one.
static float signs[GROUP];

__attribute__((constructor)) static void draw_signs(void) {
    uint32_t state = 1;
    for (int i = 0; i < GROUP; i++) signs[i] = (state = state * 1664525 + 1013904223) >> 31 ? -1 : 1;
}

// The result is sqrt(size) times as long.
INLINE void rotate_group(floats *rotated, const float *source, const int size) {
    UNROLLED for (int v = 0; v < size / LANES; v++) {
        floats x = AT(source + v * LANES) * AT(signs + v * LANES);
        UNROLLED for (int bit = 1; bit < LANES; bit *= 2) {
            floats sign = __builtin_convertvector(((lane_numbers() & bit) != 0) | 1, floats);
            x = x * sign + swapped(x, bit);
        }
        rotated[v] = x;
    }
    UNROLLED for (int bit = 1; bit < size / LANES; bit *= 2) {
        UNROLLED for (int pair = 0; pair < size / LANES / 2; pair++) {
            int v = pair / bit * 2 * bit + pair % bit;
            floats low = rotated[v], high = rotated[v + bit];
            rotated[v] = low + high;
            rotated[v + bit] = low - high;
        }
    }
}

INLINE void store_chunk(char *bytes, const floats rounded[4]) {
    *(words *)bytes = interleaved(rounded) ^ BYTE_SHIFT * 0x01010101u;
}

// With two terms, the next slot holds what rounding lost. `factor` multiplies the values.
INLINE void quantise_group(char *slot, const float *source, const int size, const int terms, float factor) {
    floats x[GROUP / LANES];
    rotate_group(x, source, size);
    for (int term = 0; term < terms; term++, slot += SLOT) {
        floats peaks[2] = {all(1e-12f), all(1e-12f)};
        UNROLLED for (int v = 0; v < size / LANES; v++) peaks[v % 2] = larger(peaks[v % 2], magnitude(x[v]));
        float scale = largest_of(larger(peaks[0], peaks[1])) * (1.0f / 127), inverse = 1 / scale;
        UNROLLED for (int chunk = 0; chunk < size / CHUNK; chunk++) {
            floats rounded[4], *values = x + 4 * chunk;
            UNROLLED for (int v = 0; v < 4; v++) {
                rounded[v] = values[v] * inverse + (ROUNDER + SIGNED);
                if (terms > 1) values[v] -= (rounded[v] - (ROUNDER + SIGNED)) * scale;
            }
            store_chunk(slot + chunk * CHUNK, rounded);
        }
        *scale_of(slot) = scale * (factor / size);  // Both sides were rotated.
    }
}

// `source` is [depth][PANEL], with depth in whole chunks. It is left with what rounding lost.
static void pack_tile(struct tile *tile, floats (*source)[VECTORS], int depth, int zero) {
    for (int v = 0; v < VECTORS; v++) {
        floats peak = all(1e-12f), sum = {0};
        for (int quad = 0; quad < depth / 4; quad++) {
            UNROLLED for (int pair = 0; pair < 2; pair++) {
                int row = quad / LANES * CHUNK + quad % LANES + 2 * pair * LANES;
                floats first = source[row][v], second = source[row + LANES][v];
                floats both = larger(magnitude(first), magnitude(second));
                // A pair cannot overflow while its sum is within 128, which costs less than halving the range.
                peak = larger(peak, PAIRS_SATURATE ? larger(both, magnitude(first + second)) : both);
            }
        }
        floats scale = peak * (1.0f / 127), inverse = 1 / scale;
        for (int quad = 0; quad < depth / 4; quad++) {
            floats rounded[4];
            UNROLLED for (int byte = 0; byte < 4; byte++) {
                floats *value = &source[quad / LANES * CHUNK + quad % LANES + byte * LANES][v];
                rounded[byte] = *value * inverse + ROUNDER;
                *value -= (rounded[byte] - ROUNDER) * scale;
                sum += rounded[byte] - ROUNDER;
            }
            tile->quads[quad][v] = (ints)interleaved(rounded);
        }
        tile->offsets[v] = __builtin_convertvector(sum, ints) * (BYTE_SHIFT - zero);
        tile->scales[v] = scale;
    }
}

INLINE void set_column(floats (*panel)[VECTORS], int column, const float *source, const int size) {
    floats rotated[GROUP / LANES];
    rotate_group(rotated, source, size);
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
