#include "gpu/lower.h"

_Static_assert(KERNEL_NORM_NONE == NORM_NONE && KERNEL_NORM_LAYER == NORM_LAYER, "norms");
_Static_assert(KERNEL_ACT_SILU == ACT_SILU && KERNEL_ACT_GELU == ACT_GELU &&
                   KERNEL_ACT_SIGMOID == ACT_SIGMOID &&
                   KERNEL_ACT_CLAMPED_SWIGLU == ACT_CLAMPED_SWIGLU,
               "activations");
_Static_assert(KERNEL_F32 == INGOT_F32 && KERNEL_F16 == INGOT_F16 && KERNEL_BF16 == INGOT_BF16 &&
                   KERNEL_F8_E4M3 == INGOT_F8_E4M3 && KERNEL_Q8_0 == INGOT_Q8_0,
               "types");
_Static_assert(KERNEL_PAGE_TOKENS == PAGE_TOKENS && KERNEL_MAX_EXPERTS == OP_MAX_EXPERTS &&
                   KERNEL_MAX_USED == OP_MAX_USED,
               "limits");

#define IS_WORD(word, type, field) (sizeof(int32_t) * (word) == offsetof(type, field))
_Static_assert(IS_WORD(STEP_TOKEN_COUNT, step_header, token_count) &&
                   IS_WORD(STEP_OUTPUT_COUNT, step_header, output_count) &&
                   IS_WORD(STEP_SPAN_COUNT, step_header, span_count) &&
                   IS_WORD(TOKEN_ID, step_token, id) &&
                   IS_WORD(TOKEN_POSITION, step_token, position) &&
                   IS_WORD(TOKEN_SPAN, step_token, span) &&
                   IS_WORD(TOKEN_CELLS, step_token, cells) &&
                   IS_WORD(OUTPUT_TOKEN, step_output, token) &&
                   IS_WORD(OUTPUT_TARGET, step_output, target) &&
                   IS_WORD(SPAN_FIRST, step_span, first) && IS_WORD(SPAN_COUNT, step_span, count) &&
                   IS_WORD(SPAN_SLOT, step_span, slot) && IS_WORD(SPAN_PAGES, step_span, pages_at),
               "the step's fields");
_Static_assert(sizeof(step_token) == sizeof(int32_t) * TOKEN_WORDS &&
                   sizeof(step_output) == sizeof(int32_t) * OUTPUT_WORDS &&
                   sizeof(step_span) == sizeof(int32_t) * SPAN_WORDS,
               "the step's records");

bool gpu_accepts(const device *self, const op *node) {
    (void)self, (void)node;
    return true;
}

int gpu_count_uses(const op *node, int value) {
    const operand *inputs[OP_MAX_INPUTS];
    int uses = 0;
    for (int n = op_inputs(node, inputs); n--;) uses += inputs[n]->value == value;
    return uses;
}

bool gpu_is_read_once(const program *work, const op *maker) {
    int uses = 0;
    for (const op *node = maker + 1; node < work->ops + work->op_count; node++)
        uses += gpu_count_uses(node, maker->out.value);
    return uses == 1 && !work->escapes[maker->out.value];
}

void gpu_lower_portably(gpu_lowering *lowering) {
    static op_lowering *const lowerings[OP_KIND_COUNT] = {[OP_EMBED] = lower_embed,
                                                          [OP_SELECT] = lower_select,
                                                          [OP_NORM] = lower_norm,
                                                          [OP_MAP] = lower_map,
                                                          [OP_ROPE_STORE] = lower_rope_store,
                                                          [OP_ATTEND] = lower_attend,
                                                          [OP_ROUTE] = lower_route,
                                                          [OP_CONV] = lower_conv,
                                                          [OP_DELTA] = lower_delta,
                                                          [OP_SCAN] = lower_scan,
                                                          [OP_PICK] = lower_pick,
                                                          [OP_MATMUL] = lower_matmul,
                                                          [OP_EXPERTS] = lower_experts};
    lowerings[lowering->node->kind](lowering);
}
