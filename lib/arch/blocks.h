/* The blocks that model families share. */
#ifndef INGOT_ARCH_BLOCKS_H
#define INGOT_ARCH_BLOCKS_H

#include "arch/builder.h"

/* rope.c */

typedef struct {
    int width;
    bool halves;
    float base;
    bool is_scaled;  /* the file's scaling keys and frequency factors apply */
    bool exact_ramp; /* unless the file says, YaRN's ramp need not end on whole pairs */
} rope_settings;

/* The file's own, for heads of this width. */
rope_settings rope_defaults(builder *b, int head_width, bool halves);
rope_spec rope_build(builder *b, rope_settings settings);
/* What YaRN multiplies q and k by, for a log multiplier that is 0.1 by default. */
float rope_yarn_magnitude(builder *b, float log_multiplier);

/* attention.c */

typedef struct {
    norm_spec norm; /* of the input */
    int heads, kv_heads, key_width, value_width;
    rope_spec rope;
    float scale, softcap;
    int window;
    const weight *sinks;
    bool norm_heads;  /* of q and k */
    bool gated;       /* each head of q is followed by its output gate */
    bool norm_values; /* and a global layer with no attn_v takes the keys before their norm */
    const int *shared_cache; /* another layer's, in place of keys and values of its own */
} attention_block;

/* Heads, widths and scale from the file, with no norm, rotation or window. */
attention_block attention_defaults(builder *b);

/* Whether this layer has a window, by the file's pattern or else in all but the last layer of each
 * `period`. */
bool attention_is_windowed(builder *b, int period);

/* Returns the heads' results, before attn_output. */
operand attention_heads(builder *b, operand x, const attention_block *block);

/* x + attn_output · heads, or x + norm(attn_output · heads). Calls emit_last_rows. */
operand attention_output(builder *b, operand x, operand heads, norm_spec post_norm);

/* ffn.c */

/* residual + down(act(gate(norm(x))) × up(norm(x))). Gate and up may be merged in ffn_up. */
operand ffn_gated(builder *b, operand x, norm_spec norm, activation act, operand residual);

/* Whether this layer has experts. */
bool ffn_is_routed(const builder *b);

/* The file's routing settings, normalised by default or not. */
route_op ffn_routing(builder *b, bool normalise);

/* residual + the routed experts of `input`, chosen by `routing.logits`. */
operand ffn_experts(builder *b, operand input, route_op routing, activation act, operand residual);

/* x + the routed and shared experts of norm(x); or x + ffn_gated in a layer with no router. */
operand ffn_dense_or_routed(builder *b, operand x, norm_spec norm, route_op routing,
                            activation act);

/* Each family adds every op up to the final norm, and returns that norm's input. */
typedef operand family_function(builder *b);
family_function family_llama, family_qwen2, family_qwen3, family_gpt2, family_phi3, family_gemma2,
    family_gemma3, family_gemma4, family_exaone4, family_exaone_moe, family_gpt_oss,
    family_deepseek2, family_qwen35, family_mamba, family_jamba;

#endif
