// Operations that read a few neighbouring rows: the vision tower's pooling, and the audio tower's own.
#pragma once
#include "rowwise.h"

// The sum of each `count` rows.
static void pool(const struct op *op, const struct area *a) {
    int64_t count = op->arguments[0];
    struct view out = view_of(a, &op->out), in = moved(view_of(a, &op->in[0]), a->row * (count - 1), 0);
    for (int64_t r = 0; r < a->rows; r++) {
        for (int64_t c = 0; c < a->columns; c += LANES) {
            floats sum = {0};
            for (int64_t n = 0; n < count; n++) sum += AT(row_of(in, r * count + n) + c);
            AT(row_of(out, r) + c) = sum;
        }
    }
}

// Channel by channel. The kernel is [distance back][channel].
static void convolve_causally(const struct op *op, const struct area *a) {
    struct view out = view_of(a, &op->out), in = view_of(a, &op->in[0]);
    const float *kernel = row_of(view_of(a, &op->in[1]), 0);
    for (int64_t r = 0; r < a->rows; r++) {
        int64_t reach = least(op->arguments[0], a->row + r + 1);
        for (int64_t c = 0; c < a->columns; c += LANES) {
            floats sum = {0};
            for (int64_t back = 0; back < reach; back++)
                sum += AT(row_of(in, r - back) + c) * AT(kernel + back * a->columns + c);
            AT(row_of(out, r) + c) = sum;
        }
    }
}

// A token attends to itself and a few before it. Each key is added to the key of its distance.
static void attend_causally(const struct op *op, const struct area *a) {
    struct view out = view_of(a, &op->out), queries = view_of(a, &op->in[0]);
    struct view keys = view_of(a, &op->in[1]), values = view_of(a, &op->in[2]);
    const float *distance_keys = row_of(view_of(a, &op->in[3]), 0);
    int64_t size = op->arguments[1];
    float cap = *row_of(view_of(a, &op->in[4]), 0), weights[op->arguments[0]];
    for (int64_t r = 0; r < a->rows; r++) {
        int64_t reach = least(op->arguments[0], a->row + r + 1);
        for (int64_t start = 0; start < a->columns; start += size) {
            float total = 0;
            for (int64_t back = 0; back < reach; back++) {
                const float *key = row_of(keys, r - back), *distance_key = distance_keys + back * a->columns;
                floats score = {0};
                for (int64_t c = start; c < start + size; c += LANES)
                    score += AT(row_of(queries, r) + c) * (AT(key + c) + AT(distance_key + c));
                total += weights[back] = expf(cap * tanhf(total_of(score)));  // The cap keeps it finite.
            }
            for (int64_t c = start; c < start + size; c += LANES) {
                floats sum = {0};
                for (int64_t back = 0; back < reach; back++) sum += weights[back] * AT(row_of(values, r - back) + c);
                AT(row_of(out, r) + c) = sum * (1 / total);
            }
        }
    }
}

// One row of a 3 x 3 convolution with a stride of 2, then a layer norm and a ReLU. `in` is
// [3][1 + 2 * bins][depth], each row led by its padding; `kernel` is [3][3][depth][channels].
static void halve(float *out, const float *in, const float *kernel, const float *norm, int bins, int depth,
                  int channels) {
    for (int bin = 0; bin < bins; bin += 4) {
        for (int c = 0; c < channels; c += 2 * LANES) {
            floats sums[4][2] = {0};
            for (int row = 0; row < 3; row++) {
                const float *x = in + (row * (1 + 2 * bins) + 2 * bin) * depth;
                const float *w = kernel + row * 3 * depth * channels + c;
                for (int n = 0; n < 3 * depth; n++, w += channels) {
                    UNROLLED for (int b = 0; b < 4; b++) {
                        UNROLLED for (int v = 0; v < 2; v++) sums[b][v] += x[2 * b * depth + n] * AT(w + v * LANES);
                    }
                }
            }
            UNROLLED for (int b = 0; b < 4; b++) memcpy(out + (bin + b) * channels + c, sums[b], sizeof sums[b]);
        }
    }
    for (float *x = out; x < out + bins * channels; x += channels) {
        floats sum = {0}, squares = {0};
        for (int c = 0; c < channels; c += LANES) sum += AT(x + c);
        float mean = total_of(sum) / channels;
        for (int c = 0; c < channels; c += LANES) squares += (AT(x + c) - mean) * (AT(x + c) - mean);
        float inverse = 1 / sqrtf(total_of(squares) / channels + NORM_EPSILON);
        for (int c = 0; c < channels; c += LANES) AT(x + c) = larger((AT(x + c) - mean) * inverse * AT(norm + c), all(0));
    }
}

// Two halvings, which make a token from four frames. `valid` is zero for each pair of frames that is padding.
static void subsample(const struct op *op, const struct area *a) {
    int bins = op->arguments[0], wide = op->arguments[1], narrow = op->arguments[2];
    const float *mel = (float *)a->memory->given[op->in[0].offset];
    const float *valid = (float *)a->memory->given[op->in[1].offset];
    const float *constants[4];
    for (int n = 0; n < 4; n++) constants[n] = row_of(view_of(a, &op->in[2 + n]), 0);
    float frames[3][1 + bins], pairs[3][1 + bins / 2][wide];
    for (int64_t r = 0; r < a->rows; r++) {
        memset(pairs, 0, sizeof pairs);
        for (int n = 0; n < 3; n++) {
            int64_t pair = 2 * (a->row + r) - 1 + n;
            if (pair < 0 || !valid[pair]) continue;
            memset(frames, 0, sizeof frames);
            for (int f = pair == 0; f < 3; f++) memcpy(frames[f] + 1, mel + (2 * pair - 1 + f) * bins, bins * sizeof *mel);
            halve(pairs[n][1], frames[0], constants[0], constants[1], bins / 2, 1, wide);
        }
        halve(row_of(view_of(a, &op->out), r), pairs[0][0], constants[2], constants[3], bins / 4, wide, narrow);
    }
}
