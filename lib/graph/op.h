/* The ops that a model compiles to. backends/ref is their specification.
 *
 * Activations are rows of floats, one row for each token of a step or, after SELECT, for each
 * output. An op writes only `out` (and its cache or state), which never overlaps an input. An
 * optional part is absent when it is zero or NULL; scales are not optional. */
#ifndef INGOT_GRAPH_OP_H
#define INGOT_GRAPH_OP_H

#include <math.h>

#include "ingot/quant.h"

enum { OP_MAX_PARTS = 4, OP_MAX_HEAD_WIDTH = 1024, OP_MAX_EXPERTS = 1024, OP_MAX_USED = 32 };

/* Columns [offset, offset + width) of a value. Where a field is marked "by head", head h starts at
 * column offset + h × head_stride, or follows head h - 1 if head_stride is 0. */
typedef struct {
    int value; /* numbered from 1 */
    int offset, width;
    int head_stride;
} operand;

typedef enum {
    WEIGHT_VECTOR, /* dense F32, read by element */
    WEIGHT_TABLE,  /* any type, read a row at a time */
    WEIGHT_MATRIX  /* any type, multiplied: output r is row r · input */
} weight_role;

/* `count` stacked matrices (experts or heads) of rows × columns, in the file's layout. */
typedef struct {
    char name[96];
    weight_role role;
    ingot_type type;
    int columns, rows, count;
    const uint8_t *data; /* outlives `resident` */
    size_t row_bytes;
    size_t stride;  /* bytes from one stacked matrix to the next */
    bool is_mapped; /* `data` lies in a file mapping, whose pages may be dropped once copied */
    void *resident; /* from backend.load_weight, on the device of the ops that use it */
    bool is_fine;   /* set by graph_add, on the matrices of a MATMUL with fine_input */
} weight;

typedef enum {
    ACT_NONE,
    ACT_SILU,
    ACT_GELU, /* the tanh form */
    ACT_SIGMOID,
    /* Only in EXPERTS: with g = min(gate, 7) and u = up clamped to ±7, g σ(1.702 g) (u + 1). */
    ACT_CLAMPED_SWIGLU
} activation;

typedef enum { NORM_NONE, NORM_RMS, NORM_LAYER } norm_kind;

typedef struct {
    norm_kind kind;
    float epsilon;
    const weight *gain, *bias; /* optional; as wide as what is normalised */
} norm_spec;

/* What a norm multiplies by. Squares that overflowed give NaN, since zeros would hide the fault. */
static inline float norm_multiplier(float squares) {
    return isfinite(squares) ? 1 / sqrtf(squares) : NAN;
}

/* out = table[token] × scale + positions[position] */
typedef struct {
    const weight *table;
    const weight *positions; /* optional TABLE */
    float scale;
} embed_op;

/* Row i of out is the row of `input` that gives the step's output i. */
typedef struct {
    operand input;
} select_op;

/* out = norm(input) × silu(gate) + residual, each `group` columns normalised alone. */
typedef struct {
    operand input;
    norm_spec norm;
    int group;
    operand gate, residual; /* optional */
} norm_op;

/* y = matrix · x × scale + bias */
typedef struct {
    const weight *matrix;
    const weight *bias; /* optional */
    float scale;
} matmul_part;

/* With x = norm(input), out is the parts' results side by side, activated; or, if `gated`, it is
 * act(part 0) × part 1. Then the softcap, c tanh(y / c), and then the residual.
 *
 * A matrix with count > 1 holds one for each head: `input` is by head, and the heads' results lie
 * side by side. Such an op has one part and nothing optional. */
typedef struct {
    operand input;
    norm_spec norm; /* optional */
    int part_count;
    matmul_part parts[OP_MAX_PARTS];
    activation act;
    bool gated;
    float softcap;    /* optional */
    operand residual; /* optional */
    bool fine_input;  /* 8 bits are too coarse for x: the output matrix, or a router */
} matmul_op;

/* out = (softcap(act(input)) × factor + addend) × scale. An input one column wide is repeated. */
typedef struct {
    operand input;
    activation act;
    float softcap;          /* optional */
    operand factor, addend; /* optional */
    float scale;
} map_op;

/* Pair i of a head turns by the float product position × frequencies[i], and is then multiplied by
 * `magnitude`. Columns past `width` stay as they are. */
typedef struct {
    int width;   /* 0 for no rotation */
    bool halves; /* pair i is (i, i + width / 2), not (2i, 2i + 1) */
    const weight *frequencies;
    float magnitude;
} rope_spec;

/* Each head of q and k is normalised, rotated and put after its prefix. The q heads go to `out`.
 * The k heads and the normalised v heads are appended to the cache. Without k nothing is stored;
 * without v, values are a prefix of the keys. */
typedef struct {
    operand q, k, v; /* by head; k and v optional */
    int heads, kv_heads;
    int head_width; /* of q and k, without the prefix */
    operand q_prefix, k_prefix;
    int prefix_width;                 /* optional */
    norm_spec q_norm, k_norm, v_norm; /* optional; RMS */
    rope_spec rope;
    int cache;
} rope_store_op;

/* Causal attention over a cache. Head h reads cache head h / (heads / kv_heads). The token at
 * position p sees the positions t with p - window < t <= p, scored as
 * softcap(q · k × scale) - slopes[h] × (p - t). A sink is one more score, with a zero value. */
typedef struct {
    operand q;
    int heads;
    int cache;
    float scale;
    int window;                   /* optional */
    float softcap;                /* optional */
    const weight *sinks, *slopes; /* optional; one for each head */
    operand gate;                 /* optional, by head: out is multiplied by its sigmoid */
} attend_op;

/* Scores are the softmax or the sigmoids of the logits. The `used` best by score + bias are chosen,
 * the lower id winning a tie. With groups, only experts of the `groups_used` best groups compete, a
 * group being worth the sum of its `group_top` best. A chosen expert's share is its score, over
 * their sum if `normalise`, times `scale`. Out holds the ids as floats, best first, then the
 * shares. The ids are valid whatever the logits hold. */
typedef struct {
    operand logits;
    int used;
    bool sigmoid, normalise;
    const weight *bias;                 /* optional */
    int groups, groups_used, group_top; /* optional */
    float scale;
} route_op;

/* y = matrices[e] · x × scales[e] + biases[e] */
typedef struct {
    const weight *matrices;
    const weight *biases, *scales; /* optional */
} expert_part;

/* out = the sum, in ROUTE's order, of share × down(act(gate(input)) × up(input)), + residual. */
typedef struct {
    operand input, routing;
    int used;
    expert_part gate, up, down;
    activation act;
    operand residual; /* optional */
    operand hidden;   /* optional second result, for taps: down's inputs, side by side */
} experts_op;

/* Recurrent ops keep floats in their sequence's slot of a state, in the backend's own order. A span
 * that starts at position 0 starts from zeros, whatever the slot holds. */

/* out = silu(each column convolved causally with its row of `taps`, oldest first, + bias).
 * State: (tap count - 1) × columns. */
typedef struct {
    operand input;
    const weight *taps; /* VECTOR with a row for each column of the input */
    const weight *bias; /* optional */
    int state;
} conv_op;

/* The gated delta rule. Value head h uses key head h % key_heads. With q and k divided by
 * sqrt(their sum of squares + epsilon), and q by sqrt(key_width):
 *   S ← S exp(rate[h] softplus(alpha[h] + alpha_bias[h]))
 *   S ← S + σ(beta[h]) (v - S k) kᵀ
 *   out = S q
 * State: heads × value_width × key_width. */
typedef struct {
    operand q, k, v, alpha, beta;
    int heads, key_heads, key_width, value_width;
    const weight *rate, *alpha_bias;
    float epsilon;
    int state;
} delta_op;

/* Mamba's selective scan. For column c, with t = softplus(step[c]):
 *   S[c][n] ← S[c][n] exp(t rate[c][n]) + t input[c] b[n]
 *   out[c] = (S[c] · c + skip[c] input[c]) silu(gate[c])
 * State: columns × b.width. */
typedef struct {
    operand input, step, b, c, gate;
    const weight *rate, *skip;
    int state;
} scan_op;

/* A row of out holds the log of the sum of exponentials (not finite if any logit is not), the
 * target's logit, and then `count` pairs of id and logit, best first, the lower id winning a tie.
 */
typedef struct {
    operand logits;
    int count; /* at most 64, and at most the logits' width */
} pick_op;

enum { PICK_LOG_SUM, PICK_TARGET, PICK_PAIRS };

typedef enum {
    OP_EMBED,
    OP_SELECT,
    OP_NORM,
    OP_MATMUL,
    OP_MAP,
    OP_ROPE_STORE,
    OP_ATTEND,
    OP_ROUTE,
    OP_EXPERTS,
    OP_CONV,
    OP_DELTA,
    OP_SCAN,
    OP_PICK,
    OP_KIND_COUNT
} op_kind;

typedef struct {
    op_kind kind;
    int layer;
    int device;  /* which of the model's devices runs it */
    operand out; /* always a whole value */
    union {
        embed_op embed;
        select_op select;
        norm_op norm;
        matmul_op matmul;
        map_op map;
        rope_store_op rope_store;
        attend_op attend;
        route_op route;
        experts_op experts;
        conv_op conv;
        delta_op delta;
        scan_op scan;
        pick_op pick;
    };
} op;

enum { OP_MAX_INPUTS = 5, OP_MAX_WEIGHTS = 10 };

const char *op_kind_name(op_kind kind);

/* List the operands that an op reads and the weights that it uses, matrices first, and return how
 * many there are. */
int op_inputs(const op *node, const operand *inputs[OP_MAX_INPUTS]);
int op_weights(const op *node, const weight *weights[OP_MAX_WEIGHTS]);
/* As op_weights, but lists the fields themselves, so that they can be replaced. */
int op_weight_fields(op *node, const weight **fields[OP_MAX_WEIGHTS]);

/* The cache or state that an op uses, or -1. */
int op_cache(const op *node);
int op_state(const op *node);

static inline size_t weight_bytes(const weight *source) {
    return source->row_bytes * (size_t)source->rows * (size_t)source->count;
}

static inline operand operand_columns(operand whole, int offset, int width) {
    return (operand){whole.value, whole.offset + offset, width, 0};
}

static inline int operand_head_offset(operand columns, int head, int head_width) {
    return columns.offset + head * (columns.head_stride ? columns.head_stride : head_width);
}

#endif
