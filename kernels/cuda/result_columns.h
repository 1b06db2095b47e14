/* Four columns of a wide product's result, which one thread finishes for each of its tokens. */
#ifndef INGOT_KERNELS_CUDA_RESULT_COLUMNS_H
#define INGOT_KERNELS_CUDA_RESULT_COLUMNS_H

#include "input.h"
#include "output.h"
#include "wide_group.h"

/* The fours of results that a group of so many rows makes. */
FUNCTION uint fours_of(const wide_arguments &a, uint group_rows) {
    return group_rows / 4 >> a.output.is_gated;
}

struct result_columns {
    const wide_arguments &a;
    uint row, live;
    bool is_wanted, is_aligned;
    address result, residual;
    float scale, factor_scale, bias[4], factor_bias[4];

    METHOD result_columns(const wide_arguments &arguments, row_place place, uint head, uint stacked)
        : a(arguments), row(place.row) {
        const product_output &output = a.output;
        const tiled_matrix &matrix = a.parts[place.part], &factor = a.parts[1];
        const uint column = matrix.first_column + head * matrix.rows + row;
        is_wanted = row < divide_up(matrix.rows, BLOCK_COLUMNS) * BLOCK_COLUMNS;
        live = row < matrix.rows ? least(matrix.rows - row, 4) : 0;
        result = floats_on(output.result, column), residual = floats_on(output.residual, column);
        is_aligned = live == 4 && (result | residual) % 16 == 0 &&
                     (output.stride | output.residual_stride) % 4 == 0;
        scale = scale_of(matrix, stacked);
        factor_scale = output.is_gated ? scale_of(factor, stacked) : 0;
        EACH (j, 4) {
            bias[j] = bias_of(matrix, stacked, row + j);
            factor_bias[j] = output.is_gated ? bias_of(factor, stacked, row + j) : 0;
        }
    }

    METHOD float4 residual_of(uint token) const {
        return load_four(row_at(residual, token, a.output.residual_stride), 0,
                         a.output.residual ? live : 0, is_aligned);
    }

    /* For the usual product, which is plain and has whole fours and no other result. */
    METHOD bool is_simple() const {
        return is_plain(a.output) && is_aligned && !a.staged_result && !a.result_rows;
    }

    METHOD void write_simply(uint token, float4 sums, float4 addends) const {
        float y[4];
        EACH (j, 4) y[j] = fmaf(float_of_four(sums, j), scale, bias[j]) + float_of_four(addends, j);
        STORE_FLOAT4(row_at(result, token, a.output.stride), 0, (float4{y[0], y[1], y[2], y[3]}));
    }

    METHOD void write(uint token, float4 sums, float4 factor_sums, float4 addends) const {
        float y[4], factors[4];
        EACH (j, 4) {
            y[j] = fmaf(float_of_four(sums, j), scale, bias[j]);
            factors[j] = fmaf(float_of_four(factor_sums, j), factor_scale, factor_bias[j]);
        }
        if (!is_plain(a.output)) finish_all(a.output, y, factors);
        EACH (j, 4) y[j] = j < live ? y[j] + float_of_four(addends, j) : 0;
        if (a.staged_result) store_staged(a.staged_result, a.input_rows, token, row, y);
        if (!a.output.result) return;
        const uint result_row = a.result_rows ? LOAD_UINT(a.result_rows, token) : token;
        store_four(row_at(result, result_row, a.output.stride), 0, live, is_aligned,
                   {y[0], y[1], y[2], y[3]});
    }
};

/* The sums of one staged row that a split leaves: each group's rows in turn. */
FUNCTION address partial_row(const wide_arguments &a, uint head, uint token, uint split) {
    return row_at(a.partials, (head * a.head_rows + token) * a.splits + split, a.partial_width);
}

#endif
