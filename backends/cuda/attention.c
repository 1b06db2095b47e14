/* Lowering ATTEND. A step may hold long and short spans, so each kind has its own dispatch. */
#include <limits.h>
#include <math.h>

#include "cuda/driver.h"

enum { SMALL_STEP = WARP_KEYS, PANEL_BYTES = PAGE_TOKENS * SLAB_ROW_BYTES };
enum { MOST_SPLITS = MERGED_SPLITS * WARP_THREADS, MOST_PARTIAL_BYTES = 20 << 20 };
/* Merging splits costs about as much as this many pages of many rows. */
enum { MERGE_PAGES = 8 };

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

static uint many_bytes(const kernel_shape *shape) {
    const uint pitch = shape->value_slabs * SLAB_COLUMNS + ATTENTION_SUM_PADDING;
    return MAX_OF(MANY_STAGES * (shape->key_slabs + shape->value_slabs) * PANEL_BYTES,
                  MANY_ROWS * pitch * (uint)sizeof(float));
}

static uint few_bytes(const gpu_lowering *lowering, const kernel_shape *shape, bool rotates) {
    const uint key_room = shape->key_slabs * SLAB_ROW_BYTES;
    const uint value_room =
        FEW_VALUE_ROOM(cuda_of(lowering)->is_hopper, shape->key_slabs, shape->value_slabs);
    return FEW_ROWS_THREADS / WARP_THREADS * WARP_KEYS * (key_room + value_room) +
           rotates * FEW_ROWS * key_room;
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
        return MAX_OF(many_bytes(shape), few_bytes(lowering, shape, false)) <=
                       cuda_of(lowering)->shared_alone
                   ? shape
                   : NULL;
    }
    return NULL;
}

bool cuda_takes_attend(const gpu_lowering *lowering, const attend_op *attend) {
    return shape_for(lowering, attend) != NULL;
}

static bool can_rotate(const gpu_lowering *lowering, const kernel_shape *shape) {
    return !HAS_WIDEST_KEYS(shape->key_slabs) &&
           few_bytes(lowering, shape, true) <= cuda_of(lowering)->shared_alone;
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
           a.value_width <= shape->key_slabs * SLAB_COLUMNS && a.rope_width % 8 == 0 &&
           strides % 4 == 0 && (a.q | a.k | a.v) % 16 == 0;
}

static divisor divisor_of(uint value) {
    uint shift = 0;
    while (value > 1U << shift) shift++;
    return (divisor){value, DIVIDE_UP(UINT64_C(1) << (31 + shift), value), shift};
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
                             .sharers = divisor_of(attend->heads / cache->kv_heads),
                             .window = attend->window ? attend->window : INT_MAX,
                             .most_tokens = INT_MAX,
                             .piece_multiple = 1,
                             .scale = attend->scale * (float)M_LOG2E,
                             .softcap = attend->softcap * (float)M_LOG2E};
}

/* How a kernel divides its work. A group takes `rows` and `columns` of the result. */
typedef struct {
    uint rows, columns, piece_keys, groups_at_once, most_splits;
    bool is_few;
} tiling;

static size_t split_bytes(const gpu_dispatch *dispatch, tiling tile) {
    return sizeof(float) * (tile.columns + ATTENTION_PARTIAL_PADDING) * tile.rows *
           dispatch->groups[0] * dispatch->groups[1];
}

/* Keys are split among as many groups as fill the device. */
static void choose_groups(const gpu_lowering *lowering, flash_arguments *a, tiling tile,
                          gpu_dispatch *dispatch) {
    const program *work = lowering->work;
    a->slices = divisor_of(DIVIDE_UP(a->values.width, tile.columns));
    const uint across = lowering->node->attend.heads / a->sharers.value * a->slices.value;
    const uint full_tiles = DIVIDE_UP(work->max_tokens * a->sharers.value, tile.rows);
    const uint token_tiles =
        tile.is_few ? work->max_spans * DIVIDE_UP(a->sharers.value, tile.rows) : 0;
    const uint busy = a->span_tiles.value ? token_tiles : MAX_OF(token_tiles, full_tiles);
    const uint places = lowering->device->processors * tile.groups_at_once;
    const uint pieces = DIVIDE_UP(MIN_OF((uint)work->context, a->window), tile.piece_keys);
    dispatch->groups[0] = across;
    dispatch->groups[1] = a->span_tiles.value ? a->span_tiles.value * work->max_spans
                                              : full_tiles + work->max_spans - 1;
    const uint splits = MIN_OF(places / (across * busy), DIVIDE_UP(pieces, a->least_pieces));
    const uint most = MIN_OF(MOST_PARTIAL_BYTES / split_bytes(dispatch, tile), tile.most_splits);
    dispatch->groups[2] = MAX_OF(MIN_OF(splits, most), 1);
}

static void emit_teamed(gpu_lowering *lowering, const kernel_shape *shape, flash_arguments a) {
    const program *work = lowering->work;
    const uint slabs = shape->key_slabs;
    const tiling tile = {
        TEAMED_ROWS(slabs),
        TEAMED_VALUE_SLABS(slabs) * SLAB_COLUMNS,
        PAGE_TOKENS,
        1,
        INT_MAX,
        .is_few = work->max_tokens <= MAX_OF(work->max_spans, SMALL_STEP) && !a.fewest_tokens};
    gpu_dispatch dispatch = {
        shape->teamed, GPU_NO_TYPE, .threads = TEAMED_THREADS,
        .shared_bytes = slabs * (TEAMED_SLOTS(slabs) * TEAMED_PAGES(slabs) * PANEL_BYTES +
                                 tile.rows * SLAB_ROW_BYTES)};
    a.least_pieces = tile.is_few ? TEAMED_PAGES(slabs) : MERGE_PAGES;
    a.piece_multiple = TEAMED_PAGES(slabs);
    choose_groups(lowering, &a, tile, &dispatch);
    const uint splits = dispatch.groups[2];
    if (splits > 1) a.partials = gpu_take_scratch(lowering, split_bytes(&dispatch, tile) * splits);
    gpu_emit(lowering, dispatch, &a, sizeof a);
    if (splits == 1) return;
    const merge_arguments merge = {a, tile.rows, tile.columns, splits,
                                   MIN_OF(team_for(splits, MERGED_SPLITS), MERGED_SPLITS)};
    const uint rows = MIN_OF(tile.rows, work->max_tokens * a.sharers.value);
    EMIT_GROUPS(lowering, merge_splits, MERGE_THREADS, merge, dispatch.groups[0],
                dispatch.groups[1],
                DIVIDE_UP(DIVIDE_UP(rows, MERGED_ROWS(splits)) * tile.columns / 4 * merge.team,
                          MERGE_THREADS));
}

static void choose_merged_groups(gpu_lowering *lowering, flash_arguments *a, tiling tile,
                                 gpu_dispatch *dispatch) {
    choose_groups(lowering, a, tile, dispatch);
    const uint *groups = dispatch->groups;
    if (groups[2] > 1)
        a->partials = gpu_take_zeros(
            lowering, sizeof(float) * tile.rows * tile.columns * groups[0] * groups[1] * groups[2]);
    a->mergers = MAX_OF(lowering->device->processors / (2 * groups[0] * groups[1]), 1);
}

static void emit_many_rows(gpu_lowering *lowering, const kernel_shape *shape, flash_arguments a) {
    if (cuda_of(lowering)->is_hopper) {
        emit_teamed(lowering, shape, a);
        return;
    }
    gpu_dispatch dispatch = {shape->many, GPU_NO_TYPE, .threads = MANY_THREADS,
                             .shared_bytes = many_bytes(shape)};
    const tiling tile = {MANY_ROWS, shape->value_slabs * SLAB_COLUMNS, PAGE_TOKENS, 1, MOST_SPLITS,
                         false};
    a.least_pieces = MERGE_PAGES;
    choose_merged_groups(lowering, &a, tile, &dispatch);
    gpu_emit(lowering, dispatch, &a, sizeof a);
}

static void emit_few_rows(gpu_lowering *lowering, const kernel_shape *shape, flash_arguments a) {
    const op *maker = lowering->node - 1;
    const bool rotates = lowering->node > lowering->work->ops && cuda_attends_with(lowering, maker);
    gpu_dispatch dispatch = {rotates ? shape->rotating : shape->few, GPU_NO_TYPE,
                             .threads = FEW_ROWS_THREADS,
                             .shared_bytes = few_bytes(lowering, shape, rotates)};
    const bool is_paired = dispatch.shared_bytes <= cuda_of(lowering)->shared_paired;
    const tiling tile = {FEW_ROWS,    shape->value_slabs * SLAB_COLUMNS,
                         WARP_KEYS,   is_paired ? FEW_ROWS_GROUPS(shape->key_slabs, rotates) : 1,
                         MOST_SPLITS, true};
    a.least_pieces = FEW_ROWS_THREADS / WARP_THREADS;
    choose_merged_groups(lowering, &a, tile, &dispatch);
    if (rotates) {
        const rotating_arguments both = {a, describe_rope_store(lowering, maker)};
        gpu_emit(lowering, dispatch, &both, sizeof both);
    } else {
        gpu_emit(lowering, dispatch, &a, sizeof a);
    }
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
    const divisor token_tiles = divisor_of(DIVIDE_UP(a.sharers.value, FEW_ROWS));
    if (gpu_max_span_tokens(lowering->work) == 1) a.span_tiles = token_tiles;
    if (is_small || lowering->work->max_spans == 1) {
        (is_small ? emit_few_rows : emit_many_rows)(lowering, shape, a);
        return true;
    }
    /* A step may well have no long span, and an idle dispatch costs least first. */
    flash_arguments shortest = a;
    shortest.span_tiles = token_tiles;
    shortest.most_tokens = MAX_OF(FEW_ROWS / a.sharers.value, 1);
    a.fewest_tokens = shortest.most_tokens + 1;
    emit_many_rows(lowering, shape, a);
    emit_few_rows(lowering, shape, shortest);
    return true;
}
