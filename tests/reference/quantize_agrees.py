"""Checks ingot-imatrix and every mix of ingot-quantize against llama.cpp's programs.

The importance matrix must hold llama-imatrix's sums, and llama-quantize must take it. For each mix,
llama.cpp must decode ingot's file to the same bits, and run it to nearly the same logits.
"""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np

CHUNKS = ["-c", 128, "--chunks", 2, "-t", 1]
MOST_DIVERGENCE = 0.01  # The engines round activations differently.


def run(*command: object) -> str:
    done = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    output = done.stdout.decode(errors="replace")
    if done.returncode:
        raise SystemExit(output)
    return output


def tensors(path: Path) -> dict[str, np.ndarray]:
    return {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(path).tensors}


def importance_agrees(args: argparse.Namespace, work: Path) -> bool:
    options = ["-m", args.model, "-f", args.text, *CHUNKS, "-b", 128, "-o"]
    run(args.ingot / "ingot-imatrix", *options, work / "imatrix.gguf")
    run(args.llama / "llama-imatrix", *options, work / "peer.gguf")
    files = [args.model, work / "small.gguf"]
    run(args.llama / "llama-quantize", "--imatrix", work / "imatrix.gguf", *files, "Q2_K_S", 1)
    ours, theirs = tensors(work / "imatrix.gguf"), tensors(work / "peer.gguf")
    theirs = {name: sums for name, sums in theirs.items() if name.endswith((".in_sum2", ".counts"))}
    worst = max(np.abs(ours[name] / sums - 1).max() for name, sums in theirs.items())
    print(f"importance: {len(theirs)} tensors, differing by at most {worst:.2%}")
    return bool(worst < 0.02)


def mix_agrees(args: argparse.Namespace, work: Path, mix: str) -> bool:
    small, ours, theirs = (work / f"{name}.gguf" for name in ("small", "ours", "theirs"))
    quantize = [args.ingot / "ingot-quantize", "-q", "-t", 1]
    run(*quantize, "--imatrix", work / "imatrix.gguf", args.model, small, mix)
    run(*quantize, "--allow-requantize", small, ours, "F32")
    run(args.llama / "llama-quantize", "--allow-requantize", small, theirs, "F32", 1)
    expected = tensors(theirs)
    is_same = all(
        values.tobytes() == expected[name].tobytes() for name, values in tensors(ours).items()
    )
    options = ["-m", small, "-f", args.text, *CHUNKS, "--kl-divergence-base", work / "logits"]
    run(args.llama / "llama-perplexity", "-b", 128, "--no-warmup", *options)
    report = run(args.ingot / "ingot-perplexity", "-q", "--json", "--kl-divergence", *options)
    divergence = float(json.loads(report)["kld"]["mean"])
    print(f"{mix:9} {'same' if is_same else 'OTHER'} bits, engines {divergence:.5f} nats apart")
    return is_same and divergence < MOST_DIVERGENCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ingot", type=Path, help="the folder of ingot's programs")
    parser.add_argument("llama", type=Path, help="the folder of llama.cpp's programs")
    parser.add_argument("model", type=Path, help="an F16 file with rows that are multiples of 256")
    parser.add_argument("text", type=Path)
    parser.add_argument("mixes", nargs="*", help="by default, all that --help lists")
    args = parser.parse_args()
    listing = run(args.ingot / "ingot-quantize", "--help").split("Mixes")[1].split("\n\n")[0]
    mixes = args.mixes or re.findall(r"\b[A-Z]+\d\w*", listing)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        results = [importance_agrees(args, work), *(mix_agrees(args, work, mix) for mix in mixes)]
    print(sum(results), "of", len(results), "agree")
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
