"""The small model of each family, for record_families.py.

Layer counts of 27 and 64 are those by which llama.cpp knows a variant.
"""

from dataclasses import dataclass, field
from typing import Any

from make_family import VOCABULARY


@dataclass
class Family:
    architecture: str
    config: dict[str, Any]
    wrapper: dict[str, Any] | None = None  # a multimodal config, to hold `config` as text_config
    modern: bool = False  # config.json as transformers 5 saves it; else as written here, like 4
    stacked: bool = False  # one tensor for all experts
    alibi: bool = False  # no config says so: the reference gets a mask, and the GGUF file a key
    type: str = "F32"
    unused: list[str] = field(default_factory=list)  # multi-token prediction tensors


def decoder(model_type: str, wide: bool, **settings: Any) -> dict[str, Any]:
    return {
        "model_type": model_type,
        "vocab_size": VOCABULARY,
        "hidden_size": 256 if wide else 128,
        "intermediate_size": 512 if wide else 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 512,
        "rms_norm_eps": 1e-6,
        "bos_token_id": 0,
        "eos_token_id": 2,
        "pad_token_id": 0,
    } | settings


def scaling(kind: str, **settings: Any) -> dict[str, Any]:
    common = {"rope_type": kind, "factor": 8.0, "original_max_position_embeddings": 64}
    return {"rope_scaling": common | settings}


def llamas(wide: bool) -> dict[str, Family]:
    llama3 = scaling("llama3", low_freq_factor=1.0, high_freq_factor=4.0)
    mixtral = decoder("mixtral", wide, num_local_experts=4, num_experts_per_tok=2)
    gpt2 = {"model_type": "gpt2", "vocab_size": VOCABULARY, "n_embd": 256 if wide else 64}
    gpt2 |= {"n_layer": 2, "n_head": 4 if wide else 2, "n_positions": 512, "n_ctx": 512}
    gpt2 |= {"layer_norm_epsilon": 1e-5, "bos_token_id": 0, "eos_token_id": 2}
    pairs = 32 if wide else 16
    long_rope = {
        "type": "longrope",
        "short_factor": [1 + pair / 32 for pair in range(pairs)],
        "long_factor": [1 + pair / 2 for pair in range(pairs)],
    }
    phi3 = decoder("phi3", wide, rope_theta=1e4, original_max_position_embeddings=64)
    phi3_window = phi3 | {"sliding_window": 40, "partial_rotary_factor": 0.75}
    return {
        "llama": Family("LlamaForCausalLM", decoder("llama", wide, rope_theta=5e4, **llama3)),
        "mistral": Family(
            "MistralForCausalLM", decoder("mistral", wide, sliding_window=40), type="F16"
        ),
        "ministral": Family(
            "MinistralForCausalLM",
            decoder("ministral", wide, sliding_window=40, head_dim=64 if wide else 32)
            | {"layer_types": ["full_attention", "sliding_attention"]},
        ),
        "mixtral": Family("MixtralForCausalLM", mixtral, modern=True),
        "gpt2": Family("GPT2LMHeadModel", gpt2),
        "gpt2-alibi": Family(
            "GPT2LMHeadModel",
            gpt2 | {"n_head": 8 if wide else 6, "n_embd": 256 if wide else 192, "n_inner": 256},
            alibi=True,
        ),
        "phi3": Family("Phi3ForCausalLM", phi3 | {"rope_scaling": long_rope}),
        "phi3-window": Family("Phi3ForCausalLM", phi3_window, modern=True),
    }


def qwens(wide: bool) -> dict[str, Family]:
    experts = {"num_experts": 8, "num_experts_per_tok": 3}
    experts |= {"moe_intermediate_size": 256 if wide else 32}
    rope = {"rope_type": "default", "rope_theta": 1e5, "partial_rotary_factor": 0.25}
    delta = {
        "num_hidden_layers": 4,
        "head_dim": 64,
        "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": 128 if wide else 32,
        "linear_value_head_dim": 128 if wide else 32,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 6,
        "rope_parameters": rope | {"mrope_section": [3, 3, 2], "mrope_interleaved": True},
    }
    vision = {"depth": 0, "hidden_size": 8, "num_heads": 1, "out_hidden_size": 8, "patch_size": 2}
    shared = {"shared_expert_intermediate_size": 256 if wide else 64}
    qwen2 = decoder("qwen2", wide, rope_theta=1e6, tie_word_embeddings=True)
    qwen3 = decoder("qwen3", wide, head_dim=64, **scaling("yarn", attention_factor=1.1))
    return {
        "qwen2": Family("Qwen2ForCausalLM", qwen2, type="BF16"),
        "qwen3": Family("Qwen3ForCausalLM", qwen3, modern=True),
        "qwen3moe": Family(
            "Qwen3MoeForCausalLM",
            decoder("qwen3_moe", wide, head_dim=64, rope_theta=1e6, norm_topk_prob=True, **experts),
        ),
        "qwen35": Family(
            "Qwen3_5ForConditionalGeneration",
            decoder("qwen3_5_text", wide, **delta),
            wrapper={"model_type": "qwen3_5", "vision_config": vision},
            modern=True,
            unused=["mtp.norm.weight"],
        ),
        "qwen35moe": Family(
            "Qwen3_5MoeForCausalLM",
            decoder("qwen3_5_moe_text", wide, **delta, **experts, **shared),
            modern=True,
            stacked=True,
        ),
    }


def deepseeks(wide: bool) -> dict[str, Family]:
    latent = {
        "hidden_size": 256 if wide else 64,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "kv_lora_rank": 256 if wide else 96,
        "q_lora_rank": 256 if wide else 32,
        "qk_nope_head_dim": 128 if wide else 32,
        "qk_rope_head_dim": 64 if wide else 32,
        "v_head_dim": 128 if wide else 64,
        "first_k_dense_replace": 1,
        "moe_intermediate_size": 256 if wide else 32,
        "n_routed_experts": 4,
        "n_shared_experts": 2,
        "num_experts_per_tok": 2,
        "rope_theta": 1e4,
    }
    groups: dict[str, Any] = {
        "n_routed_experts": 12,
        "n_group": 4,
        "topk_group": 2,
        "num_experts_per_tok": 3,
    }
    groups |= {"routed_scaling_factor": 2.5}
    v2 = decoder("deepseek_v2", wide, **latent, **scaling("yarn", mscale=0.7, mscale_all_dim=0.7))
    v3 = decoder("deepseek_v3", wide, **latent, **scaling("yarn", mscale=1.0, mscale_all_dim=1.0))
    lite = {"q_lora_rank": None, "num_hidden_layers": 3 if wide else 27}
    return {
        "deepseek2-lite": Family("DeepseekV2ForCausalLM", v2 | lite),
        "deepseek2-v2": Family(
            "DeepseekV2ForCausalLM", v2 | groups | {"topk_method": "group_limited_greedy"}
        ),
        "deepseek2-v3": Family(
            "DeepseekV3ForCausalLM",
            v3 | groups | {"scoring_func": "sigmoid", "num_nextn_predict_layers": 1},
            modern=True,
            unused=["model.layers.3.enorm.weight"],
        ),
    }


def state_spaces(wide: bool) -> dict[str, Family]:
    mamba = {"model_type": "mamba", "vocab_size": VOCABULARY, "hidden_size": 256 if wide else 64}
    jamba = decoder("jamba", wide, num_hidden_layers=4, num_experts=4, use_mamba_kernels=False)
    jamba |= {"attn_layer_period": 3, "attn_layer_offset": 2}
    return {
        "mamba": Family("MambaForCausalLM", mamba | {"num_hidden_layers": 2}, modern=True),
        "jamba": Family("JambaForCausalLM", jamba, modern=True),
    }


def exaones(wide: bool) -> dict[str, Family]:
    llama3 = scaling("llama3", low_freq_factor=1.0, high_freq_factor=4.0)
    local = {"num_hidden_layers": 4, "sliding_window": 40, "sliding_window_pattern": 4}
    deep = {"num_hidden_layers": 64, "hidden_size": 64, "num_attention_heads": 2}
    deep |= {"num_key_value_heads": 1, "intermediate_size": 32}
    dense = decoder("exaone4", wide, rope_theta=1e5, **llama3)
    everywhere = {"sliding_window": None, "layer_types": ["full_attention"] * 2}
    experts = {"num_experts": 8, "num_experts_per_tok": 3, "scoring_func": "sigmoid"}
    experts |= {"moe_intermediate_size": 256 if wide else 32}
    return {
        "exaone4": Family("Exaone4ForCausalLM", dense | everywhere),
        "exaone4-window": Family("Exaone4ForCausalLM", dense | local | ({} if wide else deep)),
        "exaone-moe": Family(
            "ExaoneMoeForCausalLM", decoder("exaone_moe", wide, **local, **experts), modern=True
        ),
    }


def gemmas(wide: bool) -> dict[str, Family]:
    common = {"head_dim": 64, "sliding_window": 40}
    gemma2 = decoder("gemma2", wide, **common, query_pre_attn_scalar=64)
    gemma2 |= {"attn_logit_softcapping": 5.0, "final_logit_softcapping": 4.0}
    gemma3 = decoder("gemma3_text", wide, **common, query_pre_attn_scalar=64, num_hidden_layers=6)
    gemma3 |= {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}
    vision = {"num_hidden_layers": 0, "hidden_size": 8, "num_attention_heads": 1}
    vision |= {"image_size": 16, "patch_size": 1, "vision_use_head": False}
    gemma4 = decoder("gemma4_text", wide, **common, global_head_dim=128, num_hidden_layers=4)
    gemma4 |= {"layer_types": ["sliding_attention", "full_attention"] * 2}
    gemma4 |= {"hidden_size_per_layer_input": 0, "final_logit_softcapping": 4.0}
    proportional = {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}
    default = {"rope_type": "default", "rope_theta": 1e4}
    gemma4 |= {"rope_parameters": {"full_attention": proportional, "sliding_attention": default}}
    gemma4 |= {"num_kv_shared_layers": 0}
    keys_as_values = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
    per_layer = {"hidden_size_per_layer_input": 256 if wide else 32, "num_kv_shared_layers": 2}
    per_layer |= {"vocab_size_per_layer_input": VOCABULARY, "use_double_wide_mlp": True}
    experts = {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 3}
    experts |= {"moe_intermediate_size": 256 if wide else 32}
    return {
        "gemma2": Family("Gemma2ForCausalLM", gemma2),
        "gemma3": Family(
            "Gemma3ForConditionalGeneration",
            gemma3,
            wrapper={"model_type": "gemma3", "vision_config": vision},
        ),
        "gemma4": Family("Gemma4ForCausalLM", gemma4 | keys_as_values),
        "gemma4-shared": Family(
            "Gemma4ForConditionalGeneration",
            gemma4 | per_layer,
            wrapper={"model_type": "gemma4"},
            modern=True,
        ),
        "gemma4-moe": Family("Gemma4ForCausalLM", gemma4 | keys_as_values | experts, modern=True),
    }


def gpt_oss(wide: bool) -> dict[str, Family]:
    config = decoder("gpt_oss", wide, head_dim=64, sliding_window=40, rope_theta=15e4)
    config |= {"num_local_experts": 4, "num_experts_per_tok": 2, **scaling("yarn", truncate=True)}
    packed = {"quantization_config": {"quant_method": "mxfp4"}, **scaling("yarn", truncate=False)}
    return {
        "gpt-oss": Family("GptOssForCausalLM", config, modern=True),
        "gpt-oss-mxfp4": Family("GptOssForCausalLM", config | packed),
    }


def families(wide: bool) -> dict[str, Family]:
    groups = [llamas, qwens, deepseeks, state_spaces, exaones, gemmas, gpt_oss]
    return {name: family for group in groups for name, family in group(wide).items()}


def shapes() -> dict[str, Family]:
    """Full-size models for benchmarks."""
    rope = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25}
    qwen35 = decoder("qwen3_5_text", True, vocab_size=248320, hidden_size=1024) | {
        "intermediate_size": 3584,
        "num_hidden_layers": 24,
        "num_attention_heads": 8,
        "head_dim": 256,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 16,
        "max_position_embeddings": 262144,
        "tie_word_embeddings": True,
        "rope_parameters": rope | {"mrope_section": [11, 11, 10], "mrope_interleaved": True},
    }
    return {"qwen35-0.8b": Family("Qwen3_5ForCausalLM", qwen35, modern=True, type="BF16")}
