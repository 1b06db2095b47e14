/* The CPU's inner loops, as one table for each instruction set.
 *
 * Within a set, each result depends only on its own inputs: never on how many rows a call has, nor
 * on where in a vector or a tile it falls. Pointers need no alignment. */
#ifndef INGOT_KERNELS_CPU_KERNELS_H
#define INGOT_KERNELS_CPU_KERNELS_H

#include "cpu/panel.h"
#include "graph/op.h"

enum {
    ROUNDING_SLACK = 512,
    SHARE_STEP = 64,
    FEWEST_WIDE_ROWS = 32,
    /* Bounds on 16-bit integers that keep their sums of products within 32 bits. */
    SHORT_NORM = 46000, /* the Euclidean length of a query, a key, or a group of CODE_SHORT */
    SHORT_PEAK = 32760, /* their largest magnitude, and the length of SHARE_STEP shares */
    VALUE_PEAK = 8150,
    MARKED_PAIRS = 16 /* of a key, whose lowest bits spell the scales of the key and its value */
};

enum { FETCH_RUNS = 8 };

/* Memory that products fetch side by side, as much of it in all as they read. See panel.h. */
typedef struct {
    const uint8_t *starts[FETCH_RUNS];
    ptrdiff_t done; /* bytes of each run */
} fetch_runs;

/* sums[row][r] (+)= Σ weights[k][r] × input[row][k], for r < panel_rows and k < depth.
 * With SHORT_PAIRS the input holds pairs too, and each exact sum is then scaled. */
typedef struct {
    float_kind kind;
    const uint8_t *weights;
    size_t weight_stride; /* bytes from one k to the next */
    int depth;
    const float *input; /* rows are FLOAT_STRIDE apart */
    int rows;
    float *sums;
    size_t sum_stride; /* in floats */
    bool accumulate;
    ptrdiff_t ahead;                       /* from each weight to one worth fetching now */
    const float *row_scales, *lane_scales; /* for SHORT_PAIRS; the second is optional */
    size_t stream_bytes;                   /* of a split panel */
    fetch_runs *later;                     /* for SHORT_PAIRS, optionally, in place of `ahead` */
} float_product;

/* Turns a panel's sums into sums × row scale × scale + bias. */
typedef struct {
    const float *sums;
    const float *row_scales; /* optional */
    int planes;              /* 1, or 2 if pairs of rows of sums add up to one result */
    float scale;
    const float *bias; /* optional */
} scaled_sums;

/* out = softcap(act(first) × second) + residual */
typedef struct {
    scaled_sums first, second; /* second.sums is optional */
    activation act;
    float softcap;
    const float *residual; /* optional */
    float *out;
    size_t residual_stride, out_stride;
    int width; /* at most panel_rows */
} product_finish;

/* sums[row][r] = the panel's row r · the input's row, leaving out the input row's scale. */
typedef struct {
    const panel_format *format;
    panel_place panel;
    int columns;
    const uint8_t *input;
    size_t input_stride; /* bytes from one chunk of a row to its next */
    int rows;
    float *sums;
    const product_finish *finish; /* optional: applied to each row once its sums are complete */
    const wide_input *wide;       /* optional: the whole chunks of the same input */
    size_t wide_stride;           /* in rows */
} panel_product;

/* Softmaxes in progress. Row r's result so far is its values / totals[r], both weighted by
 * exp(score - tops[r]). A row that has seen nothing has zeros, and a top of LOWEST_TOP. */
typedef struct {
    float *tops, *totals, *values;
    size_t stride; /* of the values, in floats */
} softmax_rows;

#define LOWEST_TOP (-1e30f)

/* One token of the delta rule, on `panel_rows` value columns whose state is [key][column]. */
typedef struct {
    float *state;
    const float *q, *k, *v;
    int key_width, width; /* width <= panel_rows counts the columns of v and out */
    float q_scale, k_scale, decay, beta;
    float *out;
} delta_step;

/* One token of SCAN or CONV on `width` columns. The state's and the table's rows (the rates, or the
 * taps) are `stride` apart. */
typedef struct {
    float *state;
    const float *table;
    size_t stride;
    int depth, width;
    const float *input, *bias; /* bias: CONV's, optional; or SCAN's skip */
    const float *step, *b, *c, *gate;
    float *out;
} column_step;

/* Attention in 16-bit integers, which like CODE_SHORT some processors multiply twice as fast as
 * floats. */
typedef struct {
    /* Rounds to at most `peak`, and to a length of at most SHORT_NORM. Returns the scale, which is
     * exact in BF16, or NaN if a number is not finite. `out` has room for whole vectors. */
    float (*round)(const float *in, int count, float peak, int16_t *out);
    /* From the marked pairs of SHARE_STEP keys, which are stored [pair][key]. */
    void (*read_scales)(const uint8_t *keys, float *key_scales, float *value_scales);
    /* Multiplies SHARE_STEP shares of each row by `factors`, and rounds them in place. */
    void (*round_shares)(float *shares, int rows, const float *factors, float *row_scales);
} short_kernels;

typedef struct {
    const char *name;
    int panel_rows;
    bool signed_levels;  /* levels that would pass 127 are stored signed, with no offset */
    bool pairs_products; /* see common/paired.h */
    int most_streams;    /* of codes, or 0 if panels are not split; see panel.h */

    /* Rounds a row to input for `format`, and returns its scale. `values` has zeros up to a
     * multiple of ROUNDING_SLACK. `lost`, which may be `values` or NULL, gets what rounding to
     * bytes lost.
     */
    float (*round_input)(const panel_format *format, const float *values, int columns, float *lost,
                         uint8_t *input, size_t input_stride);
    /* Optional: from a row's whole chunk of rounded bytes, makes the copy with which a product of
     * at least FEWEST_WIDE_ROWS is faster. */
    void (*widen_input)(const panel_format *format, const uint8_t *input, wide_input *out);
    void (*multiply)(const panel_product *product);
    void (*multiply_floats)(const float_product *product);

    /* out[c][r] = in[r][c] for 32-bit words. Strides are in bytes. */
    void (*transpose)(const void *in, size_t in_stride, int rows, int columns, void *out,
                      size_t out_stride);
    /* Each writes one chunk from `panel_rows` rows. Rows of halves are read in whole SHORT_GROUPs.
     */
    void (*pack_blocks)(const panel_format *format, const unpacked_row *rows, int columns,
                        uint8_t *chunk);
    void (*pack_halves)(const panel_format *format, const uint8_t *rows, size_t row_bytes,
                        int columns, uint8_t *chunk);
    /* One row of a chunk that is not split, exactly as the file's row decodes. Not for CODE_SHORT.
     */
    void (*read_row)(const panel_format *format, const uint8_t *chunk, int columns, int row,
                     float *out);
    /* From F32, F16, Q8_0 or Q4_0. */
    void (*decode)(ingot_type type, const uint8_t *blocks, float *out, int count);
    void (*to_halves)(const float *in, uint8_t *out, int count);

    /* In these, `out` may be an input. */
    float (*dot)(const float *a, const float *b, int count);
    float (*largest)(const float *in, int count);
    void (*normalise)(const norm_spec *norm, const float *in, float *out, int count);
    /* out = softcap(act(in)) × factor + addend; the last three are optional. */
    void (*map)(activation act, float softcap, const float *in, const float *factor,
                const float *addend, float *out, int count);
    /* out = a × a_scale + b × b_scale; b is optional. */
    void (*blend)(const float *a, float a_scale, const float *b, float b_scale, float *out,
                  int count);
    /* Returns the sum of exp(in - shift). */
    float (*exponentials)(const float *in, float shift, int count);
    /* x = x × cosines + (the other of its pair) × sines */
    void (*rotate)(float *x, const float *cosines, const float *sines, int width, bool halves);

    /* Replaces each score by exp(score - its row's top), and sets `out`'s tops and totals. Rows are
     * FLOAT_STRIDE apart, and `count` is a multiple of SHARE_STEP. */
    void (*share)(float *scores, int rows, int count, const softmax_rows *out);
    /* Adds `more` to `sum`. `width` is a multiple of MAX_PANEL_ROWS. */
    void (*merge)(const softmax_rows *sum, const softmax_rows *more, int rows, int width);
    const short_kernels *shorts; /* NULL where floats are as fast */

    void (*delta)(const delta_step *step);
    void (*scan)(const column_step *step);
    void (*convolve)(const column_step *step);

    /* For measuring bandwidth: reads from `count` runs of `size` bytes by turns, in whole cache
     * lines, and fetches `ahead` unless that is 0. The runs are consecutive. */
    uint32_t (*stream)(const uint8_t *bytes, size_t size, int count, int ahead);
} cpu_kernels;

/* The sets in this build, weakest first, and NULL after the last. */
const cpu_kernels *cpu_kernels_at(int index, bool *is_supported);

/* The best supported set, no better than the one that `cap` names unless that is NULL or empty. */
const cpu_kernels *cpu_kernels_choose(const char *cap, ingot_error *error);

#endif
