/* ATTEND, as two products around a softmax.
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
    MOST_SPLIT_TOKENS = 8,
    MOST_WAITING_QUERIES = 16 /* a tile of more takes longer to multiply than to read */
};
_Static_assert((int)PAGE_TOKENS == SHARE_STEP, "the kernels take scores a page at a time");

typedef struct {
    cpu_worker *worker;
    const op *node;
    const cache_binding *cache;
    cache_layout layout;
    int group;                 /* heads for each cache head */
    int value_stride;          /* the value width, rounded up to whole panels */
    float *queries;            /* [chunk][query][FLOAT_STRIDE] */
    float *scores;             /* [query][FLOAT_STRIDE] */
    softmax_rows sum, segment; /* a row for each query */
    float *decoded[2];         /* a page in floats: by token, and by column */
    /* For a cache of integers: by chunk and query, and by position in the segment. */
    float *query_scales, *value_scales;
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

/* By the token at position end - 1. */
static int first_seen(const attention *work, int end) {
    const int window = work->node->attend.window;
    return window ? MAX_OF(0, end - window) : 0;
}

/* Describes tile `index` of a cache head, and gathers its queries. */
static void open_tile(const attention *work, int kv_head, int index, tile *out) {
    const ref_context *ref = &work->worker->ref;
    const cpu_kernels *kernels = work->worker->kernels;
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
        out->queries[i].first = first_seen(work, end);
        out->queries[i].end = out->end = end;
        if (i == 0) out->first = out->queries[i].first;
        cpu_fetch(ref_head(ref, attend->q, row, head, width), width);
    }
    for (int i = 0; i < out->count; i++) {
        const int row = out->queries[i].row, head = out->queries[i].head;
        const float *q = ref_head(ref, attend->q, row, head, width);
        const int value_width = work->cache->value_width;
        cpu_fetch(ref_head(ref, work->node->out, row, head, value_width), value_width);
        for (int at = 0; at < width; at += CHUNK_COLUMNS) {
            const int slot = at / CHUNK_COLUMNS * TILE_QUERIES + i;
            const int count = MIN_OF(CHUNK_COLUMNS, width - at);
            float *to = work->queries + slot * FLOAT_STRIDE;
            if (work->layout.is_short)
                work->query_scales[slot] =
                    kernels->shorts->round(q + at, count, SHORT_PEAK, (int16_t *)to) *
                    attend->scale;
            else
                kernels->blend(q + at, attend->scale, NULL, 0, to, count);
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

/* Aims `runs` at the keys or the values of a segment from `first`. Returns NULL where it is as fast
 * to fetch a page at a time. */
static fetch_runs *aim_runs(const attention *work, const tile *part, int first, bool at_keys,
                            fetch_runs *runs) {
    const cache_layout *layout = &work->layout;
    if (!layout->is_short || !work->worker->kernels->most_streams ||
        part->count > MOST_WAITING_QUERIES)
        return NULL;
    const int pages = SEGMENT / PAGE_TOKENS;
    const size_t size = at_keys ? layout->head_bytes - layout->keys_at : layout->keys_at;
    for (int i = 0; i < FETCH_RUNS; i++) {
        const int position = MIN_OF(part->end - 1, first + i % pages * PAGE_TOKENS);
        runs->starts[i] = page_at(work, part, position) + (at_keys ? layout->keys_at : 0) +
                          i / pages * size / (FETCH_RUNS / pages);
    }
    runs->done = 0;
    return runs;
}

/* Scores the page that starts at `position`, while fetching `later`, or else `next`. */
static void score_page(const attention *work, const tile *part, int position, const uint8_t *next,
                       fetch_runs *later) {
    const cpu_kernels *kernels = work->worker->kernels;
    const int width = work->cache->key_width, tokens = MIN_OF(PAGE_TOKENS, part->end - position);
    const uint8_t *keys = page_at(work, part, position) + work->layout.keys_at;
    float_kind kind = work->cache->key_type == INGOT_F16 ? FLOAT_16 : FLOAT_32;
    if (!work->layout.keys_by_column) {
        decode_rows(work, work->cache->key_type, keys, work->layout.key_row_bytes, tokens, width,
                    width);
        kernels->transpose(work->decoded[0], width * sizeof(float),
                           ROUND_UP(tokens, kernels->panel_rows), width, work->decoded[1],
                           PAGE_TOKENS * sizeof(float));
        keys = (const uint8_t *)work->decoded[1];
        kind = FLOAT_32;
    }
    float key_scales[PAGE_TOKENS], *value_scales = work->value_scales + position % SEGMENT;
    if (work->layout.is_short) {
        kernels->shorts->read_scales(keys, key_scales, value_scales);
        memset(value_scales + tokens, 0, (PAGE_TOKENS - tokens) * sizeof(float));
        kind = SHORT_PAIRS;
    }
    const size_t size = float_kind_bytes(kind);
    const int span = work->layout.is_short ? 2 : 1; /* columns in one weight */
    for (int token = 0; token < tokens; token += kernels->panel_rows) {
        for (int at = 0; at < width; at += CHUNK_COLUMNS) {
            kernels->multiply_floats(&(float_product){
                .kind = kind,
                .weights = keys + (at / span * PAGE_TOKENS + token) * size,
                .weight_stride = PAGE_TOKENS * size,
                .depth = MIN_OF(CHUNK_COLUMNS, width - at) / span,
                .input = work->queries + at / CHUNK_COLUMNS * TILE_QUERIES * FLOAT_STRIDE,
                .rows = part->count,
                .sums = work->scores + position % SEGMENT + token,
                .sum_stride = FLOAT_STRIDE,
                .accumulate = at > 0,
                .ahead = (ptrdiff_t)((uintptr_t)next - (uintptr_t)keys),
                .row_scales = work->query_scales + at / CHUNK_COLUMNS * TILE_QUERIES,
                .lane_scales = key_scales + token,
                .later = later});
        }
    }
}

/* Adds up a page's values by their shares, while fetching likewise. */
static void weigh_page(const attention *work, const tile *part, int position, bool accumulate,
                       const uint8_t *next, fetch_runs *later) {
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
    float *shares = work->scores + position % SEGMENT, share_scales[TILE_QUERIES];
    if (work->layout.is_short) {
        kernels->shorts->round_shares(shares, part->count, work->value_scales + position % SEGMENT,
                                      share_scales);
        row_bytes *= 2;
        kind = SHORT_PAIRS;
    }
    for (int at = 0; at < cache->value_width; at += kernels->panel_rows) {
        kernels->multiply_floats(
            &(float_product){.kind = kind,
                             .weights = values + at * float_kind_bytes(kind),
                             .weight_stride = row_bytes,
                             .depth = work->layout.is_short ? DIVIDE_UP(tokens, 2) : tokens,
                             .input = shares,
                             .rows = part->count,
                             .sums = work->segment.values + at,
                             .sum_stride = work->value_stride,
                             .accumulate = accumulate,
                             .ahead = (ptrdiff_t)((uintptr_t)next - (uintptr_t)values),
                             .row_scales = share_scales,
                             .later = later});
    }
}

/* Completes a query's scores for positions [first, end), with -inf for those it cannot see. */
static void adjust_scores(const attention *work, const tile *part, int query, int first, int end) {
    const attend_op *attend = &work->node->attend;
    const int from = MIN_OF(end, MAX_OF(first, part->queries[query].first)) - first;
    const int to = MAX_OF(from, MIN_OF(end, part->queries[query].end) - first);
    float *scores = work->scores + query * FLOAT_STRIDE + first % SEGMENT;
    if (attend->softcap != 0)
        work->worker->kernels->map(ACT_NONE, attend->softcap, scores + from, NULL, NULL,
                                   scores + from, to - from);
    for (int i = from; attend->slopes && i < to; i++) {
        const int distance = part->queries[query].end - 1 - (first + i);
        scores[i] -= ref_floats(attend->slopes)[part->queries[query].head] * (float)distance;
    }
    for (int i = 0; i < from; i++) scores[i] = -INFINITY;
    for (int i = to; i < end - first; i++) scores[i] = -INFINITY;
}

/* Leaves each query's result for one segment in work->segment. */
static void attend_segment(const attention *work, const tile *part, int segment) {
    const int first = MAX_OF(segment * SEGMENT, part->first - part->first % PAGE_TOKENS);
    const int end = MIN_OF((segment + 1) * SEGMENT, part->end);
    const int padded = ROUND_UP(end, PAGE_TOKENS);
    const size_t keys_at = work->layout.keys_at;
    fetch_runs runs, *later = aim_runs(work, part, first, false, &runs);
    for (int position = first; position < end; position += PAGE_TOKENS) {
        const int next = position + PAGE_TOKENS;
        score_page(work, part, position,
                   next < end ? page_at(work, part, next) + keys_at : page_at(work, part, first),
                   later);
    }
    for (int i = 0; i < part->count; i++) adjust_scores(work, part, i, first, padded);
    work->worker->kernels->share(work->scores + first % SEGMENT, part->count, padded - first,
                                 &work->segment);
    later = aim_runs(work, part, end, true, &runs);
    for (int position = first; position < end; position += PAGE_TOKENS) {
        const int next = position + PAGE_TOKENS < part->end ? position + PAGE_TOKENS : position;
        weigh_page(work, part, position, position > first,
                   page_at(work, part, next) + (next < end ? 0 : keys_at), later);
    }
}

static softmax_rows rows_from(softmax_rows all, size_t first) {
    return (softmax_rows){all.tops + first, all.totals + first, all.values + first * all.stride,
                          all.stride};
}

static softmax_rows take_rows(arena *from, size_t count, size_t stride) {
    softmax_rows rows = {.tops = arena_take(from, count, sizeof(float)), .stride = stride};
    rows.totals = arena_take(from, count, sizeof(float));
    rows.values = arena_take(from, count, stride * sizeof(float));
    return rows;
}

static void start_sum(const attention *work, int query, int head) {
    const weight *sinks = work->node->attend.sinks;
    const softmax_rows sum = rows_from(work->sum, query);
    *sum.tops = sinks ? ref_floats(sinks)[head] : LOWEST_TOP;
    *sum.totals = sinks ? 1 : 0;
    memset(sum.values, 0, sum.stride * sizeof(float));
}

static void end_sum(const attention *work, int query, int row, int head) {
    const cpu_kernels *kernels = work->worker->kernels;
    const operand gate = work->node->attend.gate;
    const int width = work->cache->value_width;
    const softmax_rows sum = rows_from(work->sum, query);
    float *result = ref_head(&work->worker->ref, work->node->out, row, head, width);
    kernels->blend(sum.values, 1 / *sum.totals, NULL, 0, result, width);
    if (gate.value)
        kernels->map(ACT_SIGMOID, 0, ref_head(&work->worker->ref, gate, row, head, width), result,
                     NULL, result, width);
}

static void attend_tile(const attention *work, const tile *part) {
    for (int i = 0; i < part->count; i++) start_sum(work, i, part->queries[i].head);
    for (int segment = part->first / SEGMENT; segment * SEGMENT < part->end; segment++) {
        attend_segment(work, part, segment);
        work->worker->kernels->merge(&work->sum, &work->segment, part->count, work->value_stride);
    }
    for (int i = 0; i < part->count; i++)
        end_sum(work, i, part->queries[i].row, part->queries[i].head);
}

/* `parts` has a row for each token, head and segment. */
static void attend_split(const attention *work, int tiles, softmax_rows parts) {
    cpu_worker *worker = work->worker;
    const step_header *step = worker->ref.work->step;
    const int segments = DIVIDE_UP(step->longest, SEGMENT), heads = work->node->attend.heads;
    tile part;
    for (int item, opened = -1;
         cpu_next_item(worker, work->cache->kv_heads * tiles * segments, &item);) {
        const int index = item / segments, segment = item % segments;
        if (index != opened) open_tile(work, index / tiles, index % tiles, &part);
        opened = index;
        if (segment < part.first / SEGMENT || segment * SEGMENT >= part.end) continue;
        attend_segment(work, &part, segment);
        for (int i = 0; i < part.count; i++) {
            const size_t query = (size_t)part.queries[i].row * heads + part.queries[i].head;
            const softmax_rows from = rows_from(work->segment, i),
                               to = rows_from(parts, query * segments + segment);
            *to.tops = *from.tops;
            *to.totals = *from.totals;
            memcpy(to.values, from.values, to.stride * sizeof(float));
        }
    }
    cpu_end_stage(worker);
    for (int query; cpu_next_item(worker, worker->ref.rows * heads, &query);) {
        const int end = step_tokens(step)[query / heads].position + 1;
        start_sum(work, 0, query % heads);
        for (int segment = first_seen(work, end) / SEGMENT; segment * SEGMENT < end; segment++) {
            const softmax_rows more = rows_from(parts, (size_t)query * segments + segment);
            worker->kernels->merge(&work->sum, &more, 1, work->value_stride);
        }
        end_sum(work, 0, query / heads, query % heads);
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
    work.query_scales =
        arena_take(&worker->own, DIVIDE_UP(cache->key_width, CHUNK_COLUMNS), tile_bytes);
    work.value_scales = arena_take(&worker->own, SEGMENT, sizeof(float));
    work.scores = arena_take(&worker->own, FLOAT_STRIDE, tile_bytes);
    work.sum = take_rows(&worker->own, TILE_QUERIES, work.value_stride);
    work.segment = take_rows(&worker->own, TILE_QUERIES, work.value_stride);
    for (int i = 0; i < 2; i++)
        work.decoded[i] = arena_take(&worker->own, MAX_OF(cache->key_width, work.value_stride),
                                     PAGE_TOKENS * sizeof(float));
    const size_t entries = (size_t)MIN_OF(worker->ref.rows, MOST_SPLIT_TOKENS) *
                           node->attend.heads * DIVIDE_UP(plan->context, SEGMENT);
    const softmax_rows parts = take_rows(&worker->shared, entries, work.value_stride);
    if (worker->is_sizing) return;

    work.layout = cache_layout_of(worker->kernels, cache);
    int tiles = 0; /* for each cache head */
    for (int i = 0; i < plan->step->span_count; i++)
        tiles += span_tiles(&work, &step_spans(plan->step)[i]);
    const int items = tiles * cache->kv_heads;
    if (worker->ref.rows <= MOST_SPLIT_TOKENS && plan->step->longest > SEGMENT &&
        items < 4 * worker->threads && items % worker->threads != 0) {
        attend_split(&work, tiles, parts);
        return;
    }
    for (int item; cpu_next_item(worker, items, &item);) {
        tile part;
        open_tile(&work, item / tiles, item % tiles, &part);
        attend_tile(&work, &part);
    }
}
