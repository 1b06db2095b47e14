/* Feed-forward blocks, dense and routed. */
#include "arch/blocks.h"
#include "gguf/format.h"

static operand gate_and_project(builder *b, matmul_op hidden, const char *down, operand residual) {
    hidden.part_count = 2;
    hidden.gated = true;
    const operand gated = graph_add(b->graph, (op){OP_MATMUL, .matmul = hidden});
    return emit_linear(b, gated, NO_NORM, tensor_linear(b, down, gated.width, b->width), residual);
}

operand ffn_gated(builder *b, operand x, norm_spec norm, activation act, operand residual) {
    const int width = width_of(b, key_int(b, "feed_forward_length"), 1);
    matmul_op hidden = {x, norm, .act = act};
    if (!tensor_has_weight(b, "ffn_gate") && tensor_size(b, "ffn_up", 1) != width) {
        const matmul_part both = tensor_linear(b, "ffn_up", b->width, 2 * width);
        for (int i = 0; i < 2; i++) hidden.parts[i] = linear_rows(b, both, i * width, width);
    } else {
        hidden.parts[0] = tensor_linear(b, "ffn_gate", b->width, width);
        hidden.parts[1] = tensor_linear(b, "ffn_up", b->width, width);
    }
    return gate_and_project(b, hidden, "ffn_down", residual);
}

bool ffn_is_routed(const builder *b) {
    return tensor_has_weight(b, "ffn_gate_inp") || tensor_has_weight(b, "ffn_down_exps");
}

/* Not every family has a key for an expert's width. Where its three tensors disagree, this follows
 * two of them, so that the third is the one named. */
static int hidden_width(const builder *b, const char *gate, const char *up, const char *down) {
    const int rows = tensor_size(b, gate, 1);
    return rows && rows == tensor_size(b, up, 1) ? rows : tensor_size(b, down, 0);
}

route_op ffn_routing(builder *b, bool normalise) {
    const int gating = key_int_or(b, "expert_gating_func", GGUF_GATING_SOFTMAX);
    if (gating > GGUF_GATING_SOFTMAX_OF_CHOSEN) {
        GRAPH_FAIL(b->graph, "expert gating function %d is not supported", gating);
    }
    route_op routing = {.used = key_int_or(b, "expert_used_count", 0),
                        .sigmoid = gating == GGUF_GATING_SIGMOID,
                        .normalise = key_int_or(b, "expert_weights_norm", normalise) ||
                                     gating == GGUF_GATING_SOFTMAX_OF_CHOSEN,
                        .scale = key_float_or(b, "expert_weights_scale", 1)};
    if (routing.scale == 0) routing.scale = 1;
    const int groups = key_int_or(b, "expert_group_count", 1);
    const int groups_used = key_int_or(b, "expert_group_used_count", groups);
    if (groups > 1 && groups_used < groups) {
        routing.groups = groups;
        routing.groups_used = groups_used;
        /* DeepSeek V2 ranks a group by its best expert, and V3 by its best two. */
        routing.group_top = routing.sigmoid ? 2 : 1;
    }
    return routing;
}

operand ffn_experts(builder *b, operand input, route_op routing, activation act, operand residual) {
    const int count = routing.logits.width;
    routing.bias = tensor_optional_floats(b, "exp_probs_b.bias", count, 1);
    experts_op experts = {input, graph_add(b->graph, (op){OP_ROUTE, .route = routing}),
                          routing.used, .act = act, .residual = residual};
    const bool is_merged =
        !tensor_has_weight(b, "ffn_gate_exps") && !tensor_has_weight(b, "ffn_up_exps");
    int width = hidden_width(b, "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps");
    if (is_merged) width = key_int_or(b, "expert_feed_forward_length", width);
    experts.down = tensor_experts(b, "ffn_down_exps", width, b->width, count);
    if (is_merged) {
        const expert_part both = tensor_experts(b, "ffn_gate_up_exps", b->width, 2 * width, count);
        experts.gate = experts.up = both;
        experts.gate.matrices = graph_weight_rows(b->graph, both.matrices, 0, width);
        experts.up.matrices = graph_weight_rows(b->graph, both.matrices, width, width);
    } else {
        experts.gate = tensor_experts(b, "ffn_gate_exps", b->width, width, count);
        experts.up = tensor_experts(b, "ffn_up_exps", b->width, width, count);
    }
    return graph_add(b->graph, (op){OP_EXPERTS, .experts = experts});
}

static operand project_finely(builder *b, operand input, const char *stem, int rows) {
    const matmul_op product = {input, .part_count = 1,
                               .parts = {tensor_linear(b, stem, b->width, rows)},
                               .fine_input = true};
    return graph_add(b->graph, (op){OP_MATMUL, .matmul = product});
}

/* x + the shared expert, which may have a gate of its own. */
static operand add_shared_expert(builder *b, operand x, operand input, activation act) {
    const int width = hidden_width(b, "ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp");
    matmul_op hidden = {input, .act = act};
    hidden.parts[0] = tensor_linear(b, "ffn_gate_shexp", b->width, width);
    hidden.parts[1] = tensor_linear(b, "ffn_up_shexp", b->width, width);
    if (!b->gates_shared_expert) return gate_and_project(b, hidden, "ffn_down_shexp", x);
    map_op gated = {.act = ACT_SIGMOID, .addend = x, .scale = 1};
    gated.input = project_finely(b, input, "ffn_gate_inp_shexp", 1);
    gated.factor = gate_and_project(b, hidden, "ffn_down_shexp", NO_OPERAND);
    return graph_add(b->graph, (op){OP_MAP, .map = gated});
}

operand ffn_dense_or_routed(builder *b, operand x, norm_spec norm, route_op routing,
                            activation act) {
    if (!ffn_is_routed(b)) return ffn_gated(b, x, norm, act, x);
    const operand input = emit_norm(b, x, norm, NO_OPERAND);
    routing.logits = project_finely(b, input, "ffn_gate_inp", key_int(b, "expert_count"));
    if (tensor_has_weight(b, "ffn_up_shexp") || tensor_has_weight(b, "ffn_down_shexp")) {
        x = add_shared_expert(b, x, input, act);
    }
    return ffn_experts(b, input, routing, act, x);
}
