"""Compares ingot-quantize with llama-quantize: size, and the KL divergence of the weights alone.

Each file is expanded back to F16 and scored by llama-perplexity against the unquantized model.
What the peer makes is kept in the work folder, so a second run repeats only ingot's part.
"""

import argparse
import re
import subprocess
from pathlib import Path


def run(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
    return (done.stdout + done.stderr).decode(errors="replace")


def base_logits(args: argparse.Namespace, text: Path) -> Path:
    path = args.work / f"{args.model.stem}-{text.stem}-{args.chunks}.logits"
    if not path.exists():
        score(args, args.model, path, "-f", text, "--chunks", args.chunks)
    return path


def score(args: argparse.Namespace, model: Path, logits: Path, *options: object) -> str:
    settings = ["-c", 512, "-b", 512, "-t", args.threads, "--no-warmup", *options]
    tool = args.llama / "llama-perplexity"
    return run(tool, "-m", model, "--kl-divergence-base", logits, *settings)


def divergence(args: argparse.Namespace, model: Path, text: Path) -> float:
    expanded = model.with_suffix(".expanded")
    run(args.ingot / "ingot-quantize", "--allow-requantize", model, expanded, "F16")
    report = score(args, expanded, base_logits(args, text), "--kl-divergence")
    expanded.unlink()
    return float(re.findall(r"Mean\s+KLD:\s+(\S+)", report)[0])


def compare(args: argparse.Namespace, mix: str, imatrix: Path | None) -> None:
    name = f"{args.model.stem}-{mix}{'-im' if imatrix else ''}"
    ours, theirs = args.work / f"{name}-ingot.gguf", args.work / f"{name}.gguf"
    options = ["--imatrix", imatrix] if imatrix else []
    run(args.ingot / "ingot-quantize", *options, args.model, ours, mix)
    if not theirs.exists():
        run(args.llama / "llama-quantize", *options, args.model, theirs, mix, args.threads)
    for text in args.text:
        saved = args.work / f"{name}-{text.stem}-{args.chunks}.kld"
        if not saved.exists():
            saved.write_text(str(divergence(args, theirs, text)))
        peer, own = float(saved.read_text()), divergence(args, ours, text)
        size = ours.stat().st_size / theirs.stat().st_size
        figures = f"size {size:.4f}  KL {own:.5f} / {peer:.5f} = {own / peer:.3f}"
        print(f"{name} {text.stem}: {figures}", flush=True)
    ours.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama", type=Path, help="the folder of llama.cpp's programs")
    parser.add_argument("model", type=Path, help="an F16 file")
    parser.add_argument("work", type=Path)
    parser.add_argument("--text", type=Path, action="append", required=True)
    parser.add_argument("--imatrix", type=Path)
    parser.add_argument("--mixes", default="Q4_0,Q3_K_M,Q4_K_M,IQ4_XS,Q6_K")
    parser.add_argument("--chunks", type=int, default=32)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--ingot", type=Path, default=Path("build/bin"))
    args = parser.parse_args()
    for mix in args.mixes.split(","):
        compare(args, mix, args.imatrix)


if __name__ == "__main__":
    main()
