#!/usr/bin/env python3
"""Write a public model's shape, with random weights, for families that shape_model.py lacks."""

import argparse
from collections.abc import Iterator

import numpy as np
from more_types import load_maker

Tensor = tuple[str, tuple[int, ...], str]
Keys = dict[str, int | float]


def floats(name: str, *dims: int) -> Tensor:
    return name, dims, "f32"


def matrix(name: str, *dims: int, kind: str = "q4_k") -> Tensor:
    return f"{name}.weight", dims, "q5_0" if kind == "q4_k" and dims[0] % 256 else kind


def norms(width: int, *names: str) -> Iterator[Tensor]:
    return (floats(f"{name}_norm.weight", width) for name in names)


def ffn(width: int, hidden: int, suffix: str = "", *stack: int, kind: str = "q4_k") -> list[Tensor]:
    return [
        matrix(f"ffn_gate{suffix}", width, hidden, *stack, kind=kind),
        matrix(f"ffn_up{suffix}", width, hidden, *stack, kind=kind),
        matrix(f"ffn_down{suffix}", hidden, width, *stack, kind=kind),
    ]


def experts(width: int, hidden: int, count: int, kind: str = "q4_k") -> list[Tensor]:
    router = floats("ffn_gate_inp.weight", width, count)
    return [router, *ffn(width, hidden, "_exps", count, kind=kind)]


def attention(width: int, queries: int, keys: int, values: int, kind: str) -> Iterator[Tensor]:
    for name, rows in ("q", queries), ("k", keys), ("v", keys):
        yield matrix(f"attn_{name}", width, rows, kind=kind)
    yield matrix("attn_output", values, width, kind=kind)


def qwen35_layer(index: int) -> Iterator[Tensor]:
    yield from norms(2048, "attn", "post_attention")
    yield from experts(2048, 512, 256) + ffn(2048, 512, "_shexp")
    yield floats("ffn_gate_inp_shexp.weight", 2048, 1)
    if index % 4 == 3:
        yield from attention(2048, 8192, 512, 4096, "q4_k")
        yield from norms(256, "attn_q", "attn_k")
        return
    yield from (matrix("attn_qkv", 2048, 8192), matrix("attn_gate", 2048, 4096))
    yield from (matrix("ssm_alpha", 2048, 32), matrix("ssm_beta", 2048, 32))
    yield from (floats("ssm_conv1d.weight", 4, 8192), matrix("ssm_out", 4096, 2048))
    yield from (floats("ssm_a", 32), floats("ssm_dt.bias", 32), *norms(128, "ssm"))


def gpt_oss_layer(_: int) -> Iterator[Tensor]:
    yield from norms(2880, "attn", "post_attention")
    yield from attention(2880, 4096, 512, 4096, "q8_0")
    yield from (floats("attn_sinks.weight", 64), floats("ffn_gate_inp.bias", 32))
    for name, rows in ("q", 4096), ("k", 512), ("v", 512), ("output", 2880):
        yield floats(f"attn_{name}.bias", rows)
    yield from experts(2880, 2880, 32, "mxfp4")
    yield from (floats(f"ffn_{part}_exps.bias", 2880, 32) for part in ("gate", "up", "down"))


def gemma3_layer(_: int) -> Iterator[Tensor]:
    yield from norms(3840, "attn", "post_attention", "ffn", "post_ffw")
    yield from attention(3840, 4096, 2048, 4096, "q4_k")
    yield from norms(256, "attn_q", "attn_k")
    yield from ffn(3840, 15360)


def deepseek2_layer(index: int) -> Iterator[Tensor]:
    yield from (*norms(2048, "attn", "ffn"), *norms(512, "attn_kv_a"))
    yield from (matrix("attn_q", 2048, 3072), matrix("attn_kv_a_mqa", 2048, 576))
    yield from (matrix("attn_k_b", 128, 512, 16), matrix("attn_v_b", 512, 128, 16))
    yield matrix("attn_output", 2048, 2048)
    yield from experts(2048, 1408, 64) + ffn(2048, 2816, "_shexp") if index else ffn(2048, 10944)


def mamba_layer(_: int) -> Iterator[Tensor]:
    yield from (*norms(2560, "attn"), matrix("ssm_in", 2560, 10240), matrix("ssm_out", 5120, 2560))
    yield from (matrix("ssm_x", 5120, 192), matrix("ssm_dt", 160, 5120))
    yield from (floats("ssm_conv1d.weight", 4, 5120), floats("ssm_a", 16, 5120))
    yield from (floats(name, 5120) for name in ("ssm_d", "ssm_conv1d.bias", "ssm_dt.bias"))


def heads(count: int, shared: int, width: int, rotated: int) -> Keys:
    sizes = {"head_count": count, "head_count_kv": shared}
    sizes |= {"key_length": width, "value_length": width}
    return {"rope.dimension_count": rotated} | {f"attention.{k}": n for k, n in sizes.items()}


def routed(count: int, used: int, hidden: int) -> Keys:
    return {"expert_count": count, "expert_used_count": used, "expert_feed_forward_length": hidden}


def recurrent(inner: int, states: int, rank: int) -> Keys:
    sizes = {"conv_kernel": 4, "inner_size": inner, "state_size": states, "time_step_rank": rank}
    return {f"ssm.{key}": size for key, size in sizes.items()}


QWEN35 = heads(16, 2, 256, 64) | routed(256, 8, 512) | recurrent(4096, 128, 32)
QWEN35 |= {"ssm.group_count": 16, "expert_shared_feed_forward_length": 512}
GPT_OSS = heads(64, 8, 64, 64) | routed(32, 4, 2880) | {"attention.sliding_window": 128}
GEMMA3 = heads(16, 8, 256, 256) | {"attention.sliding_window": 1024, "feed_forward_length": 15360}
DEEPSEEK2 = heads(16, 1, 576, 64) | routed(64, 6, 1408) | {"leading_dense_block_count": 1}
DEEPSEEK2 |= {"feed_forward_length": 10944, "expert_shared_count": 2}
DEEPSEEK2 |= {"attention.value_length": 512, "attention.kv_lora_rank": 512}
DEEPSEEK2 |= {"attention.key_length_mla": 192, "attention.value_length_mla": 128}

# name: (architecture, layers, width, vocabulary, other keys, a layer's tensors)
SHAPES = {
    "qwen3.5-35b-a3b": ("qwen35moe", 40, 2048, 248320, QWEN35, qwen35_layer),
    "gpt-oss-20b": ("gpt-oss", 24, 2880, 201088, GPT_OSS, gpt_oss_layer),
    "gemma3-12b": ("gemma3", 48, 3840, 262144, GEMMA3, gemma3_layer),
    "deepseek-v2-lite": ("deepseek2", 27, 2048, 102400, DEEPSEEK2, deepseek2_layer),
    "mamba-2.8b": ("mamba", 64, 2560, 50280, recurrent(5120, 16, 160), mamba_layer),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", help="the folder of shape_model.py")
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("output")
    args = parser.parse_args()
    maker = load_maker(args.tools)
    arch, layers, width, vocabulary, keys, layer = SHAPES[args.shape]
    keys = keys | {"block_count": layers, "embedding_length": width, "vocab_size": vocabulary}
    keys |= {"context_length": 131072, "attention.layer_norm_rms_epsilon": 1e-5}
    head = "q8_0" if width % 256 else "q6_k"
    table = [matrix(name, width, vocabulary, kind=head) for name in ("token_embd", "output")]
    table += norms(width, "output")
    for i in range(layers):
        table += [(f"blk.{i}.{name}", dims, kind) for name, dims, kind in layer(i)]
    # The maker's vectors are ones. These must be negative for a state to decay, or else small.
    small = [tensor for tensor in table if tensor[0].endswith((".ssm_a", ".bias"))]
    table = [tensor for tensor in table if tensor not in small]
    metadata = {"general.architecture": arch, "tokenizer.ggml.model": "none"}
    with open(args.output, "wb") as out:
        maker.write_header(
            out, metadata | {f"{arch}.{k}": v for k, v in keys.items()}, table + small
        )
        maker.write_weights(out, table, np.random.default_rng(1))
        out.writelines(np.full(dims, -0.01, "<f4").tobytes() for _, dims, _ in small)


if __name__ == "__main__":
    main()
