"""Checks whole NVFP4 and F8_E4M3 files, laid out as llama.cpp's converter writes them.

    check_scaled.py MODEL...

Each MODEL is an F32 file whose rows are multiples of 64. Its matrices are replaced by random codes
with a scale for each, and must give the logits of the floats that the formats define for them.
The logits tool and ingot-quantize are run from PATH, and write to the current folder.
"""

import re
import subprocess
import sys
from pathlib import Path

import gguf_model
import make_family
import numpy as np
from check_models import TOKENS, expect_close, logits
from gguf_model import Model

NVFP4, F8_E4M3 = 40, 43
SCALED = r"(output|blk\.\d+\.(attn_(q|k|v|qkv|gate|output)|ffn_(gate|up|down)\w*|ssm_(in|out|alpha|beta)))"
ROUTER = "ffn_gate_inp"
# The CPU rounds activations to 8 bits for NVFP4, and that can change which experts are chosen.
MOST_MEDIAN_ERROR = 0.05


def small_floats(codes: np.ndarray, exponent_bits: int, mantissa_bits: int) -> np.ndarray:
    """Finite values of the Open Compute Project's E4M3 and E2M1."""
    sign, rest = np.divmod(codes, 2 ** (exponent_bits + mantissa_bits))
    exponent, mantissa = np.divmod(rest, 2**mantissa_bits)
    power = np.maximum(exponent, 1) - (2 ** (exponent_bits - 1) - 1)
    values: np.ndarray = (mantissa / 2**mantissa_bits + (exponent > 0)) * 2.0**power
    return np.where(sign, -values, values)


def random_matrix(kind: int, size: int, random: np.random.Generator) -> tuple[np.ndarray, bytes]:
    if kind == F8_E4M3:
        codes = random.integers(0, 127, size) + 128 * random.integers(0, 2, size)
        return small_floats(codes, 4, 3), codes.astype("u1").tobytes()
    scales = random.integers(100, 127, (size // 64, 4))
    codes = random.integers(0, 16, (size // 64, 4, 16))
    pairs = (codes[..., :8] + 16 * codes[..., 8:]).reshape(-1, 32)
    values = small_floats(codes, 2, 1) * small_floats(scales, 4, 3)[..., None]
    return values, np.hstack([scales, pairs]).astype("u1").tobytes()


def scaled_and_plain(source: Model, kind: int) -> tuple[Model, Model]:
    scaled, plain, random = source.copy(), source.copy(), np.random.default_rng(kind)
    for name, old in source.tensors.items():
        found = re.fullmatch(SCALED + r"\.weight", name)
        if not found or ROUTER in name:
            continue
        values, data = random_matrix(kind, old.size, random)
        values, stem, count = values.reshape(old.shape), found[1], old[..., 0, 0].size
        scale = old.std() / values.std() * random.uniform(0.7, 1.3, count)
        plain.tensors[name] = values * scale.reshape(*old.shape[:-2], 1, 1)
        scaled.encoded[name] = kind, data
        scaled.tensors[f"{stem}.scale"] = scale * source.tensors.get(f"{stem}.scale", 1)
        scaled.tensors[f"{stem}.input_scale"] = np.full(count, 0.02)
        if stem.endswith(".attn_output"):  # The scales of a cache in 8-bit floats.
            for part in "kv":
                scaled.tensors[stem.replace("output", f"{part}.{part}_scale")] = np.full(1, 0.03)
    return scaled, plain


def check(source: Model, kind: int) -> None:
    scaled, plain = scaled_and_plain(source, kind)
    assert scaled.encoded
    expected = logits(plain, "--device", "ref")
    expect_close(logits(scaled, "--device", "ref"), expected)
    error = np.median(np.abs(logits(scaled) - expected)) / expected.std()
    assert error < MOST_MEDIAN_ERROR, error
    scaled.write(Path("scaled.gguf"))
    expand = "ingot-quantize -q -t 1 --allow-requantize scaled.gguf floats.gguf F32"
    subprocess.run(expand.split(), check=True, stdout=subprocess.DEVNULL)
    expect_close(logits(gguf_model.read(Path("floats.gguf")), "--device", "ref"), expected)
    print(source.architecture, kind, f"{error:.1e}")


def main() -> None:
    TOKENS.write_text(f"{make_family.tokens()[:8]}\n")
    for path in sys.argv[1:]:
        for kind in NVFP4, F8_E4M3:
            check(gguf_model.read(Path(path)), kind)


if __name__ == "__main__":
    main()
