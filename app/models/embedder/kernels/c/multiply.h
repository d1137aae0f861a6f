// The product of quantised rows and packed tiles. Linear layers and both halves of attention use it.
#pragma once
#include "quantise.h"

// Rows in memory.
struct view {
    char *start;
    int64_t stride;
};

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
};

enum { PREFETCHES = (PANEL + 31) / 32 };

INLINE void multiply_rows(const int rows, struct view in, const struct tile *tile, int depth, struct view addend,
                          struct view out, const char *ahead, int64_t advance) {
    ints sums[ROWS][VECTORS];
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < VECTORS; v++) sums[r][v] = tile->offsets[v];
    const ints *weights = tile->quads[0];
    const char *bytes = in.start, *end = bytes + depth;
    do {
        UNROLLED for (int n = 0; n < PREFETCHES; n++) __builtin_prefetch(ahead += advance, 0, 2);
        UNROLLED for (int quad = 0; quad < QUADS; quad++) {
            UNROLLED for (int r = 0; r < rows; r++) {
                ints quads = load_quads(bytes + r * in.stride);
                UNROLLED for (int v = 0; v < VECTORS; v++) sums[r][v] = dot(sums[r][v], quads, quad, weights[v]);
            }
            weights += VECTORS;
        }
    } while ((bytes += 4 * QUADS) < end);
    UNROLLED for (int r = 0; r < rows; r++) {
        float scale = *scale_of(in.start + r * in.stride);
        floats *row = (floats *)row_of(out, r), *before = (floats *)row_of(addend, r);
        UNROLLED for (int v = 0; v < VECTORS; v++) {
            floats sum = __builtin_convertvector(sums[r][v], floats) * tile->scales[v];
            row[v] = sum * scale + before[v];
        }
    }
}

// The next tile is fetched from memory meanwhile, evenly.
static void multiply_tile(int rows, struct view in, const struct tile *tile, int depth, struct view addend, struct view out) {
    const char *ahead = (const char *)tile + tile_bytes(depth);
    int fetches = depth / (4 * QUADS) * PREFETCHES;
    int advance = count_of(tile_bytes(depth), count_of(rows, ROWS) * fetches);
    for (; rows >= ROWS; rows -= ROWS, ahead += fetches * advance) {
        multiply_rows(ROWS, in, tile, depth, addend, out, ahead, advance);
        in = moved(in, ROWS, 0);
        addend = moved(addend, ROWS, 0);
        out = moved(out, ROWS, 0);
    }
    UNROLLED for (int rest = 1; rest < ROWS; rest++) {
        if (rows == rest) multiply_rows(rest, in, tile, depth, addend, out, ahead, advance);
    }
}

// Columns come in whole panels, and depth in whole chunks.
static void multiply(struct product p) {
    for (int column = 0; column < p.columns; column += PANEL, p.tiles += p.panel_bytes) {
        struct view addend = moved(p.addend, 0, column * sizeof(float)), out = moved(p.out, 0, column * sizeof(float));
        for (int group = 0; group * GROUP < p.depth; group++, addend = out) {
            multiply_tile(p.rows, moved(p.in, 0, group * p.group_bytes),
                          (const struct tile *)(p.tiles + group * tile_bytes(GROUP)),
                          least(GROUP, p.depth - group * GROUP), addend, out);
        }
    }
}
