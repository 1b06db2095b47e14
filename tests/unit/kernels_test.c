/* Checks each CPU kernel set against plain C in double precision, on random and extreme input.
 * With --time [SET [TYPE...]], times the products instead.
 *
 * It uses no test library, so that a cross compiler alone can build it. */
#include "cpu/kernels.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/half.h"
#include "base/memory.h"
#include "cpu/pack.h"

enum { MOST_COLUMNS = 2048, MOST_ROWS = 264, LONGEST_ROW = 203, STORED_PANELS = 3 };

typedef enum { RANDOM, SATURATED, OUTLIERS, ZEROS, TINY, PATTERN_COUNT } pattern;

static const cpu_kernels *kernels;
static const char *subject;
static int failures;

static uint32_t random_bits(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

static void fill_floats(float *values, int count, float size) {
    for (int i = 0; i < count; i++) values[i] = (float)(int32_t)random_bits() * 0x1p-31f * size;
}

static void expect(bool holds, const char *what) {
    if (!holds && failures++ < 20) printf("# %s %s: %s\n", kernels->name, subject, what);
}

static void expect_near(double found, double wanted, double tolerance, const char *what) {
    const bool holds = fabs(found - wanted) <= tolerance;
    expect(holds, what);
    if (!holds && failures <= 20) printf("#   %.9g, not %.9g\n", found, wanted);
}

/* A panel, its source and its input. */
static struct {
    ingot_type type;
    bool is_exact;
    panel_format format;
    int columns, panel_rows, rows;
    uint8_t file[MAX_PANEL_ROWS * MOST_COLUMNS * 4];
    _Alignas(64) uint8_t memory[STORED_PANELS * MAX_PANEL_ROWS * MOST_COLUMNS * 4];
    panel_place panel;
    _Alignas(64) uint8_t input[MOST_COLUMNS / CHUNK_COLUMNS * MOST_ROWS * FLOAT_STRIDE * 4];
    _Alignas(64) wide_input wide[MOST_COLUMNS / CHUNK_COLUMNS][MOST_ROWS];
    _Alignas(64) float sums[MOST_ROWS * MAX_PANEL_ROWS];
    float weights[MAX_PANEL_ROWS][MOST_COLUMNS], x[MOST_ROWS][MOST_COLUMNS], scales[MOST_ROWS];
} job;

/* Random bytes, redrawn until the block's values are moderate. A saturated block is mostly one
 * byte, which drives every code to the same end of its range. */
static void draw_block(pattern kind, uint8_t *block, float *weights) {
    const ingot_type_info *info = ingot_type_describe(job.type);
    const uint8_t common = (const uint8_t[]){0xff, 0x00, 0x7f, 0x80}[random_bits() % 4];
    for (bool is_moderate = false; !is_moderate;) {
        for (int i = 0; i < info->block_bytes; i++)
            block[i] = kind == SATURATED && random_bits() % 16 ? common : (uint8_t)random_bits();
        ingot_dequantize(job.type, block, weights, info->block_weights);
        is_moderate = true;
        for (int i = 0; i < info->block_weights; i++) is_moderate &= fabsf(weights[i]) < 1e9f;
    }
}

static void pack_weights(void) {
    const pack_source source = {job.type, job.file, ingot_type_bytes(job.type, job.columns),
                                job.panel_rows, job.columns};
    const panel_series stored =
        place_series(kernels, &job.format, job.columns, job.memory, STORED_PANELS);
    job.panel = place_panel(&stored, 1);
    pack_panel(kernels, &job.format, &source, job.panel);
}

static void draw_weights(pattern kind) {
    const ingot_type_info *info = ingot_type_describe(job.type);
    uint8_t *block = job.file;
    for (int row = 0; row < job.panel_rows; row++)
        for (int at = 0; at < job.columns; at += info->block_weights, block += info->block_bytes)
            draw_block(kind, block, job.weights[row] + at);
    pack_weights();
}

static size_t input_stride(void) { return job.rows * input_chunk_bytes(job.format.group); }

static uint8_t *input_at(int row, int column) {
    return job.input + column / CHUNK_COLUMNS * input_stride() +
           row * input_chunk_bytes(job.format.group);
}

/* Rounds a row, checks how little that lost, and leaves the rounded values in its place. */
static void round_row(int row) {
    static float lost[MOST_COLUMNS];
    float *x = job.x[row];
    job.scales[row] =
        kernels->round_input(&job.format, x, job.columns, lost, input_at(row, 0), input_stride());
    for (int i = 0; kernels->widen_input && i < job.columns / CHUNK_COLUMNS; i++)
        kernels->widen_input(&job.format, input_at(row, i * CHUNK_COLUMNS), &job.wide[i][row]);
    for (int first = 0; first < job.columns; first += BLOCK_COLUMNS) {
        const uint8_t *chunk = input_at(row, first);
        const input_term *terms = (const input_term *)(chunk + CHUNK_COLUMNS);
        const double power = terms[first % CHUNK_COLUMNS / job.format.group].origin / 0x1.8p23;
        double peak = 0;
        for (int i = first; i < first + BLOCK_COLUMNS; i++) peak = fmax(peak, fabsf(x[i]));
        for (int i = first; i < first + BLOCK_COLUMNS; i++) {
            const double rounded = (int8_t)chunk[i % CHUNK_COLUMNS] * power * job.scales[row];
            expect_near(rounded, x[i], peak / job.format.input_limit, "rounding");
            expect_near(lost[i], x[i] - rounded, peak * 1e-6, "what rounding lost");
            x[i] = (float)rounded;
        }
    }
}

/* The most that rounding a group of `x` to shorts may move one of its numbers. */
static double short_error(const float *x, int column) {
    const int first = column - column % SHORT_GROUP;
    double peak = 0, squares = 1e-30;
    for (int i = first; i < MIN_OF(job.columns, first + SHORT_GROUP); i++)
        peak = fmax(peak, fabsf(x[i])), squares += (double)x[i] * x[i];
    return 0.51 * fmax(peak / job.format.input_limit, sqrt(squares) / SHORT_NORM);
}

static void round_row_to_shorts(int row) {
    float *x = job.x[row];
    job.scales[row] =
        kernels->round_input(&job.format, x, job.columns, NULL, input_at(row, 0), input_stride());
    for (int first = 0; first < job.columns; first += SHORT_GROUP) {
        const short_input *chunk = (const short_input *)input_at(row, first);
        const double error = short_error(x, first);
        for (int i = first; i < MIN_OF(job.columns, first + SHORT_GROUP); i++) {
            const double rounded = (double)chunk->values[i % CHUNK_COLUMNS] *
                                   chunk->scales[i / SHORT_GROUP % SHORT_GROUPS];
            expect_near(rounded, x[i], error, "rounding");
            x[i] = (float)rounded;
        }
    }
}

/* Reads weights back as products with the unit vectors, and leaves what they became in their place.
 */
static void read_short_weights(void) {
    static float read[MAX_PANEL_ROWS][MOST_COLUMNS];
    short_input input[MOST_COLUMNS / CHUNK_COLUMNS] = {0};
    for (int i = 0; i < job.columns; i++) {
        short_input *chunk = &input[i / CHUNK_COLUMNS];
        chunk->scales[i / SHORT_GROUP % SHORT_GROUPS] = chunk->values[i % CHUNK_COLUMNS] = 1;
        kernels->multiply(&(panel_product){&job.format, job.panel, job.columns, (uint8_t *)input,
                                           sizeof *input, 1, job.sums, NULL, NULL, 0});
        chunk->values[i % CHUNK_COLUMNS] = 0;
        for (int r = 0; r < job.panel_rows; r++) {
            read[r][i] = job.sums[r];
            expect_near(read[r][i], job.weights[r][i], short_error(job.weights[r], i), "a weight");
        }
    }
    memcpy(job.weights, read, sizeof read);
}

static void draw_input(int row, pattern kind) {
    float *x = job.x[row];
    memset(x, 0, sizeof job.x[0]);
    if (kind != ZEROS) fill_floats(x, job.columns, 3);
    for (int i = 0; kind == SATURATED && i < job.columns; i++) x[i] = row % 8 < 4 ? 1e6f : -1e-6f;
    if (kind == OUTLIERS) x[random_bits() % job.columns] = 5e4f;
    for (int i = 0; kind == TINY && job.format.coding > CODE_SHORT && i < job.columns; i++)
        x[i] *= i < BLOCK_COLUMNS ? 0 : 1e-26f;
    job.scales[row] = 1;
    if (job.format.coding == CODE_SHORT) round_row_to_shorts(row);
    if (job.format.coding > CODE_SHORT) round_row(row);
    for (int i = 0; job.format.coding == CODE_FLOAT && i < job.columns; i++)
        ((float *)input_at(row, i))[i % CHUNK_COLUMNS] = x[i];
}

static void multiply(int first, int rows, float *sums) {
    const bool is_wide = kernels->widen_input && job.format.coding > CODE_SHORT;
    kernels->multiply(&(panel_product){&job.format, job.panel, job.columns, input_at(first, 0),
                                       input_stride(), rows, sums, NULL,
                                       is_wide ? &job.wide[0][first] : NULL, MOST_ROWS});
}

static bool choose_type(ingot_type type, int columns, int panel_rows, int rows) {
    const ingot_type_info *info = ingot_type_describe(type);
    if (!info || !info->can_decode) return false;
    subject = info->name;
    job.type = type;
    job.columns = ROUND_UP(columns, info->block_weights);
    job.panel_rows = panel_rows;
    job.rows = rows;
    return pack_format(kernels, type, job.is_exact, &job.format);
}

static void check_product(ingot_type type, pattern kind) {
    /* After the rows that a matrix unit takes, a few or many are left. */
    const int all_rows =
        kernels->widen_input ? FEWEST_WIDE_ROWS + (kind == SATURATED ? 3 : 27) : 23;
    if (!choose_type(type, 289, kernels->panel_rows - (kind == SATURATED ? 3 : 0), all_rows))
        return;
    draw_weights(kind);
    if (job.format.coding == CODE_SHORT) read_short_weights();
    for (int row = 0; row < job.rows; row++) draw_input(row, row % PATTERN_COUNT);
    multiply(0, job.rows, job.sums);
    for (int row = 0; row < job.rows; row++) {
        for (int r = 0; r < kernels->panel_rows; r++) {
            double sum = 0, size = 1e-30;
            for (int i = 0; r < job.panel_rows && i < job.columns; i++) {
                sum += (double)job.weights[r][i] * job.x[row][i];
                size += fabs((double)job.weights[r][i] * job.x[row][i]);
            }
            expect_near((double)job.sums[row * kernels->panel_rows + r] * job.scales[row], sum,
                        size * 2e-5, "product");
        }
    }
    for (int r = 0; r < job.panel_rows && job.format.coding != CODE_SHORT; r++) {
        float weights[MOST_COLUMNS];
        place_read_row(kernels, &job.format, job.panel, job.columns, r, weights);
        for (int i = 0; i < job.columns; i++)
            expect_near(weights[i], job.weights[r][i], 0, "a row read back");
    }
    for (int rows = 1; rows <= 11; rows++) {
        float few[11 * MAX_PANEL_ROWS];
        multiply(rows, rows, few);
        expect(!memcmp(few, job.sums + rows * kernels->panel_rows,
                       sizeof(float) * rows * kernels->panel_rows),
               "the same bits from fewer rows");
    }
}

static void check_non_finite_input(void) {
    choose_type(INGOT_Q4_K, 512, 1, 1);
    for (int i = 0; i < 3; i++) {
        fill_floats(job.x[0], job.columns, 1);
        job.x[0][random_bits() % job.columns] = (const float[]){NAN, INFINITY, -INFINITY}[i];
        expect(isnan(kernels->round_input(&job.format, job.x[0], job.columns, NULL, job.input,
                                          input_stride())),
               "a scale of NaN");
    }
}

/* A row of input that equals a row of weights gives the largest sum that the bounds allow. The
 * first `count` numbers of each are equal, and the rest zero. */
static void check_extreme_shorts(void) {
    job.is_exact = false;
    choose_type(INGOT_F16, CHUNK_COLUMNS, 1, 23);
    for (int count = 1; job.format.coding == CODE_SHORT && count <= CHUNK_COLUMNS; count *= 2) {
        for (int i = 0; i < CHUNK_COLUMNS; i++) job.weights[0][i] = i < count ? -3 : 0;
        kernels->to_halves(job.weights[0], job.file, CHUNK_COLUMNS);
        pack_weights();
        for (int row = 0; row < job.rows; row++) {
            memcpy(job.x[row], job.weights[0], sizeof job.x[0]);
            if (row == 1) job.x[row][count - 1] = INFINITY;
            kernels->round_input(&job.format, job.x[row], CHUNK_COLUMNS, NULL, input_at(row, 0), 0);
        }
        multiply(0, job.rows, job.sums);
        expect_near(job.sums[0], 9 * count, 9 * count * 4e-4, "the largest sum");
        expect(isnan(job.sums[kernels->panel_rows]), "NaN from input that is not finite");
    }
    for (int i = 0; job.format.coding == CODE_SHORT && i < 2; i++) {
        job.weights[0][SHORT_GROUP + i] = i ? NAN : INFINITY;
        kernels->to_halves(job.weights[0], job.file, CHUNK_COLUMNS);
        job.weights[0][SHORT_GROUP + i] = 0;
        pack_weights();
        multiply(0, 1, job.sums);
        expect(isnan(job.sums[0]), "NaN from a weight that is not finite");
    }
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static double activate(activation act, double x) {
    switch (act) {
    case ACT_SILU: return x * sigmoid(x);
    case ACT_GELU: return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case ACT_SIGMOID: return sigmoid(x);
    case ACT_CLAMPED_SWIGLU: return fmin(x, 7) * sigmoid(1.702 * fmin(x, 7));
    default: return x;
    }
}

static void check_finish(activation act, float size) {
    subject = "finish";
    const int panel = kernels->panel_rows, width = panel - 3;
    float gate[2 * MAX_PANEL_ROWS], up[MAX_PANEL_ROWS], bias[MAX_PANEL_ROWS],
        residual[MAX_PANEL_ROWS];
    float out[MAX_PANEL_ROWS] = {0};
    fill_floats(gate, 2 * panel, size), fill_floats(up, panel, 9);
    fill_floats(bias, panel, 1), fill_floats(residual, panel, 1);
    /* The last product has one column, which holds `up`, and an input of 1. */
    float sums[MAX_PANEL_ROWS];
    const product_finish finish = {.first = {gate, (const float[]){2, 0.125f}, 2, 0.5f, NULL},
                                   .second = {sums, NULL, 1, 1, bias},
                                   .act = act,
                                   .softcap = 30,
                                   .residual = residual,
                                   .out = out,
                                   .width = width};
    kernels->multiply(&(panel_product){&(panel_format){0},
                                       {(uint8_t *)up, (uint8_t *)up, 0},
                                       1,
                                       (const uint8_t *)&(float){1},
                                       0,
                                       1,
                                       sums,
                                       &finish,
                                       NULL,
                                       0});
    for (int i = 0; i < width; i++) {
        double factor = (double)up[i] + bias[i];
        if (act == ACT_CLAMPED_SWIGLU) factor = fmax(-7, fmin(7, factor)) + 1;
        const double product = activate(act, gate[i] + gate[panel + i] / 16.0) * factor;
        expect_near(out[i], 30 * tanh(product / 30) + residual[i], 2e-5, "result");
    }
    expect(out[width] == 0, "nothing past the width");
}

static float a[LONGEST_ROW], b[LONGEST_ROW], c[LONGEST_ROW], out[LONGEST_ROW];

static void check_elementwise(int count, float size) {
    subject = "rows";
    fill_floats(a, count, size), fill_floats(b, count, 2), fill_floats(c, count, 2);
    for (activation act = ACT_NONE; act <= ACT_SIGMOID; act++) {
        kernels->map(act, 0, a, b, c, out, count);
        for (int i = 0; i < count; i++)
            expect_near(out[i], activate(act, a[i]) * b[i] + c[i], 1e-6 * (1 + fabsf(a[i])), "map");
    }
    kernels->map(ACT_NONE, 50, a, NULL, NULL, out, count);
    for (int i = 0; i < count; i++)
        expect_near(out[i], 50 * tanh(a[i] / 50.0), 1e-6 * fabsf(out[i]), "softcap");
    kernels->blend(a, 3, b, -5, out, count);
    for (int i = 0; i < count; i++)
        expect_near(out[i], 3.0 * a[i] - 5.0 * b[i], 1e-6 * (size + 2), "blend");
    for (int halves = 0; halves < 2; halves++) {
        const int width = count & ~1;
        memcpy(out, a, sizeof a);
        kernels->rotate(out, b, c, width, halves);
        for (int i = 0; i < width; i++) {
            const bool mirrored = halves && i >= width / 2;
            const int at = mirrored ? i - width / 2 : i,
                      other = halves ? (i + width / 2) % width : i ^ 1;
            expect_near(out[i],
                        (double)a[i] * b[at] + (double)a[other] * c[at] * (mirrored ? -1 : 1),
                        1e-6 * size, "rotate");
        }
    }
}

static void check_reductions(int count, float size) {
    fill_floats(a, count, size), fill_floats(b, count, 2), fill_floats(c, count, 2);
    double top = -INFINITY, dot = 0, total = 0, mean = 0;
    for (int i = 0; i < count; i++)
        top = fmax(top, a[i]), dot += (double)a[i] * b[i], mean += (double)a[i] / count;
    expect_near(kernels->largest(a, count), top, 0, "largest");
    expect_near(kernels->dot(a, b, count), dot, 1e-6 * size * count, "dot");
    for (int i = 0; i < count; i++) total += exp((double)(a[i] - (float)top));
    expect_near(kernels->exponentials(a, (float)top, count), total, 2e-6 * total,
                "sum of exponentials");
    const weight gain = {.data = (const uint8_t *)b}, bias = {.data = (const uint8_t *)c};
    for (norm_kind kind = NORM_RMS; kind <= NORM_LAYER; kind++) {
        const double centre = kind == NORM_LAYER ? mean : 0;
        double squares = 0;
        for (int i = 0; i < count; i++) squares += (a[i] - centre) * (a[i] - centre) / count;
        kernels->normalise(&(norm_spec){kind, 1e-5f, &gain, &bias}, a, out, count);
        for (int i = 0; i < count; i++)
            expect_near(out[i], (a[i] - centre) / sqrt(squares + 1e-5) * b[i] + c[i], 1e-5,
                        "normalise");
    }
}

/* Two segments of scores, the second partly hidden, are shared out and merged. */
static void check_softmax(float size) {
    subject = "softmax";
    enum { ROWS = 19, COUNT = 2 * SHARE_STEP, WIDTH = MAX_PANEL_ROWS };
    static float scores[2][ROWS][FLOAT_STRIDE], shares[2][ROWS][FLOAT_STRIDE];
    float tops[2][ROWS], totals[2][ROWS], values[2][ROWS][WIDTH];
    softmax_rows parts[2];
    for (int part = 0; part < 2; part++) {
        for (int row = 0; row < ROWS; row++) {
            fill_floats(scores[part][row], COUNT, size);
            for (int i = 7 * row; part && i < COUNT; i++) scores[part][row][i] = -INFINITY;
        }
        memcpy(shares[part], scores[part], sizeof shares[0]);
        parts[part] = (softmax_rows){tops[part], totals[part], values[part][0], WIDTH};
        kernels->share(shares[part][0], ROWS, COUNT, &parts[part]);
        for (int row = 0; row < ROWS; row++)
            memcpy(values[part][row], shares[part][row], sizeof values[0][0]);
    }
    kernels->merge(&parts[0], &parts[1], ROWS, WIDTH);
    for (int row = 0; row < ROWS; row++) {
        double top = -INFINITY, total = 0;
        for (int i = 0; i < 2 * COUNT; i++) top = fmax(top, scores[i % 2][row][i / 2]);
        for (int i = 0; i < 2 * COUNT; i++) total += exp(scores[i % 2][row][i / 2] - top);
        expect_near(tops[0][row], top, 0, "top");
        expect_near(totals[0][row], total, 1e-6 * total, "total");
        for (int i = 0; i < WIDTH; i++)
            expect_near(values[0][row][i],
                        exp(scores[0][row][i] - top) + exp(scores[1][row][i] - top), 1e-6, "share");
        expect(shares[1][row][COUNT - 1] == 0, "no share for a hidden score");
    }
}

/* Rounds `count` numbers, equal ones if `is_flat`, and leaves what they became in their place. */
static float round_shorts(float *x, int count, float size, bool is_flat, float peak, int16_t *to) {
    fill_floats(x, count, size);
    for (int i = 0; is_flat && i < count; i++) x[i] = size;
    const float scale = kernels->shorts->round(x, count, peak, to);
    expect((float_to_bits(scale) & 0xffff) == 0, "a scale in BF16");
    for (int i = 0; i < count; i++) {
        expect(abs(to[i]) <= peak, "within the peak");
        expect_near(to[i] * (double)scale, x[i],
                    size * 1.01 / 2 / fmin(peak, SHORT_NORM / sqrt(count)), "rounding");
        x[i] = (float)to[i] * scale;
    }
    return scale;
}

/* Flat rows give the largest sums that the bounds allow, which must not overflow. */
static void check_shorts(float size, bool is_flat) {
    subject = "shorts";
    enum { ROWS = 19, WIDTH = SHARE_STEP };
    static float keys[WIDTH][WIDTH], rows[ROWS][FLOAT_STRIDE], input[ROWS][FLOAT_STRIDE];
    int16_t rounded[WIDTH], pairs[WIDTH / 2][WIDTH][2];
    float lane_scales[WIDTH], row_scales[ROWS], factors[WIDTH], sums[ROWS][MAX_PANEL_ROWS];
    for (int are_values = 0; are_values < 2; are_values++) {
        for (int r = 0; r < WIDTH; r++) {
            lane_scales[r] = round_shorts(keys[r], WIDTH, size, is_flat,
                                          are_values ? VALUE_PEAK : SHORT_PEAK, rounded);
            for (int i = 0; i < WIDTH; i++) {
                if (are_values) pairs[r / 2][i][r % 2] = rounded[i];
                if (!are_values) pairs[i / 2][r][i % 2] = rounded[i];
            }
        }
        for (int row = 0; row < ROWS; row++) {
            row_scales[row] = round_shorts(rows[row], WIDTH, 1, is_flat, SHORT_PEAK, rounded);
            memcpy(input[row], are_values ? (void *)rows[row] : rounded,
                   are_values ? WIDTH * sizeof(float) : sizeof rounded);
        }
        if (are_values) kernels->shorts->round_shares(input[0], ROWS, lane_scales, row_scales);
        fetch_runs later = {0};
        kernels->multiply_floats(
            &(float_product){SHORT_PAIRS, (uint8_t *)pairs, sizeof pairs[0], WIDTH / 2, input[0],
                             ROWS, sums[0], MAX_PANEL_ROWS, false, 0, row_scales,
                             are_values ? NULL : lane_scales, 0, size > 1 ? &later : NULL});
        for (int cell = 0; cell < ROWS * kernels->panel_rows; cell++) {
            const int row = cell % ROWS, r = cell / ROWS;
            double sum = 0;
            for (int i = 0; i < WIDTH; i++)
                sum += (double)rows[row][i] * (are_values ? keys[i][r] : keys[r][i]);
            expect_near(sums[row][r], sum, size * (are_values ? 8e-3 : 2e-5), "product");
        }
    }
    kernels->shorts->read_scales((uint8_t *)pairs, lane_scales, factors);
    for (int r = 0; r < WIDTH; r++) {
        uint32_t marks[2] = {0};
        for (int i = 0; i < 2 * MARKED_PAIRS; i++)
            marks[i % 2] |= (pairs[i / 2][r][i % 2] & 1u) << (16 + i / 2);
        expect(float_to_bits(lane_scales[r]) == marks[0] && float_to_bits(factors[r]) == marks[1],
               "the scales that a key spells");
    }
    keys[0][7] = is_flat ? NAN : -INFINITY;
    expect(isnan(kernels->shorts->round(keys[0], WIDTH, SHORT_PEAK, rounded)), "a scale of NaN");
}

static void check_conversions(float size) {
    subject = "conversions";
    uint8_t halves[2 * LONGEST_ROW];
    fill_floats(a, LONGEST_ROW, size);
    kernels->to_halves(a, halves, LONGEST_ROW);
    for (int i = 0; i < LONGEST_ROW; i++)
        expect((halves[2 * i] | halves[2 * i + 1] << 8) == half_from_float(a[i]), "to halves");
    static const ingot_type types[] = {INGOT_F32, INGOT_F16, INGOT_Q8_0, INGOT_Q4_0};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        choose_type(types[i], 99, 1, 1);
        draw_weights(RANDOM);
        kernels->decode(job.type, job.file, out, job.columns);
        for (int at = 0; at < job.columns; at++)
            expect_near(out[at], job.weights[0][at], 0, "decode");
    }
}

static void check_delta(int keys) {
    subject = "delta";
    const int panel = kernels->panel_rows;
    float before[LONGEST_ROW * MAX_PANEL_ROWS], state[LONGEST_ROW * MAX_PANEL_ROWS];
    fill_floats(before, keys * panel, 1), fill_floats(a, keys, 1), fill_floats(b, keys, 1),
        fill_floats(c, panel, 1);
    memcpy(state, before, sizeof(float) * keys * panel);
    kernels->delta(&(delta_step){state, a, b, c, keys, panel - 1, 0.25f, 0.125f, 0.75f, 0.5f, out});
    for (int i = 0; i < panel - 1; i++) {
        double recalled = 0, result = 0;
        for (int key = 0; key < keys; key++)
            recalled += before[key * panel + i] * 0.75 * b[key] * 0.125;
        for (int key = 0; key < keys; key++) {
            const double cell =
                before[key * panel + i] * 0.75 + 0.5 * (c[i] - recalled) * b[key] * 0.125;
            expect_near(state[key * panel + i], cell, 1e-6, "state");
            result += cell * a[key] * 0.25;
        }
        expect_near(out[i], result, 1e-5, "result");
    }
}

static void check_columns(int width, float size) {
    enum { DEPTH = 4, CELLS = DEPTH * LONGEST_ROW };
    float before[CELLS], state[CELLS], table[CELLS], times[LONGEST_ROW], in[DEPTH], read[DEPTH];
    fill_floats(before, CELLS, 1), fill_floats(table, CELLS, 1), fill_floats(times, width, size);
    fill_floats(a, width, 1), fill_floats(b, width, 1), fill_floats(c, width, 4);
    fill_floats(in, DEPTH, 1), fill_floats(read, DEPTH, 1);
    for (int i = 0; i < CELLS; i++) table[i] = -fabsf(table[i]);
    const column_step step = {state, table, LONGEST_ROW, DEPTH, width, a,
                              b,     times, in,          read,  c,     out};
    subject = "scan";
    memcpy(state, before, sizeof state);
    kernels->scan(&step);
    for (int i = 0; i < width; i++) {
        const double time = times[i] > 30 ? times[i] : log1p(exp((double)times[i]));
        double sum = (double)b[i] * a[i];
        for (int n = 0, at = i; n < DEPTH; n++, at += LONGEST_ROW) {
            const double cell = before[at] * exp(time * table[at]) + time * a[i] * in[n];
            expect_near(state[at], cell, 1e-6 * (1 + time), "state");
            sum += cell * read[n];
        }
        expect_near(out[i], sum * activate(ACT_SILU, c[i]), 1e-5 * (1 + time), "result");
    }
    subject = "convolve";
    memcpy(state, before, sizeof state);
    kernels->convolve(&step);
    for (int i = 0; i < width; i++) {
        double sum = b[i];
        for (int n = 0, at = i; n < DEPTH; n++, at += LONGEST_ROW) {
            const float x = n + 1 < DEPTH ? before[at] : a[i];
            if (n > 0) expect_near(state[at - LONGEST_ROW], x, 0, "history");
            sum += (double)x * table[at];
        }
        expect_near(out[i], activate(ACT_SILU, sum), 2e-6, "result");
    }
}

static void check_set(void) {
    static const float sizes[] = {1e-5f, 1, 12, 200, 1e5f};
    static const int counts[] = {1, 6, 64, LONGEST_ROW};
    for (ingot_type type = 0; type < INGOT_TYPE_LIMIT; type++) {
        for (int is_exact = 0; is_exact < 2; is_exact++) {
            job.is_exact = is_exact;
            check_product(type, RANDOM);
            check_product(type, SATURATED);
            if (job.format.coding != CODE_SHORT) break;
        }
    }
    check_extreme_shorts();
    check_non_finite_input();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (activation act = ACT_NONE; act <= ACT_CLAMPED_SWIGLU; act++)
            check_finish(act, sizes[i]);
        check_conversions(sizes[i]);
        check_softmax(sizes[i]);
        for (int is_flat = 0; kernels->shorts && is_flat < 2; is_flat++)
            check_shorts(sizes[i], is_flat);
        for (size_t j = 0; j < COUNT_OF(counts); j++) {
            check_elementwise(counts[j], sizes[i]);
            check_reductions(counts[j], sizes[i]);
            check_columns(counts[j], sizes[i]);
            check_delta(counts[j]);
        }
    }
}

/* Billions of weights a second through packing (with no rows) or a product: the best of some runs.
 */
static double time_rows(int rows) {
    const int repeats = rows ? MOST_ROWS / rows : 2;
    double best = INFINITY;
    for (int run = 0; run < 100; run++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int i = 0; i < repeats; i++) rows ? multiply(0, rows, job.sums) : pack_weights();
        clock_gettime(CLOCK_MONOTONIC, &end);
        best = fmin(best, (double)(end.tv_sec - start.tv_sec) * 1e9 +
                              (double)(end.tv_nsec - start.tv_nsec));
    }
    return (double)repeats * MAX_OF(rows, 1) * job.columns * job.panel_rows / best;
}

static bool is_listed(const char *name, char **names) {
    while (*names && strcmp(*names, name) != 0) names++;
    return *names;
}

static void time_set(char **types) {
    static const int rows[] = {0, 1, 2, 4, 8, 16, 32, MOST_ROWS};
    printf("%s, G weights/s from cache\n%-8s   pack", kernels->name, "rows:");
    for (size_t i = 1; i < COUNT_OF(rows); i++) printf("%7d", rows[i]);
    for (ingot_type type = 0; type < INGOT_TYPE_LIMIT; type++) {
        if (!choose_type(type, MOST_COLUMNS, kernels->panel_rows, MOST_ROWS)) continue;
        if (*types && !is_listed(subject, types)) continue;
        draw_weights(RANDOM);
        for (int row = 0; row < job.rows; row++) draw_input(row, RANDOM);
        printf("\n%-8s", subject);
        for (size_t i = 0; i < COUNT_OF(rows); i++) printf("%7.1f", time_rows(rows[i]));
    }
    printf("\n");
}

int main(int argc, char **argv) {
    const bool is_timing = argc > 1 && strcmp(argv[1], "--time") == 0;
    bool is_supported;
    for (int index = 0; (kernels = cpu_kernels_at(index, &is_supported)); index++) {
        if (argc > 2 && strcmp(argv[2], kernels->name) != 0) continue;
        const int earlier = failures;
        if (is_supported) is_timing ? time_set(argv + MIN_OF(argc, 3)) : check_set();
        printf("%sok %d %s%s\n", failures > earlier ? "not " : "", index + 1, kernels->name,
               is_supported ? "" : " # SKIP not on this processor");
    }
    printf("# chosen: %s\n", cpu_kernels_choose(NULL, NULL)->name);
    return failures > 0;
}
