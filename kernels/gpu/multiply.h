/* Matrix products in the file's layout, with float arithmetic throughout. */
#ifndef INGOT_KERNELS_GPU_MULTIPLY_H
#define INGOT_KERNELS_GPU_MULTIPLY_H

#include "weights.h"

FUNCTION address matrix_row(product_arguments a, uint matrix, uint row) {
    return bytes_on(a.matrix, matrix * a.rows + least(row, a.rows - 1u), a.row_bytes);
}

FUNCTION address item_source(product_arguments a, uint matrix, uint item) {
    return floats_on(row_at(a.source, item / a.sharing, a.source_stride),
                     matrix * a.source_head_stride);
}

FUNCTION void store_product(product_arguments a, uint matrix, uint item, uint row, float y) {
    if (row >= a.rows) return;
    y *= a.scales != ABSENT ? LOAD_FLOAT(a.scales, matrix) : a.scale;
    if (a.bias != ABSENT) y += LOAD_FLOAT(a.bias, matrix * a.rows + row);
    address result = row_at(a.result, item, a.result_stride);
    uint column = a.routing != ABSENT ? row : matrix * a.rows + row;
    if (a.is_factor == 0u) {
        y = activated(a.act, y);
    } else {
        if (a.act == KERNEL_ACT_CLAMPED_SWIGLU)
            y = (y > SWIGLU_LIMIT ? SWIGLU_LIMIT : larger(-SWIGLU_LIMIT, y)) + 1.0f;
        y *= LOAD_FLOAT(result, column);
    }
    y = soft_capped(y, a.softcap);
    if (a.residual != ABSENT) y += LOAD_FLOAT(row_at(a.residual, item, a.residual_stride), column);
    STORE_FLOAT(result, column, y);
}

/* For few items, where reading the weights takes the time. A team's threads take turns at the
 * pieces of its rows. Groups that run together read the same rows for different items. */
FUNCTION void multiply_items(uint type, product_arguments a) {
    uint item = GROUP_X, matrix = GROUP_Z, lane = THREAD & (a.team - 1u);
    if (item >= LOAD_UINT(a.row_count, 0u) * a.used) return;
    uint first = (GROUP_Y * GROUP_THREADS + THREAD) / a.team * PRODUCT_ROWS;
    uint pieces = first < a.rows ? divide_up(a.columns, PIECE_WEIGHTS) : 0u;
    AWAIT_INPUTS();
    if (a.routing != ABSENT)
        matrix =
            TO_UINT(LOAD_FLOAT(row_at(a.routing, item / a.used, a.routing_stride), item % a.used));
    address source = item_source(a, matrix, item);
    float sums[PRODUCT_ROWS], own = 0.0f;
    EACH (row, PRODUCT_ROWS) sums[row] = 0.0f;
    for (uint index = lane; index < pieces; index += a.team) {
        float_piece x = load_elements(KERNEL_F32, source, index, a.columns);
        EACH (row, PRODUCT_ROWS) {
            float_piece w =
                load_weights(type, matrix_row(a, matrix, first + row), index, a.columns);
            EACH (i, PIECE_WEIGHTS) sums[row] = FMA(w.at[i], x.at[i], sums[row]);
        }
    }
    EACH (row, PRODUCT_ROWS) {
        float sum = team_sum(sums[row], a.team);
        if (lane == row) own = sum;
    }
    if (lane < PRODUCT_ROWS) store_product(a, matrix, item, first + lane, own);
}

#define TILE_PIECES (GROUP_THREADS / TILE_ROWS) /* of each row, in a round */
#define TILE_FOURS (TILE_PIECES * PIECE_WEIGHTS / 4u)
#define TILE_LANES 16u
#define THREAD_ROWS (TILE_ROWS / TILE_LANES)
#define THREAD_ITEMS (TILE_ITEMS * TILE_LANES / GROUP_THREADS)

/* For each four columns: the tile's rows of weights, and then its items. */
SHARED(float4, tile_columns, TILE_FOURS *(TILE_ROWS + TILE_ITEMS));

FUNCTION void stage_piece(float_piece x, uint index, uint place) {
    EACH (i, PIECE_WEIGHTS / 4u) {
        tile_columns[(index * PIECE_WEIGHTS / 4u + i) * (TILE_ROWS + TILE_ITEMS) + place] =
            four_floats(x.at[4u * i], x.at[4u * i + 1u], x.at[4u * i + 2u], x.at[4u * i + 3u]);
    }
}

FUNCTION uint listed_item(product_arguments a, uint place) {
    if (a.lists == ABSENT) return place;
    return LOAD_UINT(row_at(a.lists, GROUP_Z, a.list_stride), 1u + place);
}

/* For many items: a group unpacks each weight once for a whole tile of them. */
FUNCTION void multiply_tiles(uint type, product_arguments a) {
    uint matrix = GROUP_Z, first_item = GROUP_X * TILE_ITEMS, first_row = GROUP_Y * TILE_ROWS;
    AWAIT_INPUTS();
    uint items =
        LOAD_UINT(a.lists != ABSENT ? row_at(a.lists, matrix, a.list_stride) : a.row_count, 0u);
    if (first_item >= items) return;
    address weights = matrix_row(a, matrix, first_row + THREAD % TILE_ROWS);
    address source =
        item_source(a, matrix, listed_item(a, least(first_item + THREAD % TILE_ITEMS, items - 1u)));
    uint lane = THREAD % TILE_LANES, own_items = THREAD / TILE_LANES * THREAD_ITEMS;
    uint pieces = divide_up(a.columns, PIECE_WEIGHTS);
    bool is_busy = first_item + own_items < items && first_row + lane < a.rows;
    float sums[THREAD_ITEMS * THREAD_ROWS];
    EACH (i, THREAD_ITEMS * THREAD_ROWS) sums[i] = 0.0f;

    for (uint done = 0u; done < pieces; done += TILE_PIECES) {
        uint count = least(pieces - done, TILE_PIECES), index = THREAD / TILE_ROWS;
        if (index < count)
            stage_piece(load_weights(type, weights, done + index, a.columns), index,
                        THREAD % TILE_ROWS);
        index = THREAD / TILE_ITEMS;
        if (index < count) {
            stage_piece(load_elements(KERNEL_F32, source, done + index, a.columns), index,
                        TILE_ROWS + THREAD % TILE_ITEMS);
        }
        BARRIER();
        for (uint four = 0u; is_busy && four < count * PIECE_WEIGHTS / 4u; four++) {
            uint start = four * (TILE_ROWS + TILE_ITEMS);
            float4 x[THREAD_ITEMS];
            EACH (i, THREAD_ITEMS) x[i] = tile_columns[start + TILE_ROWS + own_items + i];
            EACH (row, THREAD_ROWS) {
                float4 w = tile_columns[start + lane + row * TILE_LANES];
                EACH (i, THREAD_ITEMS)
                    sums[i * THREAD_ROWS + row] = add_dot(sums[i * THREAD_ROWS + row], w, x[i]);
            }
        }
        BARRIER();
    }

    /* The sums move down a place each time, which keeps them in registers with one copy of this. */
    for (uint at = 0u; is_busy && at < THREAD_ITEMS * THREAD_ROWS; at++) {
        uint place = first_item + own_items + at / THREAD_ROWS;
        if (place >= items) break;
        store_product(a, matrix, listed_item(a, place),
                      first_row + lane + at % THREAD_ROWS * TILE_LANES, sums[0]);
        EACH (i, THREAD_ITEMS * THREAD_ROWS - 1u) sums[i] = sums[i + 1u];
    }
}

#endif
