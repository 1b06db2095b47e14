"""Other forms of a model that published files take, and adapters for it."""

import re

import numpy as np
from gguf_model import STRING, Model

MERGES = {
    "attn_qkv": ["attn_q", "attn_k", "attn_v"],
    "attn_qkv_gate": ["attn_qkv", "attn_gate"],
    "ssm_beta_alpha": ["ssm_beta", "ssm_alpha"],
    "ffn_gate_up_exps": ["ffn_gate_exps", "ffn_up_exps"],
}
RANK, ALPHA = 4, 8.0


def merge_projections(source: Model) -> Model:
    model = source.copy()
    for layer in range(model.get("block_count")):
        for merged, stems in MERGES.items():
            for suffix, axis in (("weight", -2), ("bias", -1)):
                names = [f"blk.{layer}.{stem}.{suffix}" for stem in stems]
                if all(name in model.tensors for name in names):
                    whole = np.concatenate([model.tensors.pop(name) for name in names], axis)
                    model.tensors[f"blk.{layer}.{merged}.{suffix}"] = whole
    return model


def join_kv_b(source: Model) -> Model:
    """The older form of deepseek2."""
    model = source.copy()
    for key in ("attention.key_length", "attention.value_length"):
        model.set(key, model.keys.pop(model.full_key(f"{key}_mla"))[1])
    model.set("attention.head_count_kv", model.get("attention.head_count"))
    for name in [name for name in model.tensors if "attn_k_b" in name]:
        keys, values = model.tensors.pop(name), model.tensors.pop(name.replace("_k_b", "_v_b"))
        joint = np.concatenate([keys.transpose(0, 2, 1), values], axis=1)
        model.tensors[name.replace("_k_b", "_kv_b")] = joint.reshape(-1, joint.shape[-1])
    return model


def add_prediction_layer(source: Model) -> Model:
    model, layers = source.copy(), source.get("block_count")
    model.set("block_count", layers + 1)
    model.set("nextn_predict_layers", 1)
    for name in ("attn_norm.weight", "nextn.enorm.weight"):
        model.tensors[f"blk.{layers}.{name}"] = np.ones(model.get("embedding_length"))
    return model


def make_adapter(source: Model, scale: float = 1, seed: int = 0) -> tuple[Model, Model]:
    """An adapter for two in three of the plain matrices, and the model with it added in."""
    adapter, merged = Model({"general.architecture": (STRING, source.architecture)}), source.copy()
    adapter.set("/general.type", "adapter")
    adapter.set("/adapter.type", "lora")
    adapter.set("/adapter.lora.alpha", ALPHA)
    random = np.random.default_rng(seed)
    plain = r"(blk\.\d+\.(attn|ffn|ssm)_(?!conv|gate_inp)\w+|output)\.weight"
    names = [n for n, data in source.tensors.items() if data.ndim == 2 and re.fullmatch(plain, n)]
    for name in [name for index, name in enumerate(names) if index % 3 != seed]:
        rows, columns = source.tensors[name].shape
        down = random.normal(0, columns**-0.5, (RANK, columns))
        up = random.normal(0, 0.05, (rows, RANK))
        adapter.tensors |= {f"{name}.lora_a": down, f"{name}.lora_b": up}
        merged.tensors[name] = source.tensors[name] + scale * ALPHA / RANK * up @ down
    return adapter, merged
