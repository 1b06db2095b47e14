/* Products of floats, for weights and for attention. */
#include "cpu/common/dot.h"
#include "cpu/common/finish.h"

INLINE floats add_product(float_kind kind, floats weights, floats input, floats sums) {
#ifdef HAS_SHORT_DOT
    if (kind == SHORT_PAIRS) {
        words exact = dot_shorts((words)sums, (words)weights, (words)input);
        PIN(exact);
        return (floats)exact;
    }
#endif
    (void)kind;
    return multiply_add(weights, input, sums);
}

INLINE void scale_totals(int rows, const float_product *product, int first,
                         floats totals[][PANEL_VECTORS]) {
    EACH_CELL(rows) {
        totals[row][v] = to_floats((ints)totals[row][v]) * product->row_scales[first + row];
    }
    if (product->lane_scales)
        EACH_CELL(rows) totals[row][v] *= load(product->lane_scales + v * LANES);
}

INLINE void float_tile(float_kind kind, int rows, const float_product *product, int first) {
    const size_t vector_bytes = LANES * float_kind_bytes(kind);
    const float *input = product->input + first * FLOAT_STRIDE;
    const uint8_t *weights = product->weights;
    floats totals[FLOAT_TILE_ROWS][PANEL_VECTORS];
    EACH_CELL(rows) totals[row][v] = splat(0);
    for (int k = 0; k < product->depth; k++, weights += product->weight_stride) {
        floats column[PANEL_VECTORS];
        EACH_CELL(1) {
            column[v] = load_kind(kind, weights + v * vector_bytes);
            if (v * vector_bytes % LINE_BYTES == 0)
                fetch_far(weights + v * vector_bytes, product->ahead);
        }
        EACH_CELL(rows) {
            floats x = (floats)splat_word(input + row * FLOAT_STRIDE + k);
            totals[row][v] = add_product(kind, column[v], x, totals[row][v]);
        }
    }
    if (kind == SHORT_PAIRS) scale_totals(rows, product, first, totals);
    float *sums = product->sums + first * product->sum_stride;
    const size_t stride = product->sum_stride;
    if (product->accumulate)
        EACH_CELL(rows) totals[row][v] += load(sums + row * stride + v * LANES);
    EACH_CELL(rows) store(sums + row * stride + v * LANES, totals[row][v]);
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
