// The innermost loop: the whole-number sums of a few rows of bytes times one tile, in each set's quickest way.
#pragma once
#include "quantise.h"

// Rows in memory.
struct view {
    char *start;
    int64_t stride;
};

// Memory that the loop fetches meanwhile. It makes FETCHES fetches for each 16 bytes of depth, each `advance` further on.
struct lookahead {
    const char *address;
    int64_t advance;
};

enum { FETCHES = PANEL / 8 };

INLINE void fetch_ahead(struct lookahead *ahead, const int depth) {
    UNROLLED for (int n = 0; n < depth / 16 * FETCHES; n++) __builtin_prefetch(ahead->address += ahead->advance, 0, 2);
}

INLINE ints load_quad(const char *bytes) {
    int32_t quad;
    memcpy(&quad, bytes, sizeof quad);
    return quad - (ints){0};
}

#if SHORT_SUMS
// For each run, what undoes the shift in the left side's bytes. Kept in the tile, it would make the weights an eighth larger.
struct offsets {
    _Alignas(64) ints of_run[GROUP / RUN][VECTORS];
};

INLINE void find_offsets(struct offsets *offsets, const struct tile *tile, int depth) {
    typedef uint16_t shorts __attribute__((vector_size(4 * LANES)));
    for (int run = 0; run < depth / RUN; run++) {
        UNROLLED for (int v = 0; v < VECTORS; v++) {
            shorts sum = {0};
            UNROLLED for (int quad = 0; quad < RUN / 4; quad++)
                sum -= (shorts)multiply_pairs((ints)(SIGNED * 0x01010101u - (words){0}), tile->quads[run * RUN / 4 + quad][v]);
            offsets->of_run[run][v] = (ints)sum;
        }
    }
}

// Widening takes a multiplier, so it is done only once a run. Until then a sum may wrap around, as the offset wraps it back.
INLINE void sum_products(const int rows, const int zero, ints sums[ROWS][VECTORS], struct view in, const struct tile *tile,
                         const struct offsets *offsets, int depth, struct lookahead ahead) {
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < VECTORS; v++) sums[r][v] = (ints){0};
    const ints *weights = tile->quads[0], *offset = offsets->of_run[0];
    const char *bytes = in.start, *end = bytes + depth, *factors = factors_of(in.start);
    do {
        ints shorts[ROWS][VECTORS];
        fetch_ahead(&ahead, RUN);
        UNROLLED for (int quad = 0; quad < RUN / 4; quad++, weights += VECTORS) {
            UNROLLED for (int r = 0; r < rows; r++) {
                ints quads = load_quad(bytes + r * in.stride + 4 * quad), pairs[VECTORS];
                UNROLLED for (int v = 0; v < VECTORS; v++) pairs[v] = multiply_pairs(quads, weights[v]);
                UNROLLED for (int v = 0; v < VECTORS; v++)
                    shorts[r][v] = quad ? add_shorts(shorts[r][v], pairs[v]) : zero ? add_shorts(pairs[v], offset[v]) : pairs[v];
            }
        }
        UNROLLED for (int r = 0; r < rows; r++) {
            ints factor = load_quad(factors + r * in.stride);
            UNROLLED for (int v = 0; v < VECTORS; v++) add_widened(&sums[r][v], shorts[r][v], factor);
        }
        offset += VECTORS;
        factors += 4;
    } while ((bytes += RUN) < end);
}

#else
struct offsets {};  // The tile has them.

INLINE void find_offsets(struct offsets *offsets, const struct tile *tile, int depth) {}

#if defined(__ARM_FEATURE_MATMUL_INT8)
INLINE ints low_halves(ints a, ints b) { return (ints)vzip1q_s64((int64x2_t)a, (int64x2_t)b); }
INLINE ints high_halves(ints a, ints b) { return (ints)vzip2q_s64((int64x2_t)a, (int64x2_t)b); }

// One instruction multiplies two rows by two columns, eight bytes deep. An odd last row is paired with itself.
INLINE void sum_products(const int rows, const int zero, ints sums[ROWS][VECTORS], struct view in, const struct tile *tile,
                         const struct offsets *offsets, int depth, struct lookahead ahead) {
    ints squares[ROWS / 2][2 * VECTORS] = {0};
    const ints *weights = tile->quads[0];
    const char *bytes = in.start, *end = bytes + depth;
    do {
        fetch_ahead(&ahead, 16);
        UNROLLED for (int half = 0; half < 2; half++, weights += 2 * VECTORS) {
            int8x16_t pairs[ROWS / 2];
            UNROLLED for (int r = 0; r < rows; r += 2) {
                const int8_t *first = (const int8_t *)bytes + r * in.stride + 8 * half;
                pairs[r / 2] = vcombine_s8(vld1_s8(first), vld1_s8(first + (r + 1 < rows) * in.stride));
            }
            UNROLLED for (int n = 0; n < 2 * VECTORS; n++) {
                UNROLLED for (int r = 0; r < rows; r += 2)
                    squares[r / 2][n] = vmmlaq_s32(squares[r / 2][n], pairs[r / 2], (int8x16_t)weights[n]);
            }
        }
    } while ((bytes += 16) < end);
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int v = 0; v < VECTORS; v++)
            sums[r][v] = (r % 2 ? high_halves : low_halves)(squares[r / 2][v], squares[r / 2][VECTORS + v]) + tile->offsets[v];
    }
}

#else
#if defined(__x86_64__)
enum { QUADS = 1 };  // How many quads of a row are loaded at once.

INLINE ints load_quads(const char *bytes) { return load_quad(bytes); }
INLINE ints dot_quad(ints sums, ints quads, int quad, ints weights) { return dot(sums, quads, weights); }
#else
enum { QUADS = 4 };

INLINE ints load_quads(const char *bytes) { return *(const ints *)bytes; }

INLINE ints dot_quad(ints sums, ints quads, int quad, ints weights) {
    switch (quad) {
    case 0: return vdotq_laneq_s32(sums, (int8x16_t)weights, (int8x16_t)quads, 0);
    case 1: return vdotq_laneq_s32(sums, (int8x16_t)weights, (int8x16_t)quads, 1);
    case 2: return vdotq_laneq_s32(sums, (int8x16_t)weights, (int8x16_t)quads, 2);
    default: return vdotq_laneq_s32(sums, (int8x16_t)weights, (int8x16_t)quads, 3);
    }
}
#endif

INLINE void sum_products(const int rows, const int zero, ints sums[ROWS][VECTORS], struct view in, const struct tile *tile,
                         const struct offsets *offsets, int depth, struct lookahead ahead) {
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < VECTORS; v++) sums[r][v] = tile->offsets[v];
    const ints *weights = tile->quads[0];
    const char *bytes = in.start, *end = bytes + depth;
    do {
        fetch_ahead(&ahead, 16);
        UNROLLED for (int step = 0; step < 4; step += QUADS) {
            UNROLLED for (int quad = 0; quad < QUADS; quad++, weights += VECTORS) {
                UNROLLED for (int r = 0; r < rows; r++) {
                    ints quads = load_quads(bytes + r * in.stride + 4 * step);
                    UNROLLED for (int v = 0; v < VECTORS; v++) sums[r][v] = dot_quad(sums[r][v], quads, quad, weights[v]);
                }
            }
        }
    } while ((bytes += 16) < end);
}
#endif
#endif
