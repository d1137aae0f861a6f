// A tower as a list of operations. program.py writes these structures, and says what they mean.
#pragma once
#include "multiply.h"

enum scope { CONSTANT, GIVEN, WHOLE, BLOCK, STRIP };

struct tensor {
    int64_t scope, offset, stride, group_bytes;
};

struct op {
    int64_t code, arguments[4];
    struct tensor out, in[6];
};

struct pass {
    int64_t first_op, end_op, width, granule;
};

struct stage {
    int64_t first_pass, end_pass, pooling, attends;
};

struct program {
    const struct op *ops;
    const struct pass *passes;
    const struct stage *stages;
    char *weights;
    int64_t stage_count;
    int64_t whole_bytes, block_bytes, strip_bytes;  // For each row.
};

// What one call works on.
struct memory {
    char *weights, *whole, *const *given;
    int64_t rows, block_rows;
};

// The part of its result that an operation is to make.
struct area {
    const struct memory *memory;
    char *block, *strip;
    int64_t block_start, row, rows, column, columns;
};

// From the area's first row, and from `column`.
INLINE struct view view_at(const struct area *a, const struct tensor *t, int64_t column) {
    const struct memory *m = a->memory;
    int64_t across = column * t->group_bytes / GROUP, down = a->row * t->stride;
    int64_t in_block = t->offset * m->block_rows + (a->row - a->block_start) * t->stride;
    switch (t->scope) {
    case CONSTANT: return (struct view){m->weights + t->offset + across, 0};
    case GIVEN: return (struct view){m->given[t->offset] + down + across, t->stride};
    case WHOLE: return (struct view){m->whole + t->offset * m->rows + down + across, t->stride};
    case BLOCK: return (struct view){a->block + in_block + across, t->stride};
    default: return (struct view){a->strip + in_block, t->stride};
    }
}

INLINE struct view view_of(const struct area *a, const struct tensor *t) { return view_at(a, t, a->column); }
