// Runs a program, and is all that Python calls. It is compiled once for each instruction set.
#include "attention.h"
#include "conformer.h"
#include "neighbours.h"
#include "team.h"

// A block of rows goes through a whole stage while it is in the cache.
enum { BLOCK_ROWS = 144, ROWS_A_TASK = 4, STACK_BYTES = 1 << 20 };

#define OPERATION(name) {#name, name}

static const struct {
    const char *name;
    void (*function)(const struct op *, const struct area *);
} operations[] = {
    OPERATION(add),       OPERATION(mul),    OPERATION(clip),     OPERATION(sigmoid),
    OPERATION(silu),      OPERATION(gelu),   OPERATION(rms_norm), OPERATION(rotate),
    OPERATION(quantise),  OPERATION(linear), OPERATION(pool),     OPERATION(convolve_causally),
    OPERATION(subsample), OPERATION(attend_causally),
    OPERATION(layer_norm), OPERATION(convolve), OPERATION(attend_by_distance),
    {"attend", NULL},  // It is a stage of its own.
};

struct call {
    const struct program *program;
    struct memory memory;
    struct team team;
    int64_t threads;
    const atomic_int *abandoned;
    struct span *key_spans, *query_spans;
    int64_t key_span_count, query_span_count;
    char *packed, *shared_block;
};

struct worker {
    struct member member;
    struct call *call;
    char *block, *strip, *weights;
    pthread_t thread;
};

// An abandoned call still counts its tasks off, so that no thread is left waiting.
static bool next_task(struct worker *w, int64_t tasks, int64_t *task) {
    while (take(&w->member, tasks, task)) {
        if (!*w->call->abandoned) return true;
    }
    return false;
}

static void run_pass(const struct program *program, const struct pass *pass, const struct area *area) {
    for (const struct op *op = program->ops + pass->first_op; op < program->ops + pass->end_op; op++)
        operations[op->code].function(op, area);
}

static void run_block(const struct program *program, const struct stage *stage, struct area block) {
    for (const struct pass *pass = program->passes + stage->first_pass; pass < program->passes + stage->end_pass; pass++) {
        struct area a = block;
        if (pass->granule) {
            for (a.columns = GROUP; a.column < pass->width; a.column += GROUP) run_pass(program, pass, &a);
            continue;
        }
        for (a.columns = pass->width; a.row < block.row + block.rows; a.row += ROWS_A_TASK) {
            a.rows = least(ROWS_A_TASK, block.row + block.rows - a.row);
            run_pass(program, pass, &a);
        }
    }
}

// Each thread takes its own rows through the stage.
static void share_rows(struct worker *w, const struct stage *stage, int64_t rows) {
    const struct call *call = w->call;
    int64_t size = padded(count_of(rows, padded(count_of(rows, BLOCK_ROWS), call->threads)), ROWS);
    for (int64_t task; next_task(w, count_of(rows, size), &task);) {
        int64_t start = task * size;
        struct area block = {&call->memory, w->block, w->strip, start, start, least(size, rows - start), 0, 0};
        run_block(call->program, stage, block);
    }
}

// With few rows, the time goes to reading weights, so each thread reads only some.
static void share_columns(struct worker *w, const struct stage *stage, int64_t rows) {
    const struct program *program = w->call->program;
    for (const struct pass *pass = program->passes + stage->first_pass; pass < program->passes + stage->end_pass; pass++) {
        struct area a = {&w->call->memory, w->call->shared_block, w->strip, 0, 0, rows, 0, pass->width};
        int64_t tasks = pass->granule ? pass->width / pass->granule : count_of(rows, ROWS_A_TASK);
        for (int64_t task; next_task(w, tasks, &task);) {
            if (pass->granule) {
                a.column = task * pass->granule;
                a.columns = pass->granule;
            } else {
                a.row = task * ROWS_A_TASK;
                a.rows = least(ROWS_A_TASK, rows - a.row);
            }
            run_pass(program, pass, &a);
        }
    }
}

static const struct op *first_op(const struct program *program, const struct stage *stage) {
    return program->ops + program->passes[stage->first_pass].first_op;
}

static void share_attention(struct worker *w, const struct op *op) {
    const struct call *call = w->call;
    struct area a = {.memory = &call->memory};
    struct attention t = {
        view_of(&a, &op->out), view_of(&a, &op->in[0]), view_of(&a, &op->in[1]), view_of(&a, &op->in[2]),
        op->arguments[0],      op->arguments[1],        op->arguments[2],        op->arguments[3],
        call->key_span_count,  call->packed,
    };
    for (int64_t task, spans = call->key_span_count; next_task(w, 2 * t.key_heads * spans, &task);) {
        int64_t head = task / 2 / spans, span = task / 2 % spans;
        (task % 2 ? pack_values : pack_keys)(&t, head, call->key_spans + span, span);
    }
    for (int64_t task, spans = call->query_span_count; next_task(w, t.query_heads * spans, &task);)
        attend(&t, task / spans, call->query_spans + task % spans, w->weights);
}

static void *work(void *worker) {
    struct worker *w = worker;
    const struct program *program = w->call->program;
    for (const struct stage *stage = program->stages; stage < program->stages + program->stage_count; stage++) {
        int64_t rows = w->call->memory.rows / stage->pooling;
        if (stage->attends) share_attention(w, first_op(program, stage));
        else if (w->call->threads > 1 && rows <= BLOCK_ROWS) share_columns(w, stage, rows);
        else share_rows(w, stage, rows);
    }
    return NULL;
}

// Cuts each sequence into spans of `size` rows, and counts them. `spans` may be null.
static int64_t cut(struct span *spans, const int64_t *bounds, int64_t sequences, int64_t size) {
    int64_t count = 0, key_spans = 0;
    for (const int64_t *b = bounds; b < bounds + sequences; key_spans += count_of(b[1] - b[0], GROUP), b++) {
        for (int64_t start = b[0]; start < b[1]; start += size, count++) {
            if (spans) spans[count] = (struct span){start, least(start + size, b[1]), b[0], b[1], key_spans};
        }
    }
    return count;
}

static void *carve(uintptr_t *next, size_t bytes) {
    *next += padded(bytes, 64);
    return (void *)(*next - padded(bytes, 64));
}

static int64_t phase_count(const struct program *program) {
    return program->stages[program->stage_count - 1].end_pass + program->stage_count;
}

// Divides the memory from `start` on, and gives its end.
static uintptr_t lay_out(struct call *call, struct worker *workers, uintptr_t start) {
    const struct program *program = call->program;
    int64_t packed = 0, block_rows = call->memory.block_rows;
    for (const struct stage *stage = program->stages; stage < program->stages + program->stage_count; stage++) {
        const int64_t *heads = first_op(program, stage)->arguments;
        if (stage->attends) packed = most(packed, heads[1] * packed_bytes(heads[2]));
    }
    call->team.phases = carve(&start, phase_count(program) * sizeof(struct phase));
    call->key_spans = carve(&start, call->key_span_count * sizeof(struct span));
    call->query_spans = carve(&start, call->query_span_count * sizeof(struct span));
    call->packed = carve(&start, call->key_span_count * packed);
    call->memory.whole = carve(&start, call->memory.rows * program->whole_bytes);
    for (struct worker *w = workers; w < workers + call->threads; w++) {
        *w = (struct worker){.member = {.team = &call->team}, .call = call};
        w->block = carve(&start, block_rows * program->block_bytes);
        w->strip = carve(&start, block_rows * program->strip_bytes);
        w->weights = carve(&start, call->key_span_count * QUERY_SPAN * SLOT);
    }
    call->shared_block = workers->block;
    return start;
}

// `bounds` has the row at which each sequence starts, and the end of the last.
static struct call new_call(const struct program *program, const int64_t *bounds, int64_t sequences, int64_t threads) {
    int64_t rows = bounds[sequences];
    return (struct call){
        .program = program,
        .memory = {.weights = program->weights, .rows = rows, .block_rows = least(rows, BLOCK_ROWS)},
        .team = {.lock = PTHREAD_MUTEX_INITIALIZER, .advanced = PTHREAD_COND_INITIALIZER},
        .threads = threads,
        .key_span_count = cut(NULL, bounds, sequences, GROUP),
        .query_span_count = cut(NULL, bounds, sequences, QUERY_SPAN),
    };
}

int64_t crossfind_workspace_bytes(const struct program *program, const int64_t *bounds, int64_t sequences, int64_t threads) {
    struct call call = new_call(program, bounds, sequences, threads);
    struct worker workers[threads];
    return lay_out(&call, workers, 0);
}

// `workspace` starts at a line of the cache, and may hold anything. The threads are new, so they have the caller's priority.
void crossfind_run(const struct program *program, const int64_t *bounds, int64_t sequences, int64_t threads,
                   char *const *given, char *workspace, const atomic_int *abandoned) {
    struct call call = new_call(program, bounds, sequences, threads);
    call.memory.given = given;
    call.abandoned = abandoned;
    struct worker workers[threads];
    lay_out(&call, workers, (uintptr_t)workspace);
    memset(call.team.phases, 0, phase_count(program) * sizeof(struct phase));
    cut(call.key_spans, bounds, sequences, GROUP);
    cut(call.query_spans, bounds, sequences, QUERY_SPAN);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int64_t started = 1;  // If the system refuses a thread, the others do its share.
    while (started < threads && !pthread_create(&workers[started].thread, &attributes, work, &workers[started])) started++;
    pthread_attr_destroy(&attributes);
    work(workers);
    while (--started) pthread_join(workers[started].thread, NULL);
}

int64_t crossfind_op_code(const char *name) {
    for (size_t code = 0; code < sizeof operations / sizeof *operations; code++) {
        if (!strcmp(operations[code].name, name)) return code;
    }
    return -1;
}

int64_t crossfind_matrix_bytes(int64_t columns, int64_t depth) { return matrix_bytes(columns, depth); }

void crossfind_pack(char *packed, const float *weight, int64_t columns, int64_t depth, int64_t terms) {
    pack_matrix(packed, weight, columns, depth, terms);
}
