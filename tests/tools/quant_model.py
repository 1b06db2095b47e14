"""Writes a skeleton model for quantizer tests: real names and keys, but two rows to a matrix.

Beside MODEL go importance matrices in both formats, MODEL.imatrix and MODEL.legacy. In them, the
first expert was never used.
"""

import argparse
import math
import random
import struct
from pathlib import Path

Tensors = dict[str, tuple[list[int], list[float]]]


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def floats(values: list[float]) -> bytes:
    return struct.pack(f"<{len(values)}f", *values)


def key_value(key: str, value: object) -> bytes:
    if isinstance(value, str):
        return string(key) + struct.pack("<I", 8) + string(value)
    if isinstance(value, list):
        return string(key) + struct.pack("<IIQ", 9, 8, 1) + string(value[0])
    if isinstance(value, float):
        return string(key) + struct.pack("<If", 6, value)
    return string(key) + struct.pack("<II", 4, value)


def gguf(keys: dict[str, object], tensors: Tensors) -> bytes:
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys))
    header += b"".join(key_value(key, value) for key, value in keys.items())
    data = bytearray()
    for name, (shape, values) in tensors.items():
        header += string(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, len(data))
        data += floats(values) + bytes(-4 * len(values) % 32)
    return header + bytes(-len(header) % 32) + data


def shapes(args: argparse.Namespace) -> dict[str, list[int]]:
    matrix = [args.width, 2]
    names = {"token_embd": matrix} | ({} if args.tied else {"output": matrix})
    for layer in range(args.layers):
        names[f"blk.{layer}.attn_norm"] = [args.width]
        for part in ("q", "k", "v", "output"):
            names[f"blk.{layer}.attn_{part}"] = matrix
        for part in ("gate", "up", "down"):
            if args.experts:
                names[f"blk.{layer}.ffn_gate_inp"] = matrix
                names[f"blk.{layer}.ffn_{part}_exps"] = [*matrix, args.experts]
            names[f"blk.{layer}.ffn_{part}{'_shexp' if args.experts else ''}"] = matrix
    return {f"{name}.weight": shape for name, shape in names.items()}


def model_keys(args: argparse.Namespace) -> dict[str, object]:
    keys: dict[str, object] = {
        "block_count": args.layers,
        "context_length": 64,
        "embedding_length": args.width,
        "feed_forward_length": args.width,
        "attention.head_count": 8,
        "attention.head_count_kv": args.kv_heads,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "attention.layer_norm_epsilon": 1e-5,
        "expert_count": args.experts,
        "expert_used_count": min(args.experts, 2),
        "vocab_size": 2,
    }
    prefixed = {f"{args.architecture}.{key}": value for key, value in keys.items()}
    return {"general.architecture": args.architecture, **prefixed}


def write_importance(args: argparse.Namespace, measured: dict[str, list[int]]) -> None:
    tensors: Tensors = {}
    legacy = struct.pack("<I", len(measured))
    for name, shape in measured.items():
        counts = [0.0] + [4.0] * (shape[2] - 1) if len(shape) > 2 else [4.0]
        sums = [count * random.lognormvariate(0, 1) for count in counts for _ in range(shape[0])]
        tensors[f"{name}.in_sum2"] = [shape[0], len(counts)], sums
        tensors[f"{name}.counts"] = [1, len(counts)], counts
        legacy += struct.pack("<I", len(name)) + name.encode()
        legacy += struct.pack("<II", 4, len(sums)) + floats(sums)
    keys = {"imatrix.datasets": ["text"], "imatrix.chunk_count": 1, "imatrix.chunk_size": 4}
    Path(f"{args.model}.imatrix").write_bytes(gguf(keys, tensors))
    Path(f"{args.model}.legacy").write_bytes(legacy + struct.pack("<II", 1, 4) + b"text")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--architecture", default="llama")
    for name, default in ("layers", 2), ("width", 256), ("kv-heads", 8), ("experts", 0):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--tied", action="store_true")
    parser.add_argument("--spoil", nargs=2, metavar=("TENSOR", "VALUE"), help="set its weight 5")
    args = parser.parse_args()
    random.seed(1)
    names = shapes(args)
    tensors = {
        name: (shape, [random.random() - 0.5 for _ in range(math.prod(shape))])
        for name, shape in names.items()
    }
    if args.spoil:
        tensors[args.spoil[0]][1][5] = float(args.spoil[1])
    args.model.write_bytes(gguf(model_keys(args), tensors))
    write_importance(args, {n: s for n, s in names.items() if n.startswith("blk") and len(s) > 1})


if __name__ == "__main__":
    main()
