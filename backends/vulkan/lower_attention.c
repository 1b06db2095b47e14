/* ATTEND's faster forms. What they do not take goes to the portable kernels. */
#include "vulkan/lower.h"

enum { MOST_SINGLE_TOKENS = 8, SHORT_REACH = 4096, MOST_WIDTH = 256, MOST_SPLITS = 64 };
/* attend_matrices does not split a long cache, so fewer would leave most of the device idle. */
enum { LEAST_MATRIX_TOKENS = 16 };

static const cache_binding *cache_of(const gpu_lowering *lowering, const op *node) {
    return &lowering->work->caches[op_cache(node)];
}

static bool goes_by_token(const gpu_lowering *lowering, const op *node) {
    const cache_binding *cache = cache_of(lowering, node);
    const uint width = cache->key_width;
    return lowering->work->max_tokens <= MOST_SINGLE_TOKENS && cache->key_type == INGOT_F16 &&
           cache->value_type == INGOT_F16 && !cache->value_in_key &&
           cache->value_width == cache->key_width && width >= 64 && width <= MOST_WIDTH &&
           !(width & (width - 1)) && adapter_of(lowering)->wave >= TOKEN_KEYS &&
           is_aligned(lowering, node->attend.q);
}

bool vulkan_attends_with(const gpu_lowering *lowering, const op *node) {
    const rope_store_op *store = &node->rope_store;
    return lowering->work->max_tokens == 1 && gpu_attention_can_store(lowering, node) &&
           is_aligned(lowering, store->q) && is_aligned(lowering, store->k) &&
           is_aligned(lowering, store->v) && goes_by_token(lowering, node + 1);
}

static uint extras_of(const attend_arguments *a) {
    return a->softcap != 0 || a->slopes || a->gate ? ATTEND_EXTRAS : 0;
}

static void emit_by_token(gpu_lowering *lowering, attend_arguments a) {
    const program *work = lowering->work;
    const op *node = lowering->node;
    /* More heads to a group read a long cache less often, and take longer over a short one. */
    const uint reach = MIN_OF(a.window, (uint)work->context);
    uint heads = reach * (uint64_t)work->max_tokens > SHORT_REACH ? 4 : 2;
    while (a.heads / a.kv_heads % heads) heads--;
    const uint team = a.key_width / 8, round = GROUP_THREADS / team * TOKEN_KEYS;
    const uint runs = a.heads / heads, groups = work->max_tokens * runs;
    const uint rounds = DIVIDE_UP(reach, round);
    a.splits =
        MAX_OF(MIN_OF(MIN_OF(lowering->device->processors / groups, rounds), MOST_SPLITS), 1);
    const size_t partials = (size_t)work->max_tokens * a.heads * a.splits;
    a.partials = gpu_take_scratch(lowering, sizeof(float) * partials * a.value_width);
    a.totals = gpu_take_scratch(lowering, sizeof(float) * partials * 2);
    token_arguments arguments = {
        {a.step, a.tokens, a.spans, a.cache, gpu_take_zeros(lowering, sizeof(uint) * groups),
         a.pool, a.window, a.splits, a.kv_heads, a.head_bytes, runs / a.kv_heads},
        .attend = a};
    gpu_dispatch dispatch =
        portable_dispatch("attend_token", GPU_NO_TYPE, work->max_tokens, runs, a.splits);
    dispatch.variant = extras_of(&a) | heads << ATTEND_HEADS_SHIFT | team << ATTEND_WIDTH_SHIFT;
    if (node > work->ops && vulkan_attends_with(lowering, node - 1)) {
        arguments.store = describe_rope_store(lowering, node - 1);
        dispatch.variant |= ATTEND_ROTATES;
        const rope_store_op *store = &node[-1].rope_store;
        if (store->q_norm.kind || store->k_norm.kind || store->v_norm.kind) {
            dispatch.variant |= ATTEND_NORMS;
        }
    }
    gpu_emit(lowering, dispatch, &arguments, sizeof arguments);
}

static bool emit_by_matrices(gpu_lowering *lowering, attend_arguments a) {
    const vulkan_adapter *adapter = adapter_of(lowering);
    const program *work = lowering->work;
    const uint queries = BLOCK_WAVES * adapter->matrix_side, sharing = a.heads / a.kv_heads;
    if (!queries || work->max_tokens < LEAST_MATRIX_TOKENS || a.key_type == INGOT_F32 ||
        a.value_type == INGOT_F32 || (a.key_width | a.value_width) % 32 ||
        MAX_OF(a.key_width, a.value_width) > MOST_WIDTH ||
        !is_aligned(lowering, lowering->node->attend.q)) {
        return false;
    }
    a.tile_heads = MIN_OF(sharing, queries);
    a.tile_tokens = queries / a.tile_heads;
    const uint runs = a.kv_heads * DIVIDE_UP(sharing, a.tile_heads);

    const uint key_row = 2 * a.key_width + 16, value_row = 2 * a.value_width + 16;
    const uint softmax_bytes = queries * (6 * BLOCK_KEYS + 36);
    gpu_dispatch dispatch =
        portable_dispatch("attend_matrices", GPU_NO_TYPE, span_tiles(work, a.tile_tokens), runs, 1);
    dispatch.threads = BLOCK_WAVES * adapter->wave;
    dispatch.shared_bytes = MAX_OF(BLOCK_KEYS * (key_row + value_row), queries * key_row);
    dispatch.variant = extras_of(&a) | (a.key_type | a.value_type << 4) << ATTEND_TYPES_SHIFT |
                       (a.key_width / 8 | a.value_width / 8 << 8) << ATTEND_WIDTH_SHIFT;
    if (dispatch.shared_bytes + softmax_bytes >
        adapter->properties.limits.maxComputeSharedMemorySize) {
        return false;
    }
    gpu_emit(lowering, dispatch, &a, sizeof a);
    return true;
}

bool vulkan_lower_attend(gpu_lowering *lowering) {
    const attend_arguments a = describe_attend(lowering);
    if (!goes_by_token(lowering, lowering->node)) return emit_by_matrices(lowering, a);
    emit_by_token(lowering, a);
    return true;
}
