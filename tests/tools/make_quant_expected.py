"""Records what llama.cpp does, for the quantizer's tests.

usage: make_quant_expected.py LLAMA_BIN_FOLDER, from the repository's root.
"""

import ctypes
import re
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np

MIXES = """Q1_0 IQ1_S TQ1_0 IQ1_M TQ2_0 IQ2_XXS Q2_0 IQ2_XS IQ2_S IQ2_M Q2_K_S Q2_K IQ3_XXS IQ3_XS
IQ3_S Q3_K_S IQ3_M Q3_K_M Q3_K_L IQ4_XS MXFP4_MOE IQ4_NL Q4_0 Q4_K_S Q4_K_M Q4_1 Q5_0 Q5_K_S Q5_K_M
Q5_1 Q6_K Q8_0 F16 BF16"""
MODELS = {
    "--layers 16": "",
    "--layers 16 --kv-heads 2 --tied": "--imatrix model.imatrix",
    "--layers 8 --experts 8": "",
    "--layers 8 --width 576 --tied": "",
    "--layers 16 --architecture falcon": "",
    "--layers 80 --kv-heads 1": "",
}
BLOCKS, WEIGHTS, WIDTH = 64, 4096, 256


def random_words(count: int) -> np.ndarray:
    """The generator of quant_test.c."""
    words, state = [], 1
    for _ in range(count):
        state = (state * 1664525 + 1013904223) % 2**32
        words.append(state >> 16)
    return np.array(words)


def type_lines(library: Path) -> list[str]:
    """For each type: the CRC of random blocks decoded, and the encoder's relative error."""
    ggml = ctypes.CDLL(str(library))
    table = Path("kernels/quant/block_types.h").read_text()
    types = re.findall(r"X\((\w+),\s+\w+,\s+(\d+),\s+(\d+),\s+(\d+)", table)
    words = random_words(4 * WEIGHTS).reshape(-1, 4)
    weights = ((words[:, :3].sum(axis=1) - 98304) * (words[:, 3] // 1024 + 32) / 2**27).astype("f")
    importance = (1 + np.arange(WIDTH) * 7 % 13).astype("f") ** 2

    def decode(name: str, blocks: np.ndarray, count: int) -> np.ndarray:
        result = np.zeros(count, "f")
        function = getattr(ggml, "dequantize_row_" + name.lower().replace("_k", "_K"))
        function(blocks.ctypes, result.ctypes, ctypes.c_int64(count))
        return result

    lines = []
    for name, number, size, size_bytes in [*types, ("F8_E4M3", 43, 1, 1)]:
        blocks = (random_words(BLOCKS * int(size_bytes)) >> 8).astype("u1")
        decoded = decode(name, blocks, BLOCKS * int(size))
        decoded[np.isnan(decoded)] = 12345
        blocks = np.zeros(2 * WEIGHTS, "u1")
        shape = map(ctypes.c_int64, (0, WEIGHTS // WIDTH, WIDTH))
        ggml.ggml_quantize_chunk(
            int(number), weights.ctypes, blocks.ctypes, *shape, importance.ctypes
        )
        factors = np.resize(importance, WEIGHTS)
        change = weights - decode(name, blocks, WEIGHTS)
        error = (factors * change**2).sum() / (factors * weights**2).sum()
        lines.append(f"{name} {zlib.crc32(decoded.tobytes()):08x} {error:.4e}")
    return lines


def mix_lines(tool: Path) -> list[str]:
    """For each model, options and mix: the CRC of the sorted lines "TENSOR TYPE" that change."""
    lines = []
    maker = Path(__file__).resolve().with_name("quant_model.py")
    with tempfile.TemporaryDirectory() as folder:
        for model, options in MODELS.items():
            subprocess.run([sys.executable, maker, "model", *model.split()], cwd=folder, check=True)
            sums = []
            for mix in MIXES.split():
                command = [str(tool), *options.split(), "--dry-run", "model", mix]
                done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
                found = re.findall(r"\] (\S+) .* -> .* MiB \((\w+)\)", done.stderr.decode())
                text = "".join(sorted(f"{name} {kind.upper()}\n" for name, kind in found))
                if done.returncode == 0:
                    sums.append(f"{mix}={zlib.crc32(text.encode()):08x}")
            lines.append(f"{model}|{options}|{' '.join(sums)}")
    return lines


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    types, mixes = type_lines(folder / "libggml-base.so"), mix_lines(folder / "llama-quantize")
    Path("tests/data/quant_types.txt").write_text("\n".join(types) + "\n")
    Path("tests/data/quant_mixes.txt").write_text("\n".join(mixes) + "\n")


if __name__ == "__main__":
    main()
