/* Rotary position settings. GGUF has keys for linear and YaRN scaling. The other kinds become a
 * tensor with a divisor for each frequency. */
#include <string.h>

#include "convert/family.h"

enum { ROPE_WIDTH_LIMIT = 1 << 16 };
#define ORIGINAL_CONTEXT "original_max_position_embeddings"

typedef struct {
    const json_t *settings;
    int pairs; /* of a head's columns that turn */
    double base;
} rope;

const json_t *convert_rope_settings(const converter *c, const char *layer_kind) {
    const json_t *settings = convert_setting(c->config, "rope_scaling|rope_parameters");
    if (convert_setting(settings, "full_attention|sliding_attention")) {
        return convert_setting(settings, layer_kind);
    }
    return strcmp(layer_kind, "full_attention") ? NULL : settings;
}

/* A setting that transformers 4 keeps outside rope_scaling. */
static double number_in_either(converter *c, const json_t *settings, const char *name,
                               double fallback) {
    return convert_number_in(c, convert_setting(settings, name) ? settings : c->config, name,
                             fallback);
}

/* As in transformers, the outer setting wins. */
static int original_context(converter *c, rope r) {
    const double trained = convert_size(c, "max_position_embeddings");
    return convert_count(c, ORIGINAL_CONTEXT,
                         convert_number_in(c, r.settings, ORIGINAL_CONTEXT, trained));
}

/* How many times longer the context has become. */
static double stretch(converter *c, rope r) {
    const double implied = convert_number(c, "max_position_embeddings", 1) / original_context(c, r);
    return convert_number_in(c, r.settings, "factor", implied);
}

static void describe_llama3(converter *c, rope r) {
    const double factor = convert_number_in(c, r.settings, "factor", REQUIRED);
    const double low = convert_number_in(c, r.settings, "low_freq_factor", 1);
    const double high = convert_number_in(c, r.settings, "high_freq_factor", 4);
    const double context = original_context(c, r);
    float *divisors = convert_add_vector(c, "rope_freqs.weight", r.pairs);
    for (int i = 0; divisors && i < r.pairs; i++) {
        const double turns = context * pow(r.base, -(double)i / r.pairs) / (2 * M_PI);
        const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
        divisors[i] = (float)(1 / (kept + (1 - kept) / factor));
    }
}

static void describe_yarn(converter *c, rope r) {
    const double factor = stretch(c, r);
    convert_set_string(c, "rope.scaling.type", "yarn");
    convert_set_f32(c, "rope.scaling.factor", factor);
    convert_set_u32(c, "rope.scaling.original_context_length", original_context(c, r));
    convert_set_f32(c, "rope.scaling.yarn_beta_fast",
                    convert_number_in(c, r.settings, "beta_fast", 32));
    convert_set_f32(c, "rope.scaling.yarn_beta_slow",
                    convert_number_in(c, r.settings, "beta_slow", 1));
    convert_set_bool(c, "rope.scaling.yarn_truncate",
                     convert_number_in(c, r.settings, "truncate", true) != 0);
    if (convert_setting(r.settings, "attention_factor")) {
        /* The key multiplies the magnitude that YaRN has by itself. */
        const double wanted = convert_number_in(c, r.settings, "attention_factor", REQUIRED);
        convert_set_f32(c, "rope.scaling.attn_factor", wanted / (1 + 0.1 * log(fmax(factor, 1))));
    }
    const double all = convert_number_in(c, r.settings, "mscale_all_dim", 0);
    if (all == 0) return;
    if (strcmp(c->family->name, "deepseek2") != 0 ||
        convert_number_in(c, r.settings, "mscale", 1) != all) {
        convert_fail(c,
                     "config.json: mscale_all_dim is supported only for deepseek2, and only "
                     "if it equals mscale");
    }
    convert_set_f32(c, "rope.scaling.yarn_log_multiplier", 0.1 * all);
}

static void copy_divisors(converter *c, rope r, const char *setting, const char *tensor) {
    const json_t *list = convert_setting(r.settings, setting);
    float *divisors = convert_add_vector(c, tensor, r.pairs);
    bool ok = json_array_size(list) == (size_t)r.pairs;
    for (int i = 0; ok && divisors && i < r.pairs; i++) {
        divisors[i] = (float)json_number_value(json_array_get(list, (size_t)i));
        ok = divisors[i] > 0;
    }
    if (!ok) convert_fail(c, "config.json: %s is not %d positive numbers", setting, r.pairs);
}

static void describe_long_rope(converter *c, rope r) {
    const int context = original_context(c, r);
    const double magnitude = sqrt(1 + log(fmax(stretch(c, r), 1)) / log(MAX_OF(context, 2)));
    convert_set_u32(c, "rope.scaling.original_context_length", context);
    convert_set_f32(c, "rope.scaling.attn_factor",
                    convert_number_in(c, r.settings, "attention_factor", magnitude));
    copy_divisors(c, r, "long_factor", "rope_factors_long.weight");
    copy_divisors(c, r, "short_factor", "rope_factors_short.weight");
}

/* The frequencies are those of a whole head, but only the first ones turn. */
static void describe_proportional(converter *c, rope r, int width) {
    const double factor = convert_number_in(c, r.settings, "factor", 1);
    convert_set_u32(c, "rope.dimension_count", width);
    float *divisors = convert_add_vector(c, "rope_freqs.weight", width / 2);
    for (int i = 0; divisors && i < width / 2; i++) {
        divisors[i] = i < r.pairs ? (float)factor : 1e30f;
    }
}

void convert_describe_rope(converter *c, int width, double base) {
    rope r = {.settings = convert_rope_settings(c, "full_attention")};
    r.base = number_in_either(c, r.settings, "rope_theta", base);
    const double turned = width * number_in_either(c, r.settings, "partial_rotary_factor", 1);
    if (width > ROPE_WIDTH_LIMIT || turned < 2 || turned > width) {
        convert_fail(c, "config.json: rope cannot turn %g of a head's %d columns", turned, width);
        return;
    }
    r.pairs = (int)turned / 2;
    convert_set_u32(c, "rope.dimension_count", (int64_t)r.pairs * 2);
    convert_set_f32(c, "rope.freq_base", r.base);

    const char *kind = json_string_value(convert_setting(r.settings, "rope_type|type"));
    if (!kind || !strcmp(kind, "default")) return;
    if (!strcmp(c->family->name, "phi3") && convert_is_one_of(kind, "longrope|su|yarn")) {
        describe_long_rope(c, r); /* early Phi-3 configs give it the other two names */
    } else if (!strcmp(kind, "linear")) {
        convert_set_string(c, "rope.scaling.type", "linear");
        convert_set_f32(c, "rope.scaling.factor",
                        convert_number_in(c, r.settings, "factor", REQUIRED));
    } else if (!strcmp(kind, "yarn")) {
        describe_yarn(c, r);
    } else if (!strcmp(kind, "llama3")) {
        describe_llama3(c, r);
    } else if (!strcmp(kind, "proportional")) {
        describe_proportional(c, r, width);
    } else {
        convert_fail(c, "config.json: rope type %.100s is not supported for %s", kind,
                     c->family->name);
    }
}
