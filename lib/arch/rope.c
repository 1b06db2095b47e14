/* Rotary frequencies. Every kind of scaling is settled here, so the op sees only their values. */
#include <math.h>

#include "arch/blocks.h"
#include "base/memory.h"

rope_settings rope_defaults(builder *b, int head_width, bool halves) {
    return (rope_settings){.width = key_int_or(b, "rope.dimension_count", head_width),
                           .halves = halves,
                           .base = key_float_or(b, "rope.freq_base", 10000),
                           .is_scaled = true};
}

static ingot_text scaling_type(builder *b) {
    ingot_text type = ingot_text_of("linear");
    ingot_gguf_string(key_find(b, "rope.scaling.type"), &type);
    if (!ingot_text_is(type, "none") && !ingot_text_is(type, "linear") &&
        !ingot_text_is(type, "yarn") && !ingot_text_is(type, "longrope")) {
        GRAPH_FAIL(b->graph, "rope scaling '%.*s' is not supported", TEXT_ARGS(type));
    }
    return type;
}

static float scaling_factor(builder *b) {
    const float factor =
        key_float_or(b, "rope.scaling.factor", key_float_or(b, "rope.scale_linear", 1));
    return factor <= 0 || ingot_text_is(scaling_type(b), "none") ? 1 : factor;
}

static bool uses_yarn(builder *b) { return ingot_text_is(scaling_type(b), "yarn"); }

static int original_context(builder *b) {
    return key_int_or(b, "rope.scaling.original_context_length", key_int(b, "context_length"));
}

float rope_yarn_magnitude(builder *b, float log_multiplier) {
    return uses_yarn(b) && scaling_factor(b) > 1 ? 1 + log_multiplier * logf(scaling_factor(b)) : 1;
}

/* The pair, as a fraction, that turns this many times over the original context. */
static double pair_with_turns(builder *b, rope_settings settings, float turns) {
    return settings.width * log(original_context(b) / (2 * M_PI * turns)) /
           (2 * log((double)settings.base));
}

/* Pairs that turn fast keep their frequency, slow ones are stretched, and a ramp joins them. */
static void apply_yarn(builder *b, rope_settings settings, float *frequencies) {
    double low = pair_with_turns(b, settings, key_float_or(b, "rope.scaling.yarn_beta_fast", 32));
    double high = pair_with_turns(b, settings, key_float_or(b, "rope.scaling.yarn_beta_slow", 1));
    const bool is_truncated = key_int_or(b, "rope.scaling.yarn_truncate", !settings.exact_ramp);
    low = fmax(is_truncated ? floor(low) : low, 0);
    high = fmin(is_truncated ? ceil(high) : high, settings.width - 1);
    const float factor = scaling_factor(b);
    for (int i = 0; i < settings.width / 2; i++) {
        const float stretched = (float)fmin(fmax((i - low) / fmax(high - low, 0.001), 0), 1);
        frequencies[i] = frequencies[i] / factor * stretched + frequencies[i] * (1 - stretched);
    }
}

/* Llama 3 stores a divisor for each pair. Long rope stores two sets, and the context chooses. */
static const weight *frequency_divisors(builder *b, int pairs) {
    if (tensor_exists(b, "/rope_freqs.weight"))
        return tensor_floats(b, "/rope_freqs.weight", pairs, 1);
    if (!tensor_has_weight(b, "/rope_factors_long") &&
        !tensor_has_weight(b, "/rope_factors_short")) {
        return NULL;
    }
    const weight *for_long = tensor_floats(b, "/rope_factors_long.weight", pairs, 1);
    const weight *for_short = tensor_floats(b, "/rope_factors_short.weight", pairs, 1);
    return b->context > original_context(b) ? for_long : for_short;
}

rope_spec rope_build(builder *b, rope_settings settings) {
    const int pairs = MIN_OF(settings.width, OP_MAX_HEAD_WIDTH) / 2;
    rope_spec rope = {settings.width, settings.halves, NULL, 1};
    const weight *divisors = pairs && settings.is_scaled ? frequency_divisors(b, pairs) : NULL;
    float *frequencies = graph_allocate(b->graph, pairs, sizeof(float));
    if (!frequencies || !pairs) return rope;
    settings.width = 2 * pairs;
    for (int i = 0; i < pairs; i++) {
        frequencies[i] = 1 / powf(settings.base, (float)(2 * i) / (float)settings.width);
        if (divisors) frequencies[i] /= ((const float *)divisors->data)[i];
        if (settings.is_scaled && !uses_yarn(b)) frequencies[i] /= scaling_factor(b);
    }
    if (settings.is_scaled) {
        if (uses_yarn(b)) apply_yarn(b, settings, frequencies);
        rope.magnitude =
            rope_yarn_magnitude(b, 0.1F) * key_float_or(b, "rope.scaling.attn_factor", 1);
    }
    rope.frequencies = graph_vector(b->graph, "rope frequencies", frequencies, pairs, 1);
    return rope;
}
