// The operations that only Parakeet's conformer needs. They take one sequence at a time.
#pragma once
#include "rowwise.h"

#define LAYER_NORM_EPSILON 1e-5f

// Operands: the rows, a weight and a bias.
static void layer_norm(const struct op *op, const struct area *a) {
    struct view out = view_of(a, &op->out), in = view_of(a, &op->in[0]);
    const float *weight = row_of(view_of(a, &op->in[1]), 0), *bias = row_of(view_of(a, &op->in[2]), 0);
    for (int64_t r = 0, width = a->columns; r < a->rows; r++) {
        const float *x = row_of(in, r);
        float *y = row_of(out, r);
        floats sums[4] = {0}, squares[4] = {0};
        for (int64_t c = 0; c < width; c += 4 * LANES) {
            UNROLLED for (int v = 0; v < 4; v++) sums[v] += AT(x + c + v * LANES);
        }
        float mean = total_of((sums[0] + sums[1]) + (sums[2] + sums[3])) / width;
        for (int64_t c = 0; c < width; c += 4 * LANES) {
            UNROLLED for (int v = 0; v < 4; v++) {
                floats centred = AT(x + c + v * LANES) - mean;
                squares[v] += centred * centred;
            }
        }
        float variance = total_of((squares[0] + squares[1]) + (squares[2] + squares[3])) / width;
        float inverse = 1 / sqrtf(variance + LAYER_NORM_EPSILON);
        for (int64_t c = 0; c < width; c += LANES) AT(y + c) = (AT(x + c) - mean) * inverse * AT(weight + c) + AT(bias + c);
    }
}

// Channel by channel, over a row and as many rows on each side. The kernel is [tap][channel].
static void convolve(const struct op *op, const struct area *a) {
    struct view out = view_of(a, &op->out), in = view_of(a, &op->in[0]);
    const float *kernel = row_of(view_of(a, &op->in[1]), 0);
    int64_t side = op->arguments[0] / 2, width = a->columns;
    for (int64_t r = 0; r < a->rows; r++) {
        int64_t first = -least(side, a->row + r), last = least(side, a->memory->rows - 1 - a->row - r);
        for (int64_t c = 0; c < width; c += 4 * LANES) {
            floats sums[4] = {0};
            for (int64_t step = first; step <= last; step++) {
                const float *x = row_of(in, r + step) + c, *w = kernel + (side + step) * width + c;
                UNROLLED for (int v = 0; v < 4; v++) sums[v] += AT(x + v * LANES) * AT(w + v * LANES);
            }
            memcpy(row_of(out, r) + c, sums, sizeof sums);
        }
    }
}

// A block of queries and keys, or of queries and vectors of values, whose sums fit in 16 registers.
enum { BLOCK_QUERIES = 4, BLOCK_KEYS = 3, BLOCK_VALUES = 2 };

// Lane n of the result, for n under 4, is the total of x[n].
INLINE floats four_totals(floats x0, floats x1, floats x2, floats x3) {
    ints odd = (lane_numbers() & 1) != 0, upper = (lane_numbers() & 2) != 0;
#define FOLD(low, high, mask, bit) \
    ((floats)(((ints)low & ~mask) | ((ints)high & mask)) + swapped((floats)(((ints)high & ~mask) | ((ints)low & mask)), bit))
    floats first = FOLD(x0, x1, odd, 1), second = FOLD(x2, x3, odd, 1), totals = FOLD(first, second, upper, 2);
#undef FOLD
    UNROLLED for (int bit = 4; bit < LANES; bit *= 2) totals += swapped(totals, bit);
    return totals;
}

// Writes `scores` as [head][key][query], with room for `room` keys. The heads are the inner loop, so that keys are read in order.
static void score_keys(float *scores, int64_t room, const float *queries, struct view keys, int64_t count, int64_t width,
                       int64_t size) {
    for (int64_t first = 0; first < count; first += BLOCK_KEYS) {
        const float *key[BLOCK_KEYS];
        UNROLLED for (int k = 0; k < BLOCK_KEYS; k++) key[k] = row_of(keys, least(first + k, count - 1));
        float *score = scores + first * BLOCK_QUERIES;
        for (int64_t start = 0; start < width; start += size, score += room * BLOCK_QUERIES) {
            floats sums[BLOCK_KEYS][BLOCK_QUERIES] = {0};
            for (int64_t c = start; c < start + size; c += LANES) {
                UNROLLED for (int q = 0; q < BLOCK_QUERIES; q++) {
                    floats query = AT(queries + c * BLOCK_QUERIES + q * LANES);
                    UNROLLED for (int k = 0; k < BLOCK_KEYS; k++) sums[k][q] += query * AT(key[k] + c);
                }
            }
            UNROLLED for (int k = 0; k < BLOCK_KEYS; k++) {
                floats totals = four_totals(sums[k][0], sums[k][1], sums[k][2], sums[k][3]);
                memcpy(score + k * BLOCK_QUERIES, &totals, BLOCK_QUERIES * sizeof(float));
            }
        }
    }
}

// Turns one head's scores by content and by distance, each [key][query], into weights, which replace the former.
static void weigh_keys(float *scores, const float *by_distance, int64_t count) {
    int64_t end = padded(count * BLOCK_QUERIES, LANES);
    for (int64_t key = 0; key < count; key++) {
        UNROLLED for (int q = 0; q < BLOCK_QUERIES; q++)
            scores[key * BLOCK_QUERIES + q] += by_distance[(key + BLOCK_QUERIES - 1 - q) * BLOCK_QUERIES + q];
    }
    for (int64_t n = count * BLOCK_QUERIES; n < end; n++) scores[n] = -1e30f;
    floats peaks = AT(scores), totals = {0};
    for (int64_t n = 0; n < end; n += LANES) peaks = larger(peaks, AT(scores + n));
    UNROLLED for (int bit = BLOCK_QUERIES; bit < LANES; bit *= 2) peaks = larger(peaks, swapped(peaks, bit));
    for (int64_t n = 0; n < end; n += LANES) totals += AT(scores + n) = power_of_two((AT(scores + n) - peaks) * LOG2_E);
    UNROLLED for (int bit = BLOCK_QUERIES; bit < LANES; bit *= 2) totals += swapped(totals, bit);
    for (int64_t n = 0; n < end; n += LANES) AT(scores + n) *= 1 / totals;
}

// Adds up the values by their weights, into `mixed`, [query][width]. A few rows of values at a time stay in the cache.
static void mix_values(float *mixed, const float *weights, int64_t room, struct view values, int64_t count, int64_t width,
                       int64_t size) {
    enum { VALUE_ROWS = 16 };
    memset(mixed, 0, BLOCK_QUERIES * width * sizeof *mixed);
    for (int64_t first = 0; first < count; first += VALUE_ROWS) {
        const float *head = weights;
        for (int64_t start = 0, end = least(count, first + VALUE_ROWS); start < width; start += size, head += room * BLOCK_QUERIES) {
            for (int64_t c = start; c < start + size; c += BLOCK_VALUES * LANES) {
                floats sums[BLOCK_QUERIES][BLOCK_VALUES];
                UNROLLED for (int q = 0; q < BLOCK_QUERIES; q++) {
                    UNROLLED for (int v = 0; v < BLOCK_VALUES; v++) sums[q][v] = AT(mixed + q * width + c + v * LANES);
                }
                for (int64_t key = first; key < end; key++) {
                    UNROLLED for (int q = 0; q < BLOCK_QUERIES; q++) {
                        UNROLLED for (int v = 0; v < BLOCK_VALUES; v++)
                            sums[q][v] += head[key * BLOCK_QUERIES + q] * AT(row_of(values, key) + c + v * LANES);
                    }
                }
                UNROLLED for (int q = 0; q < BLOCK_QUERIES; q++) {
                    UNROLLED for (int v = 0; v < BLOCK_VALUES; v++) AT(mixed + q * width + c + v * LANES) = sums[q][v];
                }
            }
        }
    }
}

// Each row attends to every row, in floats, with a scale of 1. Operands: queries, keys, values, the keys of the distances, and what
// is added to a query for the two kinds of key, as [2][width]. Arguments: a head's size, and the distance key of a row to itself.
// The distance keys are in the order of the rows that they stand for, and reach BLOCK_QUERIES further back than any sequence.
static void attend_by_distance(const struct op *op, const struct area *a) {
    int64_t size = op->arguments[0], width = a->columns, count = a->memory->rows, heads = width / size;
    int64_t room = padded(count + BLOCK_QUERIES + BLOCK_KEYS, LANES);
    struct view out = view_of(a, &op->out), queries = view_of(a, &op->in[0]);
    struct view keys = moved(view_of(a, &op->in[1]), -a->row, 0), values = moved(view_of(a, &op->in[2]), -a->row, 0);
    struct view distances = {view_of(a, &op->in[3]).start, width * sizeof(float)};
    const float *biases = row_of(view_of(a, &op->in[4]), 0);
    _Alignas(64) float block[BLOCK_QUERIES * width], scores[2][heads][room * BLOCK_QUERIES];
    for (int64_t r = 0; r < a->rows; r += BLOCK_QUERIES) {
        for (int kind = 0; kind < 2; kind++) {
            for (int q = 0; q < BLOCK_QUERIES; q++) {
                const float *query = row_of(queries, least(r + q, a->rows - 1));
                for (int64_t c = 0; c < width; c += LANES)
                    AT(block + c * BLOCK_QUERIES + q * LANES) = AT(query + c) + AT(biases + kind * width + c);
            }
            struct view rows = kind ? moved(distances, op->arguments[1] - (a->row + r + BLOCK_QUERIES - 1), 0) : keys;
            score_keys(scores[kind][0], room, block, rows, count + kind * (BLOCK_QUERIES - 1), width, size);
        }
        for (int64_t head = 0; head < heads; head++) weigh_keys(scores[0][head], scores[1][head], count);
        mix_values(block, scores[0][0], room, values, count, width, size);
        for (int q = 0; q < least(BLOCK_QUERIES, a->rows - r); q++) memcpy(row_of(out, r + q), block + q * width, width * sizeof(float));
    }
}
