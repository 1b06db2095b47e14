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

/* In a split panel, the bytes from column k - 1 to column k. */
INLINE ptrdiff_t split_step(float_kind kind, unsigned k, size_t stream_bytes) {
    const int bits = 8 * (int)float_kind_bytes(kind), streams = streams_of(bits);
    const int column = PANEL_ROWS * bits / 8, turn = turn_bytes(streams, PANEL_ROWS, bits);
    if (k % (turn / column)) return column;
    const ptrdiff_t apart = (ptrdiff_t)stream_bytes;
    return k % (turn / column * streams) ? column - turn + apart : column - (streams - 1) * apart;
}

typedef enum { READ_WHOLE, READ_SPLIT, READ_AND_FETCH_RUNS } reading;

INLINE void fetch_for_column(reading way, const float_product *product, const uint8_t *column,
                             unsigned k, int at) {
    const fetch_runs *later = product->later;
    if (way == READ_AND_FETCH_RUNS)
        fetch_stream(later->starts[k % FETCH_RUNS],
                     later->done + k / FETCH_RUNS * PLANE_BYTES + at);
    else
        fetch_stream(column + at, product->ahead);
}

INLINE void float_tile(float_kind kind, reading way, int rows, const float_product *product,
                       int first) {
    const size_t vector_bytes = LANES * float_kind_bytes(kind);
    const float *input = product->input + first * FLOAT_STRIDE;
    const uint8_t *weights = product->weights;
    floats totals[FLOAT_TILE_ROWS][PANEL_VECTORS];
    words exact[FLOAT_TILE_ROWS][PANEL_VECTORS];
    EACH_CELL(rows) totals[row][v] = splat(0), exact[row][v] = (words){0};
    for (int k = 0; k < product->depth; k++) {
        floats column[PANEL_VECTORS];
        EACH_CELL(1) {
            column[v] = load_kind(kind, weights + v * vector_bytes);
            if (v * vector_bytes % LINE_BYTES == 0)
                fetch_for_column(way, product, weights, k, v * (int)vector_bytes);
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
        weights += way == READ_SPLIT ? split_step(kind, k + 1, product->stream_bytes)
                                     : (ptrdiff_t)product->weight_stride;
    }
    if (kind == SHORT_PAIRS) {
        EACH_CELL(rows)
        totals[row][v] = to_floats((ints)exact[row][v]) * product->row_scales[first + row];
        if (product->lane_scales)
            EACH_CELL(rows) totals[row][v] *= load(product->lane_scales + v * LANES);
    }
    store_sums(product, rows, first, totals);
}

INLINE void float_tiles(float_kind kind, reading way, const float_product *product) {
    int row = 0;
    for (; row + FLOAT_TILE_ROWS <= product->rows; row += FLOAT_TILE_ROWS)
        float_tile(kind, way, FLOAT_TILE_ROWS, product, row);
    for (; row + 4 <= product->rows; row += 4) float_tile(kind, way, 4, product, row);
    switch (product->rows - row) {
    case 3: float_tile(kind, way, 3, product, row); break;
    case 2: float_tile(kind, way, 2, product, row); break;
    case 1: float_tile(kind, way, 1, product, row); break;
    default: break;
    }
}

static void multiply_floats(const float_product *product) {
    switch (product->kind) {
    case FLOAT_32: float_tiles(FLOAT_32, READ_WHOLE, product); break;
    case FLOAT_16: float_tiles(FLOAT_16, READ_WHOLE, product); break;
    case FLOAT_BRAIN: float_tiles(FLOAT_BRAIN, READ_WHOLE, product); break;
    case SHORT_PAIRS:
#ifdef HAS_SHORT_DOT
        if (SPLITS_PANELS && product->later) {
            float_tiles(SHORT_PAIRS, READ_AND_FETCH_RUNS, product);
            product->later->done += product->depth * PLANE_BYTES / FETCH_RUNS;
        } else {
            float_tiles(SHORT_PAIRS, READ_WHOLE, product);
        }
#endif
        break;
    }
}

static void multiply_split_floats(const float_product *product) {
    if (product->kind == FLOAT_32) float_tiles(FLOAT_32, READ_SPLIT, product);
    if (product->kind == FLOAT_16) float_tiles(FLOAT_16, READ_SPLIT, product);
    if (product->kind == FLOAT_BRAIN) float_tiles(FLOAT_BRAIN, READ_SPLIT, product);
}

static void multiply_float_panel(const panel_product *whole) {
    const size_t column_bytes = PANEL_ROWS * float_kind_bytes(whole->format->floats);
    const uint8_t *weights = SPLITS_PANELS ? whole->panel.codes : whole->panel.head;
    const int streams = streams_of(8 * (int)float_kind_bytes(whole->format->floats));
    for (int first = 0; first < whole->columns; first += CHUNK_COLUMNS) {
        (SPLITS_PANELS ? multiply_split_floats : multiply_floats)(&(float_product){
            .kind = whole->format->floats,
            .weights = weights + first / streams * column_bytes,
            .weight_stride = column_bytes,
            .stream_bytes = whole->panel.stream_bytes,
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
