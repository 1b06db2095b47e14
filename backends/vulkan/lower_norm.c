/* The one form of NORM that has a kernel of its own. */
#include "vulkan/lower.h"

bool vulkan_lower_norm(gpu_lowering *lowering) {
    const operand out = lowering->node->out;
    const norm_op *norm = &lowering->node->norm;
    if (norm->norm.kind != NORM_RMS || !norm->norm.gain || norm->norm.bias || norm->gate.value ||
        norm->residual.value || norm->group != out.width || out.width % 4 ||
        out.width > (int)(4 * NORM_FOURS * GROUP_THREADS) || !is_aligned(lowering, norm->input)) {
        return false;
    }
    const norm_arguments arguments = {.row_count = gpu_row_count(lowering, out),
                                      .source = gpu_operand(lowering, norm->input),
                                      .result = gpu_operand(lowering, out),
                                      .gain = gpu_weight_address(norm->norm.gain),
                                      .source_stride = gpu_stride(lowering, norm->input),
                                      .width = out.width,
                                      .epsilon = norm->norm.epsilon};
    EMIT(lowering, norm_plainly, arguments, gpu_max_rows(lowering, out), 1, 1);
    return true;
}
