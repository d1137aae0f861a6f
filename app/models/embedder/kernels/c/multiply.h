// The product of quantised rows and packed tiles. Linear layers and both halves of attention use it.
#pragma once
#include "sums.h"

INLINE float *row_of(struct view view, int64_t row) { return (float *)(view.start + row * view.stride); }

INLINE struct view moved(struct view view, int64_t rows, int64_t bytes) {
    return (struct view){view.start + rows * view.stride + bytes, view.stride};
}

struct product {
    struct view in, addend, out;
    int64_t group_bytes;  // From one group of `in` to the next.
    const char *tiles;
    int64_t panel_bytes;  // From one panel's tiles to the next's.
    int rows, columns, depth;
    int zero;  // The byte of `in` that stands for zero.
};

INLINE void multiply_rows(const int rows, const int zero, struct view in, const struct tile *tile, const struct offsets *offsets,
                          int depth, struct view addend, struct view out, struct lookahead ahead) {
    _Alignas(64) ints sums[ROWS][VECTORS];
    sum_products(rows, zero, sums, in, tile, offsets, depth, ahead);
    floats scales[VECTORS];
    UNROLLED for (int v = 0; v < VECTORS; v++) scales[v] = tile->scales[v];
    UNROLLED for (int r = 0; r < rows; r++) {
        float scale = *scale_of(in.start + r * in.stride);
        floats *row = (floats *)row_of(out, r), *before = (floats *)row_of(addend, r);
        UNROLLED for (int v = 0; v < VECTORS; v++) row[v] = as_floats(sums[r][v]) * scales[v] * scale + before[v];
    }
}

// The next tile is fetched from memory meanwhile, evenly.
INLINE void multiply_tile(int rows, const int zero, struct view in, const struct tile *tile, const char *next, int depth,
                          struct view addend, struct view out) {
    int fetches = depth / 16 * FETCHES;
    struct lookahead ahead = {next, count_of(tile_bytes(depth), count_of(rows, ROWS) * fetches)};
    struct offsets offsets;
    if (zero) find_offsets(&offsets, tile, depth);
    for (; rows >= ROWS; rows -= ROWS, ahead.address += fetches * ahead.advance) {
        multiply_rows(ROWS, zero, in, tile, &offsets, depth, addend, out, ahead);
        in = moved(in, ROWS, 0);
        addend = moved(addend, ROWS, 0);
        out = moved(out, ROWS, 0);
    }
    UNROLLED for (int rest = 1; rest < ROWS; rest++) {
        if (rows == rest) multiply_rows(rest, zero, in, tile, &offsets, depth, addend, out, ahead);
    }
}

// Columns come in whole panels, and depth in whole chunks. A group of `in` meets every panel while it is in the cache.
static __attribute__((noinline)) void multiply(struct product p) {
    for (int start = 0; start < p.depth; start += GROUP, p.addend = p.out, p.in.start += p.group_bytes) {
        int depth = least(GROUP, p.depth - start);
        const char *tiles = p.tiles;
        p.tiles += tile_bytes(GROUP);
        for (int column = 0; column < p.columns; column += PANEL, tiles += p.panel_bytes) {
            struct view addend = moved(p.addend, 0, column * sizeof(float)), out = moved(p.out, 0, column * sizeof(float));
            const char *next = tiles + p.panel_bytes;
            if (column + PANEL == p.columns) next = start + GROUP < p.depth ? p.tiles : tiles + tile_bytes(depth);
            const struct tile *tile = (const struct tile *)tiles;
            if (SHORT_SUMS && p.zero == UNSIGNED) multiply_tile(p.rows, UNSIGNED, p.in, tile, next, depth, addend, out);
            else multiply_tile(p.rows, SIGNED, p.in, tile, next, depth, addend, out);
        }
    }
}
