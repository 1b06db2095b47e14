/* Products of block types on the matrix unit, a band of rows at a time. It multiplies BF16 levels
 * by BF16 input, one group to an instruction, so each sum is exact and has its power of two
 * already. The steps in floats that follow are those of common/blocks.h, and so are the results.
 *
 * Vector work runs at half speed while the unit moves data, and a sum of bytes would take three
 * steps of it where this takes one. */
#include "cpu/amx/unit.h"
#include "cpu/amx/widen.h"

enum { BAND_ROWS = 16 };

typedef floats band_sums[BAND_ROWS][PANEL_VECTORS];

/* Even groups have their sums in registers 0 and 1 and their input in 4, and odd groups in 2, 3 and
 * 5. The levels of the panel's two vectors are in 6 and 7. */
static void configure_unit(int group) {
    amx_shapes shapes = {.palette = 1};
    UNROLLED for (int i = 0; i < 8; i++) {
        shapes.row_bytes[i] = i / 2 == 2 ? 2 * group : VECTOR_BYTES;
        shapes.rows[i] = i / 2 == 3 ? group / 2 : BAND_ROWS;
    }
    AMX_CONFIGURE(shapes);
}

/* The input is read once, and must not push the levels out of the first cache. */
INLINE void start_group(int group, const open_chunk *chunk, const wide_input *input, int g) {
    const words *levels = chunk->expanded[g * group / 2];
#define START(first, second, rows)                              \
    AMX_STREAM(rows, input->values + g * group, sizeof *input); \
    AMX_LOAD(6, levels, PLANE_BYTES);                           \
    AMX_ZERO(first);                                            \
    AMX_MULTIPLY(first, rows, 6);                               \
    AMX_LOAD(7, levels + 1, PLANE_BYTES);                       \
    AMX_ZERO(second);                                           \
    AMX_MULTIPLY(second, rows, 7)
    if (g % 2) {
        START(2, 3, 5);
    } else {
        START(0, 1, 4);
    }
#undef START
}

INLINE void store_group(int g, band_sums sums[2]) {
    if (g % 2) {
        AMX_STORE(2, &sums[1][0][0], PLANE_BYTES);
        AMX_STORE(3, &sums[1][0][1], PLANE_BYTES);
    } else {
        AMX_STORE(0, &sums[0][0][0], PLANE_BYTES);
        AMX_STORE(1, &sums[0][0][1], PLANE_BYTES);
    }
}

/* The unit works a group ahead of its stores and two ahead of the vectors, from band to band. */
INLINE void add_band(int group, const open_chunk *chunk, const wide_input *input, bool is_last,
                     band_sums sums[2], float *out) {
    const int groups = CHUNK_COLUMNS / group;
    band_sums totals;
    EACH_CELL(BAND_ROWS) totals[row][v] = load(out + row * PANEL_ROWS + v * LANES);
    UNROLLED for (int g = 0; g < groups; g++) {
        if (g + 2 < groups || !is_last)
            start_group(group, chunk, input + (g + 2) / groups * BAND_ROWS, (g + 2) % groups);
        if (g + 1 < groups || !is_last) store_group(g + 1, sums);
        EACH_CELL(BAND_ROWS) {
            totals[row][v] = multiply_add(sums[g % 2][row][v], chunk->scales[g][v], totals[row][v]);
            PIN(totals[row][v]);
        }
    }
    for (int g = 0; chunk->has_mins && g < groups; g++) {
        EACH_CELL(BAND_ROWS) {
            const floats sum = splat(input[row].negated_sums[g]);
            totals[row][v] = multiply_add(sum, chunk->mins[g][v], totals[row][v]);
        }
    }
    EACH_CELL(BAND_ROWS) store(out + row * PANEL_ROWS + v * LANES, totals[row][v]);
}

/* Takes all whole bands, and fetches the next chunk a little at a time. */
INLINE void add_bands(int group, chunk_product *job, const wide_input *input) {
    const int end = job->rows - job->rows % BAND_ROWS;
    const size_t share = DIVIDE_UP(job->next_bytes, (size_t)end / BAND_ROWS);
    size_t fetched = 0, due = 0;
    band_sums sums[2];
    start_group(group, &job->chunk, input, 0);
    start_group(group, &job->chunk, input, 1);
    store_group(0, sums);
    for (int row = 0; row < end; row += BAND_ROWS) {
        for (due += share; fetched < due; fetched += LINE_BYTES) fetch_next(job, fetched);
        if (job->finish) fetch_residual(job->finish, row, BAND_ROWS);
        add_band(group, &job->chunk, input + row, row + BAND_ROWS == end, sums,
                 job->sums + row * PANEL_ROWS);
        if (job->finish) finish_rows(job->finish, row, BAND_ROWS);
    }
    job->row = end, job->next_bytes = 0;
}

static __attribute__((noinline)) void add_bands_16(chunk_product *job, const wide_input *input) {
    add_bands(16, job, input);
}

static __attribute__((noinline)) void add_bands_32(chunk_product *job, const wide_input *input) {
    add_bands(32, job, input);
}

static bool takes_bands(const panel_product *product) {
    return product->wide && product->rows >= FEWEST_WIDE_ROWS;
}

/* A last, short chunk is left to the vectors, as are the rows after the last band. */
INLINE void multiply_bands(coding_traits coding, const panel_product *product, int columns_left,
                           chunk_product *job) {
    if (is_short(coding) || !takes_bands(product) || columns_left < CHUNK_COLUMNS) return;
    const size_t index = (size_t)(product->columns - columns_left) / CHUNK_COLUMNS;
    widen_levels(coding, product->format, &job->chunk);
    (coding.group == 16 ? add_bands_16 : add_bands_32)(
        job, product->wide + index * product->wide_stride);
}
