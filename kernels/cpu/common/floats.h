/* Products of floats, for weights and for attention. */
#include "cpu/common/dot.h"
#include "cpu/common/finish.h"

INLINE void store_sums(const float_product *product, int rows, int first,
                       floats totals[][PANEL_VECTORS]) {
    const size_t stride = product->sum_stride;
    float *sums = product->sums + first * stride;
    const bool accumulate = product->accumulate;
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
            float *to = sums + v * LANES;
            store(to, accumulate ? totals[row][v] + load(to) : totals[row][v]);
        }
        if (row + 1 < rows) sums += stride;
    }
}

INLINE void float_tile(float_kind kind, int rows, const float_product *product, int first) {
    const size_t vector_bytes = LANES * float_kind_bytes(kind);
    const float *input = product->input + first * FLOAT_STRIDE;
    const uint8_t *weights = product->weights;
    floats totals[FLOAT_TILE_ROWS][PANEL_VECTORS];
    words exact[FLOAT_TILE_ROWS][PANEL_VECTORS];
    EACH_CELL(rows) totals[row][v] = splat(0), exact[row][v] = (words){0};
    for (int k = 0; k < product->depth; k++, weights += product->weight_stride) {
        floats column[PANEL_VECTORS];
        EACH_CELL(1) {
            column[v] = load_kind(kind, weights + v * vector_bytes);
            if (v * vector_bytes % LINE_BYTES == 0)
                fetch_far(weights + v * vector_bytes, product->ahead);
        }
        EACH_CELL(rows) {
            const float *x = input + row * FLOAT_STRIDE + k;
#ifdef HAS_SHORT_DOT
            if (kind == SHORT_PAIRS) {
                exact[row][v] = dot_shorts(exact[row][v], (words)column[v], splat_word(x));
                continue;
            }
#endif
            totals[row][v] = multiply_add(column[v], splat(*x), totals[row][v]);
        }
    }
    if (kind == SHORT_PAIRS) {
        EACH_CELL(rows)
        totals[row][v] = to_floats((ints)exact[row][v]) * product->row_scales[first + row];
        if (product->lane_scales)
            EACH_CELL(rows) totals[row][v] *= load(product->lane_scales + v * LANES);
    }
    store_sums(product, rows, first, totals);
}

INLINE void float_tiles(float_kind kind, const float_product *product) {
    int row = 0;
    for (; row + FLOAT_TILE_ROWS <= product->rows; row += FLOAT_TILE_ROWS)
        float_tile(kind, FLOAT_TILE_ROWS, product, row);
    for (; row + 4 <= product->rows; row += 4) float_tile(kind, 4, product, row);
    switch (product->rows - row) {
    case 3: float_tile(kind, 3, product, row); break;
    case 2: float_tile(kind, 2, product, row); break;
    case 1: float_tile(kind, 1, product, row); break;
    default: break;
    }
}

static void multiply_floats(const float_product *product) {
    switch (product->kind) {
    case FLOAT_32: float_tiles(FLOAT_32, product); break;
    case FLOAT_16: float_tiles(FLOAT_16, product); break;
    case FLOAT_BRAIN: float_tiles(FLOAT_BRAIN, product); break;
    case SHORT_PAIRS:
#ifdef HAS_SHORT_DOT
        float_tiles(SHORT_PAIRS, product);
#endif
        break;
    }
}

static void multiply_float_panel(const panel_product *whole) {
    const size_t column_bytes = PANEL_ROWS * float_kind_bytes(whole->format->floats);
    for (int first = 0; first < whole->columns; first += CHUNK_COLUMNS) {
        multiply_floats(&(float_product){
            .kind = whole->format->floats,
            .weights = whole->panel + first * column_bytes,
            .weight_stride = column_bytes,
            .depth = MIN_OF(CHUNK_COLUMNS, whole->columns - first),
            .input = (const float *)(whole->input + first / CHUNK_COLUMNS * whole->input_stride),
            .rows = whole->rows,
            .sums = whole->sums,
            .sum_stride = PANEL_ROWS,
            .accumulate = first > 0,
            .ahead = STREAM_AHEAD});
    }
    if (whole->finish) finish_rows(whole->finish, 0, whole->rows);
}
