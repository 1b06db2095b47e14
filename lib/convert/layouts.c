/* Changes of view that several families use. */
#include "convert/tensors.h"

bool convert_transpose(converter *c, tensor_plan *plan) {
    (void)c;
    if (plan->rank == 1) return true; /* the matrix's bias */
    const tensor_axis columns = plan->axes[COLUMNS];
    plan->axes[COLUMNS] = plan->axes[ROWS];
    plan->axes[ROWS] = columns;
    return true;
}

bool convert_squeeze(converter *c, tensor_plan *plan) {
    (void)c;
    if (plan->rank < 3) return true;
    if (plan->axes[ROWS].size != 1) return false;
    plan->axes[ROWS] = plan->axes[PLANES];
    plan->axes[PLANES] = (tensor_axis){.size = 1};
    plan->rank = 2;
    return true;
}

bool convert_first_half(converter *c, tensor_plan *plan) {
    (void)c;
    if (plan->axes[ROWS].size % 2) return false;
    plan->axes[ROWS].size /= 2;
    return true;
}

bool convert_second_half(converter *c, tensor_plan *plan) {
    if (!convert_first_half(c, plan)) return false;
    plan->offset += plan->axes[ROWS].size * plan->axes[ROWS].stride;
    return true;
}

tensor_axis *convert_output_axis(tensor_plan *plan) {
    return &plan->axes[plan->rank == 1 ? COLUMNS : ROWS];
}

bool convert_reorder(tensor_axis *axis, axis_order order, int64_t runs) {
    /* In doubles, which cannot overflow and are exact for any size that an axis has. */
    const double size =
        (double)runs * (double)order.groups * (double)order.members * (double)order.unit;
    if (size == 0 || (double)order.first + size != (double)axis->size) return false;
    axis->order = order;
    return true;
}
