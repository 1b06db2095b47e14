/* Adding up the splits of a wide product, in a fixed order, and finishing its results. */
#include "result_columns.h"

/* Of the four sums at each column. A column past the last gives zeros. */
template <uint COUNT, uint AT_ONCE>
FUNCTION void add_splits(const wide_arguments &a, uint head, uint token,
                         const uint (&columns)[COUNT], float4 (&totals)[COUNT]) {
    EACH (i, COUNT) totals[i] = {};
#pragma unroll 1
    for (uint first = 0; first < a.splits; first += AT_ONCE) {
        float4 parts[AT_ONCE][COUNT];
        EACH (j, AT_ONCE) {
            const address row = partial_row(a, head, token, first + j);
            EACH (i, COUNT)
                parts[j][i] = load_if(first + j < a.splits && columns[i] < a.partial_width,
                                      floats_on(row, columns[i]));
        }
        EACH (j, AT_ONCE)
            EACH (i, COUNT) totals[i] = add_scaled(totals[i], parts[j][i], 1);
    }
}

KERNEL(JOIN_THREADS, 8) join_splits(ARGUMENTS(join_arguments) joining) {
    RELEASE_DEPENDENTS();
    const wide_arguments &a = joining.product;
    const uint token = blockIdx.x, head = blockIdx.z, rows = joining.group_rows;
    const uint fours = fours_of(a, rows), four = blockIdx.y * JOIN_THREADS + threadIdx.x;
    const uint group = four / fours, own = four % fours * 4, column = group * rows + own;
    const result_columns columns(a, row_place(a, group, rows, own), head, head);
    const bool is_live = token < LOAD_UINT(a.row_count, 0) && column < a.partial_width;
    AWAIT_INPUTS();
    if (!is_live || !columns.is_wanted) return;
    const float4 addends = columns.residual_of(token);
    float4 sums[1], factors[1] = {};
    add_splits<1, 8>(a, head, token, {column}, sums);
    if (a.output.is_gated) add_splits<1, 4>(a, head, token, {column + rows / 2}, factors);
    columns.write(token, sums[0], factors[0], addends);
}

/* The same for a product with no bias or activation, and then stage_rows with an RMS norm. */
template <uint HELD>
FUNCTION void join_and_stage(const join_arguments &joining) {
    RELEASE_DEPENDENTS();
    const wide_arguments &a = joining.product;
    const stage_arguments &stage = joining.stage;
    const product_output &output = a.output;
    const uint token = blockIdx.x, width = stage.input.width;
    const bool is_live = token < LOAD_UINT(a.row_count, 0);
    const float scale = scale_of(a.parts[0], 0);
    uint columns[HELD];
    float4 gains[HELD], x[HELD], addends[HELD];
    EACH (i, HELD) {
        columns[i] = 4 * (i * NORM_JOIN_THREADS + threadIdx.x);
        gains[i] = load_if(columns[i] < width, floats_on(stage.input.gain, columns[i]));
    }
    AWAIT_INPUTS();
    if (!is_live) return;
    const address residuals = row_at(output.residual, token, output.residual_stride);
    EACH (i, HELD)
        addends[i] =
            load_if(output.residual && columns[i] < width, floats_on(residuals, columns[i]));
    add_splits<HELD, 8 / HELD>(a, 0, token, columns, x);
    float squares = 0;
    EACH (i, HELD) {
        x[i] = columns[i] < width ? add_scaled(addends[i], x[i], scale) : float4{};
        if (columns[i] < width)
            STORE_FLOAT4(row_at(output.result, token, output.stride), columns[i] / 4, x[i]);
        squares = add_dot(squares, x[i], x[i]);
    }
    const float mean = __fdividef(group_sum<NORM_JOIN_THREADS>(squares, 0), width);
    const float norm = norm_factor(mean + stage.input.epsilon);
    EACH (i, HELD) {
        float y[4];
        EACH (j, 4) y[j] = float_of_four(x[i], j) * norm * float_of_four(gains[i], j);
        if (columns[i] < stage.blocks * BLOCK_COLUMNS)
            store_staged(stage.staged, stage.staged_rows, token, columns[i], y);
    }
}

KERNEL(NORM_JOIN_THREADS, 2) join_and_stage_short(ARGUMENTS(join_arguments) a) {
    join_and_stage<MOST_JOINED_FOURS / 2>(a);
}

KERNEL(NORM_JOIN_THREADS, 1) join_and_stage_long(ARGUMENTS(join_arguments) a) {
    join_and_stage<MOST_JOINED_FOURS>(a);
}
