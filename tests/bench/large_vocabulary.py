"""Measures what a large vocabulary strains: ingot-inspect's time and ingot-perplexity's memory.

usage: large_vocabulary.py INGOT_BIN SHARED_TOOLS VOCABULARY.gguf TEXT

The model has two narrow layers of random weights and the tokenizer of VOCABULARY.gguf, such as
llama.cpp's ggml-vocab-qwen2.gguf with its 151,936 tokens. The text is TEXT's start, repeated: new
words would touch more pages of the mapped embedding table, which count as resident.
"""

import importlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

LAYERS, KV_HEADS, HEAD_WIDTH = 2, 2, 64
CACHE_BYTES_PER_TOKEN = LAYERS * 2 * KV_HEADS * HEAD_WIDTH * 2


def make_model(programs: Path, tools: str, vocabulary: str, folder: Path) -> Path:
    command = [programs / "ingot-edit", folder / "bare.gguf", folder / "model.gguf"]
    kinds = {"model": "string", "pre": "string", "eos_token_id": "u32", "token_type": "i32[]"}
    edits = []
    for name, kind in (kinds | {"tokens": "string[]", "merges": "string[]"}).items():
        key = f"tokenizer.ggml.{name}"
        value = subprocess.check_output([programs / "ingot-inspect", vocabulary, "--get", key])
        (folder / name).write_bytes(value.rstrip(b"\n"))
        edits += ["--set-file", f"{key}:{kind}={folder / name}"]

    sys.path.append(tools)
    shapes = importlib.import_module("shape_model")
    size = len(json.loads((folder / "tokens").read_bytes()))
    shape = shapes.Shape("llama", LAYERS, 256, 512, 4, KV_HEADS, HEAD_WIDTH, size, True)
    table = list(shapes.tensors(shape, "q4_0"))
    with open(folder / "bare.gguf", "wb") as out:
        shapes.write_header(out, shapes.metadata("narrow", shape, "q4_0"), table)
        shapes.write_weights(out, table, np.random.default_rng(1))
    subprocess.run([*command, *edits], check=True)
    return folder / "model.gguf"


def milliseconds(command: list[str | Path]) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return 1e3 * (time.perf_counter() - start)


def peak_mebibytes(command: list[str | Path]) -> float:
    """Measured by time(1), since a child of this process would start from its peak."""
    timed = ["/usr/bin/time", "-f", "%M", *command]
    result = subprocess.run(timed, capture_output=True, check=True)
    return int(result.stderr.split()[-1]) / 1024


def main(programs: str, tools: str, vocabulary: str, text: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = make_model(Path(programs), tools, vocabulary, Path(folder))
        for flags in [], ["--json"]:
            times = [milliseconds([f"{programs}/ingot-inspect", model, *flags]) for _ in range(21)]
            print("ingot-inspect", *flags, f"takes a median of {np.median(times):.1f} ms")
        repeated = Path(folder, "text")
        repeated.write_bytes(Path(text).read_bytes()[:2000] * 30)
        command = [
            f"{programs}/ingot-perplexity",
            "--device",
            "cpu",
            "-t",
            "1",
            "-f",
            str(repeated),
        ]
        for context, chunks in (512, 2), (512, 20), (8192, 1):
            peak = peak_mebibytes([*command, model, "-c", str(context), "--chunks", str(chunks)])
            cache = context * CACHE_BYTES_PER_TOKEN / 2**20
            print(f"-c {context} --chunks {chunks}: {peak:.1f} MiB, with a cache of {cache} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
