"""Checks what the loader makes of changed models. It runs the logits tool, from PATH.

    check_models.py CHECK MODEL...

CHECK is a function below, and each MODEL is a narrow F32 file from make_models.py. Files are
written to the current folder.
"""

import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import gguf_model
import make_family
import model_variants
import numpy as np
from compare_family import TOLERANCE, relative_error
from gguf_model import Model

CHANGED, TOKENS, OUTPUT = Path("changed.gguf"), Path("tokens.txt"), Path("logits.f32")


def run(model: Model, options: tuple[str, ...]) -> subprocess.CompletedProcess[str]:
    model.write(CHANGED)
    settings = ["-t", "1", *options]
    settings += [] if "--device" in options else ["--device", "cpu"]
    settings += [] if "-ctk" in options else ["-ctk", "f32", "-ctv", "f32"]
    command = ["logits", str(CHANGED), str(TOKENS), str(OUTPUT), *settings]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def logits(model: Model, *options: str) -> np.ndarray:
    result = run(model, options)
    assert result.returncode == 0 and not result.stderr, result.stderr
    return np.fromfile(OUTPUT, "<f4")


def expect_close(found: np.ndarray, expected: np.ndarray) -> None:
    assert relative_error(found, expected) <= TOLERANCE, relative_error(found, expected)


def expect_refusal(model: Model, message: str, *options: str) -> None:
    result = run(model, options)
    assert result.returncode == 1 and result.stderr.count("\n") == 1, (message, result.stderr)
    assert message in result.stderr, (message, result.stderr)


def merged(model: Model) -> None:
    variant = model_variants.merge_projections(model)
    assert len(variant.tensors) < len(model.tensors)
    expect_close(logits(variant), logits(model))


def joint(model: Model) -> None:
    expect_close(logits(model_variants.join_kv_b(model)), logits(model))


def prediction(model: Model) -> None:
    assert (logits(model_variants.add_prediction_layer(model)) == logits(model)).all()


def adapters(model: Model) -> None:
    first, once = model_variants.make_adapter(model)
    second, twice = model_variants.make_adapter(once, scale=-0.5, seed=1)
    first.write(Path("first.gguf"))
    second.write(Path("second.gguf"))
    found = logits(model, "--lora", "first.gguf", "--lora-scaled", "second.gguf:-0.5")
    expect_close(found, logits(twice))
    assert relative_error(found, logits(model)) > 0.1


def bad_adapters(model: Model) -> None:
    adapter = model_variants.make_adapter(model)[0]
    expect_refusal(adapter, "give it to --lora")
    name = next(iter(adapter.tensors))
    half, narrow, stray, foreign, wordy, empty = (adapter.copy() for _ in range(6))
    wordy.set("/adapter.lora.alpha", "16")
    empty.tensors.clear()
    del half.tensors[name]
    narrow.tensors[name] = adapter.tensors[name][:, 1:]
    stray.tensors["token_embd.weight.lora_a"] = adapter.tensors[name]
    foreign.set("/general.architecture", "gpt2")
    misfit = f"its tensors for {name.removesuffix('.lora_a')} do not fit"
    for bad, message in (
        (half, misfit),
        (narrow, misfit),
        (stray, "token_embd.weight.lora_a adapts no plain matrix"),
        (foreign, f"not made for a {model.architecture} model"),
        (model, "not a plain LoRA adapter"),
        (wordy, "alpha is not a finite number"),
        (empty, "holds no tensors"),
    ):
        bad.write(Path("bad.gguf"))
        expect_refusal(model, message, "--lora", "bad.gguf")


def caches(model: Model) -> None:
    """Each type's error is of the size that its bits call for."""
    exact = logits(model)
    for kind, step in (("f16", 2**-11), ("q8_0", 2**-7), ("q4_0", 2**-3)):
        error = np.linalg.norm(logits(model, "-ctk", kind, "-ctv", kind) - exact)
        assert step / 8 < error / np.linalg.norm(exact) < step * 4, (kind, error)


def damage(model: Model) -> None:
    """Each kind of tensor is in turn left out, and given the wrong shape."""
    optional = r"^output\.weight|^rope_freqs|exp_probs_b|_exps.scale|layer_output_scale"
    for name in {re.sub(r"\d+", "", name, count=1): name for name in model.tensors}.values():
        missing, misshapen = model.copy(), model.copy()
        del missing.tensors[name]
        misshapen.tensors[name] = np.repeat(model.tensors[name], 3, -1)
        if not re.search(optional, name):
            expect_refusal(missing, name)
        expect_refusal(misshapen, name)


def strangers(model: Model) -> None:
    unused = model.copy()
    unused.tensors["blk.1.attn_mystery.weight"] = np.ones(4)
    expect_refusal(unused, "tensor blk.1.attn_mystery.weight has no use")
    for key, value, message in (
        ("/general.architecture", "novel", "unknown architecture 'novel'; ingot runs deepseek2"),
        ("/prism.hadamard.version", 1, "prism.hadamard"),
        ("/general.quantization_version", 3, "quantization version is 3"),
        ("attention.clamp_kqv", 8.0, "llama.attention.clamp_kqv is not supported"),
        ("rope.scale", 2.0, "llama.rope.scale is not supported"),
        ("use_parallel_residual", True, "residuals are parallel"),
        ("attention.causal", False, "not causal"),
        ("tensor_data_layout", "tiled", "unknown layout 'tiled'"),
        ("rope.scaling.type", "dynamic", "rope scaling 'dynamic'"),
        ("block_count", 1, "tensor blk.1."),
        ("block_count", 3, "tensor blk.2."),
        ("block_count", 5000, "5000 layers"),
        ("embedding_length", "wide", "embedding_length is not a whole number"),
        ("attention.head_count", 0, "head_count is missing or 0"),
    ):
        changed = model.copy()
        changed.set(key, value)
        expect_refusal(changed, message)
    poisoned = model.copy()
    poisoned.tensors["blk.0.ffn_down.weight"] = model.tensors["blk.0.ffn_down.weight"] * np.nan
    expect_refusal(poisoned, "NaN or infinite")


def clamped_dense(model: Model) -> None:
    """Only experts can be clamped, so a shared one must not run unclamped."""
    shared = model.copy()
    for part in ("gate", "up", "down"):
        first = model.tensors[f"blk.0.ffn_{part}_exps.weight"][0]
        shared.tensors[f"blk.0.ffn_{part}_shexp.weight"] = first
        shared.tensors[f"blk.0.ffn_{part}_shexp.bias"] = first[:, 0]
    expect_refusal(shared, "of blk.0.ffn_gate_shexp.weight do not fit together")


def main() -> None:
    check: Callable[[Model], None] = globals()[sys.argv[1]]
    TOKENS.write_text(f"{make_family.tokens()[:24]}\n")
    for path in sys.argv[2:]:
        print(path)
        check(gguf_model.read(Path(path)))


if __name__ == "__main__":
    main()
