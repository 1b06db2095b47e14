/* ATTEND, as two products of floats around a softmax.
 *
 * A tile is some queries of one span that share a cache head, and reads that head once for all of
 * them. It takes the cache in segments that start at fixed positions. Each has a softmax of its
 * own, and the results are merged in order, so it makes no difference whether one thread takes all
 * of a tile's segments or, when tiles are few, many threads take one each. */
#include <string.h>

#include "cpu/cache.h"

enum {
    SEGMENT = CHUNK_COLUMNS, /* positions */
    TILE_QUERIES = 48,
    MOST_SPLIT_TOKENS = 8
};

/* A query's result so far is `values` / `total`, both weighted by exp(score - top). */
typedef struct {
    float top, total; /* total is 0 if it has seen nothing */
} weighing;

typedef struct {
    cpu_worker *worker;
    const op *node;
    const cache_binding *cache;
    cache_layout layout;
    int group;         /* heads for each cache head */
    int value_stride;  /* the value width, rounded up to whole panels */
    float *queries;    /* [chunk][query][FLOAT_STRIDE] */
    float *scores;     /* [query][FLOAT_STRIDE] */
    float *values;     /* [query][value_stride], of one segment */
    float *decoded[2]; /* a page in floats: by token, and by column */
} attention;

typedef struct {
    const int32_t *pages;
    int kv_head, count;
    int first, end; /* the positions that any of its queries sees */
    struct {
        int row, head, first, end;
    } queries[TILE_QUERIES];
} tile;

static int span_tiles(const attention *work, const step_span *span) {
    return DIVIDE_UP(span->count * work->group, TILE_QUERIES);
}

/* Describes tile `index` of a cache head, and gathers its queries. */
static void open_tile(const attention *work, int kv_head, int index, tile *out) {
    const ref_context *ref = &work->worker->ref;
    const attend_op *attend = &work->node->attend;
    const step_header *step = ref->work->step;
    const step_span *span = step_spans(step);
    for (; index >= span_tiles(work, span); span++) index -= span_tiles(work, span);
    const int start = index * TILE_QUERIES, width = work->cache->key_width;
    out->pages = step_words(step, span->pages_at[work->cache->pool]);
    out->kv_head = kv_head;
    out->count = MIN_OF(TILE_QUERIES, span->count * work->group - start);
    for (int i = 0; i < out->count; i++) {
        const int row = span->first + (start + i) / work->group;
        const int head = kv_head * work->group + (start + i) % work->group;
        const int end = step_tokens(step)[row].position + 1;
        out->queries[i].row = row;
        out->queries[i].head = head;
        out->queries[i].first = attend->window ? MAX_OF(0, end - attend->window) : 0;
        out->queries[i].end = out->end = end;
        if (i == 0) out->first = out->queries[i].first;
        const float *q = ref_head(ref, attend->q, row, head, width);
        for (int at = 0; at < width; at += CHUNK_COLUMNS) {
            float *to = work->queries + (at / CHUNK_COLUMNS * TILE_QUERIES + i) * FLOAT_STRIDE;
            work->worker->kernels->blend(q + at, attend->scale, NULL, 0, to,
                                         MIN_OF(CHUNK_COLUMNS, width - at));
        }
    }
}

static const uint8_t *page_at(const attention *work, const tile *part, int position) {
    return cache_head(&work->layout, part->pages[position / PAGE_TOKENS], part->kv_head);
}

static void decode_rows(const attention *work, ingot_type type, const uint8_t *rows,
                        size_t row_bytes, int count, int width, int stride) {
    for (int i = 0; i < count; i++)
        work->worker->kernels->decode(type, rows + i * row_bytes, work->decoded[0] + i * stride,
                                      width);
}

/* Scores the page that starts at `position`, while fetching `next`. */
static void score_page(const attention *work, const tile *part, int position, const uint8_t *next) {
    const cpu_kernels *kernels = work->worker->kernels;
    const int width = work->cache->key_width, tokens = MIN_OF(PAGE_TOKENS, part->end - position);
    const uint8_t *keys = page_at(work, part, position) + work->layout.keys_at;
    float_kind kind = work->cache->key_type == INGOT_F16 ? FLOAT_16 : FLOAT_32;
    if (!work->layout.keys_by_column) {
        decode_rows(work, work->cache->key_type, keys, work->layout.key_row_bytes, tokens, width,
                    width);
        kernels->transpose(work->decoded[0], width * sizeof(float),
                           ROUND_UP(tokens, kernels->panel_rows), width, work->decoded[1],
                           PAGE_TOKENS * sizeof(float), 0);
        keys = (const uint8_t *)work->decoded[1];
        kind = FLOAT_32;
    }
    const size_t size = float_kind_bytes(kind);
    for (int token = 0; token < tokens; token += kernels->panel_rows) {
        for (int at = 0; at < width; at += CHUNK_COLUMNS) {
            kernels->multiply_floats(&(float_product){
                .kind = kind,
                .weights = keys + (at * PAGE_TOKENS + token) * size,
                .weight_stride = PAGE_TOKENS * size,
                .depth = MIN_OF(CHUNK_COLUMNS, width - at),
                .input = work->queries + at / CHUNK_COLUMNS * TILE_QUERIES * FLOAT_STRIDE,
                .rows = part->count,
                .sums = work->scores + position % SEGMENT + token,
                .sum_stride = FLOAT_STRIDE,
                .accumulate = at > 0,
                .ahead = (ptrdiff_t)((uintptr_t)next - (uintptr_t)keys)});
        }
    }
}

/* Adds up a page's values by their shares, while fetching `next`. */
static void weigh_page(const attention *work, const tile *part, int position, bool accumulate,
                       const uint8_t *next) {
    const cpu_kernels *kernels = work->worker->kernels;
    const cache_binding *cache = work->cache;
    const ingot_type type = cache->value_in_key ? cache->key_type : cache->value_type;
    const int tokens = MIN_OF(PAGE_TOKENS, part->end - position);
    const uint8_t *values = page_at(work, part, position);
    size_t row_bytes = work->layout.value_row_bytes;
    float_kind kind = type == INGOT_F16 ? FLOAT_16 : FLOAT_32;
    /* A last, partial panel reads on into whatever follows, which must be within the page. */
    if (!cache_type_is_float(type) ||
        (cache->value_in_key && work->value_stride > cache->key_width)) {
        const int width = cache_type_is_float(type) ? cache->value_width
                                                    : ROUND_UP(cache->value_width, BLOCK_COLUMNS);
        decode_rows(work, type, values, row_bytes, tokens, width, work->value_stride);
        values = (const uint8_t *)work->decoded[0];
        row_bytes = work->value_stride * sizeof(float);
        kind = FLOAT_32;
    }
    for (int at = 0; at < cache->value_width; at += kernels->panel_rows) {
        kernels->multiply_floats(
            &(float_product){.kind = kind,
                             .weights = values + at * float_kind_bytes(kind),
                             .weight_stride = row_bytes,
                             .depth = tokens,
                             .input = work->scores + position % SEGMENT,
                             .rows = part->count,
                             .sums = work->values + at,
                             .sum_stride = work->value_stride,
                             .accumulate = accumulate,
                             .ahead = (ptrdiff_t)((uintptr_t)next - (uintptr_t)values)});
    }
}

/* Turns a query's scores for positions [first, end) into shares, with 0 for those it cannot see. */
static weighing share_scores(const attention *work, const tile *part, int query, int first,
                             int end) {
    const cpu_kernels *kernels = work->worker->kernels;
    const attend_op *attend = &work->node->attend;
    const int from = MIN_OF(end, MAX_OF(first, part->queries[query].first));
    const int count = MAX_OF(0, MIN_OF(end, part->queries[query].end) - from);
    float *all = work->scores + query * FLOAT_STRIDE + first % SEGMENT,
          *seen = all + (from - first);
    if (from > first) memset(all, 0, (from - first) * sizeof(float));
    if (from + count < end) memset(seen + count, 0, (end - from - count) * sizeof(float));
    if (count == 0) return (weighing){0};
    if (attend->softcap != 0)
        kernels->map(ACT_NONE, attend->softcap, seen, NULL, NULL, seen, count);
    for (int i = 0; attend->slopes && i < count; i++) {
        const int distance = part->queries[query].end - 1 - (from + i);
        seen[i] -= ref_floats(attend->slopes)[part->queries[query].head] * (float)distance;
    }
    const float top = kernels->largest(seen, count);
    return (weighing){top, kernels->exponentials(seen, top, seen, count)};
}

/* Leaves each query's result for one segment in work->values and `weighings`. */
static void attend_segment(const attention *work, const tile *part, int segment,
                           weighing *weighings) {
    const int first = MAX_OF(segment * SEGMENT, part->first - part->first % PAGE_TOKENS);
    const int end = MIN_OF((segment + 1) * SEGMENT, part->end);
    const size_t keys_at = work->layout.keys_at;
    for (int position = first; position < end; position += PAGE_TOKENS) {
        const int next = position + PAGE_TOKENS;
        score_page(work, part, position,
                   next < end ? page_at(work, part, next) + keys_at : page_at(work, part, first));
    }
    for (int i = 0; i < part->count; i++) weighings[i] = share_scores(work, part, i, first, end);
    for (int position = first; position < end; position += PAGE_TOKENS) {
        const int next = position + PAGE_TOKENS < part->end ? position + PAGE_TOKENS : position;
        weigh_page(work, part, position, position > first,
                   page_at(work, part, next) + (next < end ? 0 : keys_at));
    }
}

static float *result_of(const attention *work, int row, int head) {
    return ref_head(&work->worker->ref, work->node->out, row, head, work->cache->value_width);
}

static weighing start_result(const attention *work, int head, float *result) {
    const weight *sinks = work->node->attend.sinks;
    memset(result, 0, work->cache->value_width * sizeof(float));
    return sinks ? (weighing){ref_floats(sinks)[head], 1} : (weighing){-INFINITY, 0};
}

static void merge(const attention *work, weighing *sum, float *result, weighing more,
                  const float *values) {
    if (more.total == 0) return;
    const float kept = more.top > sum->top ? expf(sum->top - more.top) : 1;
    const float added = more.top > sum->top ? 1 : expf(more.top - sum->top);
    *sum = (weighing){MAX_OF(sum->top, more.top), sum->total * kept + more.total * added};
    work->worker->kernels->blend(result, kept, values, added, result, work->cache->value_width);
}

static void end_result(const attention *work, int row, int head, weighing sum) {
    const cpu_kernels *kernels = work->worker->kernels;
    const operand gate = work->node->attend.gate;
    const int width = work->cache->value_width;
    float *result = result_of(work, row, head);
    kernels->blend(result, 1 / sum.total, NULL, 0, result, width);
    if (gate.value)
        kernels->map(ACT_SIGMOID, 0, ref_head(&work->worker->ref, gate, row, head, width), result,
                     NULL, result, width);
}

static void attend_tile(const attention *work, const tile *part) {
    weighing sums[TILE_QUERIES], weighings[TILE_QUERIES];
    float *results[TILE_QUERIES];
    for (int i = 0; i < part->count; i++) {
        results[i] = result_of(work, part->queries[i].row, part->queries[i].head);
        sums[i] = start_result(work, part->queries[i].head, results[i]);
    }
    for (int segment = part->first / SEGMENT; segment * SEGMENT < part->end; segment++) {
        attend_segment(work, part, segment, weighings);
        for (int i = 0; i < part->count; i++)
            merge(work, &sums[i], results[i], weighings[i], work->values + i * work->value_stride);
    }
    for (int i = 0; i < part->count; i++)
        end_result(work, part->queries[i].row, part->queries[i].head, sums[i]);
}

/* `weighings` and `values` have an entry for each row, head and segment. */
static void attend_split(const attention *work, int tiles, weighing *weighings, float *values) {
    cpu_worker *worker = work->worker;
    const int segments = DIVIDE_UP(worker->ref.work->step->longest, SEGMENT);
    const int heads = work->node->attend.heads, width = work->cache->value_width;
    tile part;
    for (int item, opened = -1;
         cpu_next_item(worker, work->cache->kv_heads * tiles * segments, &item);) {
        const int index = item / segments, segment = item % segments;
        if (index != opened) open_tile(work, index / tiles, index % tiles, &part);
        opened = index;
        weighing found[TILE_QUERIES] = {0};
        if (segment >= part.first / SEGMENT && segment * SEGMENT < part.end)
            attend_segment(work, &part, segment, found);
        for (int i = 0; i < part.count; i++) {
            const size_t at =
                ((size_t)part.queries[i].row * heads + part.queries[i].head) * segments + segment;
            weighings[at] = found[i];
            if (found[i].total != 0)
                memcpy(values + at * width, work->values + i * work->value_stride,
                       width * sizeof(float));
        }
    }
    cpu_end_stage(worker);
    for (int item; cpu_next_item(worker, worker->ref.rows * heads, &item);) {
        float *result = result_of(work, item / heads, item % heads);
        weighing sum = start_result(work, item % heads, result);
        for (size_t at = (size_t)item * segments; at < (size_t)(item + 1) * segments; at++)
            merge(work, &sum, result, weighings[at], values + at * width);
        end_result(work, item / heads, item % heads, sum);
    }
}

void cpu_attend(cpu_worker *worker, const op *node) {
    const program *plan = worker->ref.work;
    const cache_binding *cache = &plan->caches[node->attend.cache];
    attention work = {.worker = worker,
                      .node = node,
                      .cache = cache,
                      .group = node->attend.heads / cache->kv_heads,
                      .value_stride = ROUND_UP(cache->value_width, MAX_PANEL_ROWS)};
    const size_t tile_bytes = TILE_QUERIES * sizeof(float);
    work.queries = arena_take(&worker->own, DIVIDE_UP(cache->key_width, CHUNK_COLUMNS),
                              tile_bytes * FLOAT_STRIDE);
    work.scores = arena_take(&worker->own, FLOAT_STRIDE, tile_bytes);
    work.values = arena_take(&worker->own, work.value_stride, tile_bytes);
    for (int i = 0; i < 2; i++)
        work.decoded[i] = arena_take(&worker->own, MAX_OF(cache->key_width, work.value_stride),
                                     PAGE_TOKENS * sizeof(float));
    const size_t entries = (size_t)MIN_OF(worker->ref.rows, MOST_SPLIT_TOKENS) *
                           node->attend.heads * DIVIDE_UP(plan->context, SEGMENT);
    weighing *weighings = arena_take(&worker->shared, entries, sizeof *weighings);
    float *values = arena_take(&worker->shared, entries, cache->value_width * sizeof(float));
    if (worker->is_sizing) return;

    work.layout = cache_layout_of(cache);
    int tiles = 0; /* for each cache head */
    for (int i = 0; i < plan->step->span_count; i++)
        tiles += span_tiles(&work, &step_spans(plan->step)[i]);
    const int items = tiles * cache->kv_heads;
    if (worker->ref.rows <= MOST_SPLIT_TOKENS && plan->step->longest > SEGMENT &&
        items < 4 * worker->threads && items % worker->threads != 0) {
        attend_split(&work, tiles, weighings, values);
        return;
    }
    for (int item; cpu_next_item(worker, items, &item);) {
        tile part;
        open_tile(&work, item / tiles, item % tiles, &part);
        attend_tile(&work, &part);
    }
}
