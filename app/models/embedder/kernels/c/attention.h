// Attention in bytes, a few queries at a time, so that the square of scores is never held.
//
// Keys and values are first packed into tiles, a span of GROUP at a time. Spans count from the start of their
// sequence, so a result does not depend on the other sequences.
#pragma once
#include "program.h"

enum { QUERY_SPAN = 48, MAX_HEAD = 512, SMALL_HEAD = 64, MEAN_SAMPLE = 32 };

#define MASKED -1e30f

static const _Alignas(64) float zeros[MAX_HEAD];

struct span {
    int64_t start, end;                    // Its own rows.
    int64_t sequence_start, sequence_end;  // Its sequence's.
    int64_t first_key_span;                // Its sequence's.
};

struct attention {
    struct view out, queries, keys, values;
    int64_t query_heads, key_heads, size, window;
    int64_t key_spans;
    char *packed;  // Keys as [head][span][panel][group], then values as [head][panel][span].
};

INLINE size_t key_panel_bytes(int64_t size) { return count_of(size, GROUP) * tile_bytes(least(size, GROUP)); }
INLINE size_t key_span_bytes(int64_t size) { return GROUP / PANEL * key_panel_bytes(size); }

// For one span of one head.
INLINE size_t packed_bytes(int64_t size) { return key_span_bytes(size) + size / PANEL * tile_bytes(GROUP); }

INLINE char *key_tiles(const struct attention *t, int64_t head, int64_t span) {
    return t->packed + (head * t->key_spans + span) * key_span_bytes(t->size);
}

INLINE char *value_tiles(const struct attention *t, int64_t head, int64_t panel, int64_t span) {
    return key_tiles(t, t->key_heads, 0) + ((head * t->size / PANEL + panel) * t->key_spans + span) * tile_bytes(GROUP);
}

// Keys share a large common part. Softmax does not mind if it goes, and the bytes then hold what differs.
static void mean_key(float *mean, struct view keys, const struct span *span, int64_t size) {
    int64_t length = span->sequence_end - span->sequence_start, count = least(length, MEAN_SAMPLE);
    memset(mean, 0, size * sizeof *mean);
    for (int64_t n = 0; n < count; n++) {
        const float *key = row_of(keys, span->sequence_start + n * length / count);
        for (int64_t c = 0; c < size; c += LANES) AT(mean + c) += AT(key + c) * (1.0f / count);
    }
}

static void pack_keys(const struct attention *t, int64_t head, const struct span *span, int64_t number) {
    struct view keys = moved(t->keys, 0, head * t->size * sizeof(float));
    float mean[MAX_HEAD], centred[GROUP];
    floats panel[GROUP][VECTORS];
    int depth = least(t->size, GROUP);
    char *tile = key_tiles(t, head, number);
    mean_key(mean, keys, span, t->size);
    for (int64_t first = span->start; first < span->end; first += PANEL) {
        for (int64_t start = 0; start < t->size; start += GROUP, tile += tile_bytes(depth)) {
            if (first + PANEL > span->end) memset(panel, 0, depth * sizeof *panel);
            for (int column = 0; column < least(PANEL, span->end - first); column++) {
                const float *key = row_of(keys, first + column) + start;
                for (int c = 0; c < depth; c += LANES) AT(centred + c) = AT(key + c) - AT(mean + start + c);
                if (depth == GROUP) set_column(panel, column, centred, GROUP);
                else set_column(panel, column, centred, SMALL_HEAD);
            }
            pack_tile((struct tile *)tile, panel, depth, SIGNED);
        }
    }
}

static void pack_values(const struct attention *t, int64_t head, const struct span *span, int64_t number) {
    floats panel[GROUP][VECTORS];
    int count = span->end - span->start, depth = padded(count, CHUNK);
    memset(panel + count, 0, (depth - count) * sizeof *panel);
    for (int64_t column = 0; column < t->size; column += PANEL) {
        for (int row = 0; row < count; row++)
            memcpy(panel[row], row_of(t->values, span->start + row) + head * t->size + column, sizeof *panel);
        pack_tile((struct tile *)value_tiles(t, head, column / PANEL, number), panel, depth, UNSIGNED);
    }
}

// Until a row's last span is scored, a slot keeps these where its scale will go.
struct tally {
    float peak, total;
};

// Most weights are under half a step. Plain rounding would drop them all; dithered, they keep their sum.
// Steps of 109 spread dithers evenly over neighbours, and over each half of a run. A dither also takes BYTE_SHIFT away.
static float dithers[2 * GROUP];

__attribute__((constructor)) static void spread_dithers(void) {
    for (int i = 0; i < 2 * GROUP; i++) dithers[i] = (i * 109 % GROUP + 0.5f) / GROUP - 0.5f - BYTE_SHIFT;
}

// Bytes from 0 to 255, for 2 to the power of each score less the highest. It overwrites the scores.
// Each step is a loop of its own, as a CPU overlaps the turns of a short loop better.
INLINE void weigh(char *slot, float *scores, int count, int64_t position) {
    const float *dither = dithers + position * 37 % GROUP;
    floats peaks[4] = {all(MASKED), all(MASKED), all(MASKED), all(MASKED)};
    for (int c = 0; c < count; c += CHUNK) {
        UNROLLED for (int v = 0; v < 4; v++) peaks[v] = larger(peaks[v], AT(scores + c + v * LANES));
    }
    float peak = largest_of(larger(larger(peaks[0], peaks[1]), larger(peaks[2], peaks[3])));
    for (int c = 0; c < count; c += CHUNK) {
        floats *weights = &AT(scores + c);
        UNROLLED for (int v = 0; v < 4; v++) weights[v] = power_of_two(weights[v] - peak);
    }
#if SHORT_SUMS
    floats steps[GROUP / CHUNK];
    for (int chunk = 0; chunk < count / CHUNK; chunk++) {
        floats lengths = square_root(squared_run_lengths(&AT(scores + chunk * CHUNK)));  // Of 16 weights, so at most 4.
        steps[chunk] = store_factors(slot, chunk, lengths * (LARGEST_FACTOR / 4));
    }
#endif
    floats total = {0};
    for (int c = 0; c < count; c += CHUNK) {
#if SHORT_SUMS
        floats step = steps[c / CHUNK], inverse = RUN_LENGTH * (LARGEST_FACTOR / 4) / step;
#else
        floats step = all(1), inverse = all(255);
#endif
        ints rounded[4];
        UNROLLED for (int v = 0; v < 4; v++)
            rounded[v] = nearest(AT(scores + c + v * LANES) * inverse + AT(dither + c + v * LANES));
        *(ints *)(slot + c) = narrowed(rounded);
        total += as_floats((rounded[0] + rounded[1]) + (rounded[2] + rounded[3]) + 4 * BYTE_SHIFT) * step;
    }
    struct tally tally = {peak, total_of(total)};
    memcpy(scale_of(slot), &tally, sizeof tally);
}

// Gives each slot of a row the scale that makes the row's weights add up to one.
static void normalise(char *slots, int count) {
    struct tally tallies[count];
    float peak = MASKED, total = 0, shares[count];
    for (int n = 0; n < count; n++) {
        memcpy(&tallies[n], scale_of(slots + n * SLOT), sizeof *tallies);
        peak = tallies[n].peak > peak ? tallies[n].peak : peak;
    }
    for (int n = 0; n < count; n++) {
        shares[n] = power_of_two(all(tallies[n].peak - peak))[0];
        total += shares[n] * tallies[n].total;
    }
    for (int n = 0; n < count; n++) *scale_of(slots + n * SLOT) = shares[n] / total;
}

// `scratch` holds QUERY_SPAN slots for each span of keys in the sequence.
static void attend(const struct attention *t, int64_t head, const struct span *span, char *scratch) {
    int64_t key_head = head / (t->query_heads / t->key_heads), across = head * t->size * sizeof(float);
    int64_t origin = span->sequence_start, window = t->window ? t->window : span->sequence_end;
    int64_t first = (most(origin, span->start - window) - origin) / GROUP;
    int64_t reach = span->end + window - origin;
    // With a shift, a tile of values has an offset that is right only if all of the tile's depth is multiplied.
    if (BYTE_SHIFT) reach = padded(reach, GROUP);
    int64_t length = least(span->sequence_end - origin, reach) - first * GROUP;
    int rows = span->end - span->start, spans = count_of(length, GROUP);

    _Alignas(64) char queries[QUERY_SPAN][MAX_HEAD / GROUP * SLOT];
    for (int r = 0; r < rows; r++) {
        const float *query = row_of(moved(t->queries, span->start, across), r);
        if (t->size == SMALL_HEAD) quantise_group(queries[r], (struct channels){query}, SMALL_HEAD, 1, LOG2_E);
        for (int n = 0; n < t->size / GROUP; n++)
            quantise_group(queries[r] + n * SLOT, (struct channels){query + n * GROUP}, GROUP, 1, LOG2_E);
    }

    _Alignas(64) float scores[QUERY_SPAN][GROUP + 16];
    struct view weights = {scratch, spans * SLOT};
    for (int n = 0; n < spans; n++) {
        int64_t first_key = origin + (first + n) * GROUP;
        int count = least(GROUP, length - n * GROUP), depth = padded(count, CHUNK);
        multiply((struct product){
            .in = {queries[0], sizeof *queries},
            .addend = {(char *)zeros, 0},
            .out = {(char *)scores, sizeof *scores},
            .group_bytes = SLOT,
            .tiles = key_tiles(t, key_head, span->first_key_span + first + n),
            .panel_bytes = key_panel_bytes(t->size),
            .rows = rows,
            .columns = padded(count, PANEL),
            .depth = t->size,
            .zero = SIGNED,
        });
        for (int r = 0; r < rows; r++) {
            int64_t own = span->start + r - first_key;
            for (int64_t c = 0; c < least(depth, own - window); c++) scores[r][c] = MASKED;
            for (int64_t c = most(0, least(count, own + window + 1)); c < depth; c++) scores[r][c] = MASKED;
            weigh(moved(weights, r, n * SLOT).start, scores[r], depth, span->start + r - origin);
        }
    }
    for (int r = 0; r < rows; r++) normalise(moved(weights, r, 0).start, spans);
    multiply((struct product){
        .in = weights,
        .addend = {(char *)zeros, 0},
        .out = moved(t->out, span->start, across),
        .group_bytes = SLOT,
        .tiles = value_tiles(t, key_head, 0, span->first_key_span + first),
        .panel_bytes = t->key_spans * tile_bytes(GROUP),
        .rows = rows,
        .columns = t->size,
        .depth = padded(length, CHUNK),
        .zero = UNSIGNED,
    });
}
