/* What the two product kernels share: which rows a group takes, and what follows the sums. */
#define PUSHED product_shape
#include "span.glsl"

DECLARE_ARGUMENTS(multiply_arguments);
#define EXTRAS ALL_ARGUMENTS.extras

#ifdef MAY_BE_GENERAL
uint flags = (VARIANT & PRODUCT_GENERAL) != 0u ? EXTRAS.variant : VARIANT;
#define FLAGS flags
#endif
#include "rows.glsl"

#define MODE (FLAGS & PRODUCT_MODE)
#define ACT ((FLAGS >> PRODUCT_ACT_SHIFT) & 15u)
#define IS_GATED ((FLAGS & PRODUCT_GATED) != 0u)
const uint TOKENS = VARIANT == 0u ? 16u : (VARIANT >> PRODUCT_TOKENS_SHIFT) & 255u;

uint row_spans() { return divide_up(a.columns, SPAN_WEIGHTS); }

/* A group's slots are rows of weights. If gated, a strip of the first matrix and the same strip of
 * the second take turns. */
uint part_of_slot(uint slot) { return IS_GATED ? slot / STRIP_ROWS % 2u : 0u; }
uint row_of_slot(uint slot) {
    return IS_GATED ? slot / (2u * STRIP_ROWS) * STRIP_ROWS + slot % STRIP_ROWS : slot;
}
uint slot_of_row(uint row) {
    return IS_GATED ? row / STRIP_ROWS * (2u * STRIP_ROWS) + row % STRIP_ROWS : row;
}

/* Slots past the last row repeat its strip. */
uint first_span_of(uint matrix, uint slot) {
    uint strips = divide_up(a.rows, STRIP_ROWS);
    return (matrix * strips + min(row_of_slot(slot) / STRIP_ROWS, strips - 1u)) * row_spans();
}

address matrices_of(uint slot) { return part_of_slot(slot) == 0u ? a.matrices[0] : a.matrices[1]; }

/* A group's entries are tokens or, BY_EXPERT, the pairs of its list. */
uint entry_count() {
    return MODE == BY_EXPERT ? LOAD_UINT(a.choices, GROUP_Z * a.depth_stride)
                             : LOAD_UINT(a.row_count, 0u);
}

uint result_row_of(uint entry) {
    return MODE == BY_EXPERT ? LOAD_UINT(a.choices, GROUP_Z * a.depth_stride + 1u + entry) : entry;
}

address result_at(address base, uint result_row) {
    address row = row_at(base, result_row, a.result_stride);
    return MODE == BY_HEAD || MODE == BY_SPLIT ? floats_on(row, GROUP_Z * a.rows) : row;
}

float expert_scale(uint part, uint matrix) {
    address scales = has_flag(PRODUCT_EXTRAS) ? EXTRAS.expert_scales[part] : ABSENT;
    return scales != ABSENT ? LOAD_FLOAT(scales, matrix) : 1.0;
}

float bias_of(uint part, uint matrix, uint row) {
    address biases = EXTRAS.biases[part];
    return biases != ABSENT ? LOAD_FLOAT(biases, matrix * a.rows + row) : 0.0;
}

float gated(float gate, float up) {
    if (ACT == KERNEL_ACT_CLAMPED_SWIGLU) up = clamp(up, -SWIGLU_LIMIT, SWIGLU_LIMIT) + 1.0;
    return activated(ACT, gate) * up;
}

/* All but the residual, from the sums of a row of the first matrix and of the second. */
float finish(vec2 sums, uint matrix, uint row, uint result_row) {
    if (!has_flag(PRODUCT_EXTRAS)) return IS_GATED ? gated(sums.x, sums.y) : activated(ACT, sums.x);
    EACH (part, 2u) {
        if (part == 1u && !IS_GATED) break;
        float scale = EXTRAS.scales[part] * expert_scale(part, matrix);
        sums[part] = fma(sums[part], scale, bias_of(part, matrix, row));
    }
    bool has_gate = !IS_GATED && EXTRAS.gate != ABSENT;
    if (has_gate) sums = vec2(LOAD_FLOAT(result_at(EXTRAS.gate, result_row), row), sums.x);
    float y = IS_GATED || has_gate ? gated(sums.x, sums.y) : activated(ACT, sums.x);
    return soft_capped(y, EXTRAS.softcap);
}
