// Operations whose every row depends on one row alone. A result may overwrite its input.
#pragma once
#include "program.h"

#define NORM_EPSILON 1e-6f

#define ELEMENTWISE(name, expression)                                                     \
    static void name(const struct op *op, const struct area *a) {                         \
        struct view out = view_of(a, &op->out), left = view_of(a, &op->in[0]);            \
        struct view right = view_of(a, &op->in[1]), third = view_of(a, &op->in[2]);       \
        for (int64_t r = 0, rows = a->rows, columns = a->columns; r < rows; r++) {        \
            for (int64_t c = 0; c < columns; c += LANES) {                                \
                floats x = AT(row_of(left, r) + c);                                       \
                __attribute__((unused)) const floats *y = &AT(row_of(right, r) + c),      \
                                                     *z = &AT(row_of(third, r) + c);      \
                AT(row_of(out, r) + c) = expression;                                      \
            }                                                                             \
        }                                                                                 \
    }

ELEMENTWISE(add, x + *y)
ELEMENTWISE(mul, x * *y)
ELEMENTWISE(clip, smaller(larger(x, *y), *z))
ELEMENTWISE(sigmoid, gated(all(1), x * -LOG2_E))
ELEMENTWISE(silu, gated(x, x * -LOG2_E))
ELEMENTWISE(gelu, gated(x, x * (-1.59576912f * LOG2_E - 0.07135482f * LOG2_E * (x * x))))  // The tanh form.

// Over each run of `size` columns.
static void rms_norm(const struct op *op, const struct area *a) {
    struct view out = view_of(a, &op->out), in = view_of(a, &op->in[0]);
    const float *weight = row_of(view_of(a, &op->in[1]), 0);
    int64_t size = op->arguments[0];
    for (int64_t r = 0; r < a->rows; r++) {
        for (int64_t start = 0; start < a->columns; start += size) {
            const float *x = row_of(in, r) + start;
            float *y = row_of(out, r) + start;
            floats squares[4] = {0};
            for (int64_t c = 0; c < size; c += CHUNK) {
                UNROLLED for (int v = 0; v < 4; v++) squares[v] += AT(x + c + v * LANES) * AT(x + c + v * LANES);
            }
            float total = total_of((squares[0] + squares[1]) + (squares[2] + squares[3]));
            float inverse = 1 / sqrtf(total / size + NORM_EPSILON);
            for (int64_t c = 0; c < size; c += LANES) AT(y + c) = AT(x + c) * inverse * AT(weight + start + c);
        }
    }
}

// RoPE, for each head of `size` columns.
static void rotate(const struct op *op, const struct area *a) {
    struct view out = view_of(a, &op->out), in = view_of(a, &op->in[0]);
    struct view cosines = view_at(a, &op->in[1], 0), sines = view_at(a, &op->in[2], 0);
    int64_t half = op->arguments[0] / 2;
    for (int64_t r = 0; r < a->rows; r++) {
        for (int64_t start = 0; start < a->columns; start += 2 * half) {
            const float *x = row_of(in, r) + start;
            float *y = row_of(out, r) + start;
            for (int64_t c = 0; c < half; c += LANES) {
                floats low = AT(x + c), high = AT(x + half + c);
                floats cosine = AT(row_of(cosines, r) + c), sine = AT(row_of(sines, r) + c);
                AT(y + c) = low * cosine - high * sine;
                AT(y + half + c) = high * cosine + low * sine;
            }
        }
    }
}

// Each channel is first multiplied and shifted.
static void quantise(const struct op *op, const struct area *a) {
    struct view out = view_of(a, &op->out), in = view_of(a, &op->in[0]);
    const float *factors = row_of(view_of(a, &op->in[1]), 0), *shifts = row_of(view_of(a, &op->in[2]), 0);
    for (int64_t r = 0; r < a->rows; r++) {
        char *slot = moved(out, r, 0).start;
        for (int64_t start = 0; start < a->columns; start += GROUP, slot += op->out.group_bytes) {
            struct channels x = {row_of(in, r) + start, true, factors + start, shifts + start};
            if (op->out.group_bytes == SLOT) quantise_group(slot, x, GROUP, 1, 1);
            else quantise_group(slot, x, GROUP, 2, 1);
        }
    }
}

// With two terms, each side's second meets the other's first. The product of the seconds is negligible.
static void linear(const struct op *op, const struct area *a) {
    int64_t width = op->arguments[0], depth = op->arguments[1];
    struct product p = {
        .in = view_at(a, &op->in[0], 0),
        .out = view_of(a, &op->out),
        .addend = view_of(a, &op->in[2]),
        .group_bytes = op->in[0].group_bytes,
        .tiles = view_at(a, &op->in[1], 0).start + matrix_bytes(a->column, depth),
        .panel_bytes = matrix_bytes(PANEL, depth),
        .rows = a->rows,
        .columns = a->columns,
        .depth = depth,
        .zero = SIGNED,
    };
    multiply(p);
    if (p.group_bytes == SLOT) return;
    p.addend = p.out;
    p.in.start += SLOT;
    multiply(p);
    p.in.start -= SLOT;
    p.tiles += matrix_bytes(width, depth);
    multiply(p);
}
