/* What the host and the tensor-core kernels agree on. Strides count floats.
 *
 * A matrix is stored in blocks of WARP_ROWS × BLOCK_COLUMNS, padded with zeros: a row of blocks,
 * then the next. A block is one or more tiles, which are what a warp fetches, and a tile is one or
 * more slabs of SLAB_COLUMNS, which are what it decodes. tiles.h has the formats.
 *
 * Except in byte_product.h, inputs are multiplied as F16, after scaling by INPUT_SCALE. "Staged"
 * inputs are in the order that the tensor cores read them; see staged.h. */
#ifndef INGOT_KERNELS_CUDA_ARGUMENTS_H
#define INGOT_KERNELS_CUDA_ARGUMENTS_H

enum {
    WARP_THREADS = 32,
    MAX_WARPS = 16,
    MAX_THREADS = MAX_WARPS * WARP_THREADS,
    MAX_PARTS = 4,
    MAX_RING_SLOTS = 8,
    WARP_ROWS = 16,
    SLAB_COLUMNS = 64,
    BLOCK_COLUMNS = 256,
    BLOCK_SLABS = BLOCK_COLUMNS / SLAB_COLUMNS,
    SLAB_ROW_BYTES = 2 * SLAB_COLUMNS,
    STAGED_ROW_MULTIPLE = 8,
    RING_ALIGNMENT = 128, /* the copy engine is much slower with less */
    NORMED_RUN_BLOCKS = 2,
    NARROW_RESULT_BYTES = 16,
    NARROW_BLOCK_BYTES = 2 * BLOCK_COLUMNS + 16, /* of an input, in either form */

    WIDE_SUM_PADDING = 4,           /* floats, which keep two tokens in different banks */
    WIDE_UNIT_ROWS = 4 * WARP_ROWS, /* of the warps that multiply together */
    FEWEST_WIDE_TOKENS = 16,
    STAGE_THREADS = 256,
    SORT_THREADS = 1024
};

/* A power of two, which trades precision below 1e-3 for a range of ±524,000. */
#define INPUT_SCALE 0.125F

/* A run of an input is brought to this length, and so into F16's range, until its whole norm is
 * known. */
#define NORMED_RUN_LENGTH 16.0F

/* MXFP4 and NVFP4 decode to so many times what other codes of their values would. */
#define FP4_GAIN 512.0F

/* X(name, the type that it holds, slabs in a tile, bytes in a tile). F32 and BF16 become F16. */
/* clang-format off */
#define TILE_FORMATS(X) \
    X(f16,      1, 1, 2048) \
    X(q4_0,     2, 4, 2304) \
    X(q4_1,     3, 4, 2560) \
    X(q5_0,     6, 4, 2816) \
    X(q5_1,     7, 4, 3072) \
    X(q8_0,     8, 2, 2176) \
    X(q2_k,    10, 4, 1344) \
    X(q3_k,    11, 4, 1760) \
    X(q4_k,    12, 4, 2304) \
    X(q5_k,    13, 4, 2816) \
    X(q6_k,    14, 4, 3360) \
    X(iq2_xxs, 16, 4, 1056) \
    X(iq2_xs,  17, 4, 1184) \
    X(iq3_xxs, 18, 4, 1568) \
    X(iq1_s,   19, 4,  800) \
    X(iq4_nl,  20, 4, 2304) \
    X(iq3_s,   21, 4, 1760) \
    X(iq2_s,   22, 4, 1312) \
    X(iq4_xs,  23, 4, 2176) \
    X(iq1_m,   29, 4,  896) \
    X(tq1_0,   34, 4,  864) \
    X(tq2_0,   35, 4, 1056) \
    X(mxfp4,   39, 4, 2176) \
    X(nvfp4,   40, 4, 2304) \
    X(q1_0,    41, 4,  576) \
    X(q2_0,    42, 4, 1152) \
    X(f8_e4m3, 43, 2, 2048)
/* clang-format on */

#define FORMAT_BIT(type) (1ull << (type))
#define ALL_FORMATS (~0ull)

#define COMMON_FORMATS \
    (FORMAT_BIT(1) | FORMAT_BIT(2) | FORMAT_BIT(8) | FORMAT_BIT(12) | FORMAT_BIT(14))

/* X(name, its formats, whether it takes experts). All of a step's narrow products take the first
 * kernel that suits them, for shorter code is quicker, and a change of code is slower still. None
 * may spill registers, which costs every dispatch a microsecond. */
#define NARROW_KERNELS(X)                  \
    X(common_dense, COMMON_FORMATS, false) \
    X(any_dense, ALL_FORMATS, false) X(common, COMMON_FORMATS, true) X(any, ALL_FORMATS, true)

/* The few and wide kernels take their inputs this many slabs at a time. */
#define WIDE_STAGE_SLABS(tokens) ((tokens) <= 32 ? 4 : (tokens) == 64 ? 2 : 1)

/* For numbers up to 256, where a true division would delay a kernel's first fetch. */
STRUCT(small_divisor) { uint value, inverse; };
enum { INVERSE_BITS = 16 };

/* The same for numbers below 2^31: the inverse is 2^(31 + shift) / value, rounded up. */
STRUCT(divisor) { uint value, inverse, shift; };

STRUCT(pack_arguments) {
    address source, tiles;
    uint type, format, rows, columns, count, row_bytes, block_bytes;
    float factor;
};

STRUCT(tiled_matrix) {
    address tiles, bias, scales; /* the last two as in an expert_part */
    uint format, rows, block_bytes, tile_bytes;
    uint slots;       /* of a warp's ring */
    uint first_group; /* or, unless narrow, its first WIDE_UNIT_ROWS */
    uint first_column;
    float scale; /* of the sums */
};

STRUCT(product_input) {
    address source, gain, bias;
    uint stride, head_stride, width, norm;
    uint is_aligned; /* every vector is whole, aligned float4s */
    float epsilon;
};

STRUCT(product_output) {
    address result, residual;
    uint stride, residual_stride, act, is_gated;
    float softcap;
};

/* Narrow groups are indexed by rows, head or choice, and token. Each takes one of these. */
enum { ONE_HEAD, ONE_CHOICE, ALL_CHOICES };

/* A group takes `row_tiles`. Each is shared by a team of warps: one for each of the `runs` of
 * columns and, with ALL_CHOICES, for each of the token's experts. */
STRUCT(narrow_arguments) {
    tiled_matrix parts[MAX_PARTS];
    product_input input;
    product_output output;
    address row_count, routing;
    address relay; /* optional, for the result; see relay.h */
    uint has_relayed_input, has_relayed_logits;
    uint delay_cycles; /* before ALL_CHOICES fetches its weights */
    uint routing_stride, mode, part_count, blocks;

    small_divisor runs, team, teams;
    uint groups; /* any more only hold a place */
    uint row_tiles, run_blocks, team_slots;
    uint inputs_at, rings_at, ring_bytes;
    route_arguments route; /* with `routing`, only its count of experts used */
};

enum { CLEAR_THREADS = 512 };
STRUCT(clear_arguments) {
    address start;
    uint fours;
};

enum { MOST_WARP_EXPERTS = 256 };

/* Staged rows that one matrix multiplies. */
STRUCT(wide_job) { uint matrix, first, count; };

/* Groups are indexed by tokens (or job) × splits + split, rows, and head. */
STRUCT(wide_arguments) {
    tiled_matrix parts[MAX_PARTS];
    product_output output;
    address row_count, input;
    address jobs,
        result_rows; /* for experts, and the result's row for each staged row if it is another */
    address staged_result;      /* optional, as is output.result */
    address partials;           /* the splits' sums, in rows of `partial_width` */
    uint input_rows, head_rows; /* staged rows in all, and for each head */
    uint part_count, blocks, splits, partial_width;
    uint tokens; /* the most in a job */
    uint input_slots, rings_at, ring_bytes;
};

enum { MOST_SWEEP_TOKENS = 64, MOST_SWEEP_TASKS = 32, SWEEP_WARPS = 8 };
enum { SWEEP_THREADS = SWEEP_WARPS * WARP_THREADS, SWEEP_ROWS = SWEEP_WARPS * WARP_ROWS };

/* Each job makes `job_tasks`, and all are dealt to the groups in turn. A gated product has one
 * format and only a staged result; the other is plain. Neither has splits or a residual. */
STRUCT(sweep_arguments) {
    wide_arguments product;
    uint job_count, job_tasks;
};

enum {
    FEW_TOKENS = 8,
    FEW_WARPS = 8,
    FEW_GATHERED = 7, /* splits that the last one receives at a time */
    FEW_GROUP_THREADS = FEW_WARPS * WARP_THREADS,
    FEW_GROUP_ROWS = FEW_WARPS * WARP_ROWS,
    BLOCK_LENGTH_BYTES = BLOCK_COLUMNS / FEW_GROUP_ROWS * FEW_TOKENS * 4
};

/* Groups are indexed by rows, split and head, which deals the last splits evenly over the device.
 * There are no jobs. Lengths, a float for each FEW_GROUP_ROWS and token, belong to a norm
 * that two products share; see few.cu. */
STRUCT(few_arguments) {
    wide_arguments product;
    address input_lengths, result_lengths, result_gain;
    uint lengths_at, input_width;
    float epsilon;
};

/* A group for each row and head. With `places`, a row is staged `copies` times. */
STRUCT(stage_arguments) {
    product_input input;
    address row_count, staged, places;
    uint staged_rows, head_rows, copies, blocks;
};

enum { JOIN_THREADS = 128, NORM_JOIN_THREADS = 512, MOST_JOINED_FOURS = 4 /* of a thread */ };

/* Groups are indexed by token, run of columns and head. With a `stage`, one takes all columns. */
STRUCT(join_arguments) {
    wide_arguments product;
    stage_arguments stage;
    uint group_rows;
};

/* A choice is token × used + rank. */
STRUCT(sort_arguments) {
    address row_count, routing;
    address jobs, places, choices; /* each choice's staged row, and optionally the reverse */
    uint routing_stride, used, job_rows, job_count;
};

STRUCT(combine_arguments) {
    address row_count, routing, places, parts, residual, result;
    uint routing_stride, part_stride, residual_stride, used, width;
};

enum {
    DELTA_GROUP_THREADS = 128,
    DELTA_GROUP_ROWS = DELTA_GROUP_THREADS / WARP_THREADS * WARP_ROWS
};

/* A query row is one head of one token. With few, a warp takes WARP_KEYS at a time. */
enum { FEW_ROWS = 8, WARP_KEYS = 16, FEW_ROWS_THREADS = 256 };
enum { MANY_ROWS = 128, MANY_THREADS = 256, MANY_STAGES = 2 };
enum { ATTENTION_SUM_PADDING = 8, ATTENTION_PARTIAL_PADDING = 8, MERGED_SPLITS = 8 };

/* X(slabs in a key, slabs of the values that one group takes) */
#define USUAL_ATTENTION_SHAPES(X) X(1, 1) X(2, 2) X(4, 2)
#define WIDEST_ATTENTION_SHAPE(X) X(9, 2)
#define ATTENTION_SHAPES(X) USUAL_ATTENTION_SHAPES(X) WIDEST_ATTENTION_SHAPE(X)
/* Registers allow so many groups on a multiprocessor. Queries that it has not made take more. */
#define FEW_ROWS_GROUPS(key_slabs, rotates) ((key_slabs) <= 2 || (rotates) ? 2 : 1)
/* Bytes for a row of values. On Hopper, 256 of them in Q8_0 are decoded where they lie. */
#define FEW_VALUE_ROOM(is_hopper, key_slabs, value_slabs) \
    ((value_slabs)*SLAB_ROW_BYTES + ((is_hopper) && (key_slabs) > (value_slabs) ? 16 : 0))

/* On Hopper, one team of four warps fetches pages and two multiply. With the widest keys both hold
 * the same rows, and each has half of the values' columns. */
enum { TEAM_THREADS = 128, TEAM_ROWS = 64, TEAMED_THREADS = 3 * TEAM_THREADS, MERGE_THREADS = 256 };
#define HAS_WIDEST_KEYS(key_slabs) ((key_slabs) > 4)
#define TEAMED_ROWS(key_slabs) (HAS_WIDEST_KEYS(key_slabs) ? TEAM_ROWS : 2 * TEAM_ROWS)
#define TEAMED_VALUE_SLABS(key_slabs) (HAS_WIDEST_KEYS(key_slabs) ? 8 : (key_slabs))
/* A slot holds the keys or the values of so many pages. */
#define TEAMED_PAGES(key_slabs) ((key_slabs) <= 2 ? 2 : 1)
#define TEAMED_SLOTS(key_slabs) (HAS_WIDEST_KEYS(key_slabs) ? 2 : (key_slabs) <= 2 ? 6 : 5)

/* A page holds, for each head, `head_bytes`; keys and values start `at` bytes into those. */
STRUCT(cached_rows) { uint type, width, row_bytes, at; };

/* Groups are indexed by cache head × slices + slice, tile of rows, and split. */
STRUCT(flash_arguments) {
    address step, q, cache, sinks, slopes, gate;
    address result, staged_result; /* one of these */
    address partials;              /* see merge.h, unless merge_splits follows */
    address relay;                 /* optional, for the result; see relay.h */
    cached_rows keys, values;
    uint has_relayed_input;
    uint tokens_at, spans_at, page_bytes, head_bytes, pool;
    uint q_stride, q_head_stride, gate_stride, gate_head_stride, result_stride, staged_rows;
    divisor sharers, slices;
    uint window;                       /* with none, INT_MAX */
    uint fewest_tokens, most_tokens;   /* of the spans that this dispatch takes */
    divisor span_tiles;                /* optional: enough for any of those spans */
    uint least_pieces, piece_multiple; /* of a split */
    uint mergers;                      /* the most of a tile; see merge.h */
    float scale, softcap;              /* both times log2(e) */
};

/* A thread takes more rows where each has few splits. */
#define MERGED_ROWS(splits) ((splits) <= 4 ? 4 : 1)

/* Adds up the splits of teamed attention. `team` threads share four columns of MERGED_ROWS. */
STRUCT(merge_arguments) {
    flash_arguments flash;
    uint rows, columns, splits, team; /* the first two of a tile */
};

/* For spans of at most WARP_KEYS tokens, whose queries, keys and values attention makes itself. */
STRUCT(rotating_arguments) {
    flash_arguments flash;
    rope_store_arguments store;
};

#endif
