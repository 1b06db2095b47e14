/* Lowering ATTEND. A step may hold long and short spans, so each kind has its own dispatch. */
#include <limits.h>
#include <math.h>

#include "cuda/driver.h"

enum { SMALL_STEP = FEW_ROWS, PANEL_BYTES = PAGE_TOKENS * SLAB_ROW_BYTES };
enum { MOST_SPLITS = MERGED_SPLITS * MERGED_SPLITS, MOST_PARTIAL_BYTES = 20 << 20 };
/* Merging splits costs about as much as this many pages, of many rows and of few. */
enum { MERGE_PAGES = 8, FEW_MERGE_PAGES = 2 };

typedef struct {
    uint key_slabs, value_slabs;
    const char *few, *many, *teamed, *rotating;
} kernel_shape;

#define SHAPE(keys, values)  \
    {keys,                   \
     values,                 \
     "attend_few_" #keys,    \
     "attend_many_" #keys,   \
     "attend_teamed_" #keys, \
     "attend_rotating_" #keys},
static const kernel_shape shapes[] = {ATTENTION_SHAPES(SHAPE)};

static uint shared_bytes(const gpu_lowering *lowering, const kernel_shape *shape, uint threads) {
    const bool is_hopper = cuda_of(lowering)->is_hopper, is_few = threads == FEW_THREADS;
    const uint stages = ATTENTION_STAGES(is_hopper, is_few, shape->key_slabs);
    const uint pitch = shape->value_slabs * SLAB_COLUMNS + ATTENTION_SUM_PADDING;
    return MAX_OF(stages * (shape->key_slabs + shape->value_slabs) * PANEL_BYTES,
                  threads / 2 * pitch * (uint)sizeof(float));
}

static const kernel_shape *shape_for(const gpu_lowering *lowering, const attend_op *attend) {
    const cache_binding *cache = &lowering->work->caches[attend->cache];
    if (cache->key_type == INGOT_F32 || cache->value_type == INGOT_F32 ||
        (cache->key_width | cache->value_width) % 8 ||
        (attend->q.offset | attend->q.head_stride | gpu_stride(lowering, attend->q)) % 2) {
        return NULL;
    }
    for (const kernel_shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        if ((uint)cache->key_width > shape->key_slabs * SLAB_COLUMNS) continue;
        return shared_bytes(lowering, shape, MANY_THREADS) <= cuda_of(lowering)->shared_alone
                   ? shape
                   : NULL;
    }
    return NULL;
}

bool cuda_takes_attend(const gpu_lowering *lowering, const attend_op *attend) {
    return shape_for(lowering, attend) != NULL;
}

static uint fresh_bytes(const gpu_lowering *lowering, const kernel_shape *shape) {
    return (FEW_ROWS + 2 * gpu_max_span_tokens(lowering->work)) * FRESH_ROW_BYTES(shape->key_slabs);
}

/* Wide heads make their own rows only while that leaves room for a second group. */
static bool can_rotate(const gpu_lowering *lowering, const kernel_shape *shape) {
    const uint bytes = shared_bytes(lowering, shape, FEW_THREADS) + fresh_bytes(lowering, shape);
    return shape->key_slabs < MOST_ROTATING_SLABS ||
           (shape->key_slabs == MOST_ROTATING_SLABS && bytes <= cuda_of(lowering)->shared_paired);
}

bool cuda_attends_with(const gpu_lowering *lowering, const op *maker) {
    if (gpu_max_span_tokens(lowering->work) > SMALL_STEP ||
        !gpu_attention_can_store(lowering, maker))
        return false;
    const kernel_shape *shape = shape_for(lowering, &maker[1].attend);
    const rope_store_arguments a = describe_rope_store(lowering, maker);
    const uint strides =
        a.q_stride | a.k_stride | a.v_stride | a.q_head_stride | a.k_head_stride | a.v_head_stride;
    return shape && can_rotate(lowering, shape) &&
           a.value_width <= shape->key_slabs * SLAB_COLUMNS && a.key_type == INGOT_F16 &&
           a.value_type == INGOT_F16 && a.rope_width % 8 == 0 && strides % 4 == 0 &&
           (a.q | a.k | a.v) % 16 == 0;
}

static flash_arguments describe(const gpu_lowering *lowering) {
    const op *node = lowering->node;
    const attend_op *attend = &node->attend;
    const cache_binding *cache = &lowering->work->caches[attend->cache];
    const cached_rows keys = {cache->key_type, cache->key_width,
                              ingot_type_bytes(cache->key_type, cache->key_width), 0};
    cached_rows values = keys;
    values.width = cache->value_width;
    if (!cache->value_in_key) {
        values = (cached_rows){cache->value_type, cache->value_width,
                               ingot_type_bytes(cache->value_type, cache->value_width),
                               PAGE_TOKENS * keys.row_bytes};
    }
    const address result = gpu_operand(lowering, node->out);
    const bool is_staged = cuda_hands_over_staged(lowering, node);
    return (flash_arguments){lowering->step,
                             gpu_operand(lowering, attend->q),
                             gpu_address_of(cache->buffer),
                             gpu_weight_address(attend->sinks),
                             gpu_weight_address(attend->slopes),
                             gpu_operand(lowering, attend->gate),
                             .result = is_staged ? 0 : result,
                             .staged_result = is_staged ? result : 0,
                             .keys = keys,
                             .values = values,
                             .tokens_at = lowering->work->step->tokens_at,
                             .spans_at = lowering->work->step->spans_at,
                             .page_bytes = cache->page_bytes,
                             .head_bytes = head_bytes_of(cache),
                             .pool = cache->pool,
                             .q_stride = gpu_stride(lowering, attend->q),
                             .q_head_stride = head_stride_of(attend->q, cache->key_width),
                             .gate_stride = gpu_stride(lowering, attend->gate),
                             .gate_head_stride = head_stride_of(attend->gate, cache->value_width),
                             .result_stride = node->out.width,
                             .staged_rows = cuda_staged_rows(lowering, node->out),
                             .sharers = attend->heads / cache->kv_heads,
                             .window = attend->window ? attend->window : INT_MAX,
                             .most_tokens = INT_MAX,
                             .page_multiple = 1,
                             .scale = attend->scale * (float)M_LOG2E,
                             .softcap = attend->softcap * (float)M_LOG2E};
}

/* How a kernel divides its work. A group takes `rows` and `columns` of the result. */
typedef struct {
    uint rows, columns, groups_at_once, most_splits;
    bool is_few;
} tiling;

static size_t split_bytes(const gpu_dispatch *dispatch, tiling tile) {
    return sizeof(float) * (tile.columns + ATTENTION_PARTIAL_PADDING) * tile.rows *
           dispatch->groups[0] * dispatch->groups[1];
}

/* Pages are split among as many groups as fill the device. */
static void choose_groups(const gpu_lowering *lowering, flash_arguments *a, tiling tile,
                          gpu_dispatch *dispatch) {
    const program *work = lowering->work;
    a->slices = DIVIDE_UP(a->values.width, tile.columns);
    const uint across = lowering->node->attend.heads / a->sharers * a->slices;
    const uint full_tiles = DIVIDE_UP(work->max_tokens * a->sharers, tile.rows);
    const uint busy = tile.is_few ? work->max_spans * DIVIDE_UP(a->sharers, tile.rows) : full_tiles;
    const uint places = lowering->device->processors * tile.groups_at_once;
    const uint pages = DIVIDE_UP(MIN_OF((uint)work->context, a->window), PAGE_TOKENS);
    dispatch->groups[0] = across;
    dispatch->groups[1] =
        a->span_tiles ? a->span_tiles * work->max_spans : full_tiles + work->max_spans - 1;
    const uint splits = MIN_OF(places / (across * busy), DIVIDE_UP(pages, a->least_pages));
    const uint most = MIN_OF(MOST_PARTIAL_BYTES / split_bytes(dispatch, tile), tile.most_splits);
    dispatch->groups[2] = MAX_OF(MIN_OF(splits, most), 1);
}

static void emit_teamed(gpu_lowering *lowering, const kernel_shape *shape, flash_arguments a) {
    const program *work = lowering->work;
    const uint slabs = shape->key_slabs;
    const tiling tile = {
        TEAMED_ROWS(slabs), TEAMED_VALUE_SLABS(slabs) * SLAB_COLUMNS, 1, INT_MAX,
        .is_few = work->max_tokens <= MAX_OF(work->max_spans, SMALL_STEP) && !a.fewest_tokens};
    gpu_dispatch dispatch = {
        shape->teamed, GPU_NO_TYPE, .threads = TEAMED_THREADS,
        .shared_bytes = slabs * (TEAMED_SLOTS(slabs) * TEAMED_PAGES(slabs) * PANEL_BYTES +
                                 tile.rows * SLAB_ROW_BYTES)};
    a.least_pages = tile.is_few ? TEAMED_PAGES(slabs) : MERGE_PAGES;
    a.page_multiple = TEAMED_PAGES(slabs);
    choose_groups(lowering, &a, tile, &dispatch);
    const uint splits = dispatch.groups[2];
    if (splits > 1) a.partials = gpu_take_scratch(lowering, split_bytes(&dispatch, tile) * splits);
    gpu_emit(lowering, dispatch, &a, sizeof a);
    if (splits == 1) return;
    const merge_arguments merge = {a, tile.rows, tile.columns, splits,
                                   MIN_OF(team_for(splits, MERGED_SPLITS), MERGED_SPLITS)};
    const uint rows = MIN_OF(tile.rows, work->max_tokens * a.sharers);
    EMIT_GROUPS(lowering, merge_splits, MERGE_THREADS, merge, dispatch.groups[0],
                dispatch.groups[1],
                DIVIDE_UP(DIVIDE_UP(rows, MERGED_ROWS(splits)) * tile.columns / 4 * merge.team,
                          MERGE_THREADS));
}

static void emit_spans(gpu_lowering *lowering, const kernel_shape *shape, flash_arguments a,
                       bool is_few) {
    const program *work = lowering->work;
    if (!is_few && cuda_of(lowering)->is_hopper) {
        emit_teamed(lowering, shape, a);
        return;
    }
    const uint threads = is_few ? FEW_THREADS : MANY_THREADS;
    gpu_dispatch dispatch = {is_few ? shape->few : shape->many, GPU_NO_TYPE, .threads = threads,
                             .shared_bytes = shared_bytes(lowering, shape, threads)};
    const bool is_paired = is_few && dispatch.shared_bytes <= cuda_of(lowering)->shared_paired;
    const tiling tile = {is_few ? FEW_ROWS : MANY_ROWS, shape->value_slabs * SLAB_COLUMNS,
                         1 + is_paired, MOST_SPLITS, is_few};
    a.least_pages = is_few ? FEW_MERGE_PAGES : MERGE_PAGES;
    a.unsplit_pages = is_few ? 2 * FEW_MERGE_PAGES : 0;
    choose_groups(lowering, &a, tile, &dispatch);
    a.partials = gpu_take_zeros(lowering, split_bytes(&dispatch, tile) * (dispatch.groups[2] - 1));
    const op *maker = lowering->node - 1;
    if (lowering->node == work->ops || !cuda_attends_with(lowering, maker)) {
        gpu_emit(lowering, dispatch, &a, sizeof a);
        return;
    }
    const rotating_arguments both = {a, describe_rope_store(lowering, maker)};
    dispatch.kernel = shape->rotating;
    dispatch.shared_bytes += fresh_bytes(lowering, shape);
    gpu_emit(lowering, dispatch, &both, sizeof both);
}

bool cuda_lower_attend(gpu_lowering *lowering) {
    const kernel_shape *shape = shape_for(lowering, &lowering->node->attend);
    if (!shape) return false;
    flash_arguments a = describe(lowering);
    /* Keys this wide are worth reading only once, however few the rows. */
    if (cuda_of(lowering)->is_hopper && HAS_WIDEST_KEYS(shape->key_slabs)) {
        emit_teamed(lowering, shape, a);
        return true;
    }
    const bool is_small = gpu_max_span_tokens(lowering->work) <= SMALL_STEP;
    if (gpu_max_span_tokens(lowering->work) == 1) a.span_tiles = DIVIDE_UP(a.sharers, FEW_ROWS);
    if (is_small || lowering->work->max_spans == 1) {
        emit_spans(lowering, shape, a, is_small);
        return true;
    }
    /* A step may well have no long span, and an idle dispatch costs least first. */
    flash_arguments shortest = a;
    shortest.span_tiles = DIVIDE_UP(a.sharers, FEW_ROWS);
    shortest.most_tokens = MAX_OF(FEW_ROWS / a.sharers, 1);
    a.fewest_tokens = shortest.most_tokens + 1;
    emit_spans(lowering, shape, a, false);
    emit_spans(lowering, shape, shortest, true);
    return true;
}
