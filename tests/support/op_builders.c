/* A builder for each op. Every optional part of an op has a word. */
#include <math.h>

#include "base/memory.h"
#include "op_case.h"

/* Relative errors: of float arithmetic, and of operands rounded to F16, BF16 and 8 bits. */
#define FLOAT_ERROR 1e-5
#define F16_ERROR 1.5e-3
#define BF16_ERROR 6e-3
#define BYTE_ERROR 1.5e-2

static void allow(op_case *test, double error) { test->tolerance = fmax(test->tolerance, error); }

static double product_error(const op_case *test, ingot_type type) {
    switch (type) {
    case INGOT_F32: return test->is_gpu ? F16_ERROR : FLOAT_ERROR;
    case INGOT_F16: return F16_ERROR;
    case INGOT_BF16: return BF16_ERROR;
    default: return BYTE_ERROR;
    }
}

static operand input_if(op_case *test, const char *word, int width) {
    return case_has(test, word) ? case_input(test, width, 1) : (operand){0};
}

static const weight *vector_if(op_case *test, const char *word, int columns, float mean) {
    return case_has(test, word) ? case_vector(test, columns, 1, mean, 0.3F) : NULL;
}

static float scale_of(op_case *test) { return case_has(test, "scale") ? 0.7F : 1; }
static float softcap_of(op_case *test) { return case_has(test, "softcap") ? 1.5F : 0; }

static activation activation_of(op_case *test) {
    if (case_has(test, "silu")) return ACT_SILU;
    if (case_has(test, "gelu")) return ACT_GELU;
    if (case_has(test, "clamped")) return ACT_CLAMPED_SWIGLU;
    return case_has(test, "sigmoid") ? ACT_SIGMOID : ACT_NONE;
}

static norm_spec norm_of(op_case *test, int width) {
    norm_spec norm = {case_has(test, "rms") ? NORM_RMS : NORM_NONE, 0.01F, NULL, NULL};
    if (case_has(test, "layer")) norm.kind = NORM_LAYER;
    norm.gain = vector_if(test, "gain", width, 1);
    norm.bias = vector_if(test, "shift", width, 0);
    return norm;
}

/* Heads with gaps between them, if the case says "strided". */
static operand head_input(op_case *test, int heads, int width, float deviation) {
    const int stride = case_has(test, "strided") ? width + 32 : 0;
    operand rows = case_input(test, (heads - 1) * MAX_OF(stride, width) + width, deviation);
    rows.head_stride = stride;
    return rows;
}

static const weight *table_of(op_case *test, int width, int rows) {
    weight table = *case_matrix(test, case_type(test, "type", INGOT_F32), width, rows, 1);
    table.role = WEIGHT_TABLE;
    return graph_weight(test->g, table);
}

static op build_embed(op_case *test) {
    const int width = case_number(test, "width", 512);
    embed_op embed = {table_of(test, width, CASE_VOCABULARY), .scale = scale_of(test)};
    if (case_has(test, "positions")) embed.positions = table_of(test, width, 1024);
    return (op){OP_EMBED, .embed = embed};
}

static op build_select(op_case *test) {
    return (op){OP_SELECT, .select = {case_input(test, case_number(test, "width", 64), 1)}};
}

static op build_norm(op_case *test) {
    const int width = case_number(test, "width", 576);
    norm_op norm = {case_input(test, width, 3), .group = case_number(test, "group", width)};
    norm.norm = norm_of(test, norm.group);
    norm.gate = input_if(test, "gate", width);
    norm.residual = input_if(test, "residual", width);
    return (op){OP_NORM, .norm = norm};
}

/* With "made=COLUMNS", the input is a residual plus an earlier product, whose work a device may
 * share. "extreme" puts it far outside F16's range. */
static operand product_input(op_case *test, int width) {
    const int columns = case_number(test, "made", 0);
    if (!columns) return case_input(test, width, 1);
    const float size = case_has(test, "extreme") ? 1e8F : 1;
    matmul_op maker = {case_input(test, columns, 1), .part_count = 1};
    maker.parts[0] = (matmul_part){case_matrix(test, INGOT_F16, columns, width, 1), .scale = size};
    maker.residual = case_input(test, width, size);
    allow(test, 2 * F16_ERROR);
    return graph_add(test->g, (op){OP_MATMUL, .matmul = maker});
}

static op build_matmul(op_case *test) {
    static const char *const type_keys[OP_MAX_PARTS] = {"type", "type2", "type3", "type4"};
    const int columns = case_number(test, "columns", 256), rows = case_number(test, "rows", 48);
    const int heads = case_number(test, "heads", 1);
    const ingot_type first_type = case_type(test, "type", INGOT_F32);
    matmul_op product = {
        heads > 1 ? head_input(test, heads, columns, 1) : product_input(test, columns),
        .gated = case_has(test, "gated")};
    product.norm = norm_of(test, columns);
    product.part_count = MIN_OF(case_number(test, "parts", 1 + product.gated), OP_MAX_PARTS);
    product.act = activation_of(test);
    product.softcap = softcap_of(test);
    product.fine_input = case_has(test, "fine");
    int width = 0;
    for (int i = 0; i < product.part_count; i++) {
        const ingot_type type = case_type(test, type_keys[i], first_type);
        const int part_rows = i && !product.gated ? DIVIDE_UP(rows, 2) : rows;
        product.parts[i].matrix = case_matrix(test, type, columns, part_rows, heads);
        product.parts[i].bias = vector_if(test, "bias", part_rows, 0);
        product.parts[i].scale = scale_of(test);
        width += i && product.gated ? 0 : part_rows;
        const double error = product_error(test, type);
        const bool is_fine = product.fine_input && error == BYTE_ERROR;
        allow(test, (is_fine ? 2 * F16_ERROR : error) * (product.gated ? 2 : 1));
    }
    product.residual = input_if(test, "residual", width);
    return (op){OP_MATMUL, .matmul = product};
}

static op build_map(op_case *test) {
    const int width = case_number(test, "width", 300);
    const float deviation = case_has(test, "extreme") ? 100 : 2;
    map_op map = {case_input(test, case_has(test, "repeated") ? 1 : width, deviation),
                  activation_of(test), softcap_of(test), .scale = scale_of(test)};
    map.factor = input_if(test, "factor", width);
    map.addend = input_if(test, "addend", width);
    return (op){OP_MAP, .map = map};
}

static norm_spec head_norm_if(op_case *test, const char *word, int width) {
    if (!case_has(test, word)) return (norm_spec){0};
    return (norm_spec){NORM_RMS, 0.01F, vector_if(test, "gain", width, 1), NULL};
}

static rope_spec rope_of(op_case *test) {
    rope_spec rope = {case_number(test, "rope", 0), case_has(test, "halves"),
                      .magnitude = case_has(test, "magnitude") ? 1.2F : 1};
    if (!rope.width) return rope;
    /* "far" gives the angles of positions near a million. */
    const float highest = case_has(test, "far") ? 25013 : 1;
    float *frequencies = graph_allocate(test->g, rope.width / 2, sizeof(float));
    for (int i = 0; frequencies && i < rope.width / 2; i++) {
        frequencies[i] = highest * powf(10000, -2.0F * (float)i / (float)rope.width);
    }
    rope.frequencies = graph_vector(test->g, "frequencies", frequencies, rope.width / 2, 1);
    allow(test, test->is_gpu ? 10 * FLOAT_ERROR : FLOAT_ERROR);
    return rope;
}

/* With "only_queries", the first column of keys and values is 1, whatever "first=" says. */
static operand cached_input(op_case *test, int heads, int width) {
    const operand rows = head_input(test, heads, width, 1);
    float *table = case_has(test, "only_queries") ? case_input_table(test) : NULL;
    const size_t whole = rows.width + 2 * rows.offset;
    for (size_t i = 0; table && i < CASE_VOCABULARY; i++) table[i * whole + rows.offset] = 1;
    return rows;
}

static op build_rope(op_case *test) {
    rope_store_op store = {.heads = case_number(test, "heads", 4),
                           .kv_heads = case_number(test, "kv_heads", 2),
                           .head_width = case_number(test, "width", 64),
                           .prefix_width = case_number(test, "prefix", 0)};
    const int key_width = store.prefix_width + store.head_width;
    const cache_shape cache = {store.kv_heads,
                               key_width,
                               case_number(test, "value_width", key_width),
                               case_has(test, "value_in_key"),
                               case_number(test, "window", 0),
                               0};
    store.cache = graph_cache(test->g, cache);
    store.q = head_input(test, store.heads, store.head_width, 1);
    store.k = cached_input(test, store.kv_heads, store.head_width);
    if (!cache.value_in_key) store.v = cached_input(test, store.kv_heads, cache.value_width);
    if (store.prefix_width) {
        store.q_prefix = head_input(test, store.heads, store.prefix_width, 1);
        store.k_prefix = head_input(test, store.kv_heads, store.prefix_width, 1);
    }
    store.q_norm = head_norm_if(test, "qk_norm", store.head_width);
    store.k_norm = head_norm_if(test, "qk_norm", store.head_width);
    store.v_norm = head_norm_if(test, "v_norm", cache.value_width);
    store.rope = rope_of(test);
    test->key_type = case_type(test, "cache", INGOT_F16);
    test->value_type = case_type(test, "values", test->key_type);
    return (op){OP_ROPE_STORE, .rope_store = store};
}

static op build_attend(op_case *test) {
    op stored = build_rope(test);
    rope_store_op *store = &stored.rope_store;
    operand q = graph_add(test->g, stored);
    if (test->g->failed) return stored;
    const cache_shape cache = test->g->caches[store->cache];
    if (case_has(test, "shared")) {
        store->q = head_input(test, store->heads, store->head_width, 1);
        store->k = store->v = (operand){0};
        q = graph_add(test->g, stored);
    }
    attend_op attend = {q,
                        store->heads,
                        store->cache,
                        1.5F / sqrtf((float)cache.key_width),
                        case_number(test, "sees", cache.window),
                        .softcap = softcap_of(test)};
    attend.sinks = vector_if(test, "sinks", store->heads, 3);
    if (case_has(test, "alibi")) attend.slopes = case_vector(test, store->heads, 1, 0.1F, 0.03F);
    if (case_has(test, "gate")) attend.gate = head_input(test, store->heads, cache.value_width, 1);
    allow(test, 2 * product_error(test, test->key_type));
    allow(test, product_error(test, test->value_type));
    return (op){OP_ATTEND, .attend = attend};
}

static op route_of(op_case *test) {
    const int experts = case_number(test, "experts", 8), offset = case_number(test, "offset", 0);
    route_op route = {case_input(test, experts, 1), case_number(test, "used", 2),
                      .sigmoid = case_has(test, "sigmoid")};
    const bool has_ties = case_has(test, "ties"), is_uneven = case_has(test, "uneven");
    float *table = case_input_table(test);
    for (int i = 0; table && i < CASE_VOCABULARY * experts; i++) {
        float *logit = &table[i + (i / experts * 2 + 1) * offset];
        if (has_ties) *logit = roundf(*logit);
        /* Every token takes expert 1, and none takes every third. */
        if (is_uneven) *logit += i % experts == 1 ? 4.0F : i % experts % 3 ? 0.0F : -9.0F;
    }
    route.normalise = case_has(test, "normalise");
    route.bias = vector_if(test, "route_bias", experts, 0);
    route.groups = case_number(test, "groups", 0);
    route.groups_used = case_number(test, "groups_used", 0);
    route.group_top = case_number(test, "group_top", 0);
    route.scale = scale_of(test);
    return (op){OP_ROUTE, .route = route};
}

static op build_route(op_case *test) {
    test->magnitude = 0.1; /* of the shares, which the ids would swamp */
    return route_of(test);
}

static expert_part expert_part_of(op_case *test, ingot_type type, int columns, int rows) {
    const int experts = case_number(test, "experts", 8);
    expert_part part = {.matrices = case_matrix(test, type, columns, rows, experts)};
    if (case_has(test, "bias")) part.biases = case_vector(test, rows, experts, 0, 0.3F);
    part.scales = vector_if(test, "scales", experts, 1);
    allow(test, 2.5 * product_error(test, type));
    return part;
}

/* As in a model, where a backend may leave the norm to its readers. */
static void normalise_experts(op_case *test, experts_op *experts) {
    const int width = experts->input.width;
    const norm_op norm = {experts->input, norm_of(test, width), .group = width};
    experts->residual = experts->input;
    experts->input = graph_add(test->g, (op){OP_NORM, .norm = norm});
    if (!case_has(test, "shared")) return;
    const matmul_part part = {case_matrix(test, INGOT_F32, width, width, 1), .scale = 1};
    const matmul_op shared = {experts->input, .part_count = 1, .parts = {part},
                              .residual = experts->residual};
    experts->residual = graph_add(test->g, (op){OP_MATMUL, .matmul = shared});
}

static op build_experts(op_case *test) {
    const int width = case_number(test, "width", 256), hidden = case_number(test, "hidden", 64);
    const ingot_type type = case_type(test, "type", INGOT_F32);
    const op route = route_of(test);
    experts_op experts = {.used = route.route.used};
    experts.act = activation_of(test);
    experts.input = case_input(test, width, experts.act == ACT_CLAMPED_SWIGLU ? 4 : 1);
    experts.gate = expert_part_of(test, type, width, hidden);
    experts.up = expert_part_of(test, case_type(test, "up", type), width, hidden);
    experts.down = expert_part_of(test, case_type(test, "down", type), hidden, width);
    experts.residual = input_if(test, "residual", width);
    if (case_has(test, "rms")) normalise_experts(test, &experts);
    experts.routing = graph_add(test->g, route);
    if (!case_has(test, "tapped")) return (op){OP_EXPERTS, .experts = experts};
    experts.hidden = graph_value(test->g, hidden * experts.used, false);
    graph_add(test->g, (op){OP_EXPERTS, .experts = experts});
    return (op){OP_SELECT, .select = {experts.hidden}};
}

static op build_conv(op_case *test) {
    const int width = case_number(test, "width", 200);
    conv_op conv = {.input = case_input(test, width, 1)};
    conv.taps = case_vector(test, case_number(test, "taps", 4), width, 0, 0.5F);
    conv.bias = vector_if(test, "bias", width, 0);
    return (op){OP_CONV, .conv = conv};
}

static op build_delta(op_case *test) {
    delta_op delta = {.heads = case_number(test, "heads", 2),
                      .key_width = case_number(test, "width", 32),
                      .epsilon = 1e-6F};
    delta.key_heads = case_number(test, "key_heads", delta.heads);
    delta.value_width = case_number(test, "value_width", delta.key_width);
    delta.q = case_input(test, delta.key_heads * delta.key_width, 1);
    delta.k = case_input(test, delta.key_heads * delta.key_width, 1);
    delta.v = case_input(test, delta.heads * delta.value_width, 1);
    delta.alpha = case_input(test, delta.heads, case_has(test, "extreme") ? 30 : 1);
    delta.beta = case_input(test, delta.heads, 1);
    delta.rate = case_vector(test, delta.heads, 1, -0.05F, 0.015F);
    delta.alpha_bias = case_vector(test, delta.heads, 1, 0, 1);
    allow(test, 2 * product_error(test, INGOT_F32));
    return (op){OP_DELTA, .delta = delta};
}

static op build_scan(op_case *test) {
    const int width = case_number(test, "width", 100), states = case_number(test, "states", 16);
    scan_op scan = {.input = case_input(test, width, 1)};
    scan.step = case_input(test, width, case_has(test, "extreme") ? 30 : 1);
    scan.b = case_input(test, states, 1);
    scan.c = case_input(test, states, 1);
    scan.gate = case_input(test, width, 1);
    scan.rate = case_vector(test, states, width, -0.1F, 0.03F);
    scan.skip = case_vector(test, width, 1, 1, 0.3F);
    allow(test, 5 * FLOAT_ERROR);
    return (op){OP_SCAN, .scan = scan};
}

/* Every case ends in a PICK, which runs once `picks` is set. */
static op build_pick(op_case *test) {
    const int width = case_number(test, "width", 1000);
    const operand logits = case_input(test, width, 4);
    const bool has_ties = case_has(test, "ties");
    const int stripe = case_number(test, "stripe", 0);
    float *table = case_input_table(test);
    for (int i = 0; table && i < CASE_VOCABULARY * width; i++) {
        if (has_ties) table[i] = roundf(table[i]);
        /* The best crowd into the few threads that a stride of 256 gives them to. */
        if (i % width % 256 < stripe) table[i] += 30;
    }
    test->picks = case_number(test, "count", 1);
    test->magnitude = 1;
    return (op){OP_SELECT, .select = {logits}};
}

operand case_build(op_case *test) {
    static const struct {
        const char *name;
        op (*build)(op_case *test);
    } builders[] = {{"embed", build_embed},   {"select", build_select}, {"norm", build_norm},
                    {"matmul", build_matmul}, {"map", build_map},       {"store", build_rope},
                    {"attend", build_attend}, {"route", build_route},   {"moe", build_experts},
                    {"conv", build_conv},     {"delta", build_delta},   {"scan", build_scan},
                    {"pick", build_pick}};
    test->tolerance = FLOAT_ERROR;
    test->key_type = test->value_type = INGOT_F16;
    for (size_t i = 0; i < COUNT_OF(builders); i++) {
        if (case_has(test, builders[i].name)) return graph_add(test->g, builders[i].build(test));
    }
    GRAPH_FAIL(test->g, "no op is named");
    return (operand){0};
}
