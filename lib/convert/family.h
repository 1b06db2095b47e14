/* What a model family tells the converter, and the parts that families share. To add one, write a
 * file in families/ and name it here and in convert.c. */
#ifndef INGOT_CONVERT_FAMILY_H
#define INGOT_CONVERT_FAMILY_H

#include "convert/tensors.h"

/* Settings with several spellings. */
#define WIDTH "hidden_size|n_embd"
#define HEAD_COUNT "num_attention_heads|n_head"
#define EXPERT_COUNT "num_local_experts|num_experts|n_routed_experts"

typedef struct {
    const char *name; /* NULL ends a table */
    double value;
} config_default;

typedef struct family {
    const char *name;    /* general.architecture */
    const char *classes; /* in config.json's "architectures": "a|b" */
    /* What transformers assumes for a setting that config.json leaves out; may be NULL. */
    const config_default *defaults;
    const char *ffn_module;         /* a longer name that checkpoints have for "mlp"; may be NULL */
    const tensor_rule *tables[5];   /* earlier ones override later ones; ends with NULL */
    void (*describe)(converter *c); /* sets the keys, and adds computed tensors */
} family;

extern const family convert_llama, convert_mistral, convert_mixtral, convert_gpt2, convert_phi3,
    convert_qwen2, convert_qwen3, convert_qwen3moe, convert_qwen35, convert_qwen35moe,
    convert_deepseek_v2, convert_deepseek_v3, convert_mamba, convert_jamba, convert_exaone4,
    convert_exaone_moe, convert_gemma2, convert_gemma3, convert_gemma4, convert_gpt_oss;

/* rules.c: the names of Llama's layout, and of routed experts, stacked or one by one. */
extern const tensor_rule convert_decoder_rules[], convert_expert_rules[];

/* keys.c */
int convert_head_width(converter *c);
int convert_kv_heads(converter *c);
/* The context, widths, heads and norm of a transformer whose activation is among those named. */
void convert_describe_decoder(converter *c, const char *activations);
/* The numbers of experts, and their width from the setting named, if one is. */
void convert_describe_experts(converter *c, const char *width);
/* DeepSeek's routing: scores, groups, scaling, shared experts and leading dense layers. */
void convert_describe_routing(converter *c, bool is_sigmoid, bool has_groups);
/* Marks the layers that layer_types calls `kind`. Without that list, it marks all but the last of
 * each `period`. */
void convert_mark_layers(converter *c, const char *kind, int period,
                         bool marks[static CONVERT_LAYER_LIMIT]);
/* The window, if there is one, and the layers that use it. */
void convert_describe_windows(converter *c, int period);

/* rope.c */
/* The rope settings of the layers of one kind, as transformers 4 or 5 saves them. May be NULL. */
const json_t *convert_rope_settings(const converter *c, const char *layer_kind);
/* The rope of full-attention layers with heads of `width`. `base` is transformers' default. */
void convert_describe_rope(converter *c, int width, double base);

#endif
